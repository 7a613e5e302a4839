#include "confine/folders.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <string.h>

int folders_read(struct folders *folders)
{
    static const char defaults[] = GUEST_WORKSPACE "\0";
    AUTO_CLOSE int fd = open(FOLDERS_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        memcpy(folders->list, defaults, sizeof defaults);
        return errno == ENOENT ? 0 : -1;
    }
    ssize_t size = read(fd, folders->list, sizeof folders->list - 2);
    if (size < 0)
        return -1;
    folders->list[size] = folders->list[size + 1] = '\0';
    return 0;
}

const char *folders_next(const char *path)
{
    path += strlen(path) + 1;
    return *path ? path : NULL;
}

int folders_enter_workdir(void)
{
    struct folders folders;
    return folders_read(&folders) < 0 ? -1 : chdir(folders.list);
}
