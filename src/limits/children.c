#include "limits/children.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "untrusted/process_memory.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum {
    ROUNDS_MAX = 100 /* about a second, for the killed to die */
};

/* A guest may give any process this name, which changes only the order among its own children. */
struct child child_from_status(pid_t pid, const char *status, uint64_t bytes)
{
    return (struct child){ pid, bytes, text_starts(status, "Name:\thutch-service\n") };
}

void children_list(const struct process_set *set, struct buffer *children)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    struct process process;
    char status[CHILD_STATUS_BYTES];
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        if (process.pid == 1 || process.pid == set->guest ||
            file_read_at(fd, "status", status, sizeof status) < 0)
            continue;
        struct child child = child_from_status((pid_t)process.pid, status, process_memory_estimate(fd).bytes);
        buffer_add(children, &child, sizeof child);
    }
}

uint64_t children_total_bytes(const struct buffer *children)
{
    const struct child *all = (const struct child *)children->data;
    uint64_t bytes = 0;
    for (size_t i = 0; i < children->size / sizeof *all; i++)
        bytes += all[i].bytes;
    return bytes;
}

void children_kill_in_set(const void *set, pid_t pid)
{
    AUTO_CLOSE int fd = processes_open(set, pid);
    if (fd >= 0)
        process_signal(fd, SIGKILL);
}

/* The latest to be killed comes first, so that nobody else dies for memory that it has yet to give up. */
static bool goes_before(const struct child *a, const struct child *b, pid_t latest)
{
    if (a->pid == latest || b->pid == latest)
        return a->pid == latest;
    return a->is_service != b->is_service ? b->is_service : a->bytes > b->bytes;
}

/* One with no memory is dead already. */
static struct child *next_to_end(struct buffer *children, pid_t latest)
{
    struct child *all = (struct child *)children->data, *next = NULL;
    for (size_t i = 0; i < children->size / sizeof *all; i++)
        if (all[i].bytes > 0 && (!next || goes_before(&all[i], next, latest)))
            next = &all[i];
    return next;
}

bool children_end(struct child_kills *kills, struct buffer *children, uint64_t bytes, child_killer *kill,
                  const void *cell)
{
    for (struct child *child; bytes > 0 && (child = next_to_end(children, kills->latest)); child->bytes = 0) {
        kill(cell, child->pid);
        kills->count += child->pid != kills->latest;
        kills->latest = child->pid;
        bytes -= MIN(bytes, child->bytes);
    }
    return bytes == 0;
}

/*
 * A child may have exited since the cell was measured, so the first round never fails. The bounds on rounds
 * and growth stop a guest that stays over its limit by offering one new child after another.
 */
bool children_make_room(struct child_kills *kills, struct buffer *children, struct excess excess,
                        child_killer *kill, const void *cell)
{
    bool is_covered = children_end(kills, children, excess.bytes, kill, cell);
    if (kills->rounds++ == 0) {
        kills->first_excess_bytes = excess.bytes;
        return true;
    }
    bool has_shrunk = excess.bytes < kills->first_excess_bytes;
    return (is_covered || has_shrunk) && kills->rounds <= ROUNDS_MAX &&
           excess.bytes <= kills->first_excess_bytes + excess.limit_bytes;
}

bool children_make_room_in(struct child_kills *kills, const struct process_set *set, struct excess excess)
{
    AUTO_BUFFER struct buffer children = { 0 };
    children_list(set, &children);
    return children_make_room(kills, &children, excess, children_kill_in_set, set);
}
