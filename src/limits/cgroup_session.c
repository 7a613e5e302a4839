/*
 * In a full cgroup the kernel kills the process with the highest score: its resident memory, plus a
 * thousandth of the limit for each point of its oom_score_adj. So each measurement raises that of any new
 * child. Where this is refused or is not enough, the largest child is ended just before the cgroup is full.
 */
#include "limits/cgroup_session.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/strings.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

/* Less than a tick, but enough that a burst of short snippets or commands does not pay for each. */
#define RANK_EVERY_US (5 * US_PER_MS)

enum {
    CHILD_ADJUSTMENT = 1000,
    SERVICE_ADJUSTMENT = 900,
    /* The room to keep free: for this many more measurements' growth, and within these parts of the limit. */
    MEASUREMENTS_AHEAD = 4,
    LEAST_ROOM_DIVISOR = 64,
    MOST_ROOM_DIVISOR = 4,
};

static int64_t read_adjustment(int process_fd)
{
    char text[16];
    return file_read_at(process_fd, "oom_score_adj", text, sizeof text) < 0 ? 0 : strtol(text, NULL, 10);
}

/* The service starts under another name, so its value may have to come down again. */
static int64_t set_adjustment(int process_fd, int64_t wanted)
{
    char text[16];
    int64_t now = read_adjustment(process_fd);
    text_format(text, sizeof text, "%d", (int)wanted);
    return now == wanted || file_write_at(process_fd, "oom_score_adj", text) < 0 ? now : wanted;
}

static int64_t score(const char *status, int64_t adjustment, uint64_t limit_bytes)
{
    uint64_t kilobytes = file_field(status, "VmRSS:", 0) + file_field(status, "VmPTE:", 0);
    return (int64_t)kilobytes * 1024 + adjustment * (int64_t)(limit_bytes / 1000);
}

/* Returns true if the kernel would still choose the interpreter over a child that is worth ending. */
static bool rank_children(const struct process_set *set, uint64_t limit_bytes)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    char status[CHILD_STATUS_BYTES];
    int64_t interpreter = 0, highest = INT64_MIN;
    bool has_child = false;
    struct process process;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        if (process.pid == 1 || file_read_at(fd, "status", status, sizeof status) < 0)
            continue;
        if (process.pid == set->guest) {
            interpreter = score(status, read_adjustment(fd), limit_bytes);
            continue;
        }
        bool is_service = child_from_status((pid_t)process.pid, status, 0).is_service;
        int64_t adjustment = set_adjustment(fd, is_service ? SERVICE_ADJUSTMENT : CHILD_ADJUSTMENT);
        highest = MAX(highest, score(status, adjustment, limit_bytes));
        has_child |= !is_service && file_field(status, "VmRSS:", 0) > 0;
    }
    return has_child && interpreter >= highest;
}

static void end_child_early(struct cgroup_session *session, const struct process_set *set,
                            uint64_t held_bytes, uint64_t limit_bytes)
{
    AUTO_BUFFER struct buffer children = { 0 };
    uint64_t growth_bytes = session->held_bytes ? held_bytes - MIN(held_bytes, session->held_bytes) : 0;
    uint64_t room_bytes = MIN(MAX(growth_bytes * MEASUREMENTS_AHEAD, limit_bytes / LEAST_ROOM_DIVISOR),
                              limit_bytes / MOST_ROOM_DIVISOR);
    session->held_bytes = held_bytes;
    if (growth_bytes == 0 || held_bytes + room_bytes <= limit_bytes)
        return;
    children_list(set, &children);
    /* Otherwise it is the interpreter that grows, and ending them would not save it. */
    if (children_total_bytes(&children) >= growth_bytes / 2)
        children_end(&session->kills, &children, 1, children_kill_in_set, set);
}

/* The kernel counts a kill and sends its signal under a lock that reading `status` takes too. */
static bool is_dying(int process_fd)
{
    char status[CHILD_STATUS_BYTES];
    if (file_read_at(process_fd, "status", status, sizeof status) < 0)
        return true;
    const char *pending = strstr(status, "\nShdPnd:");
    return !pending || strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1;
}

static int watch_children(struct cgroup_session *session, const struct cgroup *cgroup,
                          const struct process_set *set, uint64_t tasks)
{
    uint64_t held_bytes, limit_bytes = cgroup_memory_limit(cgroup);
    uint64_t now_us = clock_now_us();
    if (now_us < session->next_ranking_us)
        return 0;
    session->next_ranking_us = now_us + RANK_EVERY_US;
    if (tasks <= 1 || !rank_children(set, limit_bytes)) {
        session->held_bytes = 0;
        return 0;
    }
    if (cgroup_held_memory(cgroup, &held_bytes) < 0)
        return -1;
    end_child_early(session, set, held_bytes, limit_bytes);
    return 0;
}

int cgroup_session_measure(struct cgroup_session *session, struct cgroup *cgroup,
                           const struct guest_handles *guest, struct usage *usage)
{
    if (cgroup_measure(cgroup, usage) < 0)
        return -1;
    session->is_lost |= usage->memory_kills > session->kernel_kills && is_dying(guest->process_fd);
    session->kernel_kills = usage->memory_kills;
    const struct excess excess = { cgroup_excess(cgroup), cgroup_memory_limit(cgroup) };
    if (excess.bytes == 0)
        session->kills.rounds = 0;
    else
        session->is_lost |= !children_make_room_in(&session->kills, guest->processes, excess);
    if (watch_children(session, cgroup, guest->processes, usage->tasks) < 0)
        return -1;
    usage->memory_kills += session->kills.count;
    usage->out_of_memory = session->is_lost;
    return 0;
}
