#include "base/files.h"
#include "client/client.h"

#include <errno.h>
#include <sys/socket.h>

static int send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return -1;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return 0;
}

int connection_send(int fd, enum message type, struct record body, struct record more, struct error *err)
{
    if (body.size + more.size > FRAME_MAX_BYTES)
        return error_set(err, ERROR_OPTION, "the code, stdin and files together are over 1 GiB; use mounts");
    struct frame_header header = { .size = (uint32_t)(body.size + more.size), .type = type };
    if (send_all(fd, &header, sizeof header) < 0 || send_all(fd, body.data, body.size) < 0 ||
        send_all(fd, more.data, more.size) < 0)
        return error_errno(err, ERROR_SANDBOX, "the supervisor has gone");
    return 0;
}

int connection_receive(int fd, struct frame *frame, struct buffer *storage, struct error *err)
{
    storage->size = 0;
    if (file_read_exactly(fd, &frame->header, sizeof frame->header) < 0)
        return error_set(err, ERROR_SANDBOX, "the supervisor has gone");
    if (!buffer_reserve(storage, frame->header.size))
        return error_no_memory(err);
    if (file_read_exactly(fd, storage->data, frame->header.size) < 0)
        return error_set(err, ERROR_SANDBOX, "the supervisor has gone");
    buffer_commit(storage, frame->header.size);
    frame->data = storage->data;
    return 0;
}
