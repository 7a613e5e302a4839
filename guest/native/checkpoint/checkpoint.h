/*
 * Saves a session's interpreter and files, and restores them in a new cell. protocol/checkpoint.h has the
 * messages. All cells of a Sandbox descend from one process, so the stack, the C library and this code are at
 * the same addresses in each. A new cell can therefore replace its memory with the saved memory, and jump.
 *
 *   save.c, restore.c   the order of the steps
 *   work.c              their memory, and the stream to the supervisor
 *   parts.c             which of the earlier parts a save goes on using
 *   threads.c           stops the threads in a signal handler, and starts them there again
 *   process.c           signal handlers, timers, limits and the like
 *   files_*.c, descriptors_*.c, channels.c, memory_*.c, maps.c
 *   identities.c        keeps the inode numbers of open files
 *   anonymous.c         keeps memory that is mapped from a part behaving as anonymous memory does
 *
 * Other threads are stopped at any point, so nothing here calls malloc() or takes a lock. Calls that newer
 * versions of glibc have renamed go through syscall(), so that the helper still loads with an older one.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/strings.h"
#include "native/objects.h"
#include "protocol/checkpoint.h"
#include "protocol/frames.h"

#include <fcntl.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Some bytes of a part. */
struct blob {
    uint64_t offset, size;
    uint32_t part;
};

/* The entries are instructions, which a restore carries out in order. */
enum entry_kind {
    ENTRY_CLEAR, /* remove all that is in the folder `text` */
    ENTRY_REMOVED,
    ENTRY_FOLDER,
    ENTRY_FILE,
    ENTRY_SYMLINK,   /* the second text is its target */
    ENTRY_HARD_LINK, /* the second text is another name of the file */
    ENTRY_NODE,      /* a FIFO, or a socket's name */
    ENTRY_ATTRIBUTE, /* the second text is its name */

    ENTRY_WORKING_FOLDER, /* the text is empty if it had been removed */
    ENTRY_OUTPUT,         /* `fd` is the cell's stdout or stderr, as `other` says */
    ENTRY_DUPLICATE,      /* of `other` */
    ENTRY_OPEN,
    ENTRY_NAMELESS, /* a removed file; the text is its link in /proc */
    ENTRY_PIPE,     /* `blob` is what was unread, and `number` its capacity */
    ENTRY_SOCKETS,  /* a pair of type `number`; `other` is the second, or -1 if that was closed */
    ENTRY_UNREAD,   /* the second of that pair, and what it had not read */
    ENTRY_EVENTFD,
    ENTRY_EPOLL,
    ENTRY_WATCH, /* the epoll `fd` watches `other` for the events `flags`, with the data `number` */
    ENTRY_LOCK,  /* `other` is the fcntl() command, or 0 for flock(); `blob` is the range */
    ENTRY_KIND_COUNT
};

struct file_identity {
    dev_t device;
    ino_t inode;
};

struct entry {
    uint32_t size, kind, mode;
    int32_t fd, other, flags;
    bool is_mapped; /* a file that can change with no change to its times */
    uint64_t number;
    struct timespec times[2];
    struct file_identity identity; /* of an open file, as the program has seen it */
    struct blob blob;
    char text[]; /* a path, and a second text after its NUL */
};

struct entries {
    char *data;
    size_t size, capacity;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name to declare */
#define FOR_EACH_ENTRY(each, list)                                                                           \
    for (struct entry *each = (struct entry *)(list)->data; (char *)each < (list)->data + (list)->size;      \
         each = (struct entry *)((char *)each + each->size))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const char *entry_second_text(const struct entry *entry)
{
    return entry->text + strlen(entry->text) + 1;
}

enum extent_kind {
    EXTENT_KEPT, /* every cell has it already */
    EXTENT_ZERO,
    EXTENT_WIPED,     /* zero in any copy of the process, which is how a random generator notices one */
    EXTENT_DROPPABLE, /* likewise; glibc keeps the state of getrandom() in such memory */
    EXTENT_PART,
    EXTENT_FILE,
    EXTENT_SHARED_FILE,
    EXTENT_SHARED_MEMORY, /* its bytes are in a part */
    EXTENT_STACK,         /* likewise */
    EXTENT_SPOOL,
    EXTENT_CHANGED, /* only while saving: it becomes an EXTENT_PART */
};

/* A range of addresses. `source` is a part's place, or the offset of a struct mapped_file. */
struct extent {
    uintptr_t start, end;
    uint64_t offset;
    uint32_t source;
    uint8_t kind, protection;
};

struct mapped_file {
    uint64_t device, inode;
    char path[];
};

/* The last bytes of the newest part. */
struct footer {
    struct blob files, descriptors, extents, mapped_files;
    uintptr_t program_break, stack_start;
};

/* A file whose content is in a part. */
struct known_file {
    dev_t device;
    ino_t inode;
    struct timespec changed, modified, accessed;
    bool is_settled; /* any use of it will change one of those times */
    struct blob blob;
    struct entry *entry; /* only during the save that found it */
    struct known_file *next;
};

enum {
    FILES_MAX = 1 << 18,
    EXTENTS_MAX = 1 << 21,
    SCRATCH_BYTES = 1 << 20,
    FIXED_MAX = 64,
    DROPPED_MAX = 8,
};

struct known_files {
    size_t count;
    struct known_file *buckets[1024], all[FILES_MAX];
};

/* All the memory that saving needs. It is never saved itself, and only the pages that are used cost anything.
 */
struct work {
    struct parts_message message;
    int part_fd[CHECKPOINT_PARTS_MAX]; /* -1 where there is none */
    uint32_t retired;                  /* a bit for each part to rewrite */
    uint32_t used_by_others;
    pid_t pid;
    bool is_lenient; /* leave out what cannot be kept */
    bool has_other_processes, has_open_file;
    int dropped[DROPPED_MAX]; /* descriptors that are restored as sockets whose other end is closed */
    size_t dropped_count;
    struct error obstacles; /* what cannot be kept */
    uint64_t stored_bytes;
    size_t pending_bytes, extent_count, mapped_files_size, fixed_count;
    struct entries files, descriptors;
    struct known_files *known, *found; /* as of the last save or restore, and of this save */
    struct span {
        uintptr_t start, end;
    } fixed[FIXED_MAX]; /* the code and constants that were loaded before any template was forked */

    struct known_files tables[2];
    char pending[CHECKPOINT_STORE_MAX_BYTES], scratch[2][SCRATCH_BYTES];
    _Alignas(8) char file_entries[64 << 20], descriptor_entries[4 << 20], mapped_files[4 << 20];
    _Alignas(16) char child_stack[2 << 20];
    struct extent extents[EXTENTS_MAX];
};

/* work.c */
/* The same memory each time, until work_forget(). NULL if there is none to be had. */
struct work *work_open(void);
void work_forget(void);
/* These exit if the supervisor has gone. */
void control_send(enum message type, const void *data, size_t size);
void control_receive(void *data, size_t size);
void store_add(struct work *work, const void *data, size_t size);
void store_flush(struct work *work);
/* Where the next bytes will go. */
struct blob store_begin(struct work *work, size_t alignment);
void store_end(const struct work *work, struct blob *blob);
struct blob store_blob(struct work *work, const void *data, size_t size);
/* Adds to the list of what cannot be kept. Returns -1. */
int work_refuse(struct work *work, const char *format, ...) PRINTF_LIKE(2);
/* Returns the copy, or NULL after a refusal. */
struct entry *entries_add(struct work *work, struct entries *list, struct entry entry, const char *text,
                          const char *second_text);

/* Lists a folder. Start with only `fd` set. */
struct listing {
    int fd;
    long size, at;
    _Alignas(8) char bytes[2048];
};
/* The next name that is not "." or "..", or NULL, with errno set if the listing failed. */
const char *listing_next(struct listing *listing);

static inline int file_status(int dir_fd, const char *path, struct stat *file, int flags)
{
    return (int)syscall(SYS_newfstatat, dir_fd, path, file, flags);
}

static inline int fd_status(int fd, struct stat *file)
{
    return file_status(fd, "", file, AT_EMPTY_PATH);
}

/* parts.c */
/* Reads what follows GUEST_SAVE or GUEST_RESTORE. Fails if descriptors were lost. */
int parts_receive(struct parts_message *message, int part_fd[CHECKPOINT_PARTS_MAX]);
void parts_close(int part_fd[CHECKPOINT_PARTS_MAX]);
/* A bit for each part that the files and extents of this save use. `bytes` gets how much of each. */
uint32_t parts_count_used(const struct work *work, uint64_t bytes[CHECKPOINT_PARTS_MAX]);
/* The same for those that other processes have mapped, as the children of a fork() do. */
uint32_t parts_used_by_others(const struct work *work);
/* Chooses the parts to rewrite, and copies the files that they hold. memory_save() does the same for memory.
 */
int parts_retire(struct work *work);

/* threads.c */
/* Has `signal_number` call `handler` with every other signal blocked. It overwrites the signal's action. */
int threads_catch(void (*handler)(int));
/* The handler of every thread but the first. It returns after threads_release() or threads_restart(). */
void threads_park(void);
int threads_stop(struct work *work);
void threads_release(void);
int threads_restart(void);
/* Ends all but the calling thread. */
int threads_end(void);
/* glibc keeps this one for itself, so no library blocks it. */
#define STOP_SIGNAL 33

/* process.c. What it notes is in this helper's own variables, and so is saved with the rest of memory. */
void process_note(struct work *work);
void process_restore_stop_signal(void);
void process_restore(void);

/* known_files.c */
struct known_file *known_find(const struct known_files *table, dev_t device, ino_t inode);
/* `path` is beneath `dir_fd`, and `file` describes it. Returns NULL if the table is full. */
struct known_file *known_add(struct known_files *table, int dir_fd, const char *path, struct stat *file,
                             struct entry *entry);
bool known_is_unchanged(const struct known_file *known, const struct stat *file);
void known_clear(struct known_files *table);

/* files_save.c. `overlay_paths` are those that may differ from the host's, each ending with a NUL. */
void files_save(struct work *work, const char *overlay_paths, size_t size);
/* Fills in the entry's mode, times and content. `path` leads to a regular file. */
int files_save_content(struct work *work, int dir_fd, const char *path, struct stat *file,
                       struct entry *entry);
/* How a file's content is stored: a series of these, each followed by its bytes. The gaps are holes. */
struct content_run {
    uint64_t offset, size;
};

/* descriptors_save.c */
void descriptors_save(struct work *work);
bool descriptors_include_a_file(struct work *work);
/* Before any file is opened, since closing it again would drop them. */
void descriptors_note_locks(struct work *work);
/* For a save that is refused already: names the sockets that would be in its way too. */
void descriptors_name_sockets(struct work *work);

/* channels.c. These fill in the entry for a pipe or socket, and fail if it cannot be kept. */
int channel_save_pipe(struct work *work, struct entry *entry);
int channel_save_socket(struct work *work, struct entry *entry);
bool channel_is_of_a_pair(int fd);
/* Such as "a TCP socket that listens on port 80". */
void channel_describe_socket(int fd, char *text, size_t size);

/* What files_restore.c and descriptors_restore.c work from. */
struct restoring {
    int part_fd[CHECKPOINT_PARTS_MAX];
    struct entries files, descriptors;
    struct error err;
};
int files_restore(struct restoring *restoring);
int files_restore_content(const struct restoring *restoring, int fd, const struct entry *entry);
/* Last, since a mode may keep a file from being opened. Also fills in `known`, unless that is NULL. */
int files_restore_modes(struct restoring *restoring, struct known_files *known);
int descriptors_restore(struct restoring *restoring);
/* Closing any descriptor of a file drops the process's locks on it, so a save ends with this too. */
void descriptors_lock(const struct entries *descriptors);

/* identities.c */
/* For a process with open files. Before the threads are stopped, since it takes the loader's lock. */
void identities_install(void);
struct file_identity identity_shown(const struct stat *file);
void identities_restore(const struct entries *descriptors);

/* maps.c: reads /proc/self/maps or smaps. Start with only `fd` set. */
struct maps {
    int fd;
    size_t size, at;
    char bytes[3 * PATH_MAX];
};
struct mapping {
    uintptr_t start, end;
    uint64_t offset, device, inode;
    int protection;
    bool is_shared;
    const char *path; /* until the next line is read */
};
/* NULL at the end. */
char *maps_next_line(struct maps *maps);
/* False if the line is not the first of a mapping. */
bool maps_parse(char *line, struct mapping *mapping);

/* memory_save.c */
/* Before the threads are stopped, since it takes the loader's lock. */
void memory_find_fixed(struct work *work);
int memory_list(struct work *work, uintptr_t stack_start);
void memory_save(struct work *work);
/* Maps what was just stored in place of the process's own copy. Exits if it cannot. */
void memory_adopt(const struct work *work);

/* memory_restore.c. It returns only if it fails before it has changed anything. */
int memory_restore(const struct restoring *restoring, const struct footer *footer,
                   const struct parts_message *message);

/* save.c. Jumps to where the restored process was saved, which then calls restore_finish(). */
_Noreturn void save_resume(const struct parts_message *message, const int *part_fd);
/* restore.c. It closes the parts, and exits if it fails. */
void restore_finish(const struct parts_message *message, const int *part_fd);

/* anonymous.c. Call it while the other threads are stopped. */
int anonymous_install(dev_t parts_device);
/* Whether the program may have called madvise() with MADV_WIPEONFORK. A save that finds no sign clears it. */
extern bool anonymous_may_be_wiped;
