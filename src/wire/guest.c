#include "wire/guest.h"

#include "base/cleanup.h"
#include "wire/json_check.h"
#include "wire/record.h"
#include "wire/text.h"

#include <limits.h>

static bool is_anything(const char *data, size_t size)
{
    (void)data, (void)size;
    return true;
}

static bool is_version(const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (data[i] <= ' ' || data[i] > '~')
            return false;
    return true;
}

static bool is_refusable_limit(const char *data, size_t size)
{
    (void)size;
    return data[0] == LIMIT_DISK || data[0] == LIMIT_PROCESSES;
}

static bool is_json_object(const char *data, size_t size)
{
    return data[0] == '{' && json_check(data, size);
}

static bool is_record(const char *data, size_t size)
{
    return record_valid((struct record){ data, size });
}

static bool is_tool_call(const char *data, size_t size)
{
    struct field call;
    return pair_split(data, size, &call) && strlen(call.name) <= NAME_MAX && json_check(call.data, call.size);
}

static const struct rule {
    enum message type;
    unsigned phases;
    uint32_t max_bytes;
    bool (*valid)(const char *data, size_t size);
} rules[] = {
    { MSG_GUEST_READY, PHASE_SPARE, 31, is_version },
    { MSG_GUEST_EXIT, PHASE_RUN | PHASE_SNIPPET, 1, is_anything },
    { MSG_GUEST_DONE, PHASE_SNIPPET, 1, is_anything },
    { MSG_GUEST_MET, PHASE_RUN | PHASE_SNIPPET, 1, is_refusable_limit },
    { MSG_EXCEPTION, PHASE_RUN | PHASE_SNIPPET, GUEST_EXCEPTION_MAX_BYTES, is_record },
    { MSG_VALUE, PHASE_RUN | PHASE_SNIPPET, FRAME_MAX_BYTES, json_check },
    { MSG_DISPLAY, PHASE_RUN | PHASE_SNIPPET, FRAME_MAX_BYTES, is_json_object },
    { MSG_TOOL_CALL, PHASE_RUN | PHASE_SNIPPET, FRAME_MAX_BYTES, is_tool_call },
};

static const struct rule *rule_for(const struct frame_header *header)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].type == header->type)
            return header->size > 0 && header->size <= rules[i].max_bytes ? &rules[i] : NULL;
    return NULL;
}

bool guest_may_send(const struct frame_header *header, enum guest_phase phase)
{
    const struct rule *rule = rule_for(header);
    return rule && (rule->phases & phase);
}

bool guest_frame_valid(const struct frame *frame)
{
    const struct rule *rule = rule_for(&frame->header);
    return rule && rule->valid(frame->data, frame->header.size);
}

const char *guest_path_fault(const char *path)
{
    if (path[0] == '/')
        return "is absolute; give a path relative to the workspace";
    if (strlen(path) > GUEST_PATH_MAX_BYTES)
        return "is longer than 1024 bytes";
    if (!utf8_valid(path, strlen(path)))
        return "is not valid UTF-8";
    for (int depth = 1;; depth++) {
        size_t size = strcspn(path, "/");
        if (size == 2 && text_starts(path, ".."))
            return "leaves the workspace through \"..\"";
        if (size == 0 || (size == 1 && path[0] == '.'))
            return "has an empty or \".\" component";
        if (size > NAME_MAX || depth > GUEST_PATH_MAX_DEPTH)
            return "has a name over 255 bytes, or is more than 32 folders deep";
        if (path[size] == '\0')
            return NULL;
        path += size + 1;
    }
}
