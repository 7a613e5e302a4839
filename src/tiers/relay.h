/* The backend of every tier that has a kernel of its own: it passes jobs to the agent there, and trusts no
 * reply. */
#pragma once

#include "engine/backend.h"
#include "tiers/kernel.h"

struct backend *relay_new(struct sandbox *sandbox, const struct kernel_launcher *launcher, struct error *err);

/* The other end: AGENT_COMMAND. */
int agent_main(int argc, char **argv);
