#include "untrusted/processes.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"

#include <fcntl.h>
#include <string.h>

/* The name in parentheses is the guest's to choose, so fields are counted from the last ")". */
static int read_process(int process_fd, struct process *process)
{
    enum {
        GROUP = 5,
        USER_TIME = 14,
        CHILDREN_SYSTEM_TIME = 17,
        THREADS = 20
    };
    char text[1024];
    errno = ESRCH;
    char *at = file_read_at(process_fd, "stat", text, sizeof text) < 0 ? NULL : strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return -1;
    process->runnable = at[2] == 'R';
    at += 3;
    for (int field = 4; field <= THREADS; field++) {
        long long value = strtoll(at, &at, 10);
        if (field == GROUP)
            process->group = (long)value;
        if (field >= USER_TIME && field <= CHILDREN_SYSTEM_TIME)
            process->cpu_us += (uint64_t)value * PROCESS_TICK_US;
        if (field == THREADS)
            process->threads = (uint64_t)value;
    }
    return 0;
}

static bool has_tag(const struct process_set *set, pid_t pid)
{
    return pid > 0 && (!set->tag || process_tag(pid) == set->tag);
}

/* The tag is read again once the folder is open, in case the pid went to another process in between. */
int processes_open(const struct process_set *set, pid_t pid)
{
    char name[16];
    text_format(name, sizeof name, "%d", pid);
    errno = ESRCH;
    AUTO_CLOSE int fd = has_tag(set, pid) ? openat(set->proc_fd, name, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 && has_tag(set, pid))
        return fd_take(&fd);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM))
        errno = ESRCH;
    return -1;
}

struct process_walk processes_walk(const struct process_set *set)
{
    DIR *dir = set->is_alone ? NULL : file_list_at(set->proc_fd, ".");
    return (struct process_walk){ set, dir, .failed = !dir && !set->is_alone };
}

void processes_end_walk(struct process_walk *walk)
{
    dir_close(&walk->dir);
}

/* Returns -1 at the end. */
static pid_t next_pid(struct process_walk *walk)
{
    if (walk->set->is_alone && !walk->has_seen_guest) {
        walk->has_seen_guest = true;
        return walk->set->guest;
    }
    const struct dirent *entry = walk->dir ? file_list_next(walk->dir) : NULL;
    return entry ? (pid_t)strtol(entry->d_name, NULL, 10) : -1;
}

int processes_next(struct process_walk *walk, struct process *process)
{
    for (pid_t pid; (pid = next_pid(walk)) >= 0;) {
        *process = (struct process){ .pid = pid };
        AUTO_CLOSE int fd = processes_open(walk->set, pid);
        if (fd >= 0 && read_process(fd, process) == 0)
            return fd_take(&fd);
        walk->failed |= errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    }
    return -1;
}

int processes_signal(const struct process_set *set, int signal_number, bool foreground)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    struct process process;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd))
        if (process.pid != 1 && (!foreground || process.group == set->guest || process.pid == set->guest))
            process_signal(fd, signal_number);
    return walk.failed ? -1 : 0;
}
