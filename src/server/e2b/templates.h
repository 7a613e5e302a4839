/* A template is an image. A key's first supervisor serves hutch's own routes, and the others one template
 * each. */
#pragma once

#include "server/config.h"

/* Finds the supervisor for a template. */
int e2b_find_template(const struct config *config, const char *name, size_t *supervisor, struct error *err);
/* The folder in which a sandbox starts. */
const char *e2b_home(const struct options *given);
