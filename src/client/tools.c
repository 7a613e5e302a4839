#include "client/tools.h"

#include "untrusted/json_check.h"
#include "untrusted/json_span.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

enum {
    MESSAGE_MAX_BYTES = 4000
};

struct tool {
    hutch_tool *function;
    void *context;
};

struct hutch_reply {
    struct buffer *json;
};

void tools_add(struct buffer *tools, const char *name, hutch_tool *tool, void *context)
{
    record_add(tools, name, &(struct tool){ tool, context }, sizeof(struct tool));
}

void hutch_reply_error(hutch_reply *reply, const char *type, const char *message)
{
    buffer_free(reply->json);
    buffer_add_text(reply->json, "{\"type\":");
    text_add_json(reply->json, type, strnlen(type, MESSAGE_MAX_BYTES));
    buffer_add_text(reply->json, ",\"message\":");
    text_add_json(reply->json, message, strnlen(message, MESSAGE_MAX_BYTES));
    buffer_add_text(reply->json, "}");
}

void hutch_reply_value(hutch_reply *reply, const char *json)
{
    static const char opening[] = "{\"value\":";
    size_t size = strlen(json);
    buffer_free(reply->json);
    buffer_add_text(reply->json, opening);
    buffer_add(reply->json, json, size);
    buffer_add_text(reply->json, "}");
    if (reply->json->failed)
        return;
    char *value = reply->json->data + strlen(opening);
    json_flatten(value, size);
    if (!json_check(value, size))
        hutch_reply_error(reply, "ValueError", "the tool's value is not JSON");
}

void tools_call(struct record tools, const struct frame *call, struct buffer *json)
{
    hutch_reply reply = { json };
    struct tool tool = { 0 };
    struct field request;
    if (pair_split(call->data, call->header.size, &request))
        for (struct field found; record_find(&tools, request.name, &found);)
            memcpy(&tool, found.data, sizeof tool);
    hutch_reply_value(&reply, "null");
    if (tool.function)
        tool.function(tool.context, request.data, &reply);
    else
        hutch_reply_error(&reply, "KeyError", "there is no such tool");
}
