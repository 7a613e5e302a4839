/* What a guest may say, and what its file names may be. */
#pragma once

#include "base/error.h"
#include "protocol/frames.h"

#include <stdbool.h>
#include <stddef.h>

enum guest_phase {
    PHASE_SPARE = 1,
    PHASE_RUN = 2,
    PHASE_SNIPPET = 4,
    PHASE_SERVICE = 8,   /* on the socket of a session's service */
    PHASE_TRANSFER = 16, /* a session is being saved or restored */
    PHASE_SAVE = 32,     /* and its newest part is still open */
};

#define GUEST_EXCEPTION_MAX_BYTES (256 * 1024)
#define GUEST_OUTPUT_FRAME_MAX_BYTES (1024 * 1024)
#define GUEST_PATH_MAX_BYTES 1024
#define GUEST_PATH_MAX_DEPTH 32

/* The body of SERVICE_DONE. */
struct service_done {
    uint8_t error_number, exit_code, signal;
};

/* Whether a frame of this type and size may come now. The run's own caps apply as well. */
bool guest_may_send(const struct frame_header *header, enum guest_phase phase);
/* Whether the body of a frame that guest_may_send() allowed has the shape of its type. */
bool guest_frame_valid(const struct frame *frame);

/*
 * NULL if `path` names a file beneath the workspace: relative, UTF-8, with no "." or ".." or empty component.
 * Otherwise the reason, to follow the path in a sentence.
 */
const char *guest_path_fault(const char *path);
