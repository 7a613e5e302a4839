/* Frames over a byte stream, on the event loop. */
#pragma once

#include "base/buffer.h"
#include "base/fds.h"
#include "protocol/frames.h"

struct event_base;
struct link;

enum admission {
    ADMIT_KEEP,   /* buffer the frame and deliver it */
    ADMIT_SKIP,   /* discard its bytes as they come */
    ADMIT_REFUSE, /* close the link */
};

/* A handler may free the link. */
struct link_handlers {
    /* Judges a frame by its header, before any memory is spent on it. NULL keeps all. */
    enum admission (*admit)(void *context, const struct frame_header *header);
    void (*frame)(void *context, const struct frame *frame);
    /* Called once, from a read: at the stream's end, an error or a refusal. */
    void (*closed)(void *context);
};

/* Takes the descriptors, which may be one and the same, even when it fails. */
struct link *link_new(struct event_base *events, int in_fd, int out_fd, const struct link_handlers *handlers,
                      void *context);
void link_free(struct link *link);

/* Queues a frame. It is written by link_flush(), or once much is queued. */
void link_put(struct link *link, uint32_t job, enum message type, const void *data, size_t size);
/* The same for "text NUL data". */
void link_put_pair(struct link *link, uint32_t job, enum message type, const char *text, const void *data,
                   size_t size);
/* The same, with the data read from `fd` as it is sent. Takes `fd`; the file must not shrink. */
void link_put_file(struct link *link, uint32_t job, enum message type, const char *text, int fd, size_t size);
/* Sends an empty frame now, and then a few bytes that carry `fds`. Fails with EAGAIN if anything is queued.
 */
int link_send_descriptors(struct link *link, enum message type, const void *data, size_t size,
                          const struct fds *fds);
void link_flush(struct link *link);
size_t link_queued_bytes(const struct link *link);

/* Delivers the frames that have already arrived. Does nothing inside one of this link's handlers. */
void link_drain(struct link *link);
/* Inside the frame handler: keeps the frame's bytes in `storage`, moving rather than copying a large one. */
const char *link_keep(struct link *link, const struct frame *frame, struct buffer *storage);
