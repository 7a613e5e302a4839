#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/cgroup.h"
#include "jail/init.h"
#include "jail/layout.h"
#include "jail/mounts.h"
#include "jail/remedy.h"
#include "jail/rlimits.h"
#include "jail/root.h"
#include "jail/warden.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct start {
    struct record plan;
    bool has_template;
    struct identity host;
    struct sources sources;
    int early_init_fd;
};

/* The change of user clears "dumpable", without which an init could not write its own uid_map. */
static int become_guest_user(void)
{
    if (setresgid(GUEST_ID, GUEST_ID, GUEST_ID) < 0 || setresuid(GUEST_ID, GUEST_ID, GUEST_ID) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
}

static int set_up_inside(struct start *start, struct error *err)
{
    /* Until the user changes, we may still pass through the caller's private folders. */
    if (root_open_sources(start->plan, &start->sources, NULL, err) < 0)
        return -1;
    if (become_guest_user() < 0 || sethostname(GUEST_HOSTNAME, strlen(GUEST_HOSTNAME)) < 0 ||
        setdomainname("", 0) < 0 || rlimits_forbid_cores() < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot become the guest's user");
        return remedy_for_namespaces(err);
    }
    umask(022); /* the early init makes folders too */
    /* With a template, the first cell is not needed until Python has started. */
    start->early_init_fd = start->has_template ? -1 : init_start_early(WARDEN_NOTES_FD, start->plan);
    return root_enter(start->plan, &start->sources, err);
}

static _Noreturn void run_inside(struct start *start, int mapped_fd)
{
    struct error err;
    char go;
    if (file_read_exactly(mapped_fd, &go, 1) < 0)
        _exit(1);
    close(mapped_fd);
    if (set_up_inside(start, &err) < 0)
        note_send_failure(WARDEN_NOTES_FD, 0, &err);
    else
        warden_serve(start->plan, start->early_init_fd);
    _exit(0);
}

/* Root opens the paths out here, where it can pass through other users' homes and lend private folders. */
static int prepare_as_root(struct start *start, struct error *err)
{
    if (setgroups(0, NULL) < 0 && getgroups(0, NULL) != 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot leave root's groups");
    return mounts_may_clone() ? root_open_sources(start->plan, &start->sources, &start->host, err) : 0;
}

/*
 * A network is the dearest namespace, and each cell makes its own. A template shares the warden's, and can
 * see the warden. Where the host allows none we ask all the same, to be refused out here, where the setting
 * to blame is in view.
 */
static uint64_t warden_namespaces(const struct start *start)
{
    return start->has_template || remedy_allows_none_of("net") ? NAMESPACE_FLAGS
                                                               : NAMESPACE_FLAGS & ~CLONE_NEWNET;
}

/* Returns the warden's pidfd. */
static int start_warden(struct start *start, struct error *err)
{
    int mapped[2];
    if (identity_choose(&start->host, err) < 0 ||
        (start->host.uid != geteuid() && prepare_as_root(start, err) < 0))
        return -1;
    if (pipe2(mapped, O_CLOEXEC) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot make a pipe");
    AUTO_CLOSE int mapped_fd = mapped[1];
    pid_t pid = process_clone(warden_namespaces(start));
    if (pid == 0) {
        fd_close(&mapped_fd);
        run_inside(start, mapped[0]);
    }
    if (pid < 0 || identity_map(pid, (struct identity){ GUEST_ID, GUEST_ID }, start->host) < 0) {
        error_errno(err, ERROR_UNAVAILABLE, "cannot make a user namespace");
        return remedy_for_namespaces(err);
    }
    struct fds warden = { { process_open(pid) }, 1 };
    if (fds_valid(&warden) < 0 ||
        note_send(WARDEN_NOTES_FD, &(struct note){ .type = NOTE_WARDEN }, &warden) < 0 ||
        file_write_all(mapped_fd, "", 1) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot hand over the warden");
    return warden.fd[0];
}

/* The warden ends by itself when the supervisor does, but a guest frozen by cgroup v1 dies only when thawed.
 */
static void watch(int supervisor_fd, int warden_fd, const char *cgroup_parent)
{
    struct pollfd ends[] = { { supervisor_fd, POLLIN, 0 }, { warden_fd, POLLIN, 0 } };
    TEMP_FAILURE_RETRY(poll(ends, 2, -1));
    if (ends[0].revents) {
        process_signal(warden_fd, SIGKILL);
        cgroup_sweep(cgroup_parent);
    }
    wait(NULL);
    if (poll(ends, 1, 0) > 0)
        cgroup_sweep(cgroup_parent);
}

/* Inside gVisor the root is built already. The warden's PID namespace is what ends the template with it. */
static int serve_slotted(struct record plan)
{
    pid_t pid = process_clone(CLONE_NEWPID);
    if (pid == 0) {
        warden_serve(plan, -1);
        _exit(0);
    }
    close(WARDEN_NOTES_FD);
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)) == pid ? 0 : 1;
}

/* It is mapped, since a copy would slow this start and every init's. */
static int await_plan(struct start *start)
{
    AUTO_FDS struct fds fds = { 0 };
    struct note note;
    struct stat file;
    if (note_receive(WARDEN_NOTES_FD, &note, &fds) <= 0 || note.type != NOTE_PLAN || fds.count != 1 ||
        fstat(fds.fd[0], &file) < 0)
        return -1;
    size_t size = (size_t)file.st_size;
    start->has_template = !note.terms.fresh;
    start->plan = (struct record){ mmap(NULL, size, PROT_READ, MAP_PRIVATE, fds.fd[0], 0), size };
    return start->plan.data == MAP_FAILED ? -1 : 0;
}

int warden_main(int argc, char **argv)
{
    struct start start = { 0 };
    struct error err;
    (void)argc, (void)argv;
    prctl(PR_SET_NAME, "hutch-warden", 0, 0, 0);
    if (await_plan(&start) < 0)
        return 1;
    if (record_text(start.plan, "slotted"))
        return serve_slotted(start.plan);
    pid_t supervisor = getppid();
    int warden_fd = start_warden(&start, &err);
    if (warden_fd < 0) {
        note_send_failure(WARDEN_NOTES_FD, 0, &err);
        return 1;
    }
    if (fds_arrange(&warden_fd, &(int){ 0 }, 1) < 0)
        return 1;
    watch(process_open(supervisor), 0, record_text(start.plan, "cgroup_parent"));
    return 0;
}
