/*
 * Preloaded into `hutch serve` or `hutch run`, this acts as code that has taken over the server or the
 * supervisor. It tries each probe before main(), as a control, and again in the event loop once the process
 * is confined; prints each errno to stderr; and exits. The probes aim only at the test's decoys: the folder
 * $DECOY_FOLDER, the loopback port $DECOY_PORT and the process $DECOY_PID.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    char file[4096], new_file[4096], program[4096];
    struct sockaddr_in port;
    struct sockaddr_un datagrams;
    pid_t pid;
} decoy;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        _exit(2);
    return value;
}

static int connect_to_port(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 ? -1 : connect(fd, (struct sockaddr *)&decoy.port, sizeof decoy.port);
}

/* It tries a new pair, and every socket that is already open. The test's decoy tells whether one arrived. */
static int send_datagram(const char *text)
{
    int pair[2], result = -1;
    (void)socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
    for (int fd = 64; fd > 2; fd--)
        if (sendto(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&decoy.datagrams,
                   sizeof decoy.datagrams) > 0)
            result = 0;
    return result;
}

static int start_process(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    return pid < 0 ? -1 : waitpid(pid, NULL, 0);
}

/* The decoy is an empty file, so an exec that is allowed gets only as far as ENOEXEC. */
static int start_program(void)
{
    execv(decoy.program, (char *[]){ decoy.program, NULL });
    return errno == ENOEXEC ? 0 : -1;
}

static int map_code(void)
{
    return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0;
}

static void report(const char *when, const char *probe, int outcome)
{
    char line[64];
    int size = snprintf(line, sizeof line, "%s %s %d\n", when, probe, outcome < 0 ? errno : 0);
    if (write(STDERR_FILENO, line, (size_t)size) != size)
        _exit(2);
}

static void probe_all(const char *when)
{
    report(when, "read", open(decoy.file, O_RDONLY));
    report(when, "create", open(decoy.new_file, O_WRONLY | O_CREAT, 0666));
    (void)unlink(decoy.new_file);
    report(when, "exec", start_program());
    report(when, "connect", connect_to_port());
    report(when, "datagram", send_datagram(when));
    report(when, "fork", start_process());
    report(when, "signal", kill(decoy.pid, 0));
    report(when, "map_code", map_code());
}

__attribute__((constructor)) static void before_main(void)
{
    const char *folder = setting("DECOY_FOLDER");
    (void)snprintf(decoy.file, sizeof decoy.file, "%s/file", folder);
    (void)snprintf(decoy.new_file, sizeof decoy.new_file, "%s/new", folder);
    (void)snprintf(decoy.program, sizeof decoy.program, "%s/program", folder);
    (void)snprintf(decoy.datagrams.sun_path, sizeof decoy.datagrams.sun_path, "%s/socket", folder);
    decoy.datagrams.sun_family = AF_UNIX;
    decoy.port = (struct sockaddr_in){ .sin_family = AF_INET,
                                       .sin_port = htons((uint16_t)strtoul(setting("DECOY_PORT"), NULL, 10)),
                                       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    decoy.pid = (pid_t)strtol(setting("DECOY_PID"), NULL, 10);
    unsetenv("LD_PRELOAD");
    if (decoy.pid <= 0 || socket(AF_UNIX, SOCK_DGRAM, 0) < 0)
        _exit(2);
    probe_all("before");
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    if (environ) /* it is erased when the process confines itself */
        return epoll_pwait(epfd, events, maxevents, timeout, NULL);
    probe_all("after");
    _exit(0);
}
