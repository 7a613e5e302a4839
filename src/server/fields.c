#include "server/fields.h"

#include "base/cleanup.h"
#include "options/quantity.h"

enum {
    ITEMS_MAX = 10000
}; /* of a list or object that becomes fields, each larger than its JSON */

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

int draft_add_text(struct draft *draft, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (read_text(name, value, &text, err) < 0)
        return -1;
    record_add(&draft->record, name, text.data, text.size);
    return 0;
}

static int add_name(struct draft *draft, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_read_name(name, value, &text, err) < 0)
        return -1;
    record_add_text(&draft->record, name, text.data);
    return 0;
}

static int add_encoded_stdin(struct draft *draft, const char *name, struct span value, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (read_encoded(name, value, &bytes, err) < 0)
        return -1;
    record_add(&draft->record, "stdin", bytes.data, bytes.size);
    return 0;
}

static int add_list(struct draft *draft, const char *name, struct span value, const char *field,
                    struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (field_check_container(name, value, '[', err) < 0)
        return -1;
    for (struct span item; span_next(&value, &item);) {
        if (field_read_name(name, item, &text, err) < 0)
            return -1;
        record_add_text(&draft->record, field, text.data);
    }
    return 0;
}

static int add_argv(struct draft *draft, const char *name, struct span value, struct error *err)
{
    return add_list(draft, name, value, "arg", err);
}

static int add_collect(struct draft *draft, const char *name, struct span value, struct error *err)
{
    record_add_text(&draft->record, "collect", ""); /* or an empty list would mean every file */
    return add_list(draft, name, value, "collect", err);
}

static int add_tools(struct draft *draft, const char *name, struct span value, struct error *err)
{
    size_t before = draft->record.size;
    int outcome = add_list(draft, name, value, "tool", err);
    draft->has_tools |= draft->record.size > before;
    return outcome;
}

static int add_env(struct draft *draft, const char *name, struct span value, struct error *err)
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
        record_add_text(&draft->record, name, variable.data);
    }
    return 0;
}

typedef int content_reader(const char *name, struct span value, struct buffer *content, struct error *err);

static int add_files(struct draft *draft, const char *name, struct span value, content_reader *reader,
                     struct error *err)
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
        record_add_pair(&draft->record, "file", path.data, content.data, content.size);
    }
    return 0;
}

static int add_text_files(struct draft *draft, const char *name, struct span value, struct error *err)
{
    return add_files(draft, name, value, read_text, err);
}

int draft_add_encoded_files(struct draft *draft, const char *name, struct span value, struct error *err)
{
    return add_files(draft, name, value, read_encoded, err);
}

static int keep_args(struct draft *draft, const char *name, struct span value, struct error *err)
{
    draft->args = value;
    return span_is(value, '[') ? 0 : expected(name, "an array", err);
}

static int keep_kwargs(struct draft *draft, const char *name, struct span value, struct error *err)
{
    draft->kwargs = value;
    return span_is(value, '{') ? 0 : expected(name, "an object", err);
}

static int keep_stream(struct draft *draft, const char *name, struct span value, struct error *err)
{
    draft->streams = span_is(value, 't');
    return draft->streams || span_is(value, 'f') ? 0 : expected(name, "true or false", err);
}

static void add_limit(struct draft *draft, const struct option_spec *spec, uint64_t amount)
{
    char text[QUANTITY_TEXT_BYTES];
    quantity_format(spec->type, amount, text);
    record_add_text(&draft->record, spec->name, text);
}

static int add_limit_member(struct draft *draft, const struct option_spec *spec, struct span value,
                            struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct limits wanted = { 0 };
    char allowed[QUANTITY_TEXT_BYTES];
    if (read_quantity(spec->name, value, &text, err) < 0 ||
        limits_set(&wanted, spec, buffer_text(&text), err) < 0)
        return -1;
    uint64_t ceiling = limits_get(draft->ceilings, spec); /* 0: the operator left it unset */
    if (ceiling > 0 && limits_get(&wanted, spec) > ceiling) {
        quantity_format(spec->type, ceiling, allowed);
        return error_set(err, ERROR_OPTION, "%s: %.80s is over this server's ceiling of %s (its --%s)",
                         spec->name, text.data, allowed, spec->flag);
    }
    add_limit(draft, spec, limits_get(&wanted, spec));
    return 0;
}

void draft_add_clamped(struct draft *draft, const char *option, double wanted)
{
    const struct option_spec *spec = option_find(option);
    uint64_t floor = 1, ceiling = limits_get(draft->ceilings, spec);
    quantity_parse(spec->type, spec->floor, &floor);
    if (wanted < (double)ceiling)
        add_limit(draft, spec, wanted > (double)floor ? (uint64_t)wanted : floor);
}

enum {
    PROGRAMS = FORM_RUN | FORM_CALL,
    SOURCES = PROGRAMS | FORM_SNIPPET,
    CELLS = PROGRAMS | FORM_SESSION
};

/* With the limits, this is all that a client can say to a supervisor. */
static const struct {
    const char *name;
    unsigned forms;
    int (*add)(struct draft *draft, const char *name, struct span value, struct error *err);
} members[] = {
    { "code", SOURCES, draft_add_text },
    { "stdin", SOURCES, draft_add_text },
    { "stdin_base64", SOURCES, add_encoded_stdin },
    { "stream", SOURCES, keep_stream },
    { "args", FORM_RUN, add_argv },
    { "function", FORM_CALL, add_name },
    { "args", FORM_CALL, keep_args },
    { "kwargs", FORM_CALL, keep_kwargs },
    { "env", CELLS | FORM_SNIPPET, add_env },
    { "files", CELLS, add_text_files },
    { "files_base64", CELLS, draft_add_encoded_files },
    { "collect", CELLS, add_collect },
    { "tools", CELLS, add_tools },
};

static bool is_fixed_for_session(const char *name)
{
    static const char *const fixed[] = { "memory", "processes", "disk", "idle_timeout", "lifetime" };
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (text_equal(fixed[i], name))
            return true;
    return false;
}

static int add_member(struct draft *draft, enum form form, const char *name, struct span value,
                      struct error *err)
{
    const struct option_spec *spec = option_find(name);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if ((members[i].forms & form) && text_equal(members[i].name, name))
            return span_is_unset(value) ? 0 : members[i].add(draft, name, value, err);
    if (form == FORM_SNIPPET && is_fixed_for_session(name))
        return error_set(err, ERROR_OPTION, "%s is set on the session, not on a snippet", name);
    if (spec && option_is_limit(spec))
        return span_is_unset(value) ? 0 : add_limit_member(draft, spec, value, err);
    if (spec)
        return error_set(err, ERROR_OPTION, "%s: only the server's operator can set it", name);
    return error_set(err, ERROR_OPTION, "this request has no field called \"%.80s\"", name);
}

static size_t count_fields(const struct draft *draft, const char *name)
{
    size_t count = 0;
    struct record record = record_of(&draft->record);
    for (struct field field; record_find(&record, name, &field);)
        count++;
    return count;
}

static int check_whole(const struct draft *draft, enum form form, struct error *err)
{
    if (form != FORM_SESSION && count_fields(draft, "code") != 1)
        return expected("code", "a string, once", err);
    if (form == FORM_CALL && count_fields(draft, "function") != 1)
        return expected("function", "a string, once", err);
    if (count_fields(draft, "stdin") > 1)
        return error_set(err, ERROR_OPTION, "give stdin or stdin_base64, once");
    return draft->record.failed ? error_no_memory(err) : 0;
}

/* The client's own text goes on, so that no number or string is changed on the way. */
static void add_arguments(struct draft *draft)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct span args = draft->args.data ? draft->args : (struct span){ "[]", 2 };
    struct span kwargs = draft->kwargs.data ? draft->kwargs : (struct span){ "{}", 2 };
    buffer_add_text(&json, "[");
    buffer_add(&json, args.data, args.size);
    buffer_add_text(&json, ",");
    buffer_add(&json, kwargs.data, kwargs.size);
    buffer_add_text(&json, "]");
    record_add(&draft->record, "arguments", json.data, json.size);
    draft->record.failed |= json.failed;
}

int draft_read(struct draft *draft, enum form form, struct span object, struct error *err)
{
    AUTO_BUFFER struct buffer name = { 0 };
    if (field_check_container("the body", object, '{', err) < 0)
        return -1;
    for (struct span key, value; span_next(&object, &key) && span_next(&object, &value);)
        if (field_read_name("a field's name", key, &name, err) < 0 ||
            add_member(draft, form, name.data, value, err) < 0)
            return -1;
    if (form == FORM_CALL)
        add_arguments(draft);
    if (draft->streams)
        record_add_text(&draft->record, "stream", "true");
    return check_whole(draft, form, err);
}

void draft_free(struct draft *draft)
{
    buffer_free(&draft->record);
}
