#include "confine/process.h"

#include "base/cleanup.h"
#include "confine/capabilities.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/rlimits.h"

#include <string.h>
#include <sys/prctl.h>

static int enter_empty_root(const struct confinement *confinement)
{
    return confinement->has_empty_root ? namespaces_enter(*confinement->user, &confinement->host_folders) : 0;
}

static int leave_root(const struct confinement *confinement)
{
    return confinement->has_empty_root ? 0 : identity_become(*confinement->user);
}

/* No core dump is written, and no other process of the same user can read this one's memory. */
static int hide_memory(const struct confinement *confinement)
{
    (void)confinement;
    return rlimits_forbid_cores() < 0 ? -1 : prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

static int drop_privileges(const struct confinement *confinement)
{
    (void)confinement;
    return capabilities_keep(0) < 0 ? -1 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static int restrict_files(const struct confinement *confinement)
{
    struct fds folders = confinement->host_folders;
    for (size_t i = 0; i < confinement->other_folders.count; i++)
        fds_add(&folders, confinement->other_folders.fd[i]);
    return chdir("/") < 0
               ? -1
               : landlock_restrict_to(&folders, confinement->readable, confinement->signals_others);
}

static int filter_calls(const struct confinement *confinement)
{
    return seccomp_install(confinement->filter);
}

static const struct step {
    const char *what;
    int (*run)(const struct confinement *confinement);
} steps[] = {
    { "enter its namespaces", enter_empty_root }, /* which leaves root too */
    { "leave the root user", leave_root },        /* needs the capabilities dropped below */
    { "hide its memory", hide_memory },           /* a change of user would reset this */
    { "drop its privileges", drop_privileges },
    { "apply Landlock", restrict_files },        /* needs no_new_privs */
    { "filter its system calls", filter_calls }, /* last, so that it need not allow the above */
};

int confine_process(const struct confinement *confinement, struct error *err)
{
    struct confinement complete = *confinement;
    struct identity user;
    if (!complete.user && identity_choose(&user, err) < 0)
        return -1;
    if (!complete.user)
        complete.user = &user;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run(&complete) < 0)
            return error_errno(err, ERROR_UNAVAILABLE, "the %s cannot %s", complete.name, steps[i].what);
    return 0;
}

void confine_erase_environment(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}
