/* The proxy reads what guests send and sits on the host's network, so it gives up everything else. */
#include "egress/proxy_main.h"

#include "base/cleanup.h"
#include "base/strings.h"
#include "egress/proxy.h"
#include "jail/capabilities.h"
#include "jail/identity.h"
#include "jail/landlock.h"
#include "jail/rlimits.h"
#include "jail/seccomp.h"

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>

static int leave_root(struct error *err)
{
    struct identity nobody;
    if (identity_choose(&nobody, err) < 0)
        return -1;
    if (nobody.uid == geteuid())
        return 0;
    if ((setgroups(0, NULL) < 0 && getgroups(0, NULL) != 0) ||
        setresgid(nobody.gid, nobody.gid, nobody.gid) < 0 ||
        setresuid(nobody.uid, nobody.uid, nobody.uid) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "it cannot leave the root user");
    return 0;
}

static int confine(struct error *err)
{
    if (leave_root(err) < 0)
        return -1;
    /* The filter comes last, so that it need not allow the rest. */
    if (rlimits_forbid_cores() < 0 || chdir("/") < 0 || capabilities_keep(0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        landlock_forbid_files() < 0 || seccomp_install(FILTER_PROXY) < 0)
        return error_errno(err, ERROR_UNAVAILABLE, "it cannot confine itself");
    return 0;
}

static int set_up(struct proxy *proxy, struct rule *rules, char **argv, struct error *err)
{
    size_t count = 0;
    for (char **text = argv + PROXY_FIRST_RULE; *text; text++) {
        if (rule_parse(*text, &rules[count++]))
            return error_set(err, ERROR_OPTION, "it cannot use the host %.80s", *text);
    }
    proxy->dialer.rules = (struct rules){ rules, count };
    proxy->limits.connections = strtoull(argv[PROXY_CONNECTIONS], NULL, 10);
    proxy->limits.bytes = strtoull(argv[PROXY_BYTES], NULL, 10);
    if (!proxy_prepare(proxy, argv[PROXY_RESOLV_CONF], argv[PROXY_HOSTS_FILE]))
        return error_errno(err, ERROR_SANDBOX, "it cannot make its event loop and resolver");
    return confine(err);
}

int proxy_main(int argc, char **argv)
{
    struct proxy proxy = { .supervisor = STDIN_FILENO };
    struct error err;
    if (argc < PROXY_FIRST_RULE)
        return 1;
    AUTO_FREE struct rule *rules = calloc((size_t)argc, sizeof *rules);
    if (!rules)
        return 1;
    prctl(PR_SET_NAME, "hutch-proxy", 0, 0, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    /* Like the supervisor, it outlasts a service manager's SIGTERM while the application drains. */
    (void)signal(SIGTERM, SIG_IGN);
    /* Exit handlers might need calls that are now forbidden. */
    if (set_up(&proxy, rules, argv, &err) == 0)
        _exit(proxy_serve(&proxy) ? 0 : 1);
    struct egress_message failed = { .kind = EGRESS_FAILED };
    text_format(failed.text, sizeof failed.text, "%s", err.text);
    fds_send(proxy.supervisor, &failed, sizeof failed, NULL);
    _exit(1);
}
