#include "base/watch.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/fds.h"

struct event_base *watch_new_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    struct event_base *events = event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) == 0
                                    ? event_base_new_with_config(config)
                                    : NULL;
    event_config_free(config);
    return events;
}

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

void deadline_arm(struct event *timer, uint64_t after_us)
{
    struct timeval span = clock_timeval(after_us);
    if (event_add(timer, &span) < 0)
        event_active(timer, EV_TIMEOUT, 0);
}
