/* Everything that a Sandbox's guests see: their files, their command and their variables. */
#pragma once

#include "environment/image.h"
#include "environment/interpreter.h"
#include "options/options.h"
#include "protocol/layout.h"

/* For a command that hosts the interpreter rather than being it. */
struct host_program {
    /* Goes before the name of each of the guest's variables, so that it does not act on the hosting program.
     */
    const char *variable_prefix;
    /* Its own needs, on top of the guest's limits. */
    uint32_t tasks;
    uint64_t memory_bytes;
};

#define GUEST_PATH GUEST_PREFIX "/bin:/usr/local/bin:/usr/bin:/bin"
#define GUEST_PASSWD                                                                                         \
    "root:x:0:0:root:/root:/bin/false\nguest:x:1000:1000:guest:" GUEST_HOME ":/bin/sh\n"                     \
    "nobody:x:65534:65534:nobody:/:/bin/false\n"

struct environment {
    char root[PATH_MAX]; /* as in environment/rootfs.h */
    struct interpreter interpreter;
    struct image *image;     /* or NULL */
    struct buffer plan;      /* see confine/plan.h */
    struct strings shown;    /* the guest paths of the plan's binds */
    struct strings carried;  /* its `carry` fields */
    struct strings writable; /* the guest paths of `workdir`, `writable` and `overlays`, if any is set */
    struct strings overlays; /* those of `overlays`, in order */
    struct strings command;  /* starts the agent, which first imports the preloads */
    struct strings layers;   /* those that the command adds to the cell's own */
    struct host_program host;
    /* For a guest that sees the host's own root: the folder that holds its /hutch, or else "". */
    char folder[PATH_MAX];
    struct strings variables; /* the image's or the tier's, in place of the usual ones */
};

/* `default_python` may be NULL. Call environment_free() whether or not this fails. */
int environment_build(struct environment *environment, const struct options *options,
                      const char *default_python, struct error *err);
void environment_free(struct environment *environment);

/* It is sent to an agent as fields of the OPEN message. Loading returns false if they are absent. */
void environment_save(const struct environment *environment, struct buffer *record);
bool environment_load(struct environment *environment, struct record record);

/* The mask of protocol/warm_sets.h that its templates may load. */
uint32_t environment_warm_sets(const struct environment *environment);

/* A guest's variables: our defaults for a share of `cpus_milli`, then the Sandbox's own. */
void environment_variables(const struct environment *environment, const struct options *options,
                           uint64_t cpus_milli, struct strings *variables);

/* Where the base interpreter's packages cannot be covered up, this keeps them off sys.path. */
void environment_ensure_venv(struct environment *environment, const struct options *options);

/* The name of one of `overlays`, `writable` and `workdir` that is set, or NULL. */
const char *environment_folder_option(const struct options *options);

/* Adds to the plan. `source` is a path on the host. */
void environment_bind(struct environment *environment, const char *source, const char *target);
void environment_add(struct environment *environment, const char *kind, const char *target,
                     const char *detail);

/* The parts of environment_build(), each in a file of its own. */
void environment_add_system(struct environment *environment);
void environment_add_scripts(struct environment *environment, const char *packages, const char *folder);
void environment_add_python(struct environment *environment, const struct options *options);
int environment_add_folders(struct environment *environment, const struct options *options,
                            struct error *err);
int environment_check_folders(const struct environment *environment, const struct options *options,
                              struct error *err);
int environment_add_mounts(struct environment *environment, const struct strings *mounts, struct error *err);
/* Shows a path of `environment->root` at the same place, if it exists and is not shown yet. */
void environment_show(struct environment *environment, const char *path);
