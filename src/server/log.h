/* JSON lines on standard error. Requests are logged by trace_end(). */
#pragma once

enum level {
    LEVEL_INFO,
    LEVEL_WARNING,
    LEVEL_ERROR
};

/* Writes one event, with one more member unless `name` is NULL. */
void log_event(enum level level, const char *event, const char *name, const char *text);
