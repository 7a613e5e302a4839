/* The spawner's part: it starts the broker, and clears up after it. */
#include "base/cleanup.h"
#include "base/files.h"
#include "base/process.h"
#include "confine/capabilities.h"
#include "confine/landlock.h"
#include "confine/rlimits.h"
#include "factory/factory.h"
#include "landlock/broker.h"
#include "landlock/folders.h"
#include "landlock/landlock.h"
#include "landlock/layout.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static const char *top_of(const struct spawn_setup *setup)
{
    return record_text(record_nested(setup->record, "plan"), "folder");
}

static int give_up_privileges(const struct spawn_setup *setup)
{
    if (identity_become(setup->user) < 0 || capabilities_keep(0) < 0 || rlimits_forbid_cores() < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/* With no cgroup to stop them, guests should be the first that the host's OOM killer takes. They cannot write
 * this themselves. */
static int settle_in(const struct spawn_setup *setup)
{
    umask(022);
    if (setup->cgroups ? cgroup_tree_add_factory(setup->cgroups, getpid()) < 0
                       : file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000") < 0)
        return -1;
    if (give_up_privileges(setup) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        prctl(PR_SET_NAME, "hutch-broker", 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
}

static int open_own_files(struct broker *broker)
{
    AUTO_CLOSE int template_fd = folders_make_cell(broker->top_fd, TEMPLATE_TAG);
    AUTO_CLOSE int proof_fd =
        template_fd < 0 ? -1 : openat(broker->top_fd, "proof", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (proof_fd < 0 || (broker->proof_fd = file_reopen(proof_fd, O_PATH)) < 0 ||
        unlinkat(broker->top_fd, "proof", 0) < 0)
        return -1;
    return broker->proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

enum {
    BROKER_TOP_FD = FACTORY_PACKETS_FD + 1,
    BROKER_CALLS_FD,
    BROKER_SAMPLER_FD
};

/* The folder is sent while it is still empty, so that the supervisor confines itself meanwhile. */
static int start(struct broker *broker, bool has_sampler, struct error *err)
{
    if (packet_send(FACTORY_PACKETS_FD, &(struct packet){ .type = PACKET_ROOT },
                    &(struct fds){ { broker->top_fd }, 1 }) < 0 ||
        open_own_files(broker) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot use %s", broker->top);
    if (folders_make_shared(broker->top, broker->plan, err) < 0 ||
        rules_open(&broker->rules, broker->plan, broker->top_fd, err) < 0)
        return -1;
    if (rules_apply_to_sandbox(&broker->rules, broker->plan, broker->top_fd) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot apply Landlock");
    if ((has_sampler && ((broker->sampler = factory_start_sampler(BROKER_SAMPLER_FD, 0)) < 0 ||
                         close(BROKER_SAMPLER_FD) < 0)) ||
        broker_start_factory(broker) < 0)
        return error_errno(err, ERROR_SANDBOX, "cannot start the cell factory");
    return 0;
}

/* `fds` has the socket for packets, the sampler's if there is one, and the socket for calls. */
static _Noreturn void become_broker(const struct spawn_setup *setup, const struct fds *fds)
{
    struct broker broker = { top_of(setup), record_nested(setup->record, "plan"), .top_fd = BROKER_TOP_FD,
                             .calls_fd = BROKER_CALLS_FD };
    const int from[] = { 0,
                         1,
                         2,
                         fds->fd[FACTORY_PACKETS],
                         setup->kept.fd[0],
                         fds->fd[fds->count - 1],
                         fds->fd[FACTORY_SAMPLER] };
    const int to[] = { 0, 1, 2, FACTORY_PACKETS_FD, BROKER_TOP_FD, BROKER_CALLS_FD, BROKER_SAMPLER_FD };
    bool has_sampler = fds->count > FACTORY_SAMPLER + 1;
    struct error err;
    if (settle_in(setup) < 0) {
        error_errno(&err, ERROR_UNAVAILABLE, "cannot confine the broker");
        packet_send_failure(fds->fd[FACTORY_PACKETS], 0, &err);
        _exit(1);
    }
    if (fds_arrange(from, to, COUNT_OF(to) - !has_sampler) < 0)
        _exit(1);
    if (start(&broker, has_sampler, &err) < 0 || broker_serve(&broker, &err) < 0)
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
    /* The spawner does this too, unless it has been killed. */
    process_end_descendants(0);
    folders_empty(broker.top_fd);
    _exit(0);
}

/* The lock tells systemd-tmpfiles to leave the folder alone. */
static int make_top(const struct spawn_setup *setup)
{
    struct identity before = identity_act_as(setup->user);
    int fd = mkdir(top_of(setup), 0700) < 0
                 ? -1
                 : open(top_of(setup), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    identity_act_as(before);
    if (fd >= 0)
        flock(fd, LOCK_SH | LOCK_NB);
    return fd;
}

pid_t landlock_spawn_broker(struct spawn_setup *setup, const struct spawn_request *request,
                            const struct fds *fds, struct error *err)
{
    (void)request;
    if (fds->count <= FACTORY_SAMPLER)
        return error_set(err, ERROR_SANDBOX, "the broker was given no socket");
    if (setup->kept.count == 0)
        fds_add(&setup->kept, make_top(setup));
    if (fds_valid(&setup->kept) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "cannot make the folder %s", top_of(setup));
    pid_t pid = prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ? -1 : fork();
    if (pid == 0)
        become_broker(setup, fds);
    return pid < 0 ? error_errno(err, ERROR_SANDBOX, "cannot start the broker") : pid;
}

/* Nobody answers the guests' calls by now, so they cannot fork. A confined child removes their files. */
void landlock_clean_up(struct spawn_setup *setup, pid_t spared)
{
    process_end_descendants(spared);
    pid_t pid = fork();
    if (pid == 0) {
        if (give_up_privileges(setup) < 0)
            _exit(1);
        /* If this fails, so did the broker's own rules, and no guest has run. */
        (void)landlock_restrict_to(&setup->kept, NULL, false);
        folders_empty(setup->kept.fd[0]);
        _exit(0);
    }
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}
