/* Monotonic time, in microseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define US_PER_MS UINT64_C(1000)
#define US_PER_S UINT64_C(1000000)

static inline uint64_t clock_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * US_PER_S + (uint64_t)now.tv_nsec / 1000;
}

static inline struct timeval clock_timeval(uint64_t span_us)
{
    return (struct timeval){ .tv_sec = (time_t)(span_us / US_PER_S),
                             .tv_usec = (suseconds_t)(span_us % US_PER_S) };
}
