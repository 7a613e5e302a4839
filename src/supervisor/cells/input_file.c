#include "supervisor/cells/input_file.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "supervisor/cells/pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    CHUNK_BYTES = 1024 * 1024 /* a multiple of every page size */
};

static int create(void)
{
    return memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

int input_file_or_spool(struct cell *cell)
{
    if (!text_equal(cell->pool->options->isolation, "wasm"))
        return fcntl(cell->spool_fd, F_DUPFD_CLOEXEC, 0);
    cell->input_fd = create();
    return cell->input_fd < 0 ? -1 : fcntl(cell->input_fd, F_DUPFD_CLOEXEC, 0);
}

/* The request's pages are given back as they are copied, so that a large input is not held twice. */
static int move_input(int fd, const char *data, size_t size)
{
    while (size > 0) {
        size_t part = MIN(size, CHUNK_BYTES - (uintptr_t)data % CHUNK_BYTES);
        if (file_write_all(fd, data, part) < 0)
            return -1;
        if (part == CHUNK_BYTES)
            madvise((void *)data, part, MADV_DONTNEED);
        data += part;
        size -= part;
    }
    return 0;
}

static int seal(int fd)
{
    if (fchmod(fd, 0444) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
}

int input_file_give(struct cell *cell, const struct request *request, struct error *err)
{
    bool guest_has_it = cell->input_fd >= 0;
    /* One that a guest has already is sealed even if unused, or it could hide memory there. */
    if (!input_is_file(request) && !guest_has_it)
        return 0;
    AUTO_CLOSE int fd = guest_has_it ? fd_take(&cell->input_fd) : create();
    if (fd < 0 || move_input(fd, request->input.data, input_is_file(request) ? request->input.size : 0) < 0 ||
        seal(fd) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make the file for stdin");
    if (!guest_has_it && cell->control &&
        link_send_descriptors(cell->control, MSG_GUEST_STDIN, "", 1, &(struct fds){ { fd }, 1 }) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot give the guest its stdin");
    return 0;
}
