#include "client/result.h"

#include "untrusted/text.h"

#include <inttypes.h>

static int take_failure(const struct frame *frame, struct error *err)
{
    uint32_t kind = ERROR_SANDBOX;
    if (frame->header.size < sizeof kind)
        return error_set(err, ERROR_SANDBOX, "the supervisor failed without saying why");
    memcpy(&kind, frame->data, sizeof kind);
    return error_set(err, kind, "%.*s", (int)(frame->header.size - sizeof kind), frame->data + sizeof kind);
}

static void add_file(struct buffer *files, const struct frame *frame)
{
    struct field file;
    if (pair_split(frame->data, frame->header.size, &file))
        record_add(files, file.name, file.data, file.size);
}

/* Each denial is listed once, in the order first seen, as in python/hutch/_answer.py. */
static void add_denial(struct buffer *denied, const struct frame *frame)
{
    struct field denial;
    if (!pair_split(frame->data, frame->header.size, &denial))
        return;
    struct record listed = record_of(denied);
    for (struct field earlier; record_find(&listed, denial.name, &earlier);) {
        if (earlier.size == denial.size && memcmp(earlier.data, denial.data, denial.size) == 0)
            return;
    }
    record_add(denied, denial.name, denial.data, denial.size);
}

static int check_whole(const struct result *result, struct error *err)
{
    bool failed = result->out.failed || result->err.failed || result->value.failed ||
                  result->displays.failed || result->exception.failed || result->files.failed ||
                  result->denied.failed || result->limit_values.failed;
    return failed ? error_no_memory(err) : 1;
}

int result_take(struct result *result, const struct frame *frame, struct error *err)
{
    uint32_t type = frame->header.type, size = frame->header.size;
    if (type == MSG_FAILED)
        return take_failure(frame, err);
    if (type == MSG_RESULT && size == sizeof result->outcome)
        memcpy(&result->outcome, frame->data, size);
    if (type == MSG_RESULT || type == MSG_DONE)
        return check_whole(result, err);
    if (type == MSG_FILE)
        add_file(&result->files, frame);
    if (type == MSG_DENIED)
        add_denial(&result->denied, frame);
    if (type == MSG_DISPLAY && result->displays.size > 0)
        buffer_add_text(&result->displays, ",");
    struct buffer *part = type == MSG_STDOUT         ? &result->out
                          : type == MSG_STDERR       ? &result->err
                          : type == MSG_VALUE        ? &result->value
                          : type == MSG_DISPLAY      ? &result->displays
                          : type == MSG_EXCEPTION    ? &result->exception
                          : type == MSG_LIMIT_VALUES ? &result->limit_values
                                                     : NULL;
    if (part)
        buffer_add(part, frame->data, size);
    return 0;
}

void result_free(struct result *result)
{
    buffer_free(&result->out);
    buffer_free(&result->err);
    buffer_free(&result->value);
    buffer_free(&result->displays);
    buffer_free(&result->exception);
    buffer_free(&result->files);
    buffer_free(&result->denied);
    buffer_free(&result->limit_values);
}
