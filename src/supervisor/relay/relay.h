/* The backend of every tier that has a kernel of its own: it passes jobs to the agent there, and trusts no
 * reply. */
#pragma once

#include "supervisor/backend.h"
#include "supervisor/relay/launcher.h"

struct backend *relay_prepare(struct sandbox *sandbox, kernel_preparer *prepare_kernel,
                              struct buffer *spawner_setup, struct error *err);
