/* Everything that a Sandbox's guests see: their files, their command and their variables. */
#pragma once

#include "options/options.h"
#include "view/image.h"
#include "view/interpreter.h"

/* For a command that hosts the interpreter rather than being it. */
struct view_host {
    /* Goes before the name of each of the guest's variables, lest it act on the host. */
    const char *variable_prefix;
    /* Its own needs, on top of the guest's limits. */
    uint32_t tasks;
    uint64_t memory_bytes;
};

struct view {
    char root[PATH_MAX]; /* as in view/rootfs.h */
    struct interpreter interpreter;
    struct image *image;    /* or NULL */
    struct buffer plan;     /* see jail/plan.h */
    struct strings shown;   /* the guest paths of the plan's binds */
    struct strings carried; /* its `carry` fields */
    struct strings command; /* starts the agent, which first imports the preloads */
    struct strings layers;  /* those that the command adds to the cell's own */
    struct view_host host;
};

/* `default_python` may be NULL. Call view_free() whether or not this fails. */
int view_build(struct view *view, const struct options *options, const char *default_python,
               struct error *err);
void view_free(struct view *view);

/* A view crosses into a tier's kernel as fields of an OPEN message. Loading is false if they are absent. */
void view_save(const struct view *view, struct buffer *record);
bool view_load(struct view *view, struct record record);

/* The mask of wire/warm_sets.h that its templates may load. */
uint32_t view_warm_sets(const struct view *view);

/* A guest's variables: our defaults for a share of `cpus_milli`, then the Sandbox's own. */
void view_variables(const struct options *options, uint64_t cpus_milli, struct strings *variables);

/* Adds to the plan. `source` is a path on the host. */
void view_bind(struct view *view, const char *source, const char *target);
void view_add(struct view *view, const char *kind, const char *target, const char *detail);

/* The parts of view_build(), each in a file of its own. */
void view_add_system(struct view *view);
void view_add_python(struct view *view, const struct options *options);
int view_add_mounts(struct view *view, const struct strings *mounts, struct error *err);
/* Shows a path of `view->root` at the same place, if it exists and is not shown yet. */
void view_show(struct view *view, const char *path);
