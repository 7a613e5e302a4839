/*
 * usage: landlock-cap VERSION COMMAND...
 *
 * Runs COMMAND, and all that it starts, as on a kernel whose Landlock has that version, from 3 to 5. The
 * version query gets that answer, and a request for anything newer fails as it does on such a kernel.
 *
 * It uses ptrace, because a process can have only one seccomp listener, and hutch may need that. It must be
 * started as root, so that it need not set no_new_privs for the command. It is for x86-64.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    QUERY_VERSION = 1,
    LET_THROUGH = 0
};

static void check(long result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(126);
    }
}

static _Noreturn void become_command(int go_fd, char **command)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_restrict_self, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
    };
    struct sock_fprog program = { sizeof code / sizeof *code, code };
    char byte;
    check(read(go_fd, &byte, 1) - 1, "wait for the tracer");
    close(go_fd);
    check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0), "seccomp");
    execvp(command[0], command);
    perror(command[0]);
    exit(127);
}

/* A ruleset's attributes are three words: file rights, network rights (version 4) and scopes (version 6). */
static long answer_for_ruleset(pid_t pid, unsigned long long address, unsigned long long size, long version)
{
    for (unsigned long long at = version >= 4 ? 16 : 8; at + 8 <= size; at += 8)
        if (ptrace(PTRACE_PEEKDATA, pid, address + at, 0) != 0)
            return -E2BIG;
    return ptrace(PTRACE_PEEKDATA, pid, address, 0) >> (version >= 5 ? 16 : 15) ? -EINVAL : LET_THROUGH;
}

static long answer_for(pid_t pid, const struct user_regs_struct *call, long version)
{
    if (call->orig_rax == SYS_landlock_restrict_self)
        return (unsigned)call->rsi ? -EINVAL : LET_THROUGH;
    if ((unsigned)call->rdx)
        return (unsigned)call->rdx == QUERY_VERSION ? version : -EINVAL;
    return answer_for_ruleset(pid, call->rdi, call->rsi, version);
}

static void answer_call(pid_t pid, long version)
{
    struct user_regs_struct call;
    long answer = ptrace(PTRACE_GETREGS, pid, 0, &call) < 0 ? LET_THROUGH : answer_for(pid, &call, version);
    if (answer == LET_THROUGH)
        return;
    call.orig_rax = -1ULL; /* the kernel skips the call */
    call.rax = (unsigned long long)answer;
    ptrace(PTRACE_SETREGS, pid, 0, &call);
}

static void resume(pid_t pid, int status, long version)
{
    int event = status >> 16;
    if (event == PTRACE_EVENT_SECCOMP)
        answer_call(pid, version);
    if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, pid, 0, 0); /* it stays stopped until SIGCONT, as if nobody traced it */
    else
        ptrace(PTRACE_CONT, pid, 0, (long)(event ? 0 : WSTOPSIG(status)));
}

int main(int argc, char **argv)
{
    const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                         PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
    long version = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    int go[2], status;
    if (version < 3 || version > 5) {
        (void)fputs("usage: landlock-cap 3|4|5 COMMAND...\n", stderr);
        return 126;
    }
    check(pipe(go), "pipe");
    pid_t command = fork();
    check(command, "fork");
    if (command == 0) {
        close(go[1]);
        become_command(go[0], argv + 2);
    }
    check(ptrace(PTRACE_SEIZE, command, 0, options), "ptrace");
    check(write(go[1], "", 1), "start the command");
    for (;;) {
        pid_t pid = waitpid(-1, &status, __WALL);
        check(pid, "waitpid");
        if (WIFSTOPPED(status))
            resume(pid, status, version);
        else if (pid == command)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}
