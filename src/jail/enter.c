#include "jail/enter.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "jail/capabilities.h"
#include "jail/landlock.h"
#include "jail/layout.h"
#include "jail/rlimits.h"
#include "jail/seccomp.h"
#include "jail/slotted.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>

struct entry {
    int notes_fd;
    const struct note *note;
    const struct fds *fds, *kept;
};

int enter_cgroups(const struct fds *fds, size_t first)
{
    /* A process that moves itself spares the supervisor the kernel's wait for a quiet moment. */
    for (size_t i = first; i < fds->count; i++)
        if (file_write_all(fds->fd[i], "0", 1) < 0)
            return -1;
    return 0;
}

static int join_cgroups(struct entry *entry)
{
    /* With no cgroup to stop it, a guest should be the first that the host's OOM killer takes. */
    if (entry->note->terms.sampled && !entry->note->terms.slotted)
        return file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return enter_cgroups(entry->fds, FORK_CGROUPS);
}

static int join_namespaces(struct entry *entry)
{
    if (entry->note->terms.slotted)
        return slotted_enter(entry->note->cell);
    for (int i = NS_USER; i < NS_COUNT; i++)
        if (setns(entry->fds->fd[i], 0) < 0)
            return -1;
    return chdir(GUEST_WORKSPACE) < 0 || setsid() < 0 ? -1 : 0;
}

static int arrange_descriptors(struct entry *entry)
{
    const int *given = entry->fds->fd;
    struct fds from = { { given[FORK_STDIN], given[FORK_STDOUT], given[FORK_STDERR] }, 3 };
    struct fds to = { { 0, 1, 2 }, 3 };
    for (size_t i = 0; i < entry->kept->count; i++) {
        fds_add(&from, entry->kept->fd[i]);
        fds_add(&to, entry->kept->fd[i]);
    }
    fds_add(&from, entry->notes_fd), fds_add(&to, GUEST_NOTES_FD);
    fds_add(&from, given[FORK_SPOOL]), fds_add(&to, GUEST_SPOOL_FD);
    fds_add(&from, given[FORK_CONTROL]), fds_add(&to, GUEST_CONTROL_FD);
    int arranged = fds_arrange(from.fd, to.fd, to.count), cause = errno;
    if (arranged == 0 || fcntl(entry->notes_fd, F_GETFD) < 0)
        entry->notes_fd = GUEST_NOTES_FD;
    errno = cause;
    return arranged;
}

static int limit_resources(struct entry *entry)
{
    return entry->note->terms.slotted ? slotted_limit_resources() : rlimits_apply(&entry->note->terms);
}

static int drop_privileges(struct entry *entry)
{
    (void)entry;
    return capabilities_drop() < 0 ? -1 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static int restrict_files(struct entry *entry)
{
    (void)entry;
    return landlock_restrict();
}

static int filter_calls(struct entry *entry)
{
    if (entry->note->terms.slotted)
        return slotted_filter_calls();
    int listener_fd = seccomp_install(seccomp_filter_for(&entry->note->terms));
    if (listener_fd <= 0)
        return listener_fd;
    AUTO_FDS struct fds listener = { { listener_fd }, 1 };
    return note_send(entry->notes_fd, &(struct note){ .type = NOTE_LISTENER, .cell = entry->note->cell },
                     &listener);
}

static const struct step {
    const char *what;
    int (*run)(struct entry *entry);
} steps[] = {
    { "join the cell's cgroup", join_cgroups }, /* first, so that all it dirties is charged to it */
    { "join the cell's namespaces", join_namespaces },
    { "close stray descriptors", arrange_descriptors },
    { "drop privileges", drop_privileges },
    { "apply Landlock", restrict_files },    /* needs no_new_privs */
    { "filter system calls", filter_calls }, /* late, so that it need not allow the above */
    /* Last: under these, descriptors that another guest has in flight could keep us from sending one. */
    { "set resource limits", limit_resources },
};

static void confine(struct entry *entry)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i].run(entry) < 0) {
            struct error err;
            error_errno(&err, ERROR_UNAVAILABLE, "cannot %s", steps[i].what);
            note_send_failure(entry->notes_fd, entry->note->cell, &err);
            _exit(1);
        }
    }
    close(entry->notes_fd);
}

/* In gVisor the supervisor hears all about a cell on its lifeline. */
static bool enter_slot(const struct note *note, const struct fds *fds, const struct fds *kept)
{
    bool is_guest = slotted_fork(note, fds);
    if (is_guest)
        confine(&(struct entry){ fds->fd[FORK_LIFELINE], note, fds, kept });
    return is_guest;
}

bool enter_fork(int notes_fd, const struct note *note, const struct fds *fds, const struct fds *kept)
{
    struct error err;
    if (note->terms.slotted && fds->count >= FORK_CGROUPS)
        return enter_slot(note, fds, kept);
    errno = EMFILE;
    /* Joining a PID namespace moves only later children, which is why the guest is not the cell's init. */
    pid_t pid = fds->count < FORK_CGROUPS || setns(fds->fd[NS_PID], CLONE_NEWPID) < 0 ? -1 : fork();
    if (pid == 0) {
        confine(&(struct entry){ notes_fd, note, fds, kept });
    } else if (pid > 0) {
        note_send(notes_fd, &(struct note){ .type = NOTE_FORKED, .cell = note->cell, .pid = pid }, NULL);
    } else {
        error_errno(&err, ERROR_SANDBOX, "cannot fork a guest into its cell");
        note_send_failure(notes_fd, note->cell, &err);
    }
    return pid == 0;
}
