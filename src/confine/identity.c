#include "confine/identity.h"

#include "base/files.h"
#include "base/strings.h"
#include "confine/capabilities.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/random.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/random.h>
#include <unistd.h>

/* Above the ranges that systemd and /etc/subuid hand out, and below 2^31, which some programs mishandle. */
#define UNUSED_FIRST UINT64_C(0x71000000)
#define UNUSED_COUNT UINT64_C(0x0E000000)
/* In a container that maps few ids, those from here up are the least likely to have an account. */
#define FALLBACK_FIRST UINT64_C(20000)
#define FALLBACK_COUNT UINT64_C(40000)

static bool is_mapped(const char *map_path, uint64_t id)
{
    char map[4096];
    file_read_at(AT_FDCWD, map_path, map, sizeof map);
    for (char *at = map;;) {
        uint64_t first = strtoull(at, &at, 10);
        (void)strtoull(at, &at, 10);
        uint64_t count = strtoull(at, &at, 10);
        if (count == 0 || (id >= first && id - first < count))
            return count > 0;
    }
}

/* True in a user namespace whose root is an ordinary user one level up, as `unshare -r` makes. */
static bool root_is_borrowed(void)
{
    char map[4096], *at = map;
    file_read_at(AT_FDCWD, "/proc/self/uid_map", map, sizeof map);
    uint64_t inner = strtoull(at, &at, 10);
    return inner == 0 && strtoull(at, &at, 10) != 0;
}

int identity_choose(struct identity *host, struct error *err)
{
    uint64_t chance;
    *host = (struct identity){ geteuid(), getegid() };
    if (host->uid != 0)
        return 0;
    if (getrandom(&chance, sizeof chance, GRND_INSECURE) != sizeof chance)
        return error_errno(err, ERROR_SANDBOX, "cannot pick a user for the guest");
    const uint64_t choices[] = { UNUSED_FIRST + chance % UNUSED_COUNT,
                                 FALLBACK_FIRST + chance % FALLBACK_COUNT };
    for (size_t i = 0; i < 2; i++) {
        if (is_mapped("/proc/self/uid_map", choices[i]) && is_mapped("/proc/self/gid_map", choices[i])) {
            *host = (struct identity){ (uid_t)choices[i], (gid_t)choices[i] };
            return 0;
        }
    }
    if (root_is_borrowed())
        return 0;
    return error_set(err, ERROR_UNAVAILABLE,
                     "no unprivileged user id is available for the guest; run hutch as an ordinary user");
}

bool identity_may_change(void)
{
    return capabilities_has(UINT64_C(1) << CAP_SETUID | UINT64_C(1) << CAP_SETGID | UINT64_C(1) << CAP_KILL);
}

int identity_leave_groups(struct identity user)
{
    return user.uid == geteuid() || setgroups(0, NULL) == 0 || getgroups(0, NULL) == 0 ? 0 : -1;
}

int identity_become(struct identity user)
{
    if (user.uid == geteuid())
        return 0;
    if (identity_leave_groups(user) < 0 || setresgid(user.gid, user.gid, user.gid) < 0)
        return -1;
    return setresuid(user.uid, user.uid, user.uid);
}

struct identity identity_act_as(struct identity user)
{
    int cause = errno;
    struct identity before = { .gid = (gid_t)setfsgid(user.gid) };
    if (before.gid != (gid_t)-1) {
        before.uid = (uid_t)setfsuid(user.uid);
    } else {
        /* gVisor has no ids for files alone. Its root may become anyone, and the saved ids lead back. */
        before = (struct identity){ geteuid(), getegid() };
        if (setegid(user.gid) < 0 || seteuid(user.uid) < 0)
            abort();
    }
    errno = cause;
    return before;
}

static int write_proc(pid_t pid, const char *name, const char *text)
{
    char path[64];
    if (pid)
        text_format(path, sizeof path, "/proc/%d/%s", pid, name);
    else
        text_format(path, sizeof path, "/proc/self/%s", name);
    return file_write_at(AT_FDCWD, path, text);
}

int identity_map(pid_t pid, struct identity inner, struct identity outer)
{
    char users[40], groups[40];
    text_format(users, sizeof users, "%u %u 1", inner.uid, outer.uid);
    text_format(groups, sizeof groups, "%u %u 1", inner.gid, outer.gid);
    if (write_proc(pid, "setgroups", "deny") < 0 || write_proc(pid, "uid_map", users) < 0)
        return -1;
    return write_proc(pid, "gid_map", groups);
}
