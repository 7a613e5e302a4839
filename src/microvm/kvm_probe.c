/* Whether KVM works. /dev/kvm proves nothing: inside another hypervisor it may open and yet run no guest. */
#include "base/cleanup.h"
#include "base/files.h"
#include "microvm/microvm.h"
#include "untrusted/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define WORKS "works"
#define PROBE_MEMORY_BYTES (UINT64_C(256) << 20)
enum {
    PATIENCE_S = 10,
    /* A failure is not kept for long, since the host may only have been busy. */
    FAILURE_KEPT_S = 3600,
    MEMO_BYTES = 3 * PATH_MAX,
};

static int patience_s(void)
{
    return PATIENCE_S * (int)microvm_slowdown();
}

static int explain_failure(int log_fd, struct error *why)
{
    AUTO_BUFFER struct buffer line = { 0 };
    char log[200] = "";
    if (read(log_fd, log, sizeof log - 1) <= 0)
        return error_set(why, ERROR_UNAVAILABLE,
                         "/dev/kvm opens, but no guest booted with it in %d s (HUTCH_MICROVM_SLOWDOWN=10 "
                         "waits ten times as long)",
                         patience_s());
    text_add_printable(&line, log, strcspn(log, "\r\n"));
    return error_set(why, ERROR_UNAVAILABLE, "/dev/kvm opens, but no guest booted with it (%s)",
                     buffer_text(&line));
}

static bool answers(int stream_fd)
{
    char answer[sizeof MICROVM_PROBE_ANSWER] = "";
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ stream_fd, POLLIN, 0 }, 1, patience_s() * 1000)) > 0 &&
           read(stream_fd, answer, sizeof answer - 1) > 0 && text_equal(answer, MICROVM_PROBE_ANSWER);
}

/* Returns 1 if a guest booted, 0 if none did, or -1 if the probe could not be started. */
static int boot(const struct monitor *monitor, const struct microvm_paths *paths, struct error *why)
{
    struct machine machine = { monitor,  paths, .uses_kvm = true, .is_probe = true, PROBE_MEMORY_BYTES,
                               .cpus = 1 };
    AUTO_FDS struct fds stream = { { -1, -1 }, 2 };
    AUTO_FDS struct fds log = { { -1, -1 }, 2 };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream.fd) < 0 || pipe2(log.fd, O_CLOEXEC) < 0)
        return error_errno(why, ERROR_SANDBOX, "cannot prepare a probe");
    pid_t pid = monitor_start(&machine, NULL, 0, (const int[]){ stream.fd[1], log.fd[1] }, why);
    if (pid < 0)
        return -1;
    fd_close(&stream.fd[1]);
    fd_close(&log.fd[1]);
    bool booted = answers(stream.fd[0]);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (!booted)
        explain_failure(log.fd[0], why);
    return booted;
}

/* A remembered outcome holds for one boot of the host, one user, one monitor, one guest kernel and one wait.
 */
static void describe_question(const struct microvm_paths *paths, char question[MEMO_BYTES])
{
    char boot_id[64];
    struct stat monitor = { 0 };
    file_read_at(AT_FDCWD, BOOT_ID, boot_id, sizeof boot_id);
    stat(paths->path[PART_MONITOR], &monitor);
    text_format(question, MEMO_BYTES, "format 1\n%s%u\n%s %lld\n%s\n%d\n", boot_id, geteuid(),
                paths->path[PART_MONITOR], (long long)monitor.st_ctime, paths->path[PART_KERNEL],
                patience_s());
}

/* Sets `why` to the reason, or to WORKS. */
static bool recall(const char *path, const char *question, struct error *why)
{
    char memo[MEMO_BYTES];
    struct stat file;
    if (stat(path, &file) < 0 || file_read_at(AT_FDCWD, path, memo, sizeof memo) < 0 ||
        !text_starts(memo, question))
        return false;
    error_set(why, ERROR_UNAVAILABLE, "%s", memo + strlen(question));
    return text_equal(why->text, WORKS) || time(NULL) - file.st_mtime < FAILURE_KEPT_S;
}

/* One write, so that a reader finds all of it or none. */
static void remember(const char *path, const char *question, const char *answer)
{
    char memo[MEMO_BYTES];
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && text_format(memo, sizeof memo, "%s%s", question, answer) == 0)
        file_write_all(fd, memo, strlen(memo));
}

/*
 * Inside another hypervisor, a probe can stop the whole machine. So a file with the boot's id exists while
 * one runs. If it is found after a reboot, the probe is not tried again.
 */
static int mark_attempt(const char *path, struct error *why)
{
    char boot_id[64], earlier[64];
    file_read_at(AT_FDCWD, BOOT_ID, boot_id, sizeof boot_id);
    if (file_read_at(AT_FDCWD, path, earlier, sizeof earlier) == 0 && earlier[0] &&
        !text_equal(earlier, boot_id))
        return error_set(why, ERROR_UNAVAILABLE,
                         "this machine went down during an earlier try of KVM; to try again, delete %.400s",
                         path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_SYNC | O_CLOEXEC, 0600);
    if (fd >= 0) /* a read-only HUTCH_HOME remembers nothing */
        file_write_all(fd, boot_id, strlen(boot_id));
    return 0;
}

static int check_device(struct error *why)
{
    const char *variable = getenv("HUTCH_MICROVM_KVM");
    if (variable && text_equal(variable, "0"))
        return error_set(why, ERROR_UNAVAILABLE, "HUTCH_MICROVM_KVM=0 turns it off");
    if (access("/dev/kvm", R_OK | W_OK) == 0)
        return 0;
    error_errno(why, ERROR_UNAVAILABLE, "cannot open /dev/kvm");
    return errno == EACCES ? error_append(why, "; add this user to the group kvm") : -1;
}

int kvm_probe(const struct monitor *monitor, const struct microvm_paths *paths, struct error *why)
{
    char path[PATH_MAX], attempt[PATH_MAX], question[MEMO_BYTES];
    if (check_device(why) < 0)
        return -1;
    text_format(path, sizeof path, "%s/kvm-probe-%s", paths->folder, monitor->name);
    describe_question(paths, question);
    /* Sandboxes that open together wait for one probe. If the lock fails, each only makes its own. */
    AUTO_CLOSE int lock_fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd >= 0)
        TEMP_FAILURE_RETRY(flock(lock_fd, LOCK_EX));
    if (recall(path, question, why))
        return text_equal(why->text, WORKS) ? 0 : -1;
    text_format(attempt, sizeof attempt, "%s/kvm-probe-running", paths->folder);
    if (mark_attempt(attempt, why) < 0)
        return -1;
    int booted = boot(monitor, paths, why);
    unlink(attempt);
    if (booted >= 0)
        remember(path, question, booted ? WORKS : why->text);
    return booted > 0 ? 0 : -1;
}
