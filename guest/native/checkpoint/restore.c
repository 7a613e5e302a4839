/* The steps of a restore: some in the new cell's own process, and the rest once it has become the saved one.
 */
#include "native/checkpoint/checkpoint.h"
#include "native/native.h"

#include <signal.h>

static _Noreturn void give_up(const struct error *err)
{
    control_send(MSG_GUEST_REFUSED, err->text, strnlen(err->text, 1000));
    _exit(1);
}

/* Maps the end of the newest part, which has the two lists of entries. */
static int open_lists(struct restoring *restoring, unsigned newest, struct footer *footer,
                      struct span *mapped)
{
    struct stat part;
    const int fd = restoring->part_fd[newest];
    if (fd_status(fd, &part) < 0 ||
        pread(fd, footer, sizeof *footer, part.st_size - (off_t)sizeof *footer) != sizeof *footer)
        return error_errno(&restoring->err, ERROR_SANDBOX, "cannot read it");
    const uint64_t start = footer->files.offset / (uint64_t)getpagesize() * (uint64_t)getpagesize();
    const uint64_t size = (uint64_t)part.st_size - start;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, (off_t)start);
    if (bytes == MAP_FAILED)
        return error_errno(&restoring->err, ERROR_SANDBOX, "cannot read it");
    *mapped = (struct span){ (uintptr_t)bytes, (uintptr_t)bytes + size };
    restoring->files = (struct entries){ bytes + (footer->files.offset - start), footer->files.size };
    restoring->descriptors =
        (struct entries){ bytes + (footer->descriptors.offset - start), footer->descriptors.size };
    return 0;
}

void restore_session(void)
{
    const uint64_t all_signals = UINT64_MAX;
    struct restoring restoring;
    struct parts_message message;
    struct footer footer;
    struct span mapped;
    if (parts_receive(&message, restoring.part_fd) < 0 || threads_end() < 0 ||
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, NULL, sizeof all_signals) < 0)
        error_errno(&restoring.err, ERROR_SANDBOX, "cannot get ready");
    else if (open_lists(&restoring, message.newest, &footer, &mapped) == 0 &&
             files_restore(&restoring) == 0 && descriptors_restore(&restoring) == 0 &&
             memory_restore(&restoring, &footer, &message) < 0)
        error_errno(&restoring.err, ERROR_SANDBOX, "cannot map its memory");
    give_up(&restoring.err);
}

void restore_finish(const struct parts_message *message, const int *part_fd)
{
    struct restoring restoring;
    struct footer footer;
    struct span mapped = { 0 };
    memcpy(restoring.part_fd, part_fd, sizeof restoring.part_fd);
    work_forget();
    struct work *work = work_open();
    if (open_lists(&restoring, message->newest, &footer, &mapped) < 0 ||
        files_restore_modes(&restoring, work ? work->known : NULL) < 0)
        give_up(&restoring.err);
    identities_restore(&restoring.descriptors);
    descriptors_lock(&restoring.descriptors);
    munmap(object_pointer(mapped.start), mapped.end - mapped.start);
    parts_close(restoring.part_fd); /* before a thread can see them */
    process_restore();
    if (threads_restart() < 0) {
        error_errno(&restoring.err, ERROR_OPTION, "cannot start its threads");
        error_append(&restoring.err, "; raise processes");
        give_up(&restoring.err);
    }
}
