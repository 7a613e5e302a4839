/*
 * A restored file has a new device and inode, but libraries remember those of the files that they have open.
 * SQLite would take its database for one that was moved, and a second connection would not know of the
 * first. So each loaded object's calls to stat() come here, and give such a file's first identity.
 */
#include "native/checkpoint/checkpoint.h"

enum {
    ALIASES_MAX = 1024
};

/* Set in the inode of any other file that happens to have an identity that is in use. */
#define DISPLACED (UINT64_C(1) << 62)

/* A global, because those calls take no context. */
static struct {
    size_t count, relinked_objects;
    struct {
        struct file_identity real, shown;
    } all[ALIASES_MAX];
} aliases;

static bool is_same(struct file_identity a, struct file_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

struct file_identity identity_shown(const struct stat *file)
{
    struct file_identity own = { file->st_dev, file->st_ino };
    bool is_taken = false;
    for (size_t i = 0; i < aliases.count; i++) {
        if (is_same(aliases.all[i].real, own))
            return aliases.all[i].shown;
        is_taken |= is_same(aliases.all[i].shown, own);
    }
    own.inode |= is_taken ? DISPLACED : 0;
    return own;
}

void identities_restore(const struct entries *descriptors)
{
    struct stat file;
    aliases.count = 0;
    FOR_EACH_ENTRY (entry, descriptors) {
        if (entry->kind != ENTRY_OPEN || !S_ISREG(entry->mode) || aliases.count == ALIASES_MAX ||
            fd_status(entry->fd, &file) < 0)
            continue;
        aliases.all[aliases.count].real = (struct file_identity){ file.st_dev, file.st_ino };
        aliases.all[aliases.count++].shown = entry->identity;
    }
}

static int status_at(int dir_fd, const char *path, struct stat *file, int flags)
{
    if (file_status(dir_fd, path, file, flags) < 0)
        return -1;
    const struct file_identity shown = identity_shown(file);
    file->st_dev = shown.device;
    file->st_ino = shown.inode;
    return 0;
}

static int status(const char *path, struct stat *file)
{
    return status_at(AT_FDCWD, path, file, 0);
}

static int link_status(const char *path, struct stat *file)
{
    return status_at(AT_FDCWD, path, file, AT_SYMLINK_NOFOLLOW);
}

static int descriptor_status(int fd, struct stat *file)
{
    return status_at(fd < 0 ? -1 : fd, "", file, AT_EMPTY_PATH); /* AT_FDCWD is no descriptor */
}

/* Code that was built for glibc 2.32 or earlier passes the version of the structure first. */
static int old_status_at(int version, int dir_fd, const char *path, struct stat *file, int flags)
{
    (void)version;
    return status_at(dir_fd, path, file, flags);
}

static int old_status(int version, const char *path, struct stat *file)
{
    return old_status_at(version, AT_FDCWD, path, file, 0);
}

static int old_link_status(int version, const char *path, struct stat *file)
{
    return old_status_at(version, AT_FDCWD, path, file, AT_SYMLINK_NOFOLLOW);
}

static int old_descriptor_status(int version, int fd, struct stat *file)
{
    (void)version;
    return descriptor_status(fd, file);
}

static uintptr_t wrapper_for(const char *name)
{
    const struct {
        const char *name;
        uintptr_t function;
    } wrappers[] = {
        { "stat", (uintptr_t)status },
        { "lstat", (uintptr_t)link_status },
        { "fstat", (uintptr_t)descriptor_status },
        { "fstatat", (uintptr_t)status_at },
        { "__xstat", (uintptr_t)old_status },
        { "__lxstat", (uintptr_t)old_link_status },
        { "__fxstat", (uintptr_t)old_descriptor_status },
        { "__fxstatat", (uintptr_t)old_status_at },
    };
    for (size_t i = 0; strstr(name, "stat") && i < COUNT_OF(wrappers); i++) {
        const char *rest = text_starts(name, wrappers[i].name) ? name + strlen(wrappers[i].name) : "other";
        if (text_equal(rest, "") || text_equal(rest, "64"))
            return wrappers[i].function;
    }
    return 0;
}

static int relink_if_new(struct dl_phdr_info *object, size_t size, void *context)
{
    size_t *seen = context;
    (void)size;
    if ((*seen)++ >= aliases.relinked_objects)
        object_relink(object, wrapper_for);
    return 0;
}

void identities_install(void)
{
    size_t seen = 0;
    dl_iterate_phdr(relink_if_new, &seen);
    aliases.relinked_objects = seen;
}
