/*
 * On a read-only mount, removing a file that does not exist fails with EROFS, not ENOENT. So
 * Path.unlink(missing_ok=True) would raise in a cell, and not outside one. This patches the interpreter's
 * global offset table so that unlink(), unlinkat() and rmdir() go through wrappers that give ENOENT.
 */
#include "native/native.h"
#include "native/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int remove_at(int folder_fd, const char *path, int flags)
{
    char target;
    int removed = unlinkat(folder_fd, path, flags);
    if (removed < 0 && errno == EROFS)
        errno = readlinkat(folder_fd, path, &target, 1) < 0 && errno == ENOENT ? ENOENT : EROFS;
    return removed;
}

static int remove_file(const char *path)
{
    return remove_at(AT_FDCWD, path, 0);
}

static int remove_folder(const char *path)
{
    return remove_at(AT_FDCWD, path, AT_REMOVEDIR);
}

static uintptr_t wrapper_for(const char *name)
{
    return strcmp(name, "unlink") == 0     ? (uintptr_t)remove_file
           : strcmp(name, "unlinkat") == 0 ? (uintptr_t)remove_at
           : strcmp(name, "rmdir") == 0    ? (uintptr_t)remove_folder
                                           : 0;
}

static int relink_interpreter(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (!object_holds(object, PT_LOAD, (uintptr_t)Py_GetVersion))
        return 0;
    object_relink(object, wrapper_for);
    return 1;
}

void removal_install_wrappers(void)
{
    dl_iterate_phdr(relink_interpreter, NULL);
}
