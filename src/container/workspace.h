/* Files into and out of a cell's /workspace. Whatever is there may be the guest's trap: no link is followed.
 */
#pragma once

#include "engine/job.h"

#include <sys/stat.h>

#define WORKSPACE_MAX_FILES_OUT 10000

/* Zero-initialised but for `fd`, which is borrowed. */
struct workspace {
    int fd;
    void *known;         /* a tsearch() tree of the files as they were last seen */
    uint64_t host_bytes; /* in the files that we wrote, whose pages no cgroup of the guest's is charged for */
    long stamps;
};

/* `path` has passed guest_path_fault(). Without `replace`, a file that is there already is an error. */
int workspace_write(struct workspace *workspace, const char *path, const struct field *content, bool replace,
                    struct error *err);
/* Each of these sends MSG_FILE. */
int workspace_read(const struct workspace *workspace, const char *path, struct job *job, struct error *err);
void workspace_list(struct workspace *workspace, struct job *job);
/*
 * Sends the files that are new or changed and match `globs`; none means all. `settled` says that no process
 * is left to touch them. Returns false if any was left out.
 */
bool workspace_collect(struct workspace *workspace, const struct strings *globs, bool settled,
                       struct job *job);
void workspace_free(struct workspace *workspace);

/* Shared by workspace.c and collect.c. */
struct known_file {
    ino_t inode;
    off_t size;
    struct timespec modified;
    bool from_host;
    char path[];
};

const struct known_file *workspace_recall(void *const *tree, const char *path);
void workspace_remember(void **tree, const char *path, const struct stat *file, bool from_host);
/* Makes any later write to the file show in its time, and updates `file`. */
void workspace_stamp(struct workspace *workspace, int fd, struct stat *file);
int workspace_open_file(int dir_fd, const char *name, struct stat *file);
/* Takes `fd`. */
int workspace_send(struct job *job, const char *path, int fd, size_t size, bool settled);
