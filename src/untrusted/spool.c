#include "untrusted/spool.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

int spool_create(void)
{
    AUTO_CLOSE int fd = memfd_create("spool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* If it could shrink, reading it could kill us with SIGBUS. */
    if (fd < 0 || ftruncate(fd, sizeof(struct spool)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&fd);
}

static size_t waiting(uint64_t state)
{
    size_t start = SPOOL_START(state), end = SPOOL_END(state);
    return start < end && end <= SPOOL_CAPACITY ? end - start : 0;
}

static size_t take_mapped(struct spool *spool, int pipe_fd, bool final, char *bytes, size_t *ahead_in_pipe)
{
    uint64_t state = atomic_load(&spool->state);
    size_t size = waiting(state);
    int in_pipe = 0;
    if (size == 0 || (!final && (state & SPOOL_FLUSHING)) || ioctl(pipe_fd, FIONREAD, &in_pipe) < 0)
        return 0;
    memcpy(bytes, spool->data + SPOOL_START(state), size);
    *ahead_in_pipe = (size_t)in_pipe;
    /* If the state is unchanged, the guest has flushed nothing since we looked at the pipe. */
    return atomic_compare_exchange_strong(&spool->state, &state, state + size) ? size : 0;
}

size_t spool_take(int spool_fd, int pipe_fd, bool final, char bytes[SPOOL_CAPACITY], size_t *ahead_in_pipe)
{
    /* Most runs never leave anything here, and a read is much cheaper than a mapping. */
    uint64_t state;
    if (pread(spool_fd, &state, sizeof state, 0) != sizeof state || waiting(state) == 0)
        return 0;
    struct spool *spool = mmap(NULL, sizeof *spool, PROT_READ | PROT_WRITE, MAP_SHARED, spool_fd, 0);
    if (spool == MAP_FAILED)
        return 0;
    size_t size = take_mapped(spool, pipe_fd, final, bytes, ahead_in_pipe);
    munmap(spool, sizeof *spool);
    return size;
}
