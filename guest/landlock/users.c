/* A name for the guest's own user and group, since it cannot read the host's /etc/passwd and /etc/group. */
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME "guest"

static struct passwd own_user(void)
{
    char *home = getenv("HOME");
    return (struct passwd){ NAME, "x", getuid(), getgid(), NAME, home ? home : "/", "/bin/sh" };
}

static struct group own_group(void)
{
    static char *nobody[] = { NULL };
    return (struct group){ NAME, "x", getgid(), nobody };
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result) /* NOLINT(readability-non-const-parameter) */
{
    (void)buffer, (void)buflen;
    *resultbuf = own_user();
    *result = uid == resultbuf->pw_uid ? resultbuf : NULL;
    return 0;
}

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen,
               struct passwd **result)
{
    return getpwuid_r(strcmp(name, NAME) == 0 ? getuid() : (uid_t)-1, resultbuf, buffer, buflen, result);
}

struct passwd *getpwuid(uid_t uid)
{
    static struct passwd entry;
    entry = own_user();
    return uid == entry.pw_uid ? &entry : NULL;
}

int getgrgid_r(gid_t gid, struct group *resultbuf, char *buffer, size_t buflen,
               struct group **result) /* NOLINT(readability-non-const-parameter) */
{
    (void)buffer, (void)buflen;
    *resultbuf = own_group();
    *result = gid == resultbuf->gr_gid ? resultbuf : NULL;
    return 0;
}

struct group *getgrgid(gid_t gid)
{
    static struct group entry;
    entry = own_group();
    return gid == entry.gr_gid ? &entry : NULL;
}
