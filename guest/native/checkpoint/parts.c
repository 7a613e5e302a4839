#include "base/fds.h"
#include "native/checkpoint/checkpoint.h"
#include "protocol/layout.h"

int parts_receive(struct parts_message *message, int part_fd[CHECKPOINT_PARTS_MAX])
{
    struct fds fds;
    size_t taken = 0;
    if (fds_receive(GUEST_CONTROL_FD, message, sizeof *message, &fds) != sizeof *message)
        _exit(1);
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        part_fd[place] = (message->present >> place & 1) && taken < fds.count ? fds.fd[taken++] : -1;
    errno = EMFILE;
    return taken == (size_t)__builtin_popcount(message->present) ? 0 : -1;
}

void parts_close(int part_fd[CHECKPOINT_PARTS_MAX])
{
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        fd_close(&part_fd[place]);
}

uint32_t parts_count_used(const struct work *work, uint64_t bytes[CHECKPOINT_PARTS_MAX])
{
    uint32_t used = 0;
    memset(bytes, 0, CHECKPOINT_PARTS_MAX * sizeof *bytes);
    for (const struct extent *each = work->extents; each < work->extents + work->extent_count; each++)
        if (each->kind == EXTENT_PART)
            bytes[each->source] += each->end - each->start;
    for (size_t i = 0; i < work->found->count; i++)
        bytes[work->found->all[i].blob.part] += work->found->all[i].blob.size;
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        used |= bytes[place] > 0 ? 1U << place : 0;
    return used;
}

/* A process whose mappings cannot be read may have any of them. */
static uint32_t mapped_by(int proc_fd, const char *pid, const struct stat *parts)
{
    char path[32];
    struct mapping mapping;
    uint32_t used = 0;
    text_format(path, sizeof path, "%s/maps", pid);
    AUTO_CLOSE int fd = openat(proc_fd, path, O_RDONLY | O_CLOEXEC);
    struct maps maps = { fd };
    if (fd < 0)
        return errno == ENOENT || errno == ESRCH ? 0 : UINT32_MAX;
    for (char *line; (line = maps_next_line(&maps)) && maps_parse(line, &mapping);)
        for (unsigned place = 0; mapping.inode && place < CHECKPOINT_PARTS_MAX; place++)
            used |= parts[place].st_ino == mapping.inode && parts[place].st_dev == mapping.device
                        ? 1U << place
                        : 0;
    return used;
}

uint32_t parts_used_by_others(const struct work *work)
{
    struct stat parts[CHECKPOINT_PARTS_MAX] = { 0 };
    uint32_t used = 0;
    if (!work->has_other_processes)
        return 0;
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        if (work->part_fd[place] >= 0)
            fd_status(work->part_fd[place], &parts[place]);
    AUTO_CLOSE int fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct listing listing = { fd };
    for (const char *name; (name = listing_next(&listing));) {
        long pid = strtol(name, NULL, 10);
        used |= pid > 1 && pid != getpid() ? mapped_by(fd, name, parts) : 0;
    }
    return errno ? work->message.present : used & work->message.present;
}

/* A part is rewritten once most of it is unused. So is the least used one, if the next save would find no
 * place.
 */
static uint32_t choose_retired(const struct work *work)
{
    uint64_t used[CHECKPOINT_PARTS_MAX], sizes[CHECKPOINT_PARTS_MAX] = { 0 }, total = 0;
    const uint32_t earlier =
        parts_count_used(work, used) & ~(1U << work->message.newest) & ~work->used_by_others;
    uint32_t retired = 0;
    unsigned least = 0, kept = 0;
    struct stat part;
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        if ((earlier >> place & 1) && fd_status(work->part_fd[place], &part) == 0)
            total += sizes[place] = (uint64_t)part.st_size;
    for (const struct extent *each = work->extents; each < work->extents + work->extent_count; each++)
        total += each->kind == EXTENT_CHANGED ? each->end - each->start : 0;
    const bool is_tight = total + work->stored_bytes > work->message.wanted_max_bytes;
    for (unsigned place = 0; place < CHECKPOINT_PARTS_MAX; place++) {
        const uint64_t size = sizes[place];
        if (used[place] < (is_tight ? size - size / 16 : size / 2))
            retired |= 1U << place;
        else if (size > 0 && (kept++ == 0 || used[place] < used[least]))
            least = place;
    }
    const bool is_crowded =
        kept + (unsigned)__builtin_popcount(work->used_by_others) >= CHECKPOINT_PARTS_MAX - 1;
    return retired | (is_crowded && kept > 0 ? 1U << least : 0);
}

static int copy_to_newest(struct work *work, struct blob *blob)
{
    const struct blob old = *blob;
    *blob = store_begin(work, 1);
    for (uint64_t done = 0, step; done < old.size; done += step) {
        step = MIN(old.size - done, CHECKPOINT_STORE_MAX_BYTES);
        if (pread(work->part_fd[old.part], work->scratch[0], step, (off_t)(old.offset + done)) !=
            (ssize_t)step)
            return work_refuse(work, "a file whose earlier copy cannot be read");
        store_add(work, work->scratch[0], step);
    }
    store_end(work, blob);
    return 0;
}

int parts_retire(struct work *work)
{
    work->retired = choose_retired(work);
    for (struct known_file *each = work->found->all; each < work->found->all + work->found->count; each++) {
        if ((work->retired >> each->blob.part & 1) && copy_to_newest(work, &each->blob) < 0)
            return -1;
        each->entry->blob = each->blob;
    }
    return 0;
}
