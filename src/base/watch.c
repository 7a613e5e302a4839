#include "base/watch.h"

#include "base/cleanup.h"
#include "base/fds.h"

struct event *watch_new(struct event_base *events, int fd, event_callback_fn handler, void *context)
{
    struct event *watch = fd < 0 ? NULL : event_new(events, fd, EV_READ | EV_PERSIST, handler, context);
    if (watch && fd_set_nonblocking(fd) == 0 && event_add(watch, NULL) == 0)
        return watch;
    if (watch)
        event_free(watch);
    fd_close(&fd);
    return NULL;
}

void watch_free(struct event *watch)
{
    int fd = watch ? event_get_fd(watch) : -1;
    if (watch)
        event_free(watch);
    fd_close(&fd);
}
