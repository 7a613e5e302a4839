#include "confine/seccomp.h"

#include "base/strings.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WAIT_KILLABLE_ONCE_RECEIVED (1UL << 5) /* Linux 5.19 */

enum filter seccomp_filter_for(const struct cell_config *config)
{
    if (config->explain)
        return config->sampled ? FILTER_EXPLAIN_SAMPLED : FILTER_EXPLAIN;
    if (config->fresh)
        return config->sampled ? FILTER_FRESH_SAMPLED : FILTER_FRESH;
    return config->sampled ? FILTER_FORKED_SAMPLED : FILTER_FORKED;
}

int seccomp_install(enum filter filter)
{
    /* Kernels before 5.16 would otherwise slow all of the guest's code, for no gain to the host. */
    unsigned long flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if (filter == FILTER_EXPLAIN || filter == FILTER_EXPLAIN_SAMPLED)
        flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
    /* Once the supervisor has a call, a signal must not make its caller start it again. */
    if (filter == FILTER_LANDLOCK)
        flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_ONCE_RECEIVED;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &seccomp_programs[filter]);
}

int seccomp_receive(int listener_fd, struct seccomp_notif *call)
{
    struct pollfd wait = { listener_fd, POLLIN, 0 };
    *call = (struct seccomp_notif){ 0 };
    /* Receiving blocks when nothing waits, even on a listener whose guests are all gone. */
    if (poll(&wait, 1, 0) < 0 || !(wait.revents & POLLIN))
        return wait.revents & (POLLHUP | POLLNVAL) ? -1 : 0;
    return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, call) == 0;
}

bool seccomp_is_waiting(int listener_fd, const struct seccomp_notif *call)
{
    return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

void seccomp_answer(int listener_fd, const struct seccomp_notif *call, int failure)
{
    struct seccomp_notif_resp answer = { .id = call->id, .error = -failure };
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void seccomp_let_through(int listener_fd, const struct seccomp_notif *call)
{
    struct seccomp_notif_resp answer = { .id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

int seccomp_refuse_next(int listener_fd, char *name, size_t name_size)
{
    struct seccomp_notif call;
    int received = seccomp_receive(listener_fd, &call);
    if (received <= 0)
        return received;
    unsigned number = (unsigned)call.data.nr;
    const struct seccomp_call *known = number < SECCOMP_CALL_COUNT ? &seccomp_calls[number] : NULL;
    seccomp_answer(listener_fd, &call, known ? known->refusal : ENOSYS);
    if (known && known->name[0])
        text_format(name, name_size, "%s", known->name);
    else
        text_format(name, name_size, "%u", number);
    return 1;
}
