#include "untrusted/vm_frames.h"

#include "protocol/layout.h"
#include "untrusted/guest_frames.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

#include <signal.h>

enum {
    /* Each is at least the bound that an intact agent keeps to. */
    FILES_MAX = 100000,
    DENIALS_MAX = 100,
    DENIED_MAX_BYTES = 1024,
    LAYERS_MAX = 32,
    WORD_MAX_BYTES = 40,
};

#define PATH_BYTES (GUEST_PATH_MAX_BYTES + 1)

static bool has_result(enum message asked)
{
    return asked == MSG_RUN || asked == MSG_SNIPPET || asked == MSG_OPERATION;
}

struct allowance allowance_for(enum message asked, const struct limits *limits)
{
    struct allowance allowance = { .asked = asked, .file_bytes = limits->disk_bytes };
    if (!has_result(asked))
        return allowance;
    allowance.output_bytes = limits->output_bytes;
    allowance.files = FILES_MAX;
    allowance.denials = DENIALS_MAX;
    if (asked == MSG_OPERATION)
        return allowance;
    allowance.may_take_input = true;
    allowance.tool_calls = limits->tool_calls;
    allowance.tool_size_bytes = limits->tool_size_bytes;
    return allowance;
}

static bool spend(uint64_t *left, uint64_t amount)
{
    if (amount > *left)
        return false;
    *left -= amount;
    return true;
}

/* True if the flag was not yet `value`. */
static bool flip(bool *flag, bool value)
{
    bool changed = *flag != value;
    *flag = value;
    return changed;
}

/* The header does not say where the path ends, so each file is granted the longest. */
static bool charge_file(struct allowance *allowance, uint32_t size)
{
    return spend(&allowance->files, 1) &&
           spend(&allowance->file_bytes, size > PATH_BYTES ? size - PATH_BYTES : 0);
}

static bool fits(struct allowance *allowance, const struct frame_header *header, bool running)
{
    uint32_t size = header->size;
    switch (header->type) {
    case MSG_FAILED:
        return size >= sizeof(uint32_t) && size < sizeof(struct error);
    case MSG_DONE:
        return allowance->asked && !running && size == 0;
    case MSG_RESULT:
        return allowance->asked && size == sizeof(struct outcome);
    case MSG_FILE:
        return charge_file(allowance, size);
    case MSG_EXCEPTION:
        return running && size <= GUEST_EXCEPTION_MAX_BYTES && flip(&allowance->has_exception, true);
    case MSG_DENIED:
        return size <= DENIED_MAX_BYTES && spend(&allowance->denials, 1);
    case MSG_TOOL_CALL:
        return size <= allowance->tool_size_bytes && spend(&allowance->tool_calls, 1) &&
               flip(&allowance->in_tool, true);
    case MSG_STDIN_TAKEN:
        return size == 0 && flip(&allowance->may_take_input, false);
    default:
        return false;
    }
}

enum charge allowance_charge(struct allowance *allowance, const struct frame_header *header)
{
    uint32_t type = header->type;
    bool running = has_result(allowance->asked);
    if (type != MSG_STDOUT && type != MSG_STDERR && type != MSG_DISPLAY && type != MSG_VALUE)
        return fits(allowance, header, running) ? CHARGE_FITS : CHARGE_FORBIDDEN;
    if (!running || header->size == 0 || (type == MSG_VALUE && !flip(&allowance->has_value, true)))
        return CHARGE_FORBIDDEN;
    return spend(&allowance->output_bytes, header->size) ? CHARGE_FITS : CHARGE_OVER_OUTPUT;
}

static bool is_outcome(const char *data)
{
    struct outcome outcome;
    memcpy(&outcome, data, sizeof outcome);
    bool exited = outcome.exit_code != OUTCOME_NONE, signalled = outcome.signal != OUTCOME_NONE;
    return outcome.status < STATUS_COUNT && outcome.truncated <= 1 && outcome.session_ended <= 1 &&
           outcome.keeps_files <= outcome.session_ended && !(exited && signalled) &&
           (!exited || (outcome.exit_code >= 0 && outcome.exit_code <= UINT8_MAX)) &&
           (!signalled || (outcome.signal > 0 && outcome.signal < NSIG)) &&
           outcome.rolled_back <= ROLLBACK_NOT_DONE && outcome.limits_hit < 1U << LIMIT_COUNT &&
           (outcome.cpu_us | outcome.peak_memory_bytes) >> 53 == 0;
}

bool agent_frame_valid(const struct frame *frame)
{
    struct field pair;
    switch (frame->header.type) {
    case MSG_RESULT:
        return is_outcome(frame->data);
    case MSG_DENIED: /* hosts are refused outside */
        return pair_split(frame->data, frame->header.size, &pair) &&
               (text_equal(pair.name, "tool") || text_equal(pair.name, "syscall"));
    case MSG_FILE:
    case MSG_DISPLAY:
    case MSG_VALUE:
    case MSG_EXCEPTION:
    case MSG_TOOL_CALL:
        return guest_frame_valid(frame);
    default:
        return true;
    }
}

void agent_read_error(const struct frame *frame, struct error *err)
{
    uint32_t kind;
    memcpy(&kind, frame->data, sizeof kind);
    *err = (struct error){ .kind = kind > ERROR_NONE && kind < ERROR_KIND_COUNT ? kind : ERROR_SANDBOX };
    text_append_lines(err, frame->data + sizeof kind, frame->header.size - sizeof kind, "\n");
}

static bool is_word(const struct field *field)
{
    return field->size > 0 && field->size <= WORD_MAX_BYTES &&
           strspn(field->data, "abcdefghijklmnopqrstuvwxyz0123456789_.+") == field->size;
}

bool agent_ready_valid(const struct frame *frame)
{
    struct record record = { frame->data, frame->header.size };
    size_t layers = 0;
    if (!record_valid(record) || !record_text(record, "python"))
        return false;
    for (struct field field; record_next(&record, &field);) {
        bool is_layer = text_equal(field.name, "layer");
        if (((is_layer || text_equal(field.name, "python")) && !is_word(&field)) ||
            (is_layer && ++layers > LAYERS_MAX))
            return false;
    }
    return true;
}
