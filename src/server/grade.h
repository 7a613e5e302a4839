/*
 * POST /v1/grade. The server does not know how to grade. It starts a director: a run of hutch's own Python
 * (guest/grading/director), which asks through tool calls for each run that the task needs, and then gives
 * the answer. The director is trusted no more than the client is.
 *
 * All this is one task, with one slot. The director is paused while its runs go on, and the task queues again
 * after each, so that other keys get their turns.
 */
#pragma once

#include "server/task.h"

/* True if the task is grading, and this job is one of the runs that its director asked for. */
bool grade_has_job(const struct task *task, uint32_t job);
/* Takes a frame of any of a grading task's jobs. False if it is to be handled as a plain run's. */
bool grade_take(struct task *task, const struct frame *frame);
/* Ends the runs that are under way. */
void grade_free(struct task *task);
