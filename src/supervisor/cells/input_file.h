/*
 * A run's given stdin, as a read-only file in memory. It is a sealed copy with no name, so the guest can
 * change nothing through it. The supervisor writes it, so it is not charged to the guest.
 */
#pragma once

#include "supervisor/cells/cell.h"
#include "untrusted/request.h"

/* Input that is streamed, even in part, goes through the cell's pipe. */
static inline bool input_is_file(const struct request *request)
{
    return request->type == MSG_RUN && request->input.data && !request->open_stdin;
}

/*
 * Returns the descriptor that a new guest gets as GUEST_SPOOL_FD. Node.js cannot receive a descriptor later,
 * and uses no spool, so under wasm this is the input file, still empty.
 */
int input_file_or_spool(struct cell *cell);
/* Call it before the guest is sent the request. It empties the request's copy of the input. */
int input_file_give(struct cell *cell, const struct request *request, struct error *err);
