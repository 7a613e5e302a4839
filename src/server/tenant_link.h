/* A tenant's supervisors. Each starts with its first request, and again after it has died. */
#pragma once

#include "server/tenant.h"

/* Starts it, unless it is running. */
int supervisor_open(struct supervisor *supervisor, struct error *err);
/* Ends the supervisors and the sessions, and fails each task with `err`. */
void tenant_close(struct tenant *tenant, const struct error *err);
