/* The memory that a guest shares with the supervisor, in any state. */
#include "fuzz.h"

#include "untrusted/spool.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char bytes[SPOOL_CAPACITY];
    size_t ahead;
    int ends[2], spool_fd = spool_create();
    int made = pipe(ends);
    assert(made == 0 && spool_fd >= 0);
    if (pwrite(spool_fd, data, size, 0) >= 0) {
        size_t taken = spool_take(spool_fd, ends[0], true, bytes, &ahead);
        size_t again = spool_take(spool_fd, ends[0], true, bytes, &ahead);
        assert(taken <= SPOOL_CAPACITY && again == 0);
    }
    close(spool_fd);
    close(ends[0]);
    close(ends[1]);
    return 0;
}
