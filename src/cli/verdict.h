/* Turns a result into an exit code, and into advice for the user. */
#pragma once

#include "client/result.h"

int verdict_exit_code(const struct outcome *outcome);
/* Adds a line on stderr for each limit that was met and each thing that was refused. */
void verdict_explain(const struct result *result);
