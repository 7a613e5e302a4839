#include "untrusted/guest_frames.h"

#include "base/cleanup.h"
#include "protocol/checkpoint.h"
#include "untrusted/json_check.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

#include <limits.h>
#include <signal.h>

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
    return data[0] == LIMIT_DISK || data[0] == LIMIT_PROCESSES || data[0] == LIMIT_OUTPUT;
}

static bool is_bit_set(const char *data, size_t size)
{
    (void)data;
    return size == sizeof(uint32_t);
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

static bool is_file(const char *data, size_t size)
{
    struct field file;
    return pair_split(data, size, &file) && !guest_path_fault(file.name);
}

static bool is_service_done(const char *data, size_t size)
{
    return size == sizeof(struct service_done) && (uint8_t)data[offsetof(struct service_done, signal)] < NSIG;
}

static const struct rule {
    enum message type;
    unsigned phases;
    uint32_t max_bytes;
    bool (*valid)(const char *data, size_t size);
} rules[] = {
    { MSG_GUEST_READY, PHASE_SPARE | PHASE_SERVICE, 31, is_version },
    { MSG_GUEST_REFUSED, PHASE_SPARE | PHASE_TRANSFER, 1000, is_anything },
    { MSG_GUEST_EXIT, PHASE_RUN | PHASE_SNIPPET, 1, is_anything },
    { MSG_GUEST_DONE, PHASE_SNIPPET | PHASE_TRANSFER, 1, is_anything },
    { MSG_GUEST_STORE, PHASE_SAVE, CHECKPOINT_STORE_MAX_BYTES, is_anything },
    { MSG_GUEST_SAVED, PHASE_SAVE, sizeof(uint32_t), is_bit_set },
    { MSG_GUEST_MET, PHASE_RUN | PHASE_SNIPPET, 1, is_refusable_limit },
    { MSG_EXCEPTION, PHASE_RUN | PHASE_SNIPPET, GUEST_EXCEPTION_MAX_BYTES, is_record },
    { MSG_VALUE, PHASE_RUN | PHASE_SNIPPET | PHASE_SERVICE, FRAME_MAX_BYTES, json_check },
    { MSG_DISPLAY, PHASE_RUN | PHASE_SNIPPET, FRAME_MAX_BYTES, is_json_object },
    { MSG_TOOL_CALL, PHASE_RUN | PHASE_SNIPPET, FRAME_MAX_BYTES, is_tool_call },
    { MSG_STDOUT, PHASE_SERVICE, GUEST_OUTPUT_FRAME_MAX_BYTES, is_anything },
    { MSG_STDERR, PHASE_SERVICE, GUEST_OUTPUT_FRAME_MAX_BYTES, is_anything },
    { MSG_FILE, PHASE_SERVICE, FRAME_MAX_BYTES, is_file },
    { MSG_SERVICE_DONE, PHASE_SERVICE, sizeof(struct service_done), is_service_done },
    { MSG_SERVICE_PROCESS_ENDED, PHASE_SERVICE, 1, is_anything },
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
