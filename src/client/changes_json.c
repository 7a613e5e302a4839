/* The answer of untrusted/changes.h, as JSON. */
#include "client/result.h"
#include "untrusted/changes.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

#include <stdlib.h>
#include <sys/stat.h>

struct side {
    unsigned long mode; /* 0 if there is nothing */
    struct field content;
};

struct change {
    struct field overlay, path;
    struct side old, new;
};

static void add_side(struct buffer *json, const char *name, const struct side *side)
{
    buffer_printf(json, ",\"%s\":", name);
    if (!side->mode) {
        buffer_add_text(json, "null");
        return;
    }
    buffer_printf(json,
                  "{\"kind\":\"%s\",\"mode\":%lu,\"data_base64\":", S_ISLNK(side->mode) ? "link" : "file",
                  side->mode & ACCESSPERMS);
    if (side->content.data)
        text_add_base64(json, side->content.data, side->content.size);
    buffer_add_text(json, side->content.data ? "}" : "null}");
}

/* A removed folder matters only to a client that applies the changes, and its files are listed too. */
static void add_change(struct buffer *json, const struct change *change)
{
    if (!change->path.data || S_ISDIR(change->old.mode) || json->failed)
        return;
    buffer_printf(json, "%s{\"kind\":\"%s\",\"overlay\":", json->data[json->size - 1] == '[' ? "" : ",",
                  !change->new.mode  ? "removed"
                  : change->old.mode ? "changed"
                                     : "added");
    text_add_json(json, change->overlay.data, change->overlay.size);
    buffer_add_text(json, ",\"path\":");
    text_add_json(json, change->path.data, change->path.size);
    if (!utf8_valid(change->path.data, change->path.size)) {
        buffer_add_text(json, ",\"path_base64\":");
        text_add_base64(json, change->path.data, change->path.size);
    }
    add_side(json, "old", &change->old);
    add_side(json, "new", &change->new);
    buffer_add_text(json, "}");
}

static void take_field(struct buffer *json, struct change *change, const struct field *field)
{
    struct side *side = text_starts(field->name, "old") ? &change->old : &change->new;
    if (text_equal(field->name, "overlay") || text_equal(field->name, "path")) {
        add_change(json, change);
        *change = text_equal(field->name, "path") ? (struct change){ change->overlay, *field }
                                                  : (struct change){ *field };
    } else if (text_equal(field->name, "old_mode") || text_equal(field->name, "new_mode")) {
        side->mode = strtoul(field->data, NULL, 10);
    } else if (text_equal(field->name, "old") || text_equal(field->name, "new")) {
        side->content = *field;
    }
}

int result_write_changes(const struct result *result, struct buffer *json, struct error *err)
{
    AUTO_BUFFER struct buffer joined = { 0 };
    struct record parts = record_of(&result->files);
    struct change change = { .overlay.data = "" };
    struct field field;
    size_t name_bytes = 0;
    while (record_next(&parts, &field))
        buffer_add(&joined, field.data, field.size);
    struct record record = record_of(&joined);
    buffer_add_text(json, "{\"changes\":[");
    /* The JSON repeats an overlay's path for each change, so a forged list could be made to multiply. */
    while (name_bytes <= CHANGES_LIST_MAX_BYTES && record_next(&record, &field)) {
        name_bytes += text_equal(field.name, "path") ? change.overlay.size + field.size : 0;
        take_field(json, &change, &field);
    }
    add_change(json, &change);
    buffer_add_text(json, "]}");
    if (joined.failed || json->failed || record.size > 0)
        return error_set(err, ERROR_SANDBOX, "the list of changes is damaged, or too large");
    return 0;
}
