/* How to mend a host. Each adds advice to an error that errno caused, and returns -1. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* For a failure to make a namespace, or to use the capabilities that it should have granted. */
int remedy_for_namespaces(struct error *err);
int remedy_for_proc(struct error *err);
int remedy_for_cgroups(struct error *err);

/* Whether the host has switched off a kind of namespace, such as "net". */
bool remedy_allows_none_of(const char *kind);
