/*
 * The operations that the supervisor performs itself, on plain files of the working folder. They need no
 * process in the cell, and so also work under wasm, and after the session's processes have gone.
 */
#include "base/cleanup.h"
#include "base/files.h"
#include "supervisor/cells/run.h"
#include "untrusted/changes.h"
#include "untrusted/folder_listing.h"
#include "untrusted/guest_frames.h"

#include <fcntl.h>
#include <sys/param.h>

/* What a handler returns, besides -1 for an error. */
enum {
    ANSWERED,
    NEEDS_SERVICE
};

static bool can_have_service(const struct run *run)
{
    return run->state != RUN_ENDED && !service_obstacle(run);
}

/* The path relative to the working folder, or NULL if it may lead elsewhere. */
static const char *plain_path(const struct run *run, const char *path)
{
    const char *workdir = run->pool->options->workdir;
    const size_t size = strlen(workdir);
    if (text_starts(path, workdir) && path[size] == '/')
        path += size + 1;
    return guest_path_fault(path) ? NULL : path;
}

/* Files that the host writes count in the Sandbox's total at once, although no snippet has measured them. */
static int reserve(struct run *run, uint64_t bytes, struct error *err)
{
    const struct holding before = run->job->holding;
    if (job_hold(run->job, (struct holding){ before.memory_bytes + bytes, before.processes }) == LIMIT_COUNT)
        return 0;
    job_hold(run->job, before);
    return error_set(err, ERROR_OPTION,
                     "files count as memory, and these would pass the Sandbox's total_memory");
}

static int write_within_totals(struct run *run, const char *path, const struct field *content,
                               struct error *err)
{
    struct holding holding = run->job->holding;
    uint64_t other_bytes = holding.memory_bytes - MIN(holding.memory_bytes, run->workspace.host_bytes);
    int result = reserve(run, content->size, err) < 0 ? -1 : run_write_file(run, path, content, true, err);
    holding.memory_bytes = other_bytes + run->workspace.host_bytes; /* it may have replaced a file */
    job_hold(run->job, holding);
    return result;
}

/* We would replace the file with a new one, so a link, a mode or a second name needs the service. */
static bool is_plain_target(const struct run *run, const char *path)
{
    struct stat top, folder, file;
    AUTO_CLOSE int dir_fd = file_open_parent(run->workspace.fd, &path, false);
    if (dir_fd < 0)
        return errno == ENOENT;
    if (fstat(run->workspace.fd, &top) < 0 || fstat(dir_fd, &folder) < 0 || folder.st_dev != top.st_dev)
        return false;
    if (fstatat(dir_fd, path, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return file.st_mode == (S_IFREG | 0644) && file.st_nlink == 1;
}

static int write_file(struct run *run, const struct operation_request *request, struct error *err)
{
    const char *path = plain_path(run, request->path);
    if (!path || request->append || request->is_gzip || run->state >= RUN_ENDING ||
        (can_have_service(run) && !is_plain_target(run, path)))
        return NEEDS_SERVICE;
    if (run->workspace.host_bytes + request->data.size > run->job->limits.memory_bytes)
        return error_set(err, ERROR_OPTION,
                         "files count as memory, and \"%.200s\" does not fit; raise memory", path);
    if (write_within_totals(run, path, &request->data, err) < 0)
        return -1;
    /* The file comes off the guest's memory limit. One that is paused has that done as it is resumed. */
    const struct limits *limits = run->between_steps ? &run->job->limits : &run->job->request.limits;
    if ((run->is_awake || !run->between_steps) && run_apply_limits(run, limits, err) < 0)
        run_kill(run, STATUS_MEMORY_LIMIT, LIMIT_MEMORY);
    return ANSWERED;
}

static int read_part(const struct run *run, const char *path, const struct operation_request *request)
{
    const char *name = path;
    struct stat file;
    AUTO_CLOSE int dir_fd = file_open_parent(run->workspace.fd, &name, false);
    AUTO_CLOSE int fd = dir_fd < 0 ? -1 : workspace_open_file(dir_fd, name, &file);
    if (fd < 0 || lseek(fd, (off_t)request->offset, SEEK_SET) < 0)
        return -1;
    uint64_t size = MIN(request->size, (uint64_t)file.st_size - MIN((uint64_t)file.st_size, request->offset));
    errno = EFBIG;
    if (request->size == UINT64_MAX && size > run->workspace.disk_bytes)
        return -1;
    return workspace_send(&run->workspace, path, fd_take(&fd), size, false);
}

static int read_file(struct run *run, const struct operation_request *request, struct error *err)
{
    const char *path = plain_path(run, request->path);
    bool is_whole = request->offset == 0 && request->size == UINT64_MAX;
    if (!path || (!is_whole && can_have_service(run)))
        return NEEDS_SERVICE;
    if (!is_whole && read_part(run, path, request) < 0)
        return error_errno(err, errno == ENOENT ? ERROR_NO_SUCH_FILE : ERROR_OPTION, "cannot read \"%.200s\"",
                           path);
    if (!is_whole || workspace_read(&run->workspace, path, err) == 0)
        return ANSWERED;
    return err->kind == ERROR_OPTION && can_have_service(run) ? NEEDS_SERVICE : -1;
}

static int list_files(struct run *run, const struct operation_request *request, struct error *err)
{
    (void)err;
    if (request->path && !text_equal(request->path, ".") &&
        !text_equal(request->path, run->pool->options->workdir))
        return NEEDS_SERVICE;
    workspace_list(&run->workspace);
    return ANSWERED;
}

static int list_changes(struct run *run, const struct operation_request *request, struct error *err)
{
    const struct workspace *workspace = &run->workspace;
    return changes_send(&(struct changes_request){ &workspace->layers, request->overlay,
                                                   request->includes_git, workspace->disk_bytes,
                                                   workspace->client, workspace->job },
                        err);
}

static int list_dir(struct run *run, const struct operation_request *request, struct error *err)
{
    AUTO_BUFFER struct buffer json = { 0 };
    const char *path = !request->path || text_equal(request->path, ".") ||
                               text_equal(request->path, run->pool->options->workdir)
                           ? "."
                           : plain_path(run, request->path);
    if (!path || run->state != RUN_ENDED)
        return NEEDS_SERVICE;
    if (folder_listing_write(run->workspace.fd, path, OPERATION_ANSWER_MAX_BYTES, &json) < 0)
        return error_errno(err, errno == ENOENT ? ERROR_NO_SUCH_FILE : ERROR_OPTION, "cannot list \"%.200s\"",
                           path);
    link_put(run->workspace.client, run->workspace.job, MSG_VALUE, json.data, json.size);
    return ANSWERED;
}

/* While a handler runs, `run->workspace` sends to the operation's client. */
static const struct {
    const char *name;
    int (*handle)(struct run *run, const struct operation_request *request, struct error *err);
} handlers[] = {
    { "read_file", read_file }, { "write_file", write_file }, { "list_files", list_files },
    { "list_dir", list_dir },   { "changes", list_changes },
};

bool operation_answer_directly(struct run *run, struct job *job)
{
    struct error err;
    int result = NEEDS_SERVICE;
    session_send_files_to(run, job);
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (operation_is(&job->operation, handlers[i].name))
            result = handlers[i].handle(run, &job->operation, &err);
    session_send_files_to(run, run->job);
    if (result < 0)
        job_fail(job, &err);
    else if (result == ANSWERED)
        job_result(job, &(struct outcome){ .exit_code = OUTCOME_NONE, .signal = OUTCOME_NONE });
    return result != NEEDS_SERVICE;
}
