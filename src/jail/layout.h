/* Where things are, as a guest sees them. */
#pragma once

#define GUEST_ID 1000 /* both user and group */
#define GUEST_HOSTNAME "hutch"
#define GUEST_WORKSPACE "/workspace"
#define GUEST_HOME "/home/guest"
#define GUEST_PREFIX "/hutch" /* a made-up virtual environment, which also holds the agent */
#define GUEST_AGENT GUEST_PREFIX "/agent"
#define GUEST_EMPTY GUEST_PREFIX "/empty"
/* Shared host folders wait here, in a place that every cell covers. */
#define GUEST_STAGING "/dev/shm"

/* The writable folders. /tmp is last because the others are made inside it before it is covered. */
#define GUEST_SCRATCH_FOLDERS                                                                                \
    {                                                                                                        \
        GUEST_WORKSPACE, GUEST_HOME, "/dev/shm", "/tmp"                                                      \
    }

/* High enough that a program's first open() gives 3. guest/channel.py has the same numbers. */
enum {
    GUEST_NOTES_FD = 61, /* only in a template, and in a cell until it is confined */
    GUEST_SPOOL_FD = 62,
    GUEST_CONTROL_FD = 63,
};

/* The cell's init is 1. */
#define GUEST_PID 2
#define GUEST_PID_TEXT "2"
