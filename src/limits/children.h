/*
 * When a session's memory is full, the interpreter's child processes are ended before the interpreter is.
 * Every limiter lists the children in its own way, and chooses among them here.
 */
#pragma once

#include "base/buffer.h"
#include "untrusted/processes.h"

#define CHILD_STATUS_BYTES 4096

struct child {
    pid_t pid;
    uint64_t bytes;  /* the most that ending it would free */
    bool is_service; /* it runs the session's commands, and so goes last */
};

/* One cell's record. Zero-initialised, no child has been ended. */
struct child_kills {
    uint64_t count;
    pid_t latest;
    unsigned rounds; /* the measurements in a row that found the cell over its limit */
    uint64_t first_excess_bytes;
};

/* Sends SIGKILL to one of a cell's processes. */
typedef void child_killer(const void *cell, pid_t pid);

/* `status` is its file of that name in /proc. */
struct child child_from_status(pid_t pid, const char *status, uint64_t bytes);
/* Adds a struct child for each process but the init and the guest. */
void children_list(const struct process_set *set, struct buffer *children);
uint64_t children_total_bytes(const struct buffer *children);
/* A child_killer for a struct process_set. */
void children_kill_in_set(const void *set, pid_t pid);

/* Ends children, the largest first, until they cover `bytes`. Returns false if all of them do not. */
bool children_end(struct child_kills *kills, struct buffer *children, uint64_t bytes, child_killer *kill,
                  const void *cell);

struct excess {
    uint64_t bytes, limit_bytes;
};

/* For each measurement that finds a cell over its limit. Returns false once the interpreter must go too. */
bool children_make_room(struct child_kills *kills, struct buffer *children, struct excess excess,
                        child_killer *kill, const void *cell);
/* The same for the processes of a /proc. */
bool children_make_room_in(struct child_kills *kills, const struct process_set *set, struct excess excess);
