/* Named semaphores and shared memory, which multiprocessing needs, in the cell's folder in place of /dev/shm.
 */
#include "landlock/layout.h"
#include "preload.h"
#include "protocol/layout.h"

#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* This library lies in the Sandbox's folder, and the cell's is named by the process's tag. */
static int path_for(const char *kind, const char *name, char path[PATH_MAX])
{
    Dl_info library;
    struct rlimit tag;
    name += strspn(name, "/");
    if (!*name || strchr(name, '/') || !dladdr((void *)path_for, &library) ||
        getrlimit(RLIMIT_LOCKS, &tag) < 0)
        return fail(EINVAL);
    int top_size = (int)(strlen(library.dli_fname) - strlen(GUEST_AGENT "/" PRELOAD_LIBRARY));
    int size = snprintf(path, PATH_MAX, "%.*s/" TAG_FORMAT "/shm/%s%s", top_size, library.dli_fname,
                        (uint64_t)tag.rlim_max, kind, name);
    return size < PATH_MAX ? 0 : fail(ENAMETOOLONG);
}

int shm_open(const char *name, int oflag, mode_t mode)
{
    char path[PATH_MAX];
    return path_for("", name, path) < 0 ? -1 : open(path, oflag | O_NOFOLLOW | O_CLOEXEC, mode);
}

int shm_unlink(const char *name)
{
    char path[PATH_MAX];
    return path_for("", name, path) < 0 ? -1 : unlink(path);
}

/* It gets its name only once it has its value. */
static int make_semaphore(const char *path, unsigned value)
{
    char unfinished[PATH_MAX];
    sem_t first = { 0 };
    if (sem_init(&first, 1, value) < 0 || path_for("", "XXXXXX", unfinished) < 0)
        return -1;
    int fd = mkostemp(unfinished, O_CLOEXEC);
    if (fd < 0)
        return -1;
    int result = write(fd, &first, sizeof first) == sizeof first ? link(unfinished, path) : -1, cause = errno;
    unlink(unfinished);
    close(fd);
    return result < 0 ? fail(cause) : 0;
}

sem_t *sem_open(const char *name, int oflag, ...)
{
    char path[PATH_MAX];
    if (path_for("sem.", name, path) < 0)
        return SEM_FAILED;
    if (oflag & O_CREAT) {
        va_list more;
        va_start(more, oflag);
        (void)va_arg(more, mode_t);
        unsigned value = va_arg(more, unsigned);
        va_end(more);
        if (make_semaphore(path, value) < 0 && (errno != EEXIST || (oflag & O_EXCL)))
            return SEM_FAILED;
    }
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return SEM_FAILED;
    sem_t *semaphore = mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return semaphore == MAP_FAILED ? SEM_FAILED : semaphore;
}

int sem_close(sem_t *sem)
{
    return munmap(sem, sizeof *sem);
}

int sem_unlink(const char *name)
{
    char path[PATH_MAX];
    return path_for("sem.", name, path) < 0 ? -1 : unlink(path);
}

/* multiprocessing and joblib use /dev/shm if it has room, and otherwise TMPDIR. */
int statvfs64(const char *file, struct statvfs64 *buf)
{
    int result = NEXT(statvfs64)(file, buf);
    if (result == 0 && strcmp(file, "/dev/shm") == 0)
        buf->f_bavail = buf->f_bfree = 0;
    return result;
}
