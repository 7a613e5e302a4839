#include "jail/remedy.h"

#include "base/files.h"
#include "base/strings.h"

#include <errno.h>
#include <fcntl.h>

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return file_read_at(AT_FDCWD, path, text, sizeof text) == 0 && text_equal(text, value);
}

int remedy_for_namespaces(struct error *err)
{
    if (errno == ENOSYS)
        return error_append(err, "; hutch needs Linux 5.14 or later");
    if (errno != EPERM && errno != EACCES && errno != ENOSPC)
        return -1;
    if (errno == ENOSPC)
        return error_append(err, "; the host allows no more namespaces: raise the user.max_*_namespaces "
                                 "settings, as in `sudo sysctl user.max_user_namespaces=16384`");
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return error_append(err,
                            "; allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`");
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return error_append(err, "; AppArmor restricts user namespaces here: install hutch's profile, as "
                                 "docs/hosts.md shows");
    return error_append(err, "; in a container, allow user namespaces: for Docker, --security-opt "
                             "seccomp=unconfined --security-opt apparmor=unconfined");
}

int remedy_for_proc(struct error *err)
{
    return error_append(err, "; the kernel refuses while parts of /proc are masked: for Docker, add "
                             "--security-opt systempaths=unconfined; for Kubernetes, procMount: Unmasked");
}

int remedy_for_cgroups(struct error *err)
{
    return error_append(err, "; run hutch in a delegated cgroup, as with `systemd-run --user --scope -p "
                             "Delegate=yes`, or name one in cgroup_parent");
}
