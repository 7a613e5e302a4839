/* Saves the working folder and the open descriptors. It comes after files_save(), whose paths it uses. */
#include "base/files.h"
#include "native/checkpoint/checkpoint.h"
#include "protocol/layout.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum {
    MEMORY_DEVICES = 1 /* the major number of /dev/null, /dev/urandom and the like */
};

struct descriptor {
    struct entry *entry;
    struct stat file;
    char path[PATH_MAX]; /* as its link in /proc gives it */
};

/* Two descriptors share an offset if a change to the flags of one shows in the other. */
static bool are_duplicates(int fd, int other)
{
    const int flags = fcntl(fd, F_GETFL), other_flags = fcntl(other, F_GETFL);
    if (flags != other_flags || fcntl(fd, F_SETFL, flags ^ O_APPEND) < 0)
        return false;
    bool has_changed = fcntl(other, F_GETFL) != other_flags;
    fcntl(fd, F_SETFL, flags);
    return has_changed;
}

static bool opens_descriptor(const struct entry *entry)
{
    return entry->kind >= ENTRY_OUTPUT && entry->kind < ENTRY_WATCH;
}

/* The first descriptor that was saved for the same file, or with `is_duplicate` for the same offset too. */
static int find_earlier(const struct work *work, const struct descriptor *own, bool is_duplicate)
{
    struct stat file;
    FOR_EACH_ENTRY (entry, &work->descriptors)
        if (opens_descriptor(entry) && entry->mode == own->file.st_mode && fd_status(entry->fd, &file) == 0 &&
            file.st_ino == own->file.st_ino && file.st_dev == own->file.st_dev &&
            (!is_duplicate || are_duplicates(own->entry->fd, entry->fd)))
            return entry->fd;
    return -1;
}

static int add(struct work *work, const struct entry *entry, const char *path)
{
    return entries_add(work, &work->descriptors, *entry, path, "") ? 0 : -1;
}

/* The lines of its file in /proc/self/fdinfo. */
static char *read_details(struct work *work, int fd)
{
    char path[40];
    size_t size = 0;
    text_format(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    AUTO_CLOSE int details_fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t got; (got = read(details_fd, work->scratch[0] + size, SCRATCH_BYTES - 1 - size)) > 0;)
        size += (size_t)got;
    work->scratch[0][size] = '\0';
    return work->scratch[0];
}

static uint64_t number_after(const char *text, const char *key, int base)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

/* Such a line is "lock:  1: POSIX  ADVISORY  WRITE 2 00:2a:5 100 EOF". */
static void save_locks(struct work *work, int fd)
{
    struct stat file;
    if (fd_status(fd, &file) < 0 || !(S_ISREG(file.st_mode) || S_ISDIR(file.st_mode)))
        return;
    for (char *rest = read_details(work, fd), *line; (line = strsep(&rest, "\n"));) {
        char *end = strrchr(line, ' ');
        if (!text_starts(line, "lock:") || !end)
            continue;
        *end++ = '\0';
        struct entry lock = { .kind = ENTRY_LOCK,
                              .fd = fd,
                              .flags = strstr(line, "WRITE") ? F_WRLCK : F_RDLCK };
        lock.other = strstr(line, "FLOCK") ? 0 : strstr(line, "OFDLCK") ? F_OFD_SETLK : F_SETLK;
        lock.blob.offset = strtoull(strrchr(line, ' '), NULL, 10);
        lock.blob.size = text_equal(end, "EOF") ? 0 : strtoull(end, NULL, 10) + 1 - lock.blob.offset;
        add(work, &lock, "");
    }
}

static int save_epoll(struct work *work, struct entry *entry)
{
    entry->kind = ENTRY_EPOLL;
    if (add(work, entry, "") < 0)
        return -1;
    for (char *rest = read_details(work, entry->fd), *line; (line = strsep(&rest, "\n"));) {
        const struct entry watch = { .kind = ENTRY_WATCH,
                                     .fd = entry->fd,
                                     .other = (int)number_after(line, "tfd:", 10),
                                     .flags = (int32_t)number_after(line, "events:", 16),
                                     .number = number_after(line, "data:", 16) };
        if (text_starts(line, "tfd:") && add(work, &watch, "") < 0)
            return -1;
    }
    return 0;
}

static int save_eventfd(struct work *work, struct entry *entry)
{
    const char *details = read_details(work, entry->fd);
    entry->kind = ENTRY_EVENTFD;
    entry->number = number_after(details, "eventfd-count:", 16);
    entry->other = (int)number_after(details, "eventfd-semaphore:", 10);
    return add(work, entry, "");
}

static bool has_its_name(const struct descriptor *own)
{
    struct stat named;
    return file_status(AT_FDCWD, own->path, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           named.st_ino == own->file.st_ino && named.st_dev == own->file.st_dev;
}

/* The file is made at this descriptor, and the entry after this one opens it again as it was opened. */
static int save_nameless(struct work *work, struct descriptor *own)
{
    const struct file_link link = file_link_to(own->entry->fd);
    struct entry made = { .kind = ENTRY_NAMELESS,
                          .fd = own->entry->fd,
                          .number = (uint64_t)own->file.st_size };
    made.other = text_starts(own->path, "/memfd:");
    struct entry *added = entries_add(work, &work->descriptors, made, link.path, "");
    return added ? files_save_content(work, AT_FDCWD, link.path, &own->file, added) : -1;
}

/* Its other threads and processes have other numbers after a restore, or are gone. */
static bool is_of_another_task(const struct work *work, const char *path)
{
    const long pid = text_starts(path, "/proc/") ? strtol(path + strlen("/proc/"), NULL, 10) : 0;
    const char *task = strstr(path, "/task/");
    return pid > 1 && (pid != work->pid || (task && strtol(task + strlen("/task/"), NULL, 10) != pid));
}

/* A position in a listing means nothing in a folder that has been made again. */
static bool is_partly_listed(const struct descriptor *own)
{
    struct listing listing = { own->entry->fd };
    const off_t position = S_ISDIR(own->file.st_mode) ? lseek(listing.fd, 0, SEEK_CUR) : 0;
    if (position <= 0)
        return false;
    const bool has_more = listing_next(&listing);
    lseek(listing.fd, position, SEEK_SET);
    return has_more;
}

static int save_file(struct work *work, struct descriptor *own)
{
    const char *path = own->path;
    if (is_of_another_task(work, path) || is_partly_listed(own))
        return -1;
    own->entry->kind = ENTRY_OPEN;
    own->entry->identity = identity_shown(&own->file);
    own->entry->number = (uint64_t)MAX(lseek(own->entry->fd, 0, SEEK_CUR), 0);
    if (!has_its_name(own)) {
        const struct known_file *known = known_find(work->found, own->file.st_dev, own->file.st_ino);
        if (!S_ISREG(own->file.st_mode) || (!known && save_nameless(work, own) < 0))
            return -1;
        path = known_find(work->found, own->file.st_dev, own->file.st_ino)->entry->text;
    }
    return add(work, own->entry, path);
}

static int save_pipe(struct work *work, struct descriptor *own)
{
    struct entry *entry = own->entry;
    int earlier = find_earlier(work, own, false);
    for (int stream = 0; stream < 2; stream++) {
        if (own->file.st_ino == work->message.output_inodes[stream]) {
            entry->kind = ENTRY_OUTPUT;
            entry->other = STDOUT_FILENO + stream;
            return add(work, entry, "");
        }
    }
    entry->kind = ENTRY_OPEN;
    if (earlier >= 0)
        return add(work, entry, file_link_to(earlier).path);
    return channel_save_pipe(work, entry) < 0 ? -1 : add(work, entry, "");
}

static int save_by_kind(struct work *work, struct descriptor *own)
{
    struct entry *entry = own->entry;
    const mode_t mode = own->file.st_mode;
    if ((entry->other = find_earlier(work, own, true)) >= 0) {
        entry->kind = ENTRY_DUPLICATE;
        return add(work, entry, "");
    }
    if (text_equal(own->path, "anon_inode:[eventpoll]"))
        return save_epoll(work, entry);
    if (text_equal(own->path, "anon_inode:[eventfd]"))
        return save_eventfd(work, entry);
    if (text_starts(own->path, "pipe:"))
        return save_pipe(work, own);
    if (text_starts(own->path, "socket:"))
        return channel_save_socket(work, entry) < 0 ? -1 : add(work, entry, "");
    bool is_plain =
        S_ISREG(mode) || S_ISDIR(mode) || (S_ISCHR(mode) && major(own->file.st_rdev) == MEMORY_DEVICES);
    return own->path[0] == '/' && (is_plain || (entry->flags & O_PATH)) ? save_file(work, own) : -1;
}

static bool is_among(int fd, const int *list, size_t count)
{
    while (count > 0 && list[count - 1] != fd)
        count--;
    return count > 0;
}

static void refuse(struct work *work, int fd, const char *path)
{
    char socket_text[80];
    bool is_socket = text_starts(path, "socket:");
    if (is_socket)
        channel_describe_socket(fd, socket_text, sizeof socket_text);
    work_refuse(work, "%.200s (descriptor %d)", is_socket ? socket_text : path, fd);
}

static void save_one(struct work *work, int fd)
{
    struct entry entry = { .fd = fd, .flags = fcntl(fd, F_GETFL) };
    struct descriptor own = { &entry };
    const bool is_dropped = is_among(fd, work->dropped, work->dropped_count);
    if (fd_status(fd, &own.file) < 0)
        return;
    entry.mode = own.file.st_mode;
    entry.flags |= fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    if (file_path_of(fd, own.path) == 0 && !is_dropped && save_by_kind(work, &own) == 0)
        return;
    const struct entry closed = { .kind = ENTRY_SOCKETS,
                                  .fd = fd,
                                  .other = -1,
                                  .number = SOCK_STREAM,
                                  .flags = entry.flags & (O_CLOEXEC | O_NONBLOCK) };
    if (is_dropped || work->is_lenient)
        add(work, &closed, "");
    else
        refuse(work, fd, own.path);
}

static void name_socket(struct work *work, int fd)
{
    struct stat file;
    if (fd_status(fd, &file) == 0 && S_ISSOCK(file.st_mode) && !channel_is_of_a_pair(fd))
        refuse(work, fd, "socket:");
}

/* For each of the program's descriptors, in order. */
static void visit_all(struct work *work, void (*visit)(struct work *work, int fd))
{
    AUTO_CLOSE int dir_fd = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct listing listing = { dir_fd };
    for (const char *name; (name = listing_next(&listing));) {
        int fd = (int)strtol(name, NULL, 10);
        if (fd != dir_fd && fd != GUEST_CONTROL_FD && !is_among(fd, work->part_fd, CHECKPOINT_PARTS_MAX))
            visit(work, fd);
    }
    if (errno)
        work_refuse(work, "the open files (%s)", strerror(errno));
}

static void note_if_file(struct work *work, int fd)
{
    struct stat file;
    work->has_open_file |= fd_status(fd, &file) == 0 && S_ISREG(file.st_mode);
}

bool descriptors_include_a_file(struct work *work)
{
    work->has_open_file = false;
    visit_all(work, note_if_file);
    return work->has_open_file;
}

void descriptors_note_locks(struct work *work)
{
    visit_all(work, save_locks);
}

void descriptors_name_sockets(struct work *work)
{
    visit_all(work, name_socket);
}

void descriptors_save(struct work *work)
{
    char path[PATH_MAX];
    bool has_folder = syscall(SYS_getcwd, path, sizeof path) > 0;
    add(work, &(struct entry){ .kind = ENTRY_WORKING_FOLDER }, has_folder ? path : "");
    visit_all(work, save_one);
}
