#include "jail/remedy.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#define UBUNTU_RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return file_read_at(AT_FDCWD, path, text, sizeof text) == 0 && text_equal(text, value);
}

static bool in_container(void)
{
    static const char *const signs[] = { "/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io" };
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (access(signs[i], F_OK) == 0)
            return true;
    return false;
}

static bool confined_by_apparmor(void)
{
    char label[256];
    return file_read_at(AT_FDCWD, "/proc/self/attr/apparmor/current", label, sizeof label) == 0 &&
           strstr(label, "(enforce)");
}

static bool is_root_that_cannot_change_user(void)
{
    return geteuid() == 0 && (prctl(PR_CAPBSET_READ, CAP_SETUID, 0, 0, 0) == 0 ||
                              prctl(PR_CAPBSET_READ, CAP_SETGID, 0, 0, 0) == 0);
}

/* All that a container needs, since to mend one thing and meet the next would cost a restart each time. */
static int advise_container(struct error *err)
{
    /* Ubuntu's restriction is on whatever is unconfined, so there the container needs a profile. */
    bool ubuntu = setting_is(UBUNTU_RESTRICTION, "1\n");
    return error_append(err,
                        "; for Docker, pass --security-opt seccomp=unconfined --security-opt apparmor=%s "
                        "--security-opt systempaths=unconfined%s; for Kubernetes, set hostUsers: false, "
                        "procMount: Unmasked, and seccompProfile and appArmorProfile as in docs/hosts.md",
                        ubuntu ? "hutch" : "unconfined",
                        ubuntu ? ", after loading packaging/apparmor/hutch on the host" : "");
}

/* A wheel installs the program twice, as a command and for the package. Returns a pattern for both. */
static const char *cut_to_prefix(char *path)
{
    char *name = strrchr(path, '/'), *end = NULL;
    if (name && name - path >= 4 && text_equal(name - 4, "/bin/hutch"))
        end = name - 4;
    else if (name && text_equal(name, "/_hutch"))
        end = strstr(path, "/lib/python3");
    if (!end)
        return "";
    *end = '\0';
    return "/{bin/hutch,lib{,64}/python3*/**/_hutch}";
}

/* The path goes into a command and into a pattern, so all that either might interpret becomes a wildcard. */
static int advise_profile(struct error *err)
{
    char path[512] = { 0 };
    uint32_t id = 0; /* each installation needs a profile of its own */
    error_append(err, "; AppArmor restricts user namespaces here: ");
    if (readlink(PROCESS_SELF, path, sizeof path - 1) < 0)
        return error_append(err, "see docs/hosts.md");
    const char *programs = cut_to_prefix(path);
    for (char *at = path; *at; at++) {
        id = id * 31 + (unsigned char)*at;
        if (!isascii(*at) || (!isalnum((unsigned char)*at) && !strchr("/._-", *at)))
            *at = '?';
    }
    return error_append(err,
                        "allow them to hutch with `echo 'abi <abi/4.0>, profile hutch-%08x \"%s%s\" "
                        "flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/hutch-%08x | "
                        "sudo apparmor_parser -r`",
                        id, path, programs, id);
}

bool remedy_allows_none_of(const char *kind)
{
    char path[64];
    text_format(path, sizeof path, "/proc/sys/user/max_%s_namespaces", kind);
    return setting_is(path, "0\n");
}

static int advise_more_namespaces(struct error *err)
{
    static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (remedy_allows_none_of(kinds[i]))
            return error_append(err, "; allow them with `sudo sysctl user.max_%s_namespaces=16384`",
                                kinds[i]);
    return error_append(err, "; the host allows no more namespaces: raise the lowest of those that "
                             "`sysctl -a -r user.max_.*_namespaces` lists");
}

static int advise_permission(struct error *err)
{
    if (is_root_that_cannot_change_user())
        return error_append(err, "; as root, hutch needs CAP_SETUID and CAP_SETGID to give the guest a user: "
                                 "grant them, or run it as an ordinary user, who needs no capability");
    if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return error_append(err,
                            "; allow user namespaces with `sudo sysctl kernel.unprivileged_userns_clone=1`");
    if (in_container())
        return advise_container(err);
    bool filtered = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0;
    if (!filtered && (confined_by_apparmor() || setting_is(UBUNTU_RESTRICTION, "1\n")))
        return advise_profile(err);
    error_append(err, filtered ? "; a seccomp filter is in force: for a systemd service, remove "
                                 "RestrictNamespaces= and SystemCallFilter="
                               : "; a chroot or a security module forbids it");
    return advise_container(err);
}

int remedy_for_namespaces(struct error *err)
{
    /* A container's filter also answers ENOSYS, for calls newer than its list. */
    if (errno == ENOSYS)
        return error_append(err,
                            "; hutch needs Linux 5.14 or later, and no seccomp filter that hides its calls");
    if (errno == ENOSPC)
        return advise_more_namespaces(err);
    return errno == EPERM || errno == EACCES ? advise_permission(err) : -1;
}

int remedy_for_proc(struct error *err)
{
    error_append(err, "; the kernel refuses while parts of /proc are masked");
    if (!in_container())
        error_append(err, "; for a systemd service, remove ProtectKernelTunables=, ProtectKernelLogs= and "
                          "ProtectHostname=");
    return advise_container(err);
}

int remedy_for_cgroups(struct error *err)
{
    if (err->kind != ERROR_UNAVAILABLE)
        return error_append(err, "; try again, or set cgroup_parent=none to run with sampled limits");
    if (in_container())
        return error_append(err, "; a container's cgroup is read-only unless its runtime delegates it");
    if (access("/sys/fs/cgroup/memory", F_OK) == 0)
        return error_append(err, "; under cgroup v1, run hutch as root or in cgroups that its user owns");
    if (access("/run/systemd/system", F_OK) < 0)
        return error_append(err,
                            "; start hutch in a cgroup that its user owns, or name one in cgroup_parent");
    return error_append(err,
                        "; for a service, set Delegate=yes; for a user, install dbus-user-session and log "
                        "in, or run `sudo loginctl enable-linger $USER`");
}
