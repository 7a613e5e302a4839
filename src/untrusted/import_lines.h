/* Reads a program's import statements, to choose its template. This is a hint about speed, never a defence.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Masks of protocol/warm_sets.h. */
struct import_hint {
    uint32_t wanted; /* the sets that it imports from */
    uint32_t
        avoided; /* those that it must import itself, since it would notice that they were loaded before */
};

/* Adds to `hint`. Only the start of a long program is read. */
void import_lines_scan(const char *source, size_t size, struct import_hint *hint);
