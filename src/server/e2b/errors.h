/* Each of E2B's APIs has its own form of error. The SDKs choose an exception by the status, or by the code.
 */
#pragma once

#include "server/problem.h"

/* The SDKs look for the words "was not found". */
#define E2B_GONE                                                                                             \
    "the sandbox was not found; it was killed, or met its time-out or a limit such as idle_timeout"

problem_writer e2b_write_control_problem;
/* For files, health and the code interpreter. */
problem_writer e2b_write_sandbox_problem;
problem_writer e2b_write_connect_problem;
