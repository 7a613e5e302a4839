#include "environment/sizes.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "untrusted/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/param.h>

#define PERIOD_US 100000
#define PERIOD_TEXT "100000"
#define PLAN_MARK "sizes"

enum {
    TEXT_BYTES = 1024
};

enum size_file {
    MEMINFO,
    CPUS_ONLINE,
    MEMORY_MAX,
    MEMORY_CURRENT,
    CPU_MAX,
    V1_MEMORY_LIMIT,
    V1_CPU_QUOTA,
    V1_CPU_PERIOD,
    FILE_COUNT
};

/* Libraries choose between the two versions of cgroups by /proc/self/cgroup, which is the kernel's own. */
static const char *const paths[FILE_COUNT] = {
    [MEMINFO] = SIZES_MEMINFO,
    [CPUS_ONLINE] = "devices/system/cpu/online",
    [MEMORY_MAX] = "fs/cgroup/memory.max",
    [MEMORY_CURRENT] = "fs/cgroup/memory.current",
    [CPU_MAX] = "fs/cgroup/cpu.max",
    [V1_MEMORY_LIMIT] = "fs/cgroup/memory/memory.limit_in_bytes",
    [V1_CPU_QUOTA] = "fs/cgroup/cpu/cpu.cfs_quota_us",
    [V1_CPU_PERIOD] = "fs/cgroup/cpu/cpu.cfs_period_us",
};

/* The lines that psutil, procps and their like insist on. The width is fixed, so the length never changes. */
static void format_meminfo(const struct sizes *sizes, char text[TEXT_BYTES])
{
    uint64_t total = sizes->memory_bytes / 1024, used = MIN(sizes->used_bytes / 1024, total);
    const struct {
        const char *name;
        uint64_t kilobytes;
    } lines[] = { { "MemTotal:", total },
                  { "MemFree:", total - used },
                  { "MemAvailable:", total - used },
                  { "Buffers:", 0 },
                  { "Cached:", 0 },
                  { "SwapCached:", 0 },
                  { "Active:", used },
                  { "Inactive:", 0 },
                  { "SwapTotal:", 0 },
                  { "SwapFree:", 0 },
                  { "AnonPages:", used },
                  { "Shmem:", 0 },
                  { "Slab:", 0 },
                  { "SReclaimable:", 0 } };
    for (size_t i = 0, size = 0; i < COUNT_OF(lines); size += strlen(text + size), i++)
        text_format(text + size, TEXT_BYTES - size, "%-13s%12" PRIu64 " kB\n", lines[i].name,
                    lines[i].kilobytes);
}

static void format(enum size_file file, const struct sizes *sizes, char text[TEXT_BYTES])
{
    uint64_t quota_us = sizes->cpus_milli * PERIOD_US / MILLI_PER_CPU;
    uint64_t last_cpu = (MAX(sizes->cpus_milli, 1) - 1) / MILLI_PER_CPU;
    const uint64_t numbers[FILE_COUNT] = {
        [MEMORY_MAX] = sizes->memory_bytes,
        [V1_MEMORY_LIMIT] = sizes->memory_bytes,
        [MEMORY_CURRENT] = MIN(sizes->used_bytes, sizes->memory_bytes),
        [V1_CPU_QUOTA] = quota_us,
        [V1_CPU_PERIOD] = PERIOD_US,
    };
    if (file == MEMINFO)
        format_meminfo(sizes, text);
    else if (file == CPUS_ONLINE && last_cpu > 0)
        text_format(text, TEXT_BYTES, "0-%" PRIu64 "\n", last_cpu);
    else if (file == CPU_MAX)
        text_format(text, TEXT_BYTES, "%" PRIu64 " " PERIOD_TEXT "\n", quota_us);
    else
        text_format(text, TEXT_BYTES, "%" PRIu64 "\n", numbers[file]);
}

static bool has_other_use_for_folder(struct record plan)
{
    for (struct field field; record_next(&plan, &field);)
        if (path_within(field.data, SIZES_FOLDER))
            return true;
    return false;
}

/* Landlock has no mounts. Under wasm only Node.js would read the files, and it needs more than the guest. */
void sizes_plan(struct environment *environment, const struct options *options)
{
    const struct sizes sizes = { .memory_bytes = options->limits.memory_bytes,
                                 .cpus_milli =
                                     MIN(options->limits.cpus_milli, process_cores() * MILLI_PER_CPU) };
    char path[64], text[TEXT_BYTES];
    if (text_equal(options->isolation, "landlock") || text_equal(options->isolation, "wasm") ||
        has_other_use_for_folder(record_of(&environment->plan)))
        return;
    for (enum size_file file = 0; file < FILE_COUNT; file++) {
        text_format(path, sizeof path, SIZES_FOLDER "/%s", paths[file]);
        format(file, &sizes, text);
        environment_add(environment, "file", path, text);
    }
    record_add_text(&environment->plan, PLAN_MARK, "");
}

bool sizes_are_planned(const struct environment *environment)
{
    return record_text(record_of(&environment->plan), PLAN_MARK) != NULL;
}

void sizes_add_variables(const struct options *options, const struct limits *limits,
                         struct strings *variables)
{
    if (!text_equal(options->isolation, "landlock"))
        return;
    strings_addf(variables, "HUTCH_MEMORY_BYTES=%" PRIu64, limits->memory_bytes);
    strings_addf(variables, "HUTCH_CPU_COUNT=%" PRIu64,
                 (limits->cpus_milli + MILLI_PER_CPU - 1) / MILLI_PER_CPU);
}

int sizes_make_files(int folder_fd)
{
    for (enum size_file file = 0; file < FILE_COUNT; file++) {
        const char *name = paths[file];
        AUTO_CLOSE int parent_fd = file_open_parent(folder_fd, &name, true);
        AUTO_CLOSE int fd = openat(parent_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0)
            return -1;
    }
    return 0;
}

/* The guest may be reading. Line ends fill a shorter text up, so that no old digit is ever seen after it. */
static int replace_text(int folder_fd, const char *path, char text[TEXT_BYTES], size_t old_size)
{
    size_t size = strlen(text), padded = MAX(size, old_size);
    AUTO_CLOSE int fd = openat(folder_fd, path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    memset(text + size, '\n', padded - size);
    if (fd < 0 || file_write_all(fd, text, padded) < 0)
        return -1;
    return padded > size ? ftruncate(fd, (off_t)size) : 0;
}

int sizes_write(int folder_fd, const struct sizes *before, const struct sizes *now)
{
    for (enum size_file file = 0; file < FILE_COUNT; file++) {
        char old[TEXT_BYTES] = "", text[TEXT_BYTES];
        if (before->memory_bytes > 0)
            format(file, before, old);
        format(file, now, text);
        if (!text_equal(old, text) && replace_text(folder_fd, paths[file], text, strlen(old)) < 0)
            return -1;
    }
    return 0;
}

/* The guest gets a read-only mount on top of the one that the descriptor is in. */
int sizes_mount_own(void)
{
    const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    if (mount("sizes", SIZES_FOLDER, "tmpfs", flags, SIZES_TMPFS_SETTINGS) < 0)
        return -1;
    AUTO_CLOSE int fd = open(SIZES_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || sizes_make_files(fd) < 0 || mount(SIZES_FOLDER, SIZES_FOLDER, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, SIZES_FOLDER, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL) < 0)
        return -1;
    return fd_take(&fd);
}
