/* A snippet's output as the code interpreter's events. Each function adds one line of JSON. */
#pragma once

#include "client/result.h"
#include "untrusted/json_span.h"

void e2b_add_output(struct buffer *lines, const char *stream, struct span bytes);
/* `display` is the guest's checked JSON object of MIME types. */
void e2b_add_result(struct buffer *lines, struct span display);
void e2b_add_error(struct buffer *lines, const char *name, const char *value, const char *traceback);
/* Adds nothing if the snippet went well. */
void e2b_add_failure(struct buffer *lines, const struct result *result);
/* Says why a snippet failed. */
void e2b_explain(const struct result *result, struct error *err);
