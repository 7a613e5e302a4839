/* Starts the proxy. It parses guests' bytes and has the host's network, so it confines itself first. */
#include "proxy/main.h"

#include "base/cleanup.h"
#include "base/strings.h"
#include "confine/process.h"
#include "protocol/commands.h"
#include "proxy/proxy.h"

#include <signal.h>
#include <sys/prctl.h>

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
    /* Landlock isolation starts even as a root that cannot become another user, and reports that. */
    const struct identity caller = { geteuid(), getegid() };
    bool has_namespaces = text_equal(argv[0], PROXY_COMMAND);
    return confine_process(&(struct confinement){ "proxy", FILTER_PROXY,
                                                  has_namespaces || identity_may_change() ? NULL : &caller,
                                                  has_namespaces },
                           err);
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
    /* A service manager sends SIGTERM to all processes, while the application may still have runs. */
    (void)signal(SIGTERM, SIG_IGN);
    /* _exit(), because exit handlers might make system calls that the filter forbids. */
    if (set_up(&proxy, rules, argv, &err) == 0)
        _exit(proxy_serve(&proxy) ? 0 : 1);
    struct proxy_message failed = { .kind = PROXY_FAILED };
    text_format(failed.text, sizeof failed.text, "%s", err.text);
    fds_send(proxy.supervisor, &failed, sizeof failed, NULL);
    _exit(1);
}
