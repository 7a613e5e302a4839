/* Tells the client how large each limit is that its job met, so that a verdict can say what to raise. */
#pragma once

#include "supervisor/job.h"

/* Queues LIMIT_VALUES, if a limit was met. Call it just before RESULT. */
void limit_values_send(struct job *job, uint32_t limits_hit);
