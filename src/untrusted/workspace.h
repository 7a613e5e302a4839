/* Files into and out of a cell's `workdir`. Whatever is there may be the guest's trap: no link is followed.
 */
#pragma once

#include "untrusted/layers.h"
#include "untrusted/link.h"
#include "untrusted/record.h"

#include <sys/stat.h>

#define WORKSPACE_MAX_FILES_OUT 10000

/* The caller sets the first seven members, and owns what they refer to. */
struct workspace {
    int fd;
    struct link *client; /* where files are sent */
    uint32_t job;
    uint64_t disk_bytes;
    bool is_session;
    bool is_plain_folder; /* it has no file system of its own, and holds no mounts */
    struct layers layers;
    void *known;         /* a tsearch() tree of the files as they were last seen */
    uint64_t host_bytes; /* in the files that we wrote, whose pages no cgroup of the guest's is charged for */
    long stamps;
};

/* `path` has passed guest_path_fault(). Without `replace`, a file that is there already is an error, unless
 * an overlay has it from the host. */
int workspace_write(struct workspace *workspace, const char *path, const struct field *content, bool replace,
                    struct error *err);
int workspace_refuse_too_large(const char *path, struct error *err);
/* Each of these sends MSG_FILE. */
int workspace_read(const struct workspace *workspace, const char *path, struct error *err);
void workspace_list(struct workspace *workspace);
/*
 * Sends the files that are new or changed and match `globs`; none means all. `settled` says that no process
 * is left to touch them. Returns false if any was left out.
 */
bool workspace_collect(struct workspace *workspace, const struct strings *globs, bool settled);
/* Takes the files that are there now as sent already. */
void workspace_remember_all(struct workspace *workspace, const struct strings *globs);
void workspace_free(struct workspace *workspace);
/* The files and folders beneath any folder. It stops soon after it has counted `most`. */
uint64_t workspace_count_entries(int fd, uint64_t most);

struct folder_size {
    uint64_t bytes, entries;
};

/* Measures any folder. False if it holds more than `most`, or is nested too deeply to tell. */
bool workspace_fits(int fd, const struct folder_size *most, struct folder_size *size);

/* Shared by workspace.c and workspace_walk.c. */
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
int workspace_send(const struct workspace *workspace, const char *path, int fd, size_t size, bool settled);
