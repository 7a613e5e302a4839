#include "confine/landlock.h"

#include "base/cleanup.h"
#include "confine/folders.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>

/* The kernel's ABI, which is newer than the headers of the distributions that we build on. */
enum {
    QUERY_VERSION = 1,
    PROOF_VERSION = 3,
    RULE_PATH_BENEATH = 1,
    ACCESS_EXECUTE = 1 << 0,
    ACCESS_WRITE_FILE = 1 << 1,
    ACCESS_READ_FILE = 1 << 2,
    ACCESS_READ_DIR = 1 << 3,
    ACCESS_MAKE_SPECIAL = 1 << 6 | 0xF << 9, /* devices, sockets, FIFOs and links */
    ACCESS_MAKE_BLOCK = 1 << 11,
    ACCESS_REFER = 1 << 13,
    ACCESS_UP_TO_REFER = (1 << 14) - 1, /* version 2 */
    ACCESS_TRUNCATE = 1 << 14,          /* version 3 */
    ACCESS_RESOLVE_UNIX = 1 << 16,      /* version 9 */
    NETWORK_TCP = 1 << 0 | 1 << 1,      /* version 4: bind and connect */
    SCOPE_SOCKETS = 1 << 0,             /* version 6 */
    SCOPE_SIGNALS = 1 << 1,
};

/* Any regular file outside the scratch space would do. A guest may set this value through prctl() anyway. */
#define PROOF_FILE "/proc/self/timerslack_ns"

struct ruleset_attributes {
    uint64_t handled_files, handled_network, scoped;
};

struct __attribute__((packed)) path_rule {
    uint64_t allowed;
    int32_t parent_fd;
};

int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, QUERY_VERSION);
    return version >= 2 ? (int)version : 0;
}

static int allow_beneath(int ruleset_fd, int fd, uint64_t access)
{
    struct path_rule rule = { access, fd };
    return fd < 0 ? -1 : (int)syscall(SYS_landlock_add_rule, ruleset_fd, RULE_PATH_BENEATH, &rule, 0);
}

static int allow(int ruleset_fd, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    return allow_beneath(ruleset_fd, fd, access);
}

static uint64_t all_access(int version)
{
    return ACCESS_UP_TO_REFER | (version >= 3 ? ACCESS_TRUNCATE : 0U) |
           (version >= 9 ? ACCESS_RESOLVE_UNIX : 0U);
}

static int new_ruleset(int version, uint64_t network, uint64_t scopes)
{
    struct ruleset_attributes attributes = { all_access(version), version >= 4 ? network : 0U,
                                             version >= 6 ? scopes : 0U };
    return (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
}

int landlock_new_ruleset(void)
{
    return new_ruleset(landlock_version(), NETWORK_TCP, SCOPE_SOCKETS | SCOPE_SIGNALS);
}

int landlock_grant(int ruleset_fd, int fd, enum landlock_grant grant)
{
    static const uint64_t rights[] = {
        [LANDLOCK_LIST] = ACCESS_READ_DIR,
        [LANDLOCK_READ] = ACCESS_READ_DIR | ACCESS_READ_FILE | ACCESS_EXECUTE,
        [LANDLOCK_DEVICE] = ACCESS_READ_FILE | ACCESS_WRITE_FILE,
    };
    if (allow_beneath(ruleset_fd, fd,
                      grant == LANDLOCK_ALL ? all_access(landlock_version()) : rights[grant]) == 0)
        return 0;
    /* The kernel refuses a folder's right on a file. */
    return grant == LANDLOCK_READ && errno == EINVAL
               ? allow_beneath(ruleset_fd, fd, ACCESS_READ_FILE | ACCESS_EXECUTE)
               : -1;
}

int landlock_apply(int ruleset_fd)
{
    return (int)syscall(SYS_landlock_restrict_self, ruleset_fd, 0);
}

static int allow_writable_folders(int ruleset_fd, uint64_t access)
{
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    struct folders added;
    if (folders_read(&added) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        if (allow(ruleset_fd, scratch[i], access) < 0)
            return -1;
    for (const char *path = added.list; (path = folders_next(path));)
        if (allow(ruleset_fd, path, access) < 0)
            return -1;
    return 0;
}

int landlock_restrict(struct fds *proof)
{
    int version = landlock_version();
    if (version == 0)
        return 0;
    AUTO_CLOSE int fd = new_ruleset(version, 0, SCOPE_SOCKETS | SCOPE_SIGNALS);
    if (fd < 0 || allow(fd, "/", ACCESS_EXECUTE | ACCESS_READ_FILE | ACCESS_READ_DIR) < 0 ||
        allow(fd, "/dev", ACCESS_WRITE_FILE) < 0 || allow_writable_folders(fd, all_access(version)) < 0)
        return -1;
    bool proves = proof && version >= PROOF_VERSION;
    AUTO_CLOSE int proof_fd = proves ? open(PROOF_FILE, O_PATH | O_CLOEXEC) : -1;
    if ((proves && allow_beneath(fd, proof_fd, ACCESS_WRITE_FILE) < 0) || landlock_apply(fd) < 0)
        return -1;
    if (proves)
        fds_add(proof, open(PROOF_FILE, O_WRONLY | O_CLOEXEC));
    return proves ? fds_valid(proof) : 0;
}

bool landlock_has_proof(void)
{
    return landlock_version() >= PROOF_VERSION;
}

bool landlock_proof_holds(int proof_fd)
{
    return ftruncate(proof_fd, 0) < 0 && errno == EACCES;
}

/* A ruleset must restrict something. This one forbids making block devices, which no template could do
 * anyway. */
int landlock_separate(void)
{
    int version = landlock_version();
    if (version == 0)
        return 0;
    struct ruleset_attributes attributes = { ACCESS_MAKE_BLOCK | ACCESS_REFER, 0,
                                             version >= 6 ? SCOPE_SIGNALS : 0U };
    AUTO_CLOSE int fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return fd < 0 || allow(fd, "/", ACCESS_REFER) < 0 ? -1 : landlock_apply(fd);
}

int landlock_restrict_to(const struct fds *folders, const char *readable, bool signals_others)
{
    int version = landlock_version();
    if (version == 0)
        return 0;
    uint64_t plain =
        all_access(version) & ~(uint64_t)(ACCESS_EXECUTE | ACCESS_MAKE_SPECIAL | ACCESS_RESOLVE_UNIX);
    AUTO_CLOSE int fd = new_ruleset(version, 0, SCOPE_SOCKETS | (signals_others ? 0U : SCOPE_SIGNALS));
    for (size_t i = 0; fd >= 0 && i < folders->count; i++)
        if (allow_beneath(fd, folders->fd[i], plain) < 0)
            return -1;
    return fd < 0 || (readable && allow(fd, readable, ACCESS_READ_FILE | ACCESS_READ_DIR) < 0)
               ? -1
               : landlock_apply(fd);
}
