#include "untrusted/server_fields.h"

#include "base/cleanup.h"
#include "untrusted/option_text.h"
#include "untrusted/record.h"

#include <inttypes.h>
#include <sys/param.h>

/* Each item of a list or object becomes a field, which takes more memory than its JSON. */
#define ITEMS_MAX 10000
/* So much of a file may be asked for at once, however small `disk` is. */
#define PART_BYTES ((uint64_t)16 << 20)

static int expected(const char *name, const char *what, struct error *err)
{
    return error_set(err, ERROR_OPTION, "%.80s: expected %s", name, what);
}

static int read_text(const char *name, struct span value, struct buffer *text, struct error *err)
{
    if (span_text(value, text))
        return 0;
    return expected(name, span_is(value, '"') ? "Unicode text, with no lone surrogate" : "a string", err);
}

int field_read_name(const char *name, struct span value, struct buffer *text, struct error *err)
{
    if (read_text(name, value, text, err) < 0)
        return -1;
    return strlen(text->data) == text->size ? 0 : expected(name, "text with no NUL character", err);
}

static int read_encoded(const char *name, struct span value, struct buffer *bytes, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_drop_front(bytes, bytes->size);
    if (!span_text(value, &text) || !decode_base64((struct span){ text.data, text.size }, bytes))
        return expected(name, "a string of base64", err);
    return 0;
}

/* A number as it was written, or a string. */
static int read_quantity(const char *name, struct span value, struct buffer *text, struct error *err)
{
    if (span_is(value, '"'))
        return field_read_name(name, value, text, err);
    buffer_add(text, value.data, value.size);
    return strchr("-0123456789", value.data[0]) ? 0 : expected(name, "a number", err);
}

int field_read_number(const char *name, struct span value, double *number, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    char *end;
    if (span_is_unset(value))
        return 0;
    if (read_quantity(name, value, &text, err) < 0)
        return -1;
    *number = strtod(buffer_text(&text), &end);
    return text.size > 0 && *end == '\0' ? 0 : expected(name, "a number", err);
}

int field_check_container(const char *name, struct span value, char opener, struct error *err)
{
    size_t count = 0;
    if (!span_is(value, opener))
        return expected(name, opener == '[' ? "an array" : "an object", err);
    for (struct span item; span_next(&value, &item);)
        count++;
    if (count / (opener == '[' ? 1 : 2) > ITEMS_MAX)
        return error_set(err, ERROR_OPTION, "%s: there are more than %d items", name, ITEMS_MAX);
    return 0;
}

int builder_add_text(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (read_text(name, value, &text, err) < 0)
        return -1;
    record_add(&builder->record, name, text.data, text.size);
    return 0;
}

static int add_name(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_read_name(name, value, &text, err) < 0)
        return -1;
    record_add_text(&builder->record, name, text.data);
    return 0;
}

/* NAME_base64 becomes the field NAME. */
static int add_encoded(struct message_builder *builder, const char *name, struct span value,
                       struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    char field[16];
    text_format(field, sizeof field, "%.*s", (int)strcspn(name, "_"), name);
    if (read_encoded(name, value, &bytes, err) < 0)
        return -1;
    record_add(&builder->record, field, bytes.data, bytes.size);
    return 0;
}

/* The supervisor checks its range. */
static int add_quantity(struct message_builder *builder, const char *name, struct span value,
                        struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (read_quantity(name, value, &text, err) < 0)
        return -1;
    record_add_text(&builder->record, name, buffer_text(&text));
    return 0;
}

static int add_switch(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    if (!span_is(value, 't') && !span_is(value, 'f'))
        return expected(name, "true or false", err);
    record_add(&builder->record, name, value.data, value.size);
    return 0;
}

static int add_list(struct message_builder *builder, const char *name, struct span value, const char *field,
                    struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_check_container(name, value, '[', err) < 0)
        return -1;
    for (struct span item; span_next(&value, &item);) {
        if (field_read_name(name, item, &text, err) < 0)
            return -1;
        record_add_text(&builder->record, field, text.data);
    }
    return 0;
}

static int add_argv(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    return add_list(builder, name, value, "arg", err);
}

static int add_command(struct message_builder *builder, const char *name, struct span value,
                       struct error *err)
{
    if (span_is(value, '['))
        return add_argv(builder, name, value, err);
    return span_is(value, '"') ? add_name(builder, name, value, err)
                               : expected(name, "a string or an array", err);
}

static int add_collect(struct message_builder *builder, const char *name, struct span value,
                       struct error *err)
{
    record_add_text(&builder->record, "collect", ""); /* or an empty list would mean every file */
    return add_list(builder, name, value, "collect", err);
}

static int add_tools(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    size_t before = builder->record.size;
    int outcome = add_list(builder, name, value, "tool", err);
    builder->has_tools |= builder->record.size > before;
    return outcome;
}

static int add_env(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer variable = { 0 }, text = { 0 };
    if (field_check_container(name, value, '{', err) < 0)
        return -1;
    for (struct span key, item; span_next(&value, &key) && span_next(&value, &item);) {
        if (field_read_name(name, key, &variable, err) < 0 || field_read_name(name, item, &text, err) < 0)
            return -1;
        if (variable.size == 0 || strchr(variable.data, '='))
            return expected(name, "names that are not empty and have no \"=\"", err);
        buffer_printf(&variable, "=%s", text.data);
        record_add_text(&builder->record, name, variable.data);
    }
    return 0;
}

typedef int content_reader(const char *name, struct span value, struct buffer *content, struct error *err);

static int add_files(struct message_builder *builder, const char *name, struct span value,
                     content_reader *reader, struct error *err)
{
    AUTO_BUFFER struct buffer path = { 0 }, content = { 0 };
    if (field_check_container(name, value, '{', err) < 0)
        return -1;
    for (struct span key, item; span_next(&value, &key) && span_next(&value, &item);) {
        if (span_is_unset(item))
            continue;
        if (field_read_name(name, key, &path, err) < 0)
            return -1;
        if (reader(name, item, &content, err) < 0)
            return error_append(err, " for \"%.200s\"", path.data);
        record_add_pair(&builder->record, "file", path.data, content.data, content.size);
    }
    return 0;
}

static int add_text_files(struct message_builder *builder, const char *name, struct span value,
                          struct error *err)
{
    return add_files(builder, name, value, read_text, err);
}

int builder_add_encoded_files(struct message_builder *builder, const char *name, struct span value,
                              struct error *err)
{
    return add_files(builder, name, value, read_encoded, err);
}

static int keep_args(struct message_builder *builder, const char *name, struct span value, struct error *err)
{
    builder->args = value;
    return span_is(value, '[') ? 0 : expected(name, "an array", err);
}

static int keep_kwargs(struct message_builder *builder, const char *name, struct span value,
                       struct error *err)
{
    builder->kwargs = value;
    return span_is(value, '{') ? 0 : expected(name, "an object", err);
}

static int keep_stream(struct message_builder *builder, const char *name, struct span value,
                       struct error *err)
{
    builder->streams = span_is(value, 't');
    return builder->streams || span_is(value, 'f') ? 0 : expected(name, "true or false", err);
}

static void add_limit(struct message_builder *builder, const struct option_spec *spec, uint64_t amount)
{
    char text[QUANTITY_TEXT_BYTES];
    quantity_format(spec->type, amount, text);
    record_add_text(&builder->record, spec->name, text);
}

static int add_limit_text(struct message_builder *builder, const struct option_spec *spec, const char *text,
                          struct error *err)
{
    struct limits wanted = { 0 };
    char allowed[QUANTITY_TEXT_BYTES];
    if (limits_set(&wanted, spec, text, err) < 0)
        return -1;
    uint64_t ceiling = limits_get(builder->ceilings, spec); /* 0: the operator left it unset */
    if (ceiling > 0 && limits_get(&wanted, spec) > ceiling) {
        quantity_format(spec->type, ceiling, allowed);
        return error_set(err, ERROR_OPTION, "%s: %.80s is over this server's ceiling of %s (its --%s)",
                         spec->name, text, allowed, spec->flag);
    }
    add_limit(builder, spec, limits_get(&wanted, spec));
    return 0;
}

static int add_limit_member(struct message_builder *builder, const struct option_spec *spec,
                            struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (read_quantity(spec->name, value, &text, err) < 0)
        return -1;
    return add_limit_text(builder, spec, buffer_text(&text), err);
}

void builder_add_clamped(struct message_builder *builder, const char *option, double wanted)
{
    const struct option_spec *spec = option_find(option);
    uint64_t floor = 1, ceiling = limits_get(builder->ceilings, spec);
    quantity_parse(spec->type, spec->floor, &floor);
    if (wanted < (double)ceiling)
        add_limit(builder, spec, wanted > (double)floor ? (uint64_t)wanted : floor);
}

enum {
    PROGRAMS = BODY_RUN | BODY_CALL,
    SOURCES = PROGRAMS | BODY_SNIPPET,
    COMMANDS = BODY_EXEC | BODY_OPERATION,
    CELLS = PROGRAMS | BODY_SESSION | BODY_EXEC
};

/* These and the limits are all that a client can send to a supervisor. */
static const struct {
    const char *name;
    unsigned kinds;
    int (*add)(struct message_builder *builder, const char *name, struct span value, struct error *err);
} members[] = {
    { "code", SOURCES, builder_add_text },
    { "stdin", SOURCES | COMMANDS, builder_add_text },
    { "stdin_base64", SOURCES | COMMANDS, add_encoded },
    { "stream", SOURCES | COMMANDS, keep_stream },
    { "args", BODY_RUN, add_argv },
    { "function", BODY_CALL, add_name },
    { "args", BODY_CALL, keep_args },
    { "kwargs", BODY_CALL, keep_kwargs },
    { "env", CELLS | BODY_SNIPPET | BODY_OPERATION, add_env },
    { "files", CELLS, add_text_files },
    { "files_base64", CELLS, builder_add_encoded_files },
    { "collect", CELLS, add_collect },
    { "tools", PROGRAMS | BODY_SESSION, add_tools },
    { "checkpoint", BODY_SESSION | BODY_OPERATION, add_name },
    { "reseed", BODY_SESSION, add_switch },
    { "atomic", BODY_SNIPPET, add_switch },
    { "recover", BODY_SNIPPET, add_switch },
    { "command", COMMANDS, add_command },
    { "cwd", COMMANDS | BODY_SNIPPET, add_name },
    { "context", BODY_SNIPPET, add_name },
    { "restart", BODY_SNIPPET, add_switch },
    { "local_env", BODY_SNIPPET, add_env },
    { "structured", BODY_SNIPPET, add_switch },
    { "data", BODY_OPERATION, builder_add_text },
    { "data_base64", BODY_OPERATION, add_encoded },
    { "end", BODY_OPERATION, add_switch },
    { "keep_running", BODY_OPERATION, add_switch },
    { "keep_output", BODY_OPERATION, add_switch },
    { "terminal", BODY_OPERATION, add_switch },
    { "recursive", BODY_OPERATION, add_switch },
    { "columns", BODY_OPERATION, add_quantity },
    { "rows", BODY_OPERATION, add_quantity },
    { "wait", BODY_OPERATION, add_quantity },
    { "signal", BODY_OPERATION, add_quantity },
    { "port", BODY_OPERATION, add_quantity },
    { "path", BODY_OPERATION, add_name },
    { "to", BODY_OPERATION, add_name },
};

static bool is_allowed(const struct message_builder *builder, const char *name)
{
    char word[24];
    return !strchr(name, ' ') && text_format(word, sizeof word, " %s ", name) == 0 &&
           strstr(builder->allowed, word);
}

static int refuse_unknown(const char *name, struct error *err)
{
    return error_set(err, ERROR_OPTION, "this request has no field called \"%.80s\"", name);
}

static bool is_fixed_for_session(const char *name)
{
    static const char *const fixed[] = { "memory", "processes", "disk", "idle_timeout", "lifetime" };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (text_equal(fixed[i], name))
            return true;
    return false;
}

static int add_member(struct message_builder *builder, enum body_kind kind, const char *name,
                      struct span value, struct error *err)
{
    const struct option_spec *spec = option_find(name);
    if (kind == BODY_OPERATION && !is_allowed(builder, name))
        return spec && option_is_limit(spec)
                   ? error_set(err, ERROR_OPTION, "%s is set on the session, not on this request", name)
                   : refuse_unknown(name, err);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if ((members[i].kinds & kind) && text_equal(members[i].name, name))
            return span_is_unset(value) ? 0 : members[i].add(builder, name, value, err);
    if (kind == BODY_SNIPPET && is_fixed_for_session(name))
        return error_set(err, ERROR_OPTION, "%s is set on the session, not on a snippet", name);
    if (spec && option_is_limit(spec))
        return span_is_unset(value) ? 0 : add_limit_member(builder, spec, value, err);
    if (spec)
        return error_set(err, ERROR_OPTION, "%s: only the server's operator can set it", name);
    return refuse_unknown(name, err);
}

static size_t count_fields(const struct message_builder *builder, const char *name)
{
    size_t count = 0;
    struct record record = record_of(&builder->record);
    for (struct field field; record_find(&record, name, &field);)
        count++;
    return count;
}

static int check_required(const struct message_builder *builder, enum body_kind kind, struct error *err)
{
    if (((unsigned)kind & SOURCES) && count_fields(builder, "code") != 1)
        return expected("code", "a string, once", err);
    if (kind == BODY_CALL && count_fields(builder, "function") != 1)
        return expected("function", "a string, once", err);
    if (count_fields(builder, "stdin") > 1)
        return error_set(err, ERROR_OPTION, "give stdin or stdin_base64, once");
    if (count_fields(builder, "data") > 1)
        return error_set(err, ERROR_OPTION, "give data or data_base64, once");
    if (count_fields(builder, "command") > 1)
        return expected("command", "a string or an array, once", err);
    return builder->record.failed ? error_no_memory(err) : 0;
}

/* The client's JSON text is copied as it is, so that no number or string changes. */
static void add_arguments(struct message_builder *builder)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct span args = builder->args.data ? builder->args : (struct span){ "[]", 2 };
    struct span kwargs = builder->kwargs.data ? builder->kwargs : (struct span){ "{}", 2 };
    buffer_add_text(&json, "[");
    buffer_add(&json, args.data, args.size);
    buffer_add_text(&json, ",");
    buffer_add(&json, kwargs.data, kwargs.size);
    buffer_add_text(&json, "]");
    record_add(&builder->record, "arguments", json.data, json.size);
    builder->record.failed |= json.failed;
}

int builder_add_body(struct message_builder *builder, enum body_kind kind, struct span object,
                     struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 };
    if (field_check_container("the body", object, '{', err) < 0)
        return -1;
    for (struct span key, value; span_next(&object, &key) && span_next(&object, &value);)
        if (field_read_name("a field's name", key, &name, err) < 0 ||
            add_member(builder, kind, name.data, value, err) < 0)
            return -1;
    if (kind == BODY_CALL)
        add_arguments(builder);
    if (kind == BODY_EXEC)
        record_add_text(&builder->record, "exec", "");
    if (builder->streams)
        record_add_text(&builder->record, "stream", "true");
    return check_required(builder, kind, err);
}

int builder_add_record(struct message_builder *builder, struct record run, struct error *err)
{
    builder->allowed = " code stdin arg env file filename collect function arguments role ";
    for (struct field field; record_next(&run, &field);) {
        const struct option_spec *spec = option_find(field.name);
        if (is_allowed(builder, field.name))
            record_add(&builder->record, field.name, field.data, field.size);
        else if (!spec || !option_is_limit(spec))
            return refuse_unknown(field.name, err);
        else if (add_limit_text(builder, spec, field.data, err) < 0)
            return -1;
    }
    return builder->record.failed ? error_no_memory(err) : 0;
}

/* A guest can fake a file of any length, and the answer is held in memory. */
static int check_part_size(const struct message_builder *builder, const char *text, struct error *err)
{
    uint64_t most = MAX(builder->ceilings->disk_bytes, PART_BYTES);
    if (strtoull(text, NULL, 10) <= most)
        return 0;
    return error_set(err, ERROR_OPTION, "size: this server reads at most %" PRIu64 " bytes at once", most);
}

static int add_parameter(struct message_builder *builder, struct span pair, bool ignores_unknown,
                         struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 }, value = { 0 };
    size_t name_size = strcspn(pair.data, "=&"), skipped = MIN(name_size + 1, pair.size);
    decode_percent((struct span){ pair.data, name_size }, true, &name);
    decode_percent((struct span){ pair.data + skipped, pair.size - skipped }, true, &value);
    if (name.failed || value.failed)
        return error_no_memory(err);
    if (!is_allowed(builder, buffer_text(&name)))
        return ignores_unknown ? 0 : refuse_unknown(buffer_text(&name), err);
    if (count_fields(builder, name.data) > 0)
        return expected(name.data, "one value", err);
    if (text_equal(name.data, "size") && check_part_size(builder, buffer_text(&value), err) < 0)
        return -1;
    record_add(&builder->record, name.data, value.data, value.size);
    return 0;
}

int builder_add_query(struct message_builder *builder, const char *query, bool ignores_unknown,
                      struct error *err)
{
    while (*query) {
        struct span pair = { query, strcspn(query, "&") };
        if (pair.size > 0 && add_parameter(builder, pair, ignores_unknown, err) < 0)
            return -1;
        query += pair.size + (query[pair.size] == '&');
    }
    return builder->record.failed ? error_no_memory(err) : 0;
}

void builder_free(struct message_builder *builder)
{
    buffer_free(&builder->record);
}
