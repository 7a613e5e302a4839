/* The calls of filesystem.Filesystem that describe, make, move and remove files. */
#include "server/e2b/accept.h"
#include "server/e2b/handlers.h"

#include <sys/stat.h>

#define TIME_MAX_S 253402300799.0 /* the end of the year 9999, as for any Timestamp */
#define SIZE_MAX_BYTES 9e18
#define MISSING (E2B_TOLERATE(ERROR_NO_SUCH_FILE) | E2B_TOLERATE(ERROR_NOT_A_FOLDER))

/* A link has the type of what it leads to, since older SDKs leave out an entry of any third type. */
static bool is_folder(struct span file)
{
    AUTO_BUFFER struct buffer text = { 0 };
    return text_equal(e2b_guest_text(file, "kind", &text), "folder") ||
           text_equal(e2b_guest_text(file, "target_kind", &text), "folder");
}

static void add_mode(struct buffer *json, struct span file, int letter)
{
    unsigned mode = (unsigned)e2b_guest_number(file, "mode", ALLPERMS, 0) & ACCESSPERMS;
    char text[] = "rwxrwxrwx";
    for (size_t i = 0; text[i]; i++)
        if (!(mode & (unsigned)S_IRUSR >> i))
            text[i] = '-';
    buffer_printf(json, ",\"mode\":%u,\"permissions\":\"%c%s\"", mode, letter, text);
}

/* `file` is the guest's description, and `path` is absolute. */
static void add_entry(struct buffer *json, struct span file, const char *path)
{
    AUTO_BUFFER struct buffer target = { 0 };
    bool is_link = e2b_guest_text(file, "target", &target)[0] != '\0';
    buffer_add_text(json, "{");
    json_add_member(json, "name", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    buffer_add_text(json, ",");
    json_add_member(json, "path", path);
    buffer_printf(json, ",\"type\":\"FILE_TYPE_%s\",\"size\":\"%.0f\",\"owner\":\"user\",\"group\":\"user\",",
                  is_folder(file) ? "DIRECTORY" : "FILE", e2b_guest_number(file, "size", SIZE_MAX_BYTES, 0));
    e2b_add_time(json, "modifiedTime", (uint64_t)(e2b_guest_number(file, "modified", TIME_MAX_S, 0) * 1000));
    add_mode(json, file, is_link ? 'L' : is_folder(file) ? 'd' : '-');
    if (is_link) {
        buffer_add_text(json, ",\"isSymlink\":true,");
        json_add_member(json, "symlinkTarget", target.data);
    }
    buffer_add_text(json, "}");
}

static void answer_entry(struct e2b_call *call, const struct task *task)
{
    struct error err;
    if (!task) {
        error_set(&err, ERROR_NO_SUCH_FILE, "there is no file \"%.200s\"", call->path.data);
        e2b_fail_with(call, &err);
        return;
    }
    buffer_add_text(&call->answer, "{\"entry\":");
    add_entry(&call->answer, e2b_span_of(&task->result.value), call->path.data);
    buffer_add_text(&call->answer, "}");
    e2b_reply_built(call, 200);
}

static void describe(struct e2b_call *call, const struct task *task)
{
    (void)task;
    call->tolerated = MISSING;
    e2b_operate_on_path(call, "stat", answer_entry);
}

static void begin_on_path(const struct call *request, e2b_step *step)
{
    struct span message;
    struct e2b_call *call = e2b_accept_path(request, &e2b_plain_kind, "path", &message);
    if (call)
        e2b_begin(call, step);
}

void e2b_stat(const struct call *request)
{
    begin_on_path(request, describe);
}

static void answer_entries(struct e2b_call *call, const struct task *task)
{
    AUTO_BUFFER struct buffer name = { 0 }, path = { 0 };
    struct span files = e2b_span_of(&task->result.value);
    size_t max_bytes = tenant_max_bytes(call->sandbox->account->tenant);
    const char *separator = "";
    if (!e2b_may_answer(call))
        return;
    buffer_add_text(&call->answer, "{\"entries\":[");
    for (struct span file; call->answer.size <= max_bytes && span_next(&files, &file); separator = ",") {
        buffer_drop_front(&path, path.size);
        buffer_printf(&path, "%s/%s", call->path.size > 1 ? call->path.data : "",
                      e2b_guest_text(file, "name", &name));
        buffer_add_text(&call->answer, separator);
        add_entry(&call->answer, file, buffer_text(&path));
    }
    buffer_add_text(&call->answer, "]}");
    /* A guest's shortest entry grows a hundredfold here. */
    if (call->answer.size > max_bytes)
        e2b_fail(call, PROBLEM_OPTION, "the folder has too many entries to list");
    else
        e2b_reply_built(call, 200);
}

static void list(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "list_dir", &call->record, 0, answer_entries);
}

void e2b_list_dir(const struct call *request)
{
    struct span message;
    struct e2b_call *call = e2b_accept_path(request, &e2b_plain_kind, "path", &message);
    struct error err;
    uint64_t depth = 0;
    if (!call)
        return;
    if (e2b_read_whole("depth", span_member(message, "depth"), INT32_MAX, &depth, &err) < 0) {
        e2b_fail_with(call, &err);
        return;
    }
    record_add_text(&call->record, "path", call->path.data);
    e2b_add_number(&call->record, "depth", depth ?: 1);
    e2b_begin(call, list);
}

static void make_if_missing(struct e2b_call *call, const struct task *task)
{
    if (task && is_folder(e2b_span_of(&task->result.value)))
        e2b_fail(call, PROBLEM_CONFLICT, "the folder exists already");
    else
        e2b_operate_on_path(call, "make_dir", describe);
}

static void look_for_folder(struct e2b_call *call, const struct task *task)
{
    (void)task;
    call->tolerated = MISSING;
    e2b_operate_on_path(call, "stat", make_if_missing);
}

void e2b_make_dir(const struct call *request)
{
    begin_on_path(request, look_for_folder);
}

static void rename_file(struct e2b_call *call, const struct task *task)
{
    (void)task;
    e2b_operate(call, "rename", &call->record, 0, describe);
}

static void make_parent(struct e2b_call *call, const struct task *task)
{
    struct buffer fields = { 0 };
    (void)task;
    record_add(&fields, "path", call->path.data,
               (size_t)(strrchr(call->path.data, '/') - call->path.data) + 1);
    e2b_operate(call, "make_dir", &fields, 0, rename_file);
}

/* So that a move that cannot work leaves no new folder. */
static void look_for_source(struct e2b_call *call, const struct task *task)
{
    struct buffer fields = { 0 };
    (void)task;
    record_add_text(&fields, "path", record_text(record_of(&call->record), "path") ?: "");
    e2b_operate(call, "stat", &fields, 0, make_parent);
}

void e2b_move(const struct call *request)
{
    AUTO_BUFFER struct buffer source = { 0 };
    struct span message;
    struct e2b_call *call = e2b_accept_path(request, &e2b_plain_kind, "destination", &message);
    struct error err;
    if (!call)
        return;
    if (e2b_read_path("source", span_member(message, "source"), e2b_sandbox_home(call->sandbox), &source,
                      &err) < 0) {
        e2b_fail_with(call, &err);
        return;
    }
    record_add_text(&call->record, "path", source.data);
    record_add_text(&call->record, "to", call->path.data);
    e2b_begin(call, look_for_source);
}

static void remove_all(struct e2b_call *call, const struct task *task)
{
    (void)task;
    record_add_text(&call->record, "path", call->path.data);
    record_add_text(&call->record, "recursive", "true");
    call->tolerated = E2B_TOLERATE(ERROR_NO_SUCH_FILE);
    e2b_operate(call, "remove", &call->record, 0, e2b_answer_done);
}

void e2b_remove(const struct call *request)
{
    begin_on_path(request, remove_all);
}
