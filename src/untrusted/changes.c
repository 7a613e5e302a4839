#include "untrusted/changes.h"

#include "base/files.h"
#include "untrusted/guest_frames.h"
#include "untrusted/text.h"
#include "untrusted/unlock.h"
#include "untrusted/workspace.h"

#include <strings.h>
#include <sys/param.h>
#include <sys/xattr.h>

enum {
    ENTRIES_MAX = 200000,
    DEPTH_MAX = 64,
    FIELDS_BYTES = 128, /* of a change's record, besides its path and contents */
    MESSAGE_BYTES = 4 << 20,
};

#define CONTENT_MAX_BYTES (UINT64_C(1) << 30)

struct comparison {
    const struct changes_request *request;
    struct error *err;
    char path[GUEST_PATH_MAX_BYTES + NAME_MAX + 2];
    struct buffer record;
    const char *listed_top; /* the overlay's guest path, if only paths are wanted */
    size_t entries, messages;
    uint64_t old_bytes_left, new_bytes_left, list_bytes_left;
};

/* The same folder in each layer. `lower` is -1 where the host has none, and the others where the guest has.
 */
struct folder {
    int lower, upper, merged;
    unsigned depth;
};

/* One side of a change. Its mode is 0 if there is nothing. */
struct version {
    struct stat file;
    struct buffer content;
    bool is_read, is_copy;
};

#define AUTO_VERSION __attribute__((cleanup(version_free)))

static void version_free(struct version *version)
{
    buffer_free(&version->content);
}

static int refuse(struct comparison *comparison, const char *why)
{
    error_set(comparison->err, ERROR_OPTION, "cannot list the changes: %s, at ", why);
    return text_append_lines(comparison->err, comparison->path, MIN(strlen(comparison->path), 200), " ");
}

/* The kernel's mark for a removed name is a device, and so counts as nothing, as sockets and FIFOs do. */
static struct version look_at(int dir_fd, const char *name)
{
    struct version version = { 0 };
    const mode_t *mode = &version.file.st_mode;
    if (dir_fd < 0 || fstatat(dir_fd, name, &version.file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(S_ISREG(*mode) || S_ISLNK(*mode) || S_ISDIR(*mode)))
        version.file.st_mode = 0;
    return version;
}

static bool read_link(struct version *version, int dir_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir_fd, name, target, sizeof target);
    buffer_add(&version->content, target, size > 0 ? (size_t)size : 0);
    return size > 0 && !version->content.failed;
}

static bool read_file(struct version *version, int dir_fd, const char *name)
{
    struct stat opened;
    size_t size = (size_t)version->file.st_size;
    AUTO_CLOSE int fd = workspace_open_file(dir_fd, name, &opened);
    if (fd < 0 || opened.st_size != version->file.st_size || !buffer_reserve(&version->content, size) ||
        file_read_exactly(fd, version->content.data, size) < 0)
        return false;
    buffer_commit(&version->content, size);
    version->is_copy = fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0;
    return true;
}

/* Sparse files and hard links take no space, so it is their apparent size that is charged. */
static void read_version(struct version *version, int dir_fd, const char *name, uint64_t *bytes_left)
{
    uint64_t size = (uint64_t)version->file.st_size;
    if (!version->file.st_mode || S_ISDIR(version->file.st_mode) ||
        size > MIN(*bytes_left, CONTENT_MAX_BYTES))
        return;
    *bytes_left -= size;
    version->is_read = (S_ISLNK(version->file.st_mode) ? read_link : read_file)(version, dir_fd, name);
}

static bool are_same(const struct version *old, const struct version *new)
{
    const mode_t compared = S_IFMT | ACCESSPERMS;
    if ((old->file.st_mode & compared) != (new->file.st_mode &compared))
        return false;
    return !old->file.st_mode ||
           (old->is_read && new->is_read &&
            old->content.size ==
                new->content.size &&memcmp(buffer_text(&old->content), buffer_text(&new->content),
                                           old->content.size) == 0);
}

static void send_record(struct comparison *comparison)
{
    const struct buffer *record = &comparison->record;
    for (size_t sent = 0; sent < record->size; sent += MESSAGE_BYTES) {
        char name[24];
        text_format(name, sizeof name, "%zu", comparison->messages++);
        link_put_pair(comparison->request->client, comparison->request->job, MSG_FILE, name,
                      record->data + sent, MIN(record->size - sent, MESSAGE_BYTES));
    }
    buffer_free(&comparison->record);
}

static void add_version(struct buffer *record, const char *mode_name, const char *name,
                        const struct version *version)
{
    char mode[16];
    text_format(mode, sizeof mode, "%u", (unsigned)version->file.st_mode);
    if (version->file.st_mode)
        record_add_text(record, mode_name, mode);
    if (version->is_read)
        record_add(record, name, buffer_text(&version->content), version->content.size);
}

static int add_change(struct comparison *comparison, const struct version *old, const struct version *new)
{
    uint64_t size = strlen(comparison->path) + FIELDS_BYTES;
    if (size > comparison->list_bytes_left)
        return refuse(comparison, "there are too many");
    comparison->list_bytes_left -= size;
    record_add_text(&comparison->record, "path", comparison->path);
    add_version(&comparison->record, "old_mode", "old", old);
    add_version(&comparison->record, "new_mode", "new", new);
    if (new->is_copy)
        record_add_text(&comparison->record, "copied", "");
    if (comparison->record.failed)
        return error_no_memory(comparison->err);
    if (comparison->record.size >= MESSAGE_BYTES)
        send_record(comparison);
    return 0;
}

static int compare_files(struct comparison *comparison, const struct folder *folder, const char *name,
                         struct version *old, struct version *new)
{
    read_version(old, folder->lower, name, &comparison->old_bytes_left);
    read_version(new, folder->upper, name, &comparison->new_bytes_left);
    return are_same(old, new) ? 0 : add_change(comparison, old, new);
}

static int compare_entry(struct comparison *comparison, const struct folder *folder, const char *name);

static bool has_entry(int dir_fd, const char *name)
{
    return dir_fd >= 0 &&
           (fstatat(dir_fd, name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT);
}

/* Compares each name in `listed_fd` that `skipped_fd` does not have. */
static int compare_names(struct comparison *comparison, const struct folder *folder, int listed_fd,
                         int skipped_fd)
{
    const size_t size = strlen(comparison->path);
    AUTO_CLOSEDIR DIR *dir = file_list_at(listed_fd, ".");
    if (!dir)
        return refuse(comparison, "a folder cannot be read");
    for (const struct dirent *entry; (entry = file_list_next(dir)); comparison->path[size] = '\0') {
        if (has_entry(skipped_fd, entry->d_name) ||
            (!comparison->request->includes_git && strcasecmp(entry->d_name, ".git") == 0))
            continue;
        text_format(comparison->path + size, sizeof comparison->path - size, "%s%s", size ? "/" : "",
                    entry->d_name);
        if (++comparison->entries > ENTRIES_MAX)
            return refuse(comparison, "there are over 200,000");
        if (strlen(comparison->path) > GUEST_PATH_MAX_BYTES || folder->depth >= DEPTH_MAX)
            return refuse(comparison, "a path is over 1024 bytes long or 64 folders deep");
        if (compare_entry(comparison, folder, entry->d_name) < 0)
            return -1;
    }
    return 0;
}

/*
 * A folder that the guest has removed and made again hides all of the host's, with no mark for each name. The
 * attribute that says so may be root's alone, so this asks whether the guest can see any of the host's files.
 */
static bool hides_lower(const struct folder *folder)
{
    if (folder->lower < 0 || folder->depth == 0)
        return false;
    AUTO_CLOSEDIR DIR *dir = folder->upper < 0 ? NULL : file_list_at(folder->lower, ".");
    size_t asked = 0;
    for (const struct dirent *entry; dir && asked++ <= ENTRIES_MAX && (entry = file_list_next(dir));)
        if (!has_entry(folder->upper, entry->d_name) && has_entry(folder->merged, entry->d_name))
            return false;
    return true;
}

static int compare_folder(struct comparison *comparison, const struct folder *folder)
{
    if (folder->upper >= 0 && compare_names(comparison, folder, folder->upper, -1) < 0)
        return -1;
    return hides_lower(folder) ? compare_names(comparison, folder, folder->lower, folder->upper) : 0;
}

static int open_folder(int dir_fd, const char *name, const struct version *version)
{
    return S_ISDIR(version->file.st_mode)
               ? openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
               : -1;
}

static int descend(struct comparison *comparison, const struct folder *above, const char *name,
                   const struct version *old, const struct version *new)
{
    AUTO_CLOSE int lower = open_folder(above->lower, name, old);
    AUTO_CLOSE int upper = open_folder(above->upper, name, new);
    AUTO_CLOSE int merged = open_folder(above->merged, name, new);
    if ((S_ISDIR(old->file.st_mode) && lower < 0) ||
        (S_ISDIR(new->file.st_mode) && (upper < 0 || merged < 0)))
        return refuse(comparison, "a folder cannot be opened");
    return compare_folder(comparison, &(struct folder){ lower, upper, merged, above->depth + 1 });
}

static int add_path(struct comparison *comparison)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s%s%s", comparison->listed_top, comparison->path[0] ? "/" : "",
                comparison->path);
    record_add_text(&comparison->record, "path", path);
    return comparison->record.size > CHANGES_LIST_MAX_BYTES ? refuse(comparison, "there are too many") : 0;
}

static int compare_entry(struct comparison *comparison, const struct folder *folder, const char *name)
{
    AUTO_VERSION struct version new = look_at(folder->upper, name);
    struct version nothing = { 0 };
    if (comparison->listed_top && !S_ISDIR(new.file.st_mode))
        return add_path(comparison);
    AUTO_VERSION struct version old = look_at(folder->lower, name);
    /* Through the merged layer, which keeps a copy of the mode. */
    AUTO_RELOCK struct unlocked unlocked = unlock(folder->merged, name, &new.file);
    bool was_folder = S_ISDIR(old.file.st_mode), is_folder = S_ISDIR(new.file.st_mode);
    if (comparison->listed_top)
        return add_path(comparison) < 0 ? -1 : descend(comparison, folder, name, &old, &new);
    if ((was_folder || is_folder) && descend(comparison, folder, name, &old, &new) < 0)
        return -1;
    if (was_folder && !is_folder && add_change(comparison, &old, &nothing) < 0)
        return -1;
    return compare_files(comparison, folder, name, was_folder ? &nothing : &old, is_folder ? &nothing : &new);
}

static int compare_overlay(struct comparison *comparison, size_t index)
{
    const struct layers *layers = comparison->request->layers;
    AUTO_CLOSE int lower = layers_open(layers, index, "lower");
    AUTO_CLOSE int upper = layers_open(layers, index, "upper");
    AUTO_CLOSE int merged = layers_open(layers, index, "merged");
    AUTO_CLOSE int own_fd = layers_open(layers, index, ".");
    struct stat top;
    if (lower < 0 || merged < 0 || own_fd < 0 || fstat(upper, &top) < 0)
        return error_errno(comparison->err, ERROR_SANDBOX, "cannot open an overlay's layers");
    AUTO_RELOCK struct unlocked unlocked = unlock(own_fd, "merged", &top);
    if (!comparison->listed_top)
        record_add_text(&comparison->record, "overlay", layers->targets->items[index]);
    else if (add_path(comparison) < 0)
        return -1;
    return compare_folder(comparison, &(struct folder){ lower, upper, merged });
}

static int check_request(const struct changes_request *request, struct error *err)
{
    if (layers_count(request->layers) == 0)
        return error_set(err, ERROR_OPTION,
                         "there are no changes to list, because the Sandbox has no overlays; give it some");
    if (request->overlay && !strings_has(request->layers->targets, request->overlay))
        return error_set(err, ERROR_OPTION,
                         "overlay: there is none at \"%.200s\"; give a guest path, such as %s",
                         request->overlay, request->layers->targets->items[0]);
    return 0;
}

int changes_send(const struct changes_request *request, struct error *err)
{
    struct comparison comparison = { request, err,
                                     .old_bytes_left = request->disk_bytes + CHANGES_REMOVED_MAX_BYTES,
                                     .new_bytes_left = request->disk_bytes,
                                     .list_bytes_left = CHANGES_LIST_MAX_BYTES - MESSAGE_BYTES };
    int result = check_request(request, err);
    for (size_t i = 0; result == 0 && i < layers_count(request->layers); i++)
        if (!request->overlay || text_equal(request->overlay, request->layers->targets->items[i]))
            result = compare_overlay(&comparison, i);
    if (result == 0 && comparison.record.failed)
        result = error_no_memory(err);
    if (result == 0)
        send_record(&comparison);
    buffer_free(&comparison.record);
    return result;
}

int changes_list_paths(const struct layers *layers, struct buffer *record, struct error *err)
{
    const struct changes_request request = { layers, .includes_git = true };
    struct comparison comparison = { &request, err, .record = *record };
    int result = 0;
    for (size_t i = 0; result == 0 && i < layers_count(layers); i++) {
        comparison.listed_top = layers->targets->items[i];
        result = compare_overlay(&comparison, i);
    }
    *record = comparison.record;
    return result;
}
