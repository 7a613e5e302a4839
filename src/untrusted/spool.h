/*
 * The spool is shared memory where a guest's sys.stdout gathers what it has not yet
 * written to the pipe. A guest that prints fast makes few system calls, and one that is killed loses nothing.
 * The guest can write anything there, the state included.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPOOL_CAPACITY 32768U

/*
 * One word holds it all, so that the supervisor can take the bytes with one compare-and-swap: where they
 * start and end, whether the guest is writing earlier ones to the pipe, and how often it has emptied the
 * spool.
 */
#define SPOOL_START(state) ((size_t)((state)&0xFFFF))
#define SPOOL_END(state) ((size_t)((state) >> 16 & 0xFFFF))
#define SPOOL_ONE_BYTE (UINT64_C(1) << 16)
#define SPOOL_FLUSHING (UINT64_C(1) << 32)
#define SPOOL_ONE_ROUND (UINT64_C(1) << 33)

struct spool {
    _Atomic uint64_t state;
    char data[SPOOL_CAPACITY];
};

/* A descriptor for a new spool, whose size cannot change. */
int spool_create(void);

/*
 * Takes what waits in the spool, and says how many bytes in the pipe were written before it. With `final`,
 * the guest runs no more. Returns the number of bytes.
 */
size_t spool_take(int spool_fd, int pipe_fd, bool final, char bytes[SPOOL_CAPACITY], size_t *ahead_in_pipe);
