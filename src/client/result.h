/* Assembles a result from the supervisor's frames, and writes it as JSON. */
#pragma once

#include "base/buffer.h"
#include "protocol/frames.h"
#include "untrusted/record.h"

/* Zero-initialised, it is empty. */
struct result {
    struct outcome outcome;
    struct buffer out, err;
    struct buffer value;        /* JSON; empty if there is none */
    struct buffer displays;     /* JSON objects, separated by commas */
    struct buffer exception;    /* record; empty if there is none */
    struct buffer files;        /* record: each field's name is a path */
    struct buffer denied;       /* record: each field's name is a kind */
    struct buffer limit_values; /* record: each field's name is an option */
};

/* Returns 1 after RESULT or DONE, -1 after FAILED, and 0 if more is to come. Ignores other types. */
int result_take(struct result *result, const struct frame *frame, struct error *err);
/* `ready` is the record of the Sandbox's READY message. One line, with no newline. */
void result_write_json(const struct result *result, struct record ready, struct buffer *json);
/* Adds the members for stdout and stderr to an object that is being written. */
void result_write_streams(const struct result *result, struct buffer *json);
/* For the answer to the operation `changes`. */
int result_write_changes(const struct result *result, struct buffer *json, struct error *err);
void result_free(struct result *result);
