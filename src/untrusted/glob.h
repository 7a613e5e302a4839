#pragma once

#include <stdbool.h>

/* As in a shell: `*` stays within one name, and a component `**` stands for any number of them. */
bool glob_matches(const char *pattern, const char *path);
