#include "landlock/folders.h"

#include "base/cleanup.h"
#include "base/files.h"
#include "confine/root.h"
#include "landlock/layout.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

enum {
    REMOVAL_DEPTH = 64
};

static int make_shared(const char *path, const struct field *field)
{
    struct field detail = plan_detail(field);
    if (text_equal(field->name, "file"))
        return root_make_file(path, -1, &detail);
    if (text_equal(field->name, "embedded"))
        return root_make_embedded_file(path, detail.data);
    if (!text_equal(field->name, "link") && !text_equal(field->name, "bind"))
        return 0;
    unlink(path); /* as a mount would cover it */
    return file_make_parents(path) < 0 ? -1 : symlink(detail.data, path);
}

int folders_make_shared(const char *top, struct record plan, struct error *err)
{
    char path[PATH_MAX];
    for (struct field field; record_next(&plan, &field);)
        if (path_within(field.data, GUEST_PREFIX) &&
            (text_format(path, sizeof path, "%s%s", top, field.data) < 0 || make_shared(path, &field) < 0))
            return error_errno(err, ERROR_UNAVAILABLE, "cannot make %s%s", top, field.data);
    return 0;
}

int folders_open_cell(int top_fd, uint64_t tag)
{
    char name[TAG_TEXT_BYTES];
    text_format(name, sizeof name, TAG_FORMAT, tag);
    return openat(top_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int folders_make_cell(int top_fd, uint64_t tag)
{
    static const char *const inside[] = { "workspace", "home", "tmp", "shm" };
    char name[TAG_TEXT_BYTES];
    text_format(name, sizeof name, TAG_FORMAT, tag);
    AUTO_CLOSE int fd = mkdirat(top_fd, name, 0700) < 0 ? -1 : folders_open_cell(top_fd, tag);
    for (size_t i = 0; i < COUNT_OF(inside) && fd >= 0; i++)
        if (mkdirat(fd, inside[i], 0755) < 0)
            return -1;
    return fd_take(&fd);
}

struct removal {
    int top_fd;
    uint64_t moved; /* folders so far */
};

static void remove_contents(struct removal *removal, int parent_fd, const char *folder, unsigned depth);

/* A guest can nest folders without end, so one that is too deep moves to the top, to be removed from there.
 */
static void remove_entry(struct removal *removal, int dir_fd, const struct dirent *entry, unsigned depth)
{
    const char *name = entry->d_name;
    char moved[32];
    if ((entry->d_type != DT_DIR && unlinkat(dir_fd, name, 0) == 0) ||
        unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || (errno != ENOTEMPTY && errno != EEXIST))
        return;
    if (fchmodat(dir_fd, name, 0700, 0) < 0)
        return;
    if (depth < REMOVAL_DEPTH) {
        remove_contents(removal, dir_fd, name, depth + 1);
        unlinkat(dir_fd, name, AT_REMOVEDIR);
        return;
    }
    uint64_t chance = 0; /* a name that the guest cannot have taken */
    (void)!getrandom(&chance, sizeof chance, GRND_INSECURE);
    text_format(moved, sizeof moved, TAG_FORMAT, chance);
    removal->moved += renameat(dir_fd, name, removal->top_fd, moved) == 0;
}

static void remove_contents(struct removal *removal, int parent_fd, const char *folder, unsigned depth)
{
    AUTO_CLOSEDIR DIR *dir = file_list_at(parent_fd, folder);
    for (const struct dirent *entry; dir && (entry = file_list_next(dir));)
        remove_entry(removal, dirfd(dir), entry, depth);
}

void folders_empty(int folder_fd)
{
    struct removal removal = { folder_fd, 0 };
    for (uint64_t moved = UINT64_MAX; moved != removal.moved;) {
        moved = removal.moved;
        remove_contents(&removal, folder_fd, ".", 0);
    }
}

void folders_remove_cell(int top_fd, uint64_t tag)
{
    char name[TAG_TEXT_BYTES];
    AUTO_CLOSE int fd = folders_open_cell(top_fd, tag);
    text_format(name, sizeof name, TAG_FORMAT, tag);
    folders_empty(fd);
    unlinkat(top_fd, name, AT_REMOVEDIR);
}
