/* The backend that runs each job in a cell of this kernel. */
#pragma once

#include "engine/backend.h"

struct view;

struct backend *container_new(struct sandbox *sandbox, struct error *err);

/* The same, for a tier whose guest is another program: `adapt` may add to the view and change its command. */
typedef int container_adapter(struct view *view, const struct options *options, struct error *err);
struct backend *container_new_adapted(struct sandbox *sandbox, container_adapter *adapt, struct error *err);
