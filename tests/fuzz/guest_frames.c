/* A guest's control socket, from the bytes on it to the JSON of a result, which must always be valid. */
#include "fuzz.h"

#include "client/result.h"
#include "untrusted/guest_frames.h"
#include "untrusted/json_check.h"
#include "untrusted/link.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

static enum admission admit(void *context, const struct frame_header *header)
{
    (void)context;
    if (!guest_may_send(header, PHASE_SNIPPET))
        return ADMIT_REFUSE;
    return header->size > 1024 ? ADMIT_SKIP : ADMIT_KEEP;
}

static void take(void *context, const struct frame *frame)
{
    struct result *result = context;
    struct error err;
    if (guest_frame_valid(frame) && (frame->header.type != MSG_VALUE || result->value.size == 0))
        assert(result_take(result, frame, &err) == 0);
}

static void closed(void *context)
{
    (void)context;
}

static void feed(struct result *result, const uint8_t *data, size_t size)
{
    static const struct link_handlers handlers = { admit, take, closed };
    struct event_base *events = event_base_new();
    int ends[2];
    int made = socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    assert(events && made == 0);
    struct link *link = link_new(events, ends[0], ends[0], &handlers, result);
    /* In two pieces, so that a frame may be cut anywhere. */
    send(ends[1], data, size / 2, MSG_DONTWAIT);
    link_drain(link);
    send(ends[1], data + size / 2, size - size / 2, MSG_DONTWAIT);
    link_drain(link);
    link_free(link);
    close(ends[1]);
    event_base_free(events);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer json = { 0 };
    struct result result = { 0 };
    feed(&result, data, size);
    buffer_add(&result.out, data, size);
    result_write_json(&result, (struct record){ 0 }, &json);
    assert(size > JSON_MAX_DEPTH || json_check(json.data, json.size));
    result_free(&result);
    return 0;
}
