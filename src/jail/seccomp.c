#include "jail/seccomp.h"

#include "base/strings.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum filter seccomp_filter_for(const struct cell_terms *terms)
{
    if (terms->explain)
        return terms->sampled ? FILTER_EXPLAIN_SAMPLED : FILTER_EXPLAIN;
    if (terms->fresh)
        return terms->sampled ? FILTER_FRESH_SAMPLED : FILTER_FRESH;
    return terms->sampled ? FILTER_FORKED_SAMPLED : FILTER_FORKED;
}

int seccomp_install(enum filter filter)
{
    /* Kernels before 5.16 would otherwise slow all of the guest's code, for no gain to the host. */
    unsigned long flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    if (filter == FILTER_EXPLAIN || filter == FILTER_EXPLAIN_SAMPLED)
        flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &seccomp_programs[filter]);
}

int seccomp_refuse_next(int listener_fd, char *name, size_t name_size)
{
    struct pollfd wait = { listener_fd, POLLIN, 0 };
    struct seccomp_notif call = { 0 };
    /* Receiving blocks when nothing waits, even on a listener whose guests are all gone. */
    if (poll(&wait, 1, 0) < 0 || !(wait.revents & POLLIN))
        return wait.revents ? -1 : 0;
    if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return 0;
    unsigned number = (unsigned)call.data.nr;
    const struct seccomp_call *known = number < SECCOMP_CALL_COUNT ? &seccomp_calls[number] : NULL;
    struct seccomp_notif_resp answer = { .id = call.id, .error = known ? -known->refusal : -ENOSYS };
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    if (known && known->name[0])
        text_format(name, name_size, "%s", known->name);
    else
        text_format(name, name_size, "%u", number);
    return 1;
}
