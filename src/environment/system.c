/* The system's part of the guest's root: programs, libraries, data, devices and a made-up /etc. */
#include "base/cleanup.h"
#include "environment/environment.h"
#include "environment/rootfs.h"
#include "protocol/layout.h"

#include <sys/stat.h>

/* Not all of /usr: applications keep their secrets in /usr/src and /usr/local. */
static const char *const folders[] = {
    "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec",      "/usr/share", "/usr/include",
    "/bin",     "/lib",     "/lib64",     "/etc/alternatives", "/etc/fonts",
};

/* A `rootfs` holds nothing private, so more of it is shown. */
static const char *const rootfs_folders[] = { "/usr", "/opt", "/sbin" };

static const char *const public_files[] = {
    "/etc/ld.so.cache",      "/etc/mime.types",   "/etc/os-release",   "/etc/protocols",
    "/etc/services",         "/etc/matplotlibrc", "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/cert.pem",
};

/* Each backend provides /dev/zero, which it must hide if it limits memory by sampling. */
static const struct {
    const char *kind, *path, *detail;
} made_up[] = {
    { "file", "/etc/passwd", GUEST_PASSWD },
    { "file", "/etc/group", "root:x:0:\nguest:x:1000:\nnogroup:x:65534:\n" },
    { "file", "/etc/hosts", "127.0.0.1 localhost " GUEST_HOSTNAME "\n::1 ip6-localhost ip6-loopback\n" },
    { "file", "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n" },
    { "link", "/etc/localtime", "/usr/share/zoneinfo/UTC" },
    { "link", "/var/tmp", "/tmp" },
    { "link", "/dev/fd", "/proc/self/fd" },
    { "link", "/dev/stdin", "/proc/self/fd/0" },
    { "link", "/dev/stdout", "/proc/self/fd/1" },
    { "link", "/dev/stderr", "/proc/self/fd/2" },
    { "link", "/dev/ptmx", "pts/ptmx" },
    { "link", "/dev/random", "urandom" },
    { "bind", "/dev/null", "/dev/null" },
    { "bind", "/dev/full", "/dev/full" },
    { "bind", "/dev/urandom", "/dev/urandom" },
};

_Static_assert(GUEST_ID == 1000, "/etc/passwd and /etc/group name the guest's id");

static void copy_if_public(struct environment *environment, const char *path)
{
    char real[PATH_MAX], source[PATH_MAX];
    struct stat file;
    if (rootfs_resolve(environment->root, path, real) == 0 &&
        text_format(source, sizeof source, "%s%s", environment->root, real) == 0 &&
        stat(source, &file) == 0 && S_ISREG(file.st_mode) && (file.st_mode & S_IROTH))
        environment_add(environment, "copy", path, source);
}

void environment_add_system(struct environment *environment)
{
    for (size_t i = 0; *environment->root && i < COUNT_OF(rootfs_folders); i++)
        environment_show(environment, rootfs_folders[i]);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        environment_show(environment, folders[i]);
    for (size_t i = 0; i < COUNT_OF(public_files); i++)
        copy_if_public(environment, public_files[i]);
    for (size_t i = 0; i < COUNT_OF(made_up); i++)
        environment_add(environment, made_up[i].kind, made_up[i].path, made_up[i].detail);
}
