/*
 * A plan is the record from which the warden builds a Sandbox's root. Its fields act in order. The first
 * six are pairs, whose text is the path in the guest:
 *
 *   bind    the host path to show there, read-only
 *   share   the same for a user's `mounts`, where sockets and FIFOs must lead nowhere
 *   copy    the host file to copy there
 *   file    the bytes of a file
 *   embedded        the name of a file in jail/embedded.h, which spares the plan its bytes
 *   link    the text of a symbolic link
 *   hide    a folder to cover with an empty one
 *   carry   a name in a writable folder that holds binds, and must show through the scratch space
 *   arg, env        the template's command
 *   warm            a set of wire/warm_sets.h that is installed, by its number
 *   slotted, lent   for an agent inside gVisor; see container/slot.h
 *   cgroup_parent   where to clean up if the supervisor is killed
 */
#pragma once

#include "wire/record.h"

#define PLAN_MAX_SOURCES 128
#define PLAN_MAX_SHARES 64

static inline bool plan_has_source(const struct field *field)
{
    return text_equal(field->name, "bind") || text_equal(field->name, "share") ||
           text_equal(field->name, "copy");
}

/* The second half of a pair. */
static inline struct field plan_detail(const struct field *field)
{
    struct field detail = { .name = field->data, .data = "" };
    pair_split(field->data, field->size, &detail);
    return detail;
}
