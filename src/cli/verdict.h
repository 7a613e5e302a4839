/* A result, for a shell and for a person. */
#pragma once

#include "client/result.h"
#include "options/options.h"

int verdict_exit_code(const struct outcome *outcome);
/* Adds a line on stderr for each limit that was met and each thing that was refused. */
void verdict_explain(const struct result *result, const struct options *options);
