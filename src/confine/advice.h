/* How to mend a host. Each adds advice to an error that errno caused, and returns -1. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* For a failure to make a namespace, or to use the capabilities that it should have granted. */
int advice_for_namespaces(struct error *err);
int advice_for_proc(struct error *err);
int advice_for_cgroups(struct error *err);
/* For a failure to mount an overlay on the folder `lower_fd`. */
int advice_for_overlay(int lower_fd, struct error *err);

/* Whether the host has switched off a kind of namespace, such as "net". */
bool advice_allows_none_of(const char *kind);
/* The first kind of which the host allows none, or NULL. */
const char *advice_forbidden_namespace(void);
/* `release` is such as "6.6". */
bool advice_kernel_is_before(const char *release);
