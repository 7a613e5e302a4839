/* What a cell has used, as measured from outside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct usage {
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
    uint64_t tasks;         /* processes and threads now, without the init */
    uint64_t forks_refused; /* only ever grows */
    bool out_of_memory;
    bool too_many_files; /* only where the file system cannot refuse them */
};
