#include "untrusted/operation.h"

#include "base/cleanup.h"
#include "untrusted/option_text.h"
#include "untrusted/text.h"

#include <signal.h>

enum {
    TEXT_MAX_BYTES = 120 * 1024,       /* Linux takes no longer argument */
    TEXTS_MAX_BYTES = 2 * 1024 * 1024, /* its usual ARG_MAX */
    SHOWN_MAX_BYTES = 200,
};

static const struct operation_kind kinds[] = {
    { "exec", "run the command", "",
      " command arg cwd env stdin timeout cpu_time output stream keep_running ", true },
    { "start", "start the command", "",
      " command arg cwd env stdin output keep_output keep_running terminal columns rows ", true },
    { "list_processes", "list the processes", "", "" },
    { "read_process", "read from process", " pid ", " wait " },
    { "wait_process", "wait for process", " pid ", " wait " },
    { "write_process", "write to process", " pid ", " data end " },
    { "signal_process", "signal process", " pid signal ", "" },
    { "resize_process", "resize the terminal of process", " pid columns rows ", "" },
    { "connect", "connect to the guest's port", " port ", "" },
    { "receive", "receive on connection", " connection ", " wait " },
    { "send", "send on connection", " connection ", " data end " },
    { "disconnect", "close connection", " connection ", "" },
    { "read_file", "read", " path ", " offset size " },
    { "write_file", "write", " path data ", " append gzip " },
    { "list_files", "list", "", " path " },
    { "list_dir", "list", " path ", " depth " },
    { "stat", "find", " path ", "" },
    { "real_path", "resolve", " path ", "" },
    { "make_dir", "make the folder", " path ", "" },
    { "remove", "remove", " path ", " recursive " },
    { "rename", "rename", " path to ", "" },
    { "watch", "watch", " path ", " recursive " },
    { "read_watcher", "read from watcher", " watcher ", " wait " },
    { "unwatch", "close watcher", " watcher ", "" },
    { "changes", "list the changes", "", " overlay include_git " },
};

static const struct {
    const char *name;
    uint64_t min, max;
} numbers[] = {
    { "pid", 1, INT32_MAX },        { "signal", 0, NSIG - 1 },    { "port", 1, UINT16_MAX },
    { "connection", 1, INT32_MAX }, { "offset", 0, INT64_MAX },   { "size", 0, FRAME_MAX_BYTES / 2 },
    { "watcher", 1, INT32_MAX },    { "columns", 1, UINT16_MAX }, { "rows", 1, UINT16_MAX },
    { "depth", 1, INT32_MAX },
};

static bool is_listed(const char *list, const char *name)
{
    char word[24];
    return !strchr(name, ' ') && text_format(word, sizeof word, " %s ", name) == 0 && strstr(list, word);
}

static int take_number(struct operation_request *operation, const struct field *field, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (!text_equal(field->name, numbers[i].name))
            continue;
        uint64_t number = strtoull(field->data, NULL, 10);
        if (field->size == 0 || strspn(field->data, "0123456789") != field->size || number < numbers[i].min ||
            number > numbers[i].max)
            return error_set(err, ERROR_OPTION, "%s: give a whole number from %zu to %zu", field->name,
                             (size_t)numbers[i].min, (size_t)numbers[i].max);
        operation->offset = text_equal(field->name, "offset") ? number : operation->offset;
        operation->size = text_equal(field->name, "size") ? number : operation->size;
    }
    return 0;
}

static int take_text(struct operation_request *operation, struct request *request, const struct field *field,
                     struct error *err)
{
    const struct option_spec *spec = option_find(field->name);
    if (spec && option_is_limit(spec))
        return limits_set(&request->limits, spec, field->data, err);
    if (spec)
        return option_check_item(spec, field->data, err);
    if (is_listed(" path to cwd ", field->name) && field->size == 0)
        return error_set(err, ERROR_OPTION, "%s: the path is empty", field->name);
    if (is_listed(" end append gzip terminal keep_output recursive include_git keep_running ", field->name) &&
        !is_listed(" true false ", field->data))
        return error_set(err, ERROR_OPTION, "%s: give true or false", field->name);
    if (text_equal(field->name, "wait") &&
        (!quantity_parse(OPTION_DURATION, field->data, &operation->wait_us) ||
         operation->wait_us > OPERATION_WAIT_MAX_US))
        return error_set(err, ERROR_OPTION, "wait: give a duration of at most a minute");
    operation->path = text_equal(field->name, "path") ? field->data : operation->path;
    operation->append |= text_equal(field->name, "append") && text_equal(field->data, "true");
    operation->is_gzip |= text_equal(field->name, "gzip") && text_equal(field->data, "true");
    operation->overlay = text_equal(field->name, "overlay") ? field->data : operation->overlay;
    operation->includes_git |= text_equal(field->name, "include_git") && text_equal(field->data, "true");
    operation->keeps_running |= text_equal(field->name, "keep_running") && text_equal(field->data, "true");
    request->stream |= text_equal(field->name, "stream");
    return take_number(operation, field, err);
}

static int take_fields(struct operation_request *operation, struct request *request, struct error *err)
{
    const struct operation_kind *kind = operation->kind;
    struct record record = request->record;
    size_t text_bytes = 0;
    for (struct field field; record_next(&record, &field);) {
        if (is_listed(" session operation ", field.name))
            continue;
        if (!is_listed(kind->needed, field.name) && !is_listed(kind->others, field.name))
            return error_set(err, ERROR_OPTION, "%s has no option called \"%.80s\"", kind->name, field.name);
        if (is_listed(" data stdin ", field.name))
            operation->data = field;
        else if (strlen(field.data) != field.size)
            return error_set(err, ERROR_OPTION, "%s: a value holds a NUL character", field.name);
        else if (field.size > TEXT_MAX_BYTES || (text_bytes += field.size + 8) > TEXTS_MAX_BYTES)
            return error_set(err, ERROR_OPTION, "%s: over 120 KiB in one value, or 2 MiB in all", field.name);
        else if (take_text(operation, request, &field, err) < 0)
            return -1;
    }
    return record.size == 0 ? 0 : error_set(err, ERROR_SANDBOX, "a request arrived damaged");
}

static int check_needed(const struct operation_kind *kind, struct record record, struct error *err)
{
    char name[24];
    for (const char *at = kind->needed; at[0] && at[1]; at += strlen(name) + 1) {
        text_format(name, sizeof name, "%.*s", (int)strcspn(at + 1, " "), at + 1);
        if (!record_text(record, name))
            return error_set(err, ERROR_OPTION, "%s needs %s", kind->name, name);
    }
    return kind->runs_command ? request_check_command(record, err) : 0;
}

int operation_parse(struct operation_request *operation, struct request *request, const struct frame *frame,
                    const struct limits *inherited, struct error *err)
{
    const struct record record = { frame->data, frame->header.size };
    const char *name = record_text(record, "operation");
    *operation = (struct operation_request){ .size = UINT64_MAX };
    *request = (struct request){ .type = MSG_OPERATION, .record = record, .limits = *inherited };
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++)
        if (text_equal(kinds[i].name, name))
            operation->kind = &kinds[i];
    if (!operation->kind)
        return error_set(err, ERROR_OPTION, "there is no operation called \"%.80s\"", name ? name : "");
    if (take_fields(operation, request, err) < 0 || check_needed(operation->kind, record, err) < 0)
        return -1;
    if (operation->size != UINT64_MAX)
        request->limits.disk_bytes = operation->size;
    if (operation_is(operation, "exec"))
        return 0;
    request->limits.timeout_us = operation->wait_us + OPERATION_WAIT_MAX_US;
    request->limits.cpu_time_us = 0;
    return 0;
}

static const struct {
    int number;
    enum error_kind kind;
    const char *advice;
} errors[] = {
    { ENOENT, ERROR_NO_SUCH_FILE, "" },
    { EEXIST, ERROR_FILE_EXISTS, "" },
    { EACCES, ERROR_NOT_PERMITTED, "" },
    { EPERM, ERROR_NOT_PERMITTED, "" },
    { EROFS, ERROR_NOT_PERMITTED, "" },
    { EISDIR, ERROR_IS_A_FOLDER, "" },
    { ENOTDIR, ERROR_NOT_A_FOLDER, "" },
    { ESRCH, ERROR_NO_SUCH_PROCESS, "" },
    { ECONNREFUSED, ERROR_CONNECTION_REFUSED, "" },
    { ENOSPC, ERROR_OPTION, "; it does not fit, so raise disk" },
    { EFBIG, ERROR_OPTION, "; it is larger than disk, so take it in parts or raise disk" },
    { EAGAIN, ERROR_OPTION, "; raise processes" },
    { ENOMEM, ERROR_OPTION, "; raise memory" },
    { ENXIO, ERROR_OPTION, "; it is not a regular file" },
    { ENOTTY, ERROR_OPTION, "; it was not started with a terminal, or has ended" },
    { EBADMSG, ERROR_OPTION, "; the data is not valid gzip" },
    { EOVERFLOW, ERROR_OPTION, "; there are too many files, or the answer is too large" },
};

int operation_error(const struct operation_request *operation, struct record record, int number,
                    struct error *err)
{
    static const char *const subjects[] = { "path", "to", "cwd", "pid", "port", "connection", "watcher" };
    static const char *const forms[][2] = { { " \"", "\"" }, { " to \"", "\"" }, { " in \"", "\"" } };
    AUTO_BUFFER struct buffer subject = { 0 };
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        const char *text = record_text(record, subjects[i]);
        if (!text)
            continue;
        buffer_add_text(&subject, i < COUNT_OF(forms) ? forms[i][0] : " ");
        text_add_printable(&subject, text, strnlen(text, SHOWN_MAX_BYTES));
        buffer_add_text(&subject, i < COUNT_OF(forms) ? forms[i][1] : "");
    }
    errno = number;
    error_errno(err, ERROR_OPTION, "cannot %s%s", operation->kind->verb, buffer_text(&subject));
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (errors[i].number == number) {
            err->kind = errors[i].kind;
            error_append(err, "%s", errors[i].advice);
        }
    }
    return -1;
}
