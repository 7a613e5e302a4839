/* Tells a guest its own limits and its use of memory, through the files of environment/sizes.h. */
#include "environment/sizes.h"
#include "supervisor/cells/pool.h"

#include <sys/param.h>

#define USED_STEP_BYTES (UINT64_C(1) << 20) /* so that a steady guest costs no writes */

static int show(struct cell *cell, const struct sizes *sizes)
{
    if (cell->sizes_fd < 0 || memcmp(sizes, &cell->sizes, sizeof *sizes) == 0)
        return 0;
    if (sizes_write(cell->sizes_fd, &cell->sizes, sizes) < 0)
        return -1;
    cell->sizes = *sizes;
    return 0;
}

int cell_show_limits(struct cell *cell, uint64_t memory_bytes, uint64_t cpus_milli, struct error *err)
{
    const struct sizes sizes = { memory_bytes, cell->sizes.used_bytes,
                                 MIN(cpus_milli, cell->pool->cores * MILLI_PER_CPU) };
    return show(cell, &sizes) < 0 ? error_errno(err, ERROR_SANDBOX, "cannot tell the guest its limits") : 0;
}

int cell_take_sizes(struct cell *cell, int fd, struct error *err)
{
    const struct limits *usual = &cell->pool->options->limits;
    if ((cell->sizes_fd = fd) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make the files that tell a guest its limits");
    return cell_show_limits(cell, usual->memory_bytes, usual->cpus_milli, err);
}

/* After a failure the guest has an older figure, which is no reason to stop it. */
void cell_show_use(struct cell *cell, uint64_t memory_bytes)
{
    struct sizes sizes = cell->sizes;
    sizes.used_bytes = memory_bytes / USED_STEP_BYTES * USED_STEP_BYTES;
    show(cell, &sizes);
}
