/*
 * The files from which programs learn how much memory and how many CPUs they have. They are plain files under
 * /sys, one of which also covers /proc/meminfo. They only inform: no limit depends on them.
 *
 * The shared root has them for the Sandbox's own limits. A cell with `has_own_sizes` covers those with a
 * small tmpfs, which the supervisor fills in when the job comes, and keeps up to date.
 */
#pragma once

#include "environment/environment.h"

#include <errno.h>
#include <sys/mount.h>

#define SIZES_FOLDER "/sys"
#define SIZES_MEMINFO "meminfo"
#define SIZES_TMPFS_SETTINGS "mode=755,size=1m"

struct sizes {
    uint64_t memory_bytes, used_bytes, cpus_milli;
};

/* Adds the files to the plan, unless the tier cannot show them or the plan has something else there. */
void sizes_plan(struct environment *environment, const struct options *options);
bool sizes_are_planned(const struct environment *environment);
/* Under landlock isolation, adds the variables that stand in for the files; see guest/landlock/sizes.c. */
void sizes_add_variables(const struct options *options, const struct limits *limits,
                         struct strings *variables);

/* Makes the files, with no text yet, in an empty folder. */
int sizes_make_files(int folder_fd);
/* Writes the files whose text differs between `before` and `now`. A zeroed `before` stands for new files. */
int sizes_write(int folder_fd, const struct sizes *before, const struct sizes *now);

/* In a cell's init: covers the shared files with the cell's own. Returns the only way to write to those. */
int sizes_mount_own(void);

/* Covers the meminfo of the /proc that is mounted in `root`, if that has the files. */
static inline int sizes_cover_meminfo(const char *root)
{
    char source[96], target[96];
    text_format(source, sizeof source, "%s" SIZES_FOLDER "/" SIZES_MEMINFO, root);
    text_format(target, sizeof target, "%s/proc/meminfo", root);
    return mount(source, target, NULL, MS_BIND, NULL) < 0 && errno != ENOENT ? -1 : 0;
}
