/* `hutch mcp` and `hutch repl` serve one long session of real work, so their default limits are larger. */
#pragma once

#include "options/options.h"

/* Adds to `given`, the record of the user's flags, each of those limits that it lacks. `options` has the same
 * flags, parsed. */
void interactive_add_defaults(const struct options *options, struct buffer *given);
