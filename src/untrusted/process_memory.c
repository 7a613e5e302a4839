#include "untrusted/process_memory.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    STATUS_BYTES = 4096
};

/* The inodes of a cell's pipes and sockets, once for each descriptor. */
struct channels {
    struct buffer pipes, sockets;
};

static struct process_memory read_task(int task_fd, bool divide_shared)
{
    char text[STATUS_BYTES];
    file_read_at(task_fd, "status", text, sizeof text);
    uint64_t descriptors = file_field(text, "FDSize:", 0);
    uint64_t other_kb = file_field(text, "VmPTE:", 0) + file_field(text, "VmSwap:", 0);
    uint64_t anonymous_kb = file_field(text, "RssAnon:", 0);
    if (divide_shared && file_read_at(task_fd, "smaps_rollup", text, sizeof text) == 0)
        anonymous_kb = file_field(text, "Pss_Anon:", anonymous_kb);
    return (struct process_memory){ .bytes = (anonymous_kb + other_kb) * 1024, .descriptors = descriptors };
}

static bool list_channels(int task_fd, struct channels *channels)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(task_fd, "fd");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) < 0) {
            if (errno != ENOENT)
                return false;
        } else if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) {
            uint64_t identity = (uint64_t)file.st_dev << 32 ^ file.st_ino;
            buffer_add(S_ISFIFO(file.st_mode) ? &channels->pipes : &channels->sockets, &identity,
                       sizeof identity);
        }
    }
    return dir && !channels->pipes.failed && !channels->sockets.failed;
}

static struct process_memory look_at_task(int task_fd, bool divide_shared, struct channels *channels)
{
    struct process_memory memory = read_task(task_fd, divide_shared);
    if (channels && memory.bytes && list_channels(task_fd, channels))
        memory.descriptors = 0;
    return memory;
}

/* A thread that has exited shows nothing, so then we look at another. The filter makes all threads share
 * their descriptors. */
static struct process_memory look_at(int process_fd, bool divide_shared, struct channels *channels)
{
    struct process_memory memory = look_at_task(process_fd, divide_shared, channels);
    AUTO_CLOSEDIR DIR *tasks = memory.bytes ? NULL : file_list_at(process_fd, "task");
    for (const struct dirent *entry; tasks && !memory.bytes && (entry = file_list_next(tasks));) {
        AUTO_CLOSE int task_fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC);
        memory = look_at_task(task_fd, divide_shared, channels);
    }
    return memory;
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

static uint64_t count_vfork_children(int process_fd)
{
    uint64_t count = 0;
    AUTO_CLOSEDIR DIR *tasks = file_list_at(process_fd, "task");
    for (const struct dirent *entry; tasks && (entry = file_list_next(tasks));) {
        AUTO_CLOSE int task_fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC);
        count += waits_in_vfork(task_fd);
    }
    return count;
}

struct process_memory process_memory_estimate(int process_fd)
{
    return look_at(process_fd, false, NULL);
}

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* Also frees the list. */
static uint64_t count_distinct(struct buffer *inodes)
{
    const size_t each = sizeof(uint64_t);
    uint64_t count = 0;
    if (inodes->size > 0)
        qsort(inodes->data, inodes->size / each, each, compare_inodes);
    for (size_t at = 0; at < inodes->size; at += each)
        count += at == 0 || compare_inodes(inodes->data + at - each, inodes->data + at) != 0;
    buffer_free(inodes);
    return count;
}

int process_memory_measure(const struct process_set *set, bool is_family, uint64_t *bytes)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    struct channels channels = { 0 };
    uint64_t total = 0, counted_twice = 0, largest = 0, unread_descriptors = 0;
    struct process process;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        if (process.pid == 1)
            continue;
        struct process_memory memory = look_at(fd, is_family, &channels);
        total += memory.bytes;
        /* A child of vfork() shows its parent's pages as its own. */
        counted_twice += is_family ? memory.bytes * count_vfork_children(fd) : 0;
        largest = MAX(largest, memory.bytes);
        unread_descriptors += memory.descriptors;
    }
    *bytes = MAX(total - MIN(total, counted_twice), largest) + count_distinct(&channels.pipes) * PIPE_BYTES +
             count_distinct(&channels.sockets) * (set->tag ? SOCKET_BYTES : 0) +
             unread_descriptors * process_memory_per_descriptor(set);
    return walk.failed ? -1 : 0;
}

/* `seen` has the inodes that are counted already. */
static uint64_t add_removed_files(int task_fd, dev_t device, struct buffer *seen)
{
    uint64_t bytes = 0;
    AUTO_CLOSEDIR DIR *dir = file_list_at(task_fd, "fd");
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));) {
        struct stat file;
        if (fstatat(dirfd(dir), entry->d_name, &file, 0) < 0 || !S_ISREG(file.st_mode) || file.st_nlink > 0 ||
            file.st_dev != device || file.st_blocks == 0 ||
            (seen->size && memmem(seen->data, seen->size, &file.st_ino, sizeof file.st_ino)))
            continue;
        buffer_add(seen, &file.st_ino, sizeof file.st_ino);
        bytes += file_space(&file);
    }
    return bytes;
}

uint64_t process_memory_removed_files(const struct process_set *set, dev_t device)
{
    AUTO_PROCESS_WALK struct process_walk walk = processes_walk(set);
    AUTO_BUFFER struct buffer seen = { 0 };
    struct process process;
    uint64_t bytes = 0;
    for (int fd; (fd = processes_next(&walk, &process)) >= 0; close(fd)) {
        /* The first thread may have exited, and with a cgroup each may have descriptors of its own. */
        AUTO_CLOSEDIR DIR *tasks = file_list_at(fd, "task");
        for (const struct dirent *entry; tasks && (entry = file_list_next(tasks));) {
            AUTO_CLOSE int task_fd = openat(dirfd(tasks), entry->d_name, O_PATH | O_CLOEXEC);
            bytes += add_removed_files(task_fd, device, &seen);
        }
    }
    return bytes;
}
