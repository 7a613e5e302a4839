#include "jail/footprint.h"

#include "base/cleanup.h"
#include "base/files.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    STATUS_BYTES = 4096
};

static struct footprint read_task(int task_fd, bool divide_shared)
{
    char text[STATUS_BYTES];
    file_read_at(task_fd, "status", text, sizeof text);
    uint64_t descriptors = file_field(text, "FDSize:", 0);
    uint64_t other_kb = file_field(text, "VmPTE:", 0) + file_field(text, "VmSwap:", 0);
    uint64_t anonymous_kb = file_field(text, "RssAnon:", 0);
    if (divide_shared && file_read_at(task_fd, "smaps_rollup", text, sizeof text) == 0)
        anonymous_kb = file_field(text, "Pss_Anon:", anonymous_kb);
    return (struct footprint){ .bytes = (anonymous_kb + other_kb) * 1024, .descriptors = descriptors };
}

static bool list_pipes(int task_fd, struct buffer *pipes)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(task_fd, "fd");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) < 0) {
            if (errno != ENOENT)
                return false;
        } else if (S_ISFIFO(file.st_mode)) {
            uint64_t identity = (uint64_t)file.st_dev << 32 ^ file.st_ino;
            buffer_add(pipes, &identity, sizeof identity);
        }
    }
    return dir && !pipes->failed;
}

static struct footprint look_at_task(int task_fd, bool divide_shared, struct buffer *pipes)
{
    struct footprint footprint = read_task(task_fd, divide_shared);
    if (pipes && footprint.bytes && list_pipes(task_fd, pipes))
        footprint.descriptors = 0;
    return footprint;
}

/* The filter makes threads share their descriptors, so any will do. One that has exited shows nothing. */
static struct footprint look_at(int process_fd, bool divide_shared, struct buffer *pipes)
{
    struct footprint footprint = look_at_task(process_fd, divide_shared, pipes);
    AUTO_CLOSEDIR DIR *tasks = footprint.bytes ? NULL : file_list_at(process_fd, "task");
    for (const struct dirent *entry; tasks && !footprint.bytes && (entry = file_list_next(tasks));) {
        AUTO_CLOSE int task_fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC);
        footprint = look_at_task(task_fd, divide_shared, pipes);
    }
    return footprint;
}

static bool waits_in_vfork(int task_fd)
{
    char text[STATUS_BYTES], *arguments;
    /* One that was stopped on its way out of the call still shows the call. */
    if (file_read_at(task_fd, "status", text, sizeof text) < 0 || !strstr(text, "\nState:\tD") ||
        file_read_at(task_fd, "syscall", text, sizeof text) < 0)
        return false;
    long call = strtol(text, &arguments, 10);
    uint64_t flags = strtoull(arguments, NULL, 16) & (CLONE_VFORK | CLONE_VM | CLONE_THREAD);
#ifdef SYS_vfork
    if (call == SYS_vfork)
        return true;
#endif
    return call == SYS_clone && flags == (CLONE_VFORK | CLONE_VM);
}

static uint64_t count_borrowers(int process_fd)
{
    uint64_t count = 0;
    AUTO_CLOSEDIR DIR *tasks = file_list_at(process_fd, "task");
    for (const struct dirent *entry; tasks && (entry = file_list_next(tasks));) {
        AUTO_CLOSE int task_fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC);
        count += waits_in_vfork(task_fd);
    }
    return count;
}

struct footprint footprint_glance(int process_fd)
{
    return look_at(process_fd, false, NULL);
}

struct footprint footprint_study(int process_fd, bool has_kin, struct buffer *pipes)
{
    struct footprint footprint = look_at(process_fd, has_kin, pipes);
    footprint.borrowers = has_kin ? count_borrowers(process_fd) : 0;
    return footprint;
}

static int compare_pipes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

uint64_t footprint_count_pipes(struct buffer *pipes)
{
    const size_t each = sizeof(uint64_t);
    uint64_t count = 0;
    if (pipes->size > 0)
        qsort(pipes->data, pipes->size / each, each, compare_pipes);
    for (size_t at = 0; at < pipes->size; at += each)
        count += at == 0 || compare_pipes(pipes->data + at - each, pipes->data + at) != 0;
    return count;
}
