#include "untrusted/request.h"

#include "base/cleanup.h"
#include "protocol/warm_sets.h"
#include "untrusted/guest_frames.h"
#include "untrusted/json_check.h"
#include "untrusted/option_text.h"

#include <fcntl.h>
#include <sys/stat.h>

#define PROGRAM_NAME "main.py"
#define PROGRAM_OTHER_NAME "__main__.py" /* for when `files` has a main.py */

enum {
    TEXT_MAX_BYTES = 120 * 1024,
    TEXTS_MAX_BYTES = 1024 * 1024,
    COLLECT_MAX = 256,
    SOURCES_SCANNED_MAX = 16,
};

struct parse {
    struct request *request;
    size_t text_bytes, globs, sources;
    bool has_module, has_main, has_role;
};

/* The interpreter, the C library or a thread pool reads these once, when it starts. */
static bool acts_at_start(const char *variable)
{
    static const char *const prefixes[] = { "PYTHON", "LANG=", "LC_",       "LD_",  "MALLOC_",
                                            "GLIBC_", "OMP_",  "OPENBLAS_", "MKL_", "MPLBACKEND=" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts(variable, prefixes[i]))
            return true;
    return false;
}

static int check_path(const char *path, struct error *err)
{
    const char *fault = guest_path_fault(path);
    return fault ? error_set(err, ERROR_OPTION, "files: \"%.200s\" %s", path, fault) : 0;
}

static int take_file(struct parse *parse, const struct field *field, struct error *err)
{
    struct field file;
    if (!pair_split(field->data, field->size, &file))
        return error_set(err, ERROR_SANDBOX, "a file arrived damaged");
    parse->request->file_bytes += file.size;
    parse->has_main |= text_equal(file.name, PROGRAM_NAME);
    const char *suffix = strrchr(file.name, '.');
    if (suffix && text_equal(suffix, ".py") && ++parse->sources <= SOURCES_SCANNED_MAX)
        import_lines_scan(file.data, file.size, &parse->request->imports);
    return check_path(file.name, err);
}

static bool is_switch(const char *name)
{
    return text_equal(name, "restart") || text_equal(name, "structured");
}

static bool is_snippet_option(const char *name)
{
    return is_switch(name) || text_equal(name, "context") || text_equal(name, "local_env");
}

static int check_snippet_option(const struct field *field, struct error *err)
{
    if (text_equal(field->name, "local_env"))
        return option_check_item(option_find("env"), field->data, err);
    if (is_switch(field->name) && !text_equal(field->data, "true") && !text_equal(field->data, "false"))
        return error_set(err, ERROR_OPTION, "%s: give true or false", field->name);
    return 0;
}

static int take_text(struct parse *parse, const struct field *field, struct error *err)
{
    struct request *request = parse->request;
    const struct option_spec *spec = option_find(field->name);
    if (strlen(field->data) != field->size)
        return error_set(err, ERROR_OPTION, "%.80s: a value holds a NUL character", field->name);
    if (field->size > TEXT_MAX_BYTES || (parse->text_bytes += field->size + 8) > TEXTS_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "%.80s: over 120 KiB in one value, or 1 MiB in all", field->name);
    if (spec && option_is_limit(spec))
        return limits_set(&request->limits, spec, field->data, err);
    if (text_equal(field->name, "env")) {
        request->needs_fresh |= acts_at_start(field->data);
        return option_check_item(spec, field->data, err);
    }
    if (request->type == MSG_SNIPPET && is_snippet_option(field->name))
        return check_snippet_option(field, err);
    if (spec)
        return error_set(err, ERROR_OPTION, "%s is set on the Sandbox, not on one run", spec->name);
    if (text_equal(field->name, "filename"))
        return check_path(request->filename = field->data, err);
    if (text_equal(field->name, "collect"))
        return ++parse->globs <= COLLECT_MAX ? 0 : error_set(err, ERROR_OPTION, "collect: over 256 globs");
    const struct {
        const char *name;
        bool *seen;
    } plain[] = {
        { "module", &parse->has_module }, { "function", &request->is_call },
        { "tool", &request->has_tools },  { "open_stdin", &request->open_stdin },
        { "stream", &request->stream },   { "arg", &(bool){ false } },
        { "exec", &request->is_command }, { "command", &(bool){ false } },
        { "cwd", &(bool){ false } },      { "name", &(bool){ false } },
        { "role", &parse->has_role },
    };
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (text_equal(field->name, plain[i].name))
            return *plain[i].seen = true, 0;
    return error_set(err, ERROR_OPTION, "there is no option called \"%.80s\"", field->name);
}

/* Returns 1 if it is no field for checkpoints in this kind of message. */
static int take_for_checkpoints(struct request *request, const struct field *field, struct error *err)
{
    const bool is_snippet = request->type == MSG_SNIPPET, is_session = request->type == MSG_SESSION;
    const struct {
        const char *name;
        bool is_allowed, *is_on;
        const char **text;
    } known[] = {
        { "save", is_snippet, NULL, &request->save },
        { "checkpoint", is_snippet || is_session, NULL, &request->checkpoint },
        { "atomic", is_snippet, &request->is_atomic },
        { "recover", is_snippet, &request->recovers },
        { "fork", is_session, &request->is_fork },
        { "reseed", is_session, &(bool){ false } },
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (!known[i].is_allowed || !text_equal(field->name, known[i].name))
            continue;
        if (known[i].text) {
            *known[i].text = field->data;
            return 0;
        }
        *known[i].is_on = text_equal(field->data, "true");
        return *known[i].is_on || text_equal(field->data, "false")
                   ? 0
                   : error_set(err, ERROR_OPTION, "%s: give true or false", field->name);
    }
    return 1;
}

static int take_field(struct parse *parse, const struct field *field, struct error *err)
{
    int taken = take_for_checkpoints(parse->request, field, err);
    if (taken <= 0)
        return taken;
    if (text_equal(field->name, "code"))
        parse->request->code = *field;
    else if (text_equal(field->name, "stdin"))
        parse->request->input = *field;
    else if (text_equal(field->name, "file"))
        return take_file(parse, field, err);
    else if (!text_equal(field->name, "arguments"))
        return take_text(parse, field, err);
    else if (!json_check(field->data, field->size))
        return error_set(err, ERROR_OPTION, "the function's arguments are not JSON data, or nest too deep");
    return 0;
}

int request_check_command(struct record record, struct error *err)
{
    const char *command = record_text(record, "command"), *program = record_text(record, "arg");
    if (command ? !program : program && program[0])
        return 0;
    return error_set(err, ERROR_OPTION,
                     "give one command: text for the shell, or a program and its arguments");
}

static int check_whole(const struct parse *parse, struct error *err)
{
    struct request *request = parse->request;
    char disk[QUANTITY_TEXT_BYTES];
    if (request->is_command && request_check_command(request->record, err) < 0)
        return -1;
    if (request->type == MSG_SNIPPET && !!request->save + !!request->checkpoint + !!request->code.data > 1)
        return error_set(err, ERROR_OPTION, "give only one of code, save and checkpoint");
    if (record_text(request->record, "reseed") && !request->checkpoint)
        return error_set(err, ERROR_OPTION, "reseed is for a session that starts from a checkpoint");
    if (request->type != MSG_SESSION && !request->code.data && !parse->has_module && !request->is_command &&
        !request->save && !request->checkpoint)
        return error_set(err, ERROR_OPTION, "there is no code to run");
    if (request->code.size > REQUEST_CODE_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "code is over 16 MiB; pass data in files or on stdin");
    if (request->file_bytes > request->limits.disk_bytes) {
        quantity_format(OPTION_SIZE, request->limits.disk_bytes, disk);
        return error_set(err, ERROR_OPTION, "files hold %zu bytes, which is more than disk (%s); raise disk",
                         (size_t)request->file_bytes, disk);
    }
    if (request->type != MSG_RUN || !request->code.data)
        request->filename = NULL;
    else if (!request->filename)
        request->filename = parse->has_main ? PROGRAM_OTHER_NAME : PROGRAM_NAME;
    return 0;
}

int request_parse(struct request *request, const struct frame *frame, const struct limits *inherited,
                  struct error *err)
{
    struct record record = { frame->data, frame->header.size };
    struct parse parse = { .request = request };
    *request = (struct request){ .type = frame->header.type, .record = record, .limits = *inherited };
    for (struct field field; record_next(&record, &field);)
        if (take_field(&parse, &field, err) < 0)
            return -1;
    if (record.size > 0)
        return error_set(err, ERROR_SANDBOX, "a request arrived damaged");
    if (request->code.data)
        import_lines_scan(request->code.data, request->code.size, &request->imports);
    if (parse.has_role) /* every warm template has the agent's part in grading loaded */
        request->imports.wanted |= WARM_BIT(WARM_BASICS);
    return check_whole(&parse, err);
}

void request_avoid_main(struct request *request, int dir_fd)
{
    if (!record_text(request->record, "filename") &&
        fstatat(dir_fd, PROGRAM_NAME, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
        request->filename = PROGRAM_OTHER_NAME;
}
