/* Where this installation keeps things. */
#pragma once

#include <limits.h>

/* The folder for stored data: HUTCH_HOME, or hutch's in the XDG data folder. */
int install_home(char path[PATH_MAX]);
/* The interpreter that hutch was installed with: the one beside this program, else "python3". */
void install_python(char path[PATH_MAX]);
/* The installed copy of a library that hutch also embeds for its guests. */
int install_guest_library(const char *name, char path[PATH_MAX]);
