/* Starting and signalling processes. */
#pragma once

#include "base/error.h"
#include "base/fds.h"

#include <stdint.h>
#include <sys/types.h>

#define PROCESS_SELF "/proc/self/exe"

/*
 * Starts `program` in a new session, with default signals. Its descriptor i is fds->fd[i], or /dev/null
 * where that is negative; it inherits no other. Safe in a program with threads. Returns the pid, or -1.
 */
pid_t process_spawn(const char *program, char *const argv[], char *const envp[], const struct fds *fds,
                    struct error *err);

/* fork() with clone flags. It skips libc's fork handlers, so it is for processes with one thread. */
pid_t process_clone(uint64_t flags);
int process_open(pid_t pid);
/* `fd` is a pidfd or an open /proc/PID folder. */
int process_signal(int fd, int signal_number);
/*
 * A process's tag is its limit on file locks, which Linux passes on to children and otherwise ignores. It
 * marks the processes of a cell that has no PID namespace. Reading gives 0 for a process that has gone or is
 * another user's.
 */
uint64_t process_tag(pid_t pid);
int process_set_own_tag(uint64_t tag);
/* For a subreaper: kills and reaps every descendant, but for the child `spared`. None of them must be able to
 * fork. */
void process_end_descendants(pid_t spared);
/* Gives every signal its default action, and blocks none. */
void process_reset_signals(void);
/* The cores that this process may use. */
uint64_t process_cores(void);
