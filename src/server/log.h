/* JSON lines on standard error. */
#pragma once

#include <stdint.h>

enum level {
    LEVEL_INFO,
    LEVEL_WARNING,
    LEVEL_ERROR
};

/* What is logged of one request. None of its text comes from the client; text that does not apply is NULL. */
struct request_log {
    uint64_t started_us;
    const char *tenant, *method, *route;
    const char *problem;
    const char *result; /* the run's status. The times below are logged only with it */
    uint64_t queue_us, wall_us, cpu_us;
};

void log_request(const struct request_log *log, int status);
/* Writes one event, with one more member unless `name` is NULL. */
void log_event(enum level level, const char *event, const char *name, const char *text);
