/* Gets a v2 cgroup whose children can have limits. It must be ours to manage, and hold no process itself. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/files.h"
#include "base/strings.h"
#include "limits/cgroup_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define PROCESS_LIST_MAX_BYTES ((size_t)1 << 20)
#define VACATE_ATTEMPTS 20

int v2_enable_controllers(int fd)
{
    if (file_write_at(fd, "cgroup.subtree_control", "+memory +pids") < 0)
        return -1;
    /* Before version 252, systemd delegated no cpu controller to users. */
    bool has_cpu = file_write_at(fd, "cgroup.subtree_control", "+cpu") == 0;
    return has_cpu || cgroup_error_kind() == ERROR_UNAVAILABLE ? 0 : -1;
}

static int explain_refusal(struct error *err)
{
    if (errno == ENOENT)
        return error_set(err, ERROR_UNAVAILABLE, "the cgroup lacks the memory or pids controller");
    if (errno == EBUSY)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the cgroup holds processes, so its children can have no limits");
    return error_errno(err, cgroup_error_kind(), "cannot enable the cgroup's controllers");
}

static bool is_marked(int fd, const char *attribute)
{
    char value;
    return fgetxattr(fd, attribute, &value, 1) == 1 && value == '1';
}

/* Under systemd, write access does not mean delegation: root has it everywhere, and a user in all of their
 * units. */
static bool is_delegated(int fd)
{
    struct stat folder;
    char memberships[4096];
    if (faccessat(fd, "cgroup.subtree_control", W_OK, AT_EACCESS) < 0)
        return false;
    if (!systemd_is_running() || is_marked(fd, "user.delegate") || is_marked(fd, "trusted.delegate"))
        return true;
    /* Before version 251 systemd left no mark that a service's user could read, but made it the owner. */
    return fstat(fd, &folder) == 0 && folder.st_uid != 0 && folder.st_uid == geteuid() &&
           file_read_at(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships) == 0 &&
           !strstr(memberships, "/user@");
}

/* A process that has ended meanwhile cannot be moved, and need not be. */
static int move_processes_down(int fd)
{
    AUTO_BUFFER struct buffer list = { 0 };
    AUTO_CLOSE int list_fd = openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int leaf_fd = openat(fd, V2_LEAF "/cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (list_fd < 0 || leaf_fd < 0 || buffer_read_all(&list, list_fd, PROCESS_LIST_MAX_BYTES) < 0)
        return -1;
    for (const char *pid = buffer_text(&list), *end; (end = strchr(pid, '\n')); pid = end + 1)
        file_write_all(leaf_fd, pid, (size_t)(end - pid));
    return 0;
}

/* Moves all of the cgroup's processes to a child. They stay beneath it, and so under the same limits. */
static int vacate(int fd, struct error *err)
{
    for (int attempt = 0; v2_enable_controllers(fd) < 0; attempt++) {
        if (errno != EBUSY || attempt == VACATE_ATTEMPTS)
            return explain_refusal(err);
        if (mkdirat(fd, V2_LEAF, 0755) < 0 && errno != EEXIST)
            return error_errno(err, cgroup_error_kind(), "cannot make a cgroup");
        usleep((useconds_t)attempt * 1000); /* one that is exiting counts until it is gone */
        if (move_processes_down(fd) < 0)
            return error_errno(err, cgroup_error_kind(), "cannot move the cgroup's processes");
    }
    return 0;
}

int v2_prepare_named(int fd, struct error *err)
{
    return v2_enable_controllers(fd) < 0 ? explain_refusal(err) : 0;
}

static int move_to_new_scope(struct hierarchies *found, struct error *err)
{
    hierarchies_close(found);
    if (systemd_enter_scope(err) < 0 || hierarchies_open(found, NULL, err) < 0)
        return -1;
    return vacate(found->fd[0], err);
}

int v2_prepare_own(struct hierarchies *found, bool move_caller, struct strings *notices, struct error *err)
{
    if (!is_delegated(found->fd[0]))
        return systemd_is_running()
                   ? move_to_new_scope(found, err)
                   : error_errno(err, cgroup_error_kind(), "cannot write to this process's cgroup");
    if (v2_enable_controllers(found->fd[0]) == 0)
        return 0;
    if (errno != EBUSY)
        return explain_refusal(err);
    if (move_caller) {
        strings_add(notices, "hutch moved the processes of this application's cgroup into its child " V2_LEAF
                             ", since cgroup v2 gives limits only beneath a cgroup that has no processes. "
                             "Their own limits are unchanged. Turn off move_caller to prevent this");
        return vacate(found->fd[0], err);
    }
    if (systemd_is_running())
        return move_to_new_scope(found, err);
    return error_set(err, ERROR_UNAVAILABLE,
                     "this application's cgroup holds processes, and move_caller is off");
}
