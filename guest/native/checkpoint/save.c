/* The steps of a save. A restored process goes on from the middle of them. */
#include "native/checkpoint/checkpoint.h"
#include "native/native.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    STACK_MARGIN_BYTES = 1024,
    REFUSAL_MAX_BYTES = 1000,
};

/* A global, because a signal handler takes no argument. */
static struct {
    struct parts_message message;
    int part_fd[CHECKPOINT_PARTS_MAX];
    bool has_all_parts, is_restored;
    struct work *work;
    const char *overlay_paths;
    ssize_t overlay_paths_size;
    jmp_buf resume;
} saving;

static bool is_refused(const struct work *work)
{
    return work->obstacles.text[0] != '\0';
}

static void store_footer(struct work *work, uintptr_t stack_start)
{
    struct footer footer = { .program_break = (uintptr_t)syscall(SYS_brk, 0), .stack_start = stack_start };
    footer.files = store_blob(work, work->files.data, work->files.size);
    footer.descriptors = store_blob(work, work->descriptors.data, work->descriptors.size);
    footer.extents = store_blob(work, work->extents, work->extent_count * sizeof *work->extents);
    footer.mapped_files = store_blob(work, work->mapped_files, work->mapped_files_size);
    store_blob(work, &footer, sizeof footer);
    store_flush(work);
}

/* Returns false if the part has not been kept. The supervisor then has its own reason to give. */
static bool hand_over(struct work *work)
{
    const uint32_t used =
        parts_count_used(work, (uint64_t[CHECKPOINT_PARTS_MAX]){ 0 }) | work->used_by_others;
    bool is_kept;
    if (__builtin_popcount(used | 1U << work->message.newest) == CHECKPOINT_PARTS_MAX)
        return work_refuse(work, "the memory of so many child processes") ==
               0; /* the next save needs a place */
    control_send(MSG_GUEST_SAVED, &used, sizeof used);
    control_receive(&is_kept, sizeof is_kept);
    return is_kept;
}

static int read_files(void *context)
{
    files_save(context, saving.overlay_paths, (size_t)saving.overlay_paths_size);
    descriptors_save(context);
    return 0;
}

/* Closing a file drops this process's locks on it, and another process could take them. So the files are
 * then read by a child that shares the memory but has descriptors of its own. */
static void save_files(struct work *work)
{
    int status = 0;
    descriptors_note_locks(work);
    if (!work->has_other_processes || work->descriptors.size == 0) {
        read_files(work);
        descriptors_lock(&work->descriptors);
        return;
    }
    const pid_t child =
        clone(read_files, work->child_stack + sizeof work->child_stack, CLONE_VM | CLONE_VFORK, work);
    if (child < 0)
        work_refuse(work, "file locks (%s)", strerror(errno));
    else if (syscall(SYS_wait4, child, &status, __WALL, NULL) < 0 || status != 0)
        _exit(1); /* it may have sent half of a message */
}

/* From memory_list() to memory_adopt(), nothing may write to memory but to the stack and to `work`. */
static __attribute__((noinline)) void save_stopped(struct work *work)
{
    const uintptr_t stack_start = (uintptr_t)__builtin_frame_address(0) - STACK_MARGIN_BYTES;
    struct stat part;
    if (fd_status(work->part_fd[work->message.newest], &part) < 0 || anonymous_install(part.st_dev) < 0)
        work_refuse(work, "memory, since the C library cannot be patched (%s)", strerror(errno));
    work->used_by_others = parts_used_by_others(work);
    save_files(work);
    if (is_refused(work) || memory_list(work, stack_start) < 0 || parts_retire(work) < 0)
        return;
    memory_save(work);
    if (is_refused(work))
        return;
    store_footer(work, stack_start);
    if (!hand_over(work))
        return;
    memory_adopt(work);
    struct known_files *former = work->known;
    work->known = work->found;
    work->found = former;
}

/* The first thread saves from inside the handler too, so that returning from it restores every register. */
static void on_stop_signal(int number)
{
    const int cause = errno;
    (void)number;
    if (syscall(SYS_gettid) != getpid()) {
        threads_park();
    } else if (_setjmp(saving.resume) != 0) {
        restore_finish(&saving.message, saving.part_fd);
        memset(saving.part_fd, -1, sizeof saving.part_fd);
    } else {
        if (threads_stop(saving.work) == 0)
            save_stopped(saving.work);
        process_restore_stop_signal();
        threads_release();
    }
    errno = cause;
}

void save_resume(const struct parts_message *message, const int *part_fd)
{
    saving.message = *message;
    memcpy(saving.part_fd, part_fd, sizeof saving.part_fd);
    saving.is_restored = true;
    _longjmp(saving.resume, 1);
}

static void begin(struct work *work)
{
    work->pid = getpid();
    work->message = saving.message;
    memcpy(work->part_fd, saving.part_fd, sizeof work->part_fd);
    work->stored_bytes = work->pending_bytes = work->extent_count = work->mapped_files_size = 0;
    work->files = (struct entries){ work->file_entries, 0, sizeof work->file_entries };
    work->descriptors = (struct entries){ work->descriptor_entries, 0, sizeof work->descriptor_entries };
    work->obstacles.text[0] = '\0';
    known_clear(work->found);
    memory_find_fixed(work);
}

static void stop_and_save(struct work *work)
{
    const uint64_t stop_signal = UINT64_C(1) << (STOP_SIGNAL - 1);
    if (descriptors_include_a_file(work))
        identities_install();
    process_note(work);
    saving.work = work;
    if (threads_catch(on_stop_signal) < 0 ||
        syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &stop_signal, NULL, sizeof stop_signal) < 0 ||
        syscall(SYS_tgkill, getpid(), getpid(), STOP_SIGNAL) < 0) {
        work_refuse(work, "the interpreter, which cannot be stopped (%s)", strerror(errno));
        process_restore_stop_signal();
    }
}

PyObject *save_receive_parts(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    saving.has_all_parts = parts_receive(&saving.message, saving.part_fd) == 0;
    return python_none();
}

static void take_dropped(struct work *work, PyObject *list)
{
    work->dropped_count = MIN((size_t)PyList_Size(list), DROPPED_MAX);
    for (size_t i = 0; i < work->dropped_count; i++)
        work->dropped[i] = (int)PyLong_AsLong(PyList_GetItem(list, (ssize_t)i));
}

PyObject *save_session(PyObject *module, PyObject *arguments)
{
    const char *refusal;
    PyObject *paths, *dropped;
    int is_lenient, has_other_processes;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "yOOpp", &refusal, &paths, &dropped, &is_lenient,
                          &has_other_processes) ||
        PyBytes_AsStringAndSize(paths, (char **)&saving.overlay_paths, &saving.overlay_paths_size) < 0)
        return NULL;
    saving.is_restored = false;
    struct work *work = saving.has_all_parts ? work_open() : NULL;
    if (work) {
        begin(work);
        take_dropped(work, dropped);
        work->is_lenient = is_lenient;
        work->has_other_processes = has_other_processes;
        if (refusal[0]) {
            work_refuse(work, "%s", refusal);
            descriptors_name_sockets(work);
        } else {
            stop_and_save(work);
        }
    }
    /* In a restored process `work` points at nothing. */
    refusal = saving.is_restored ? ""
              : work             ? work->obstacles.text
                                 : "an interpreter that has no descriptors or address space to spare";
    parts_close(saving.part_fd);
    control_send(refusal[0] ? MSG_GUEST_REFUSED : MSG_GUEST_DONE, refusal,
                 refusal[0] ? strnlen(refusal, REFUSAL_MAX_BYTES) : 1);
    return Py_BuildValue("i", saving.is_restored);
}
