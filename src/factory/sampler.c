/*
 * The sampler process, which exists only where there is no cgroup. Reading a guest's page tables and
 * descriptors takes the right to trace it, and Landlock denies that to every process outside the guest's own
 * rules. So this process adds no rules to its parent's. It sees the guests' files, and may only read and
 * answer.
 */
#include "base/clock.h"
#include "confine/capabilities.h"
#include "confine/seccomp.h"
#include "factory/factory.h"
#include "untrusted/process_memory.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

static uint64_t own_cpu_us(void)
{
    struct timespec used = { 0 };
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * US_PER_S + (uint64_t)used.tv_nsec / 1000;
}

static bool answer_next(int socket_fd)
{
    AUTO_FDS struct fds proc = { 0 };
    struct sampler_answer answer = { 0 };
    struct sampler_question asked;
    if (fds_receive(socket_fd, &asked, sizeof asked, &proc) != sizeof asked)
        return false;
    const struct process_set set = { proc.count ? proc.fd[0] : -1, asked.guest, asked.tag, asked.is_alone };
    uint64_t began_us = own_cpu_us();
    if (process_memory_measure(&set, asked.is_family, &answer.memory_bytes) < 0)
        answer.failure = errno;
    answer.cpu_us = own_cpu_us() - began_us;
    return fds_send(socket_fd, &answer, sizeof answer, NULL) == 0;
}

static int confine(int socket_fd, uint64_t capabilities)
{
    if (fds_arrange((int[]){ socket_fd, FACTORY_PACKETS_FD }, (int[]){ 0, FACTORY_PACKETS_FD }, 2) < 0 ||
        capabilities_keep(capabilities) < 0 || prctl(PR_SET_NAME, "hutch-sampler", 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        seccomp_install(FILTER_SAMPLER) < 0)
        return -1;
    return close(FACTORY_PACKETS_FD);
}

pid_t factory_start_sampler(int socket_fd, uint64_t capabilities)
{
    struct error err;
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    if (confine(socket_fd, capabilities) < 0) {
        error_errno(&err, ERROR_UNAVAILABLE, "cannot confine the sampler");
        packet_send_failure(FACTORY_PACKETS_FD, 0, &err);
        _exit(1);
    }
    while (answer_next(0))
        continue;
    _exit(0);
}
