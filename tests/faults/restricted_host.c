/*
 * Usage: restricted_host PROGRAM...   Runs PROGRAM as a default Docker container would: with no way to make a
 * namespace, with few capabilities, and with read-only cgroups. It changes nothing for any other process.
 */
#include <errno.h>
#include <linux/capability.h>
#include <mntent.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Where we may not make a mount namespace, the cgroups stay as the host gives them. */
static int seal_cgroups(void)
{
    if (unshare(CLONE_NEWNS) < 0)
        return errno == EPERM ? 0 : -1;
    FILE *table =
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ? NULL : setmntent("/proc/mounts", "r");
    if (!table)
        return -1;
    int result = 0;
    for (const struct mntent *entry; result == 0 && (entry = getmntent(table));)
        if (strncmp(entry->mnt_type, "cgroup", strlen("cgroup")) == 0)
            result = mount(NULL, entry->mnt_dir, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL);
    endmntent(table);
    return result;
}

static int refuse_calls(void)
{
    static const char *const refused[] = { "unshare",    "setns",         "mount",       "umount2",
                                           "pivot_root", "fsopen",        "fsmount",     "open_tree",
                                           "move_mount", "mount_setattr", "pidfd_getfd", "kcmp",
                                           "sethostname" };
    static const scmp_datum_t namespaces[] = { CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                                               CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return -1;
    int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    failed |=
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW); /* Docker allows 32-bit calls */
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        failed |=
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(refused[i]), 0);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
    /* Like Docker, leave no_new_privs unset if we have the privilege to. */
    failed |= seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
    if (!failed && seccomp_load(filter) < 0)
        failed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) | seccomp_load(filter);
    seccomp_release(filter);
    return failed ? -1 : 0;
}

/* Root's next program gets only the bounding set. Any other user has none to lose. */
static int drop_capabilities(void)
{
    const unsigned long kept = 1UL << CAP_CHOWN | 1UL << CAP_DAC_OVERRIDE | 1UL << CAP_FOWNER |
                               1UL << CAP_FSETID | 1UL << CAP_KILL | 1UL << CAP_SETGID | 1UL << CAP_SETUID |
                               1UL << CAP_SETPCAP | 1UL << CAP_NET_BIND_SERVICE | 1UL << CAP_NET_RAW |
                               1UL << CAP_SYS_CHROOT | 1UL << CAP_MKNOD | 1UL << CAP_AUDIT_WRITE |
                               1UL << CAP_SETFCAP;
    for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number, 0, 0, 0) >= 0; number++)
        if (!(kept >> number & 1) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) < 0)
            return errno == EPERM ? 0 : -1;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && seal_cgroups() == 0 && refuse_calls() == 0 && drop_capabilities() == 0)
        execvp(argv[1], argv + 1);
    perror("restricted_host");
    return 2;
}
