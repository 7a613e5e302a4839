#include "jail/landlock.h"

#include "base/cleanup.h"
#include "jail/layout.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>

/* The kernel's ABI, which is newer than the headers of the distributions that we build on. */
enum {
    QUERY_VERSION = 1,
    RULE_PATH_BENEATH = 1,
    ACCESS_EXECUTE = 1 << 0,
    ACCESS_WRITE_FILE = 1 << 1,
    ACCESS_READ_FILE = 1 << 2,
    ACCESS_READ_DIR = 1 << 3,
    ACCESS_UP_TO_REFER = (1 << 14) - 1, /* version 2 */
    ACCESS_TRUNCATE = 1 << 14,          /* version 3 */
    ACCESS_RESOLVE_UNIX = 1 << 16,      /* version 9 */
    SCOPE_SOCKETS_AND_SIGNALS = 3,      /* version 6 */
};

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

static int allow(int ruleset_fd, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct path_rule rule = { access, fd };
    return fd < 0 ? -1 : (int)syscall(SYS_landlock_add_rule, ruleset_fd, RULE_PATH_BENEATH, &rule, 0);
}

static uint64_t all_access(int version)
{
    return ACCESS_UP_TO_REFER | (version >= 3 ? ACCESS_TRUNCATE : 0U) |
           (version >= 9 ? ACCESS_RESOLVE_UNIX : 0U);
}

static int new_ruleset(int version)
{
    struct ruleset_attributes attributes = { all_access(version), 0,
                                             version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0U };
    return (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
}

int landlock_restrict(void)
{
    static const char *const scratch[] = GUEST_SCRATCH_FOLDERS;
    int version = landlock_version();
    if (version == 0)
        return 0;
    AUTO_CLOSE int fd = new_ruleset(version);
    if (fd < 0 || allow(fd, "/", ACCESS_EXECUTE | ACCESS_READ_FILE | ACCESS_READ_DIR) < 0 ||
        allow(fd, "/dev", ACCESS_WRITE_FILE) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(scratch); i++)
        if (allow(fd, scratch[i], all_access(version)) < 0)
            return -1;
    return (int)syscall(SYS_landlock_restrict_self, fd, 0);
}

int landlock_forbid_files(void)
{
    int version = landlock_version();
    if (version == 0)
        return 0;
    AUTO_CLOSE int fd = new_ruleset(version);
    return fd < 0 ? -1 : (int)syscall(SYS_landlock_restrict_self, fd, 0);
}
