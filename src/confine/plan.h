/*
 * A plan is the record from which the cell factory builds a Sandbox's root. Its fields act in order. The
 * first seven are pairs, whose text is the path in the guest:
 *
 *   bind    the host path to show there, read-only
 *   share   the same for a user's `mounts`, where sockets and FIFOs must lead nowhere
 *   overlay the host folder to show there copy-on-write; see confine/overlay.h
 *   copy    the host file to copy there
 *   file    the bytes of a file, which is executable if they start with #!
 *   embedded        the name of a file in confine/embedded.h, which spares the plan its bytes
 *   link    the text of a symbolic link
 *   hide    a folder to cover with an empty one
 *   carry   a name in a writable folder that holds binds, and must show through the scratch space
 *   writable        another folder of the scratch space
 *   subfolder       a folder to make inside one that is writable
 *   disk            a uint64_t: the most that confine/foreign_files.h may copy for each overlay
 *   arg, env        the template's command
 *   warm            a set of protocol/warm_sets.h that is installed, by its number
 *
 * A tier may add fields of its own, which are skipped here.
 */
#pragma once

#include "untrusted/record.h"

#define PLAN_MAX_SOURCES 144
#define PLAN_MAX_SHARES 64

static inline bool plan_has_source(const struct field *field)
{
    return text_equal(field->name, "bind") || text_equal(field->name, "share") ||
           text_equal(field->name, "copy") || text_equal(field->name, "overlay");
}

/* The second half of a pair. */
static inline struct field plan_detail(const struct field *field)
{
    struct field detail = { .name = field->data, .data = "" };
    pair_split(field->data, field->size, &detail);
    return detail;
}
