#include "confine/advice.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "base/strings.h"
#include "confine/landlock.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#define UBUNTU_RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
#define MOUNT_TABLE_MAX_BYTES ((size_t)1 << 20)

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

/* Lists all that a container needs at once, since each further error would cost the user a restart. */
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

bool advice_allows_none_of(const char *kind)
{
    char path[64];
    text_format(path, sizeof path, "/proc/sys/user/max_%s_namespaces", kind);
    return setting_is(path, "0\n");
}

const char *advice_forbidden_namespace(void)
{
    static const char *const kinds[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (advice_allows_none_of(kinds[i]))
            return kinds[i];
    return NULL;
}

static int advise_more_namespaces(struct error *err)
{
    const char *kind = advice_forbidden_namespace();
    if (kind)
        return error_append(err, "; allow them with `sudo sysctl user.max_%s_namespaces=16384`", kind);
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

/* The way on that weakens nothing of the host's comes first. */
static void offer_landlock(struct error *err)
{
    if (landlock_version() > 0)
        error_append(
            err,
            "; either use the weaker isolation \"landlock\", which needs no change to the host and which "
            "HUTCH_ISOLATION=auto also picks, or change the host");
}

int advice_for_namespaces(struct error *err)
{
    int cause = errno;
    if (cause != ENOSYS && cause != ENOSPC && cause != EPERM && cause != EACCES)
        return -1;
    offer_landlock(err);
    /* A container's filter also answers ENOSYS, for calls newer than its list. */
    if (cause == ENOSYS)
        error_append(err, "; hutch needs Linux 5.14 or later, and no seccomp filter that hides its calls");
    else if (cause == ENOSPC)
        advise_more_namespaces(err);
    else
        advise_permission(err);
    errno = cause;
    return -1;
}

int advice_for_proc(struct error *err)
{
    error_append(err, "; the kernel refuses while parts of /proc are masked");
    offer_landlock(err);
    if (!in_container())
        error_append(err, "; for a systemd service, remove ProtectKernelTunables=, ProtectKernelLogs= and "
                          "ProtectHostname=");
    return advise_container(err);
}

int advice_for_cgroups(struct error *err)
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

static bool is_idmapped(int fd)
{
    AUTO_CLOSE int table_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer table = { 0 };
    char path[48], info[256], start[24];
    text_format(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    if (file_read_at(AT_FDCWD, path, info, sizeof info) < 0 ||
        buffer_read_all(&table, table_fd, MOUNT_TABLE_MAX_BYTES) < 0)
        return false;
    text_format(start, sizeof start, "%u ", (unsigned)file_field(info, "mnt_id:", 0));
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));)
        if (text_starts(line, start))
            return strstr(line, ",idmapped ") != NULL;
    return false;
}

bool advice_kernel_is_before(const char *release)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, release) < 0;
}

int advice_for_overlay(int lower_fd, struct error *err)
{
    if (errno == ENODEV)
        return error_append(err, "; the kernel needs overlayfs: load it with `sudo modprobe overlay`");
    if (errno != EINVAL)
        return -1;
    /* See mounts_idmap_private(). */
    if (advice_kernel_is_before("5.19") && is_idmapped(lower_fd))
        return error_append(err,
                            "; only its owner may read it, and as root hutch needs Linux 5.19 or later to "
                            "mount such a folder: make it readable to others, with chmod -R o+rX, or run "
                            "hutch as its owner");
    return error_append(err,
                        "; the folder may hold no other mount, and overlayfs must support its file system");
}
