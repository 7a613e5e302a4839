/* Finds a CPython installation from its files. It is not run: that would be slow, and unconfined. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

/* Paths are real ones, inside the root that was searched. */
struct interpreter {
    char executable[PATH_MAX]; /* the base interpreter, never a virtual environment's */
    char prefix[PATH_MAX];
    char name[24];                /* of its library folder, such as python3.12 */
    char venv_packages[PATH_MAX]; /* empty unless it was named through a virtual environment */
    bool venv_sees_base;
};

/* `command` is a path or a name on PATH. `root` is as in environment/rootfs.h. */
int interpreter_find(struct interpreter *found, const char *root, const char *command, struct error *err);
