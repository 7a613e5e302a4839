/* What a tier's agent sends, as far as the JSON of a result, which must always be valid. */
#include "fuzz.h"

#include "client/result.h"
#include "untrusted/json_check.h"
#include "untrusted/vm_frames.h"

#include <stdlib.h>

/* False once the relay would end the kernel or the job. */
static bool take(struct allowance *allowance, struct result *result, const struct frame *frame)
{
    struct error err;
    if (frame->header.type == MSG_READY)
        return agent_ready_valid(frame);
    if (allowance_charge(allowance, &frame->header) != CHARGE_FITS || !agent_frame_valid(frame))
        return false;
    if (frame->header.type != MSG_FAILED)
        return frame->header.type == MSG_DENIED || result_take(result, frame, &err) == 0;
    agent_read_error(frame, &err);
    assert(err.kind != ERROR_NONE && !strchr(err.text, '\033'));
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct limits limits = {
        .output_bytes = 100, .disk_bytes = 100, .tool_calls = 1, .tool_size_bytes = 50
    };
    struct allowance allowance = allowance_for(MSG_SNIPPET, &limits);
    AUTO_BUFFER struct buffer json = { 0 };
    struct result result = { 0 };
    /* A byte each for a frame's type and size, and a copy of its body so that a read past the end is caught.
     */
    for (bool going = true; going && size >= 2 && data[1] <= size - 2;) {
        size_t body_size = data[1];
        char *body = memcpy(malloc(body_size + !body_size), data + 2, body_size);
        going = take(&allowance, &result, &(struct frame){ { (uint32_t)body_size, 1, data[0] }, body });
        free(body);
        data += 2 + body_size;
        size -= 2 + body_size;
    }
    assert(result.out.size + result.err.size + result.value.size <= limits.output_bytes);
    result_write_json(&result, (struct record){ 0 }, &json);
    assert(json_check(json.data, json.size));
    result_free(&result);
    return 0;
}
