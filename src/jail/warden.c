#include "jail/warden.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/capabilities.h"
#include "jail/enter.h"
#include "jail/init.h"
#include "jail/layout.h"
#include "jail/scratch.h"
#include "jail/seccomp.h"
#include "jail/slotted.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Its standard error goes to the supervisor, which quotes it if no Python ever answers. */
static _Noreturn void execute(struct record command)
{
    struct strings arguments = { 0 }, variables = { 0 };
    record_texts(command, "arg", &arguments);
    record_texts(command, "env", &variables);
    process_reset_signals();
    if (arguments.count > 0 && !arguments.failed && !variables.failed) {
        execve(arguments.items[0], arguments.items, variables.items);
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments.items[0], strerror(errno));
    }
    _exit(127);
}

/* The command may hold a job's variables, so only the confined child reads it. */
static _Noreturn void execute_as_told(void)
{
    struct frame_header header;
    char *command = NULL;
    if (file_read_exactly(GUEST_CONTROL_FD, &header, sizeof header) < 0 || header.type != MSG_GUEST_COMMAND ||
        !(command = malloc(header.size)) || file_read_exactly(GUEST_CONTROL_FD, command, header.size) < 0)
        _exit(127);
    execute((struct record){ command, header.size });
}

/* It keeps the one capability that joining a cell needs; its filter refuses all else that this would allow.
 */
static int confine_template(struct record plan, const struct note *note, const struct fds *fds,
                            struct error *err)
{
    const int *given = fds->fd;
    const int from[] = { given[TEMPLATE_STDIN], given[TEMPLATE_OUTPUT], given[TEMPLATE_OUTPUT],
                         given[TEMPLATE_NOTES] };
    const int to[] = { 0, 1, 2, GUEST_NOTES_FD };
    if (note->terms.slotted)
        return slotted_enter_as_template() < 0 || fds_arrange(from, to, COUNT_OF(to)) < 0
                   ? error_errno(err, ERROR_UNAVAILABLE, "cannot put the template in its slot")
                   : 0;
    if (enter_cgroups(fds, TEMPLATE_CGROUPS) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot give the template its cgroup and mounts");
    if (scratch_mount(plan, &note->terms, err) < 0)
        return -1;
    if (chdir(GUEST_WORKSPACE) < 0 || setsid() < 0 || capabilities_pass_on(CAP_SYS_ADMIN) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || seccomp_install(FILTER_TEMPLATE) < 0 ||
        fds_arrange(from, to, COUNT_OF(to)) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot confine the template");
    return 0;
}

static void start_template(struct record plan, const struct note *note, const struct fds *fds)
{
    struct error err;
    /* Libraries notice a fork by the change of pid, so the template must not have the guests' own. */
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    if (pid < 0 || waitpid(pid, NULL, 0) < 0 || fds->count < TEMPLATE_CGROUPS || (pid = fork()) < 0) {
        error_errno(&err, ERROR_SANDBOX, "cannot fork the template");
        note_send_failure(WARDEN_NOTES_FD, 0, &err);
    } else if (pid == 0) {
        if (confine_template(plan, note, fds, &err) == 0)
            execute(plan);
        note_send_failure(WARDEN_NOTES_FD, 0, &err);
        _exit(1);
    }
}

static void build_cell(struct record plan, const struct note *note, int *early_init_fd)
{
    bool handed_over = *early_init_fd >= 0 && note_send(*early_init_fd, note, NULL) == 0;
    fd_close(early_init_fd);
    if (!handed_over)
        init_start(WARDEN_NOTES_FD, note, plan);
}

void warden_serve(struct record plan, int early_init_fd)
{
    AUTO_CLOSE int own_pids_fd = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int children_fd = note_watch_children();
    while (children_fd >= 0) {
        AUTO_FDS struct fds fds = { 0 };
        struct note note;
        if (!note_await(WARDEN_NOTES_FD, children_fd, &note, &fds))
            return;
        if (note.type == NOTE_BUILD)
            build_cell(plan, &note, &early_init_fd);
        if (note.type == NOTE_START_TEMPLATE)
            start_template(plan, &note, &fds);
        if (note.type == NOTE_FORK && enter_fork(WARDEN_NOTES_FD, &note, &fds, &(struct fds){ 0 }))
            execute_as_told();
        /* Only from its own PID namespace may a process make a new one. */
        if (note.type == NOTE_FORK && !note.terms.slotted && setns(own_pids_fd, CLONE_NEWPID) < 0)
            return;
    }
}
