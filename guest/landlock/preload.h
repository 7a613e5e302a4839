/*
 * A library that each program loads under landlock isolation, so that ordinary programs work with no
 * namespaces. It is only for compatibility: a guest that does without it is confined just the same.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* The C library's own function of this name. */
#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* Until the supervisor has picked up a call, a signal's handler would make it fail with EINTR. */
#define HOLD_SIGNALS __attribute__((cleanup(release_signals), unused)) sigset_t usual_mask = hold_signals()

static inline sigset_t hold_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

static inline void release_signals(const sigset_t *before)
{
    int cause = errno;
    pthread_sigmask(SIG_SETMASK, before, NULL);
    errno = cause;
}

static inline int fail(int cause)
{
    errno = cause;
    return -1;
}
