/*
 * Saves the pages that have changed, and then maps them from the part in place of the process's own. So the
 * process shares its memory with the checkpoint, and the kernel's copy-on-write shows what changes next.
 */
#include "native/checkpoint/checkpoint.h"
#include "native/native.h"

#include <signal.h>

/* The bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

enum {
    WINDOW_LEAST_PAGES = 512,
    /* A mapping costs about as much as this many pages, so a smaller gap between changed pages is stored too.
     */
    GAP_PAGES = 2,
    MAPPINGS_MAX = 24000, /* well within the kernel's usual 65,530 */
    SMALL_BYTES = 64 * 1024,
    SMALL_SHARED_BYTES = 2 << 20,
};

struct scan {
    struct work *work;
    uintptr_t page, stack_start;
    int pagemap_fd;
    uintptr_t window_start, window_end; /* the pages whose entries are in `scratch[0]` */
    struct stat parts[CHECKPOINT_PARTS_MAX];
    uint32_t last_file;
};

static int add_fixed(struct dl_phdr_info *object, size_t size, void *context)
{
    struct work *work = context;
    const uintptr_t page = (uintptr_t)getpagesize();
    (void)size;
    FOR_EACH_SEGMENT (segment, object) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && work->fixed_count < FIXED_MAX)
            work->fixed[work->fixed_count++] =
                (struct span){ start / page * page, roundup(start + segment->p_memsz, page) };
    }
    return object_holds(object, PT_LOAD, (uintptr_t)add_fixed); /* later objects are not in every cell */
}

void memory_find_fixed(struct work *work)
{
    if (work->fixed_count == 0)
        dl_iterate_phdr(add_fixed, work);
}

static bool is_fixed(const struct work *work, const struct mapping *mapping)
{
    for (size_t i = 0; i < work->fixed_count; i++)
        if (work->fixed[i].start <= mapping->start && mapping->end <= work->fixed[i].end)
            return !(mapping->protection & PROT_WRITE);
    return false;
}

static uintptr_t size_of(const struct extent *extent)
{
    return extent->end - extent->start;
}

static int add_extent(struct work *work, struct extent extent)
{
    if (work->extent_count == EXTENTS_MAX)
        return work_refuse(work, "memory in so many pieces");
    work->extents[work->extent_count++] = extent;
    return 0;
}

/* Reading past the end of a mapped file would raise SIGBUS. This call fails instead, and does nothing here,
 * where every signal is blocked already. */
static bool can_be_read(uintptr_t address)
{
    return syscall(SYS_rt_sigprocmask, SIG_BLOCK, address, NULL, sizeof(uint64_t)) == 0;
}

static bool is_zero(uintptr_t address, size_t size)
{
    const char *bytes = object_pointer(address);
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* UINT64_MAX if it cannot be read. */
static uint64_t page_entry(struct scan *scan, uintptr_t address, uintptr_t end)
{
    uint64_t *entries = (uint64_t *)scan->work->scratch[0];
    if (address < scan->window_start || address >= scan->window_end) {
        size_t count =
            MIN(MAX((end - address) / scan->page, WINDOW_LEAST_PAGES), SMALL_BYTES / sizeof *entries);
        ssize_t got = pread(scan->pagemap_fd, entries, count * sizeof *entries,
                            (off_t)(address / scan->page * sizeof *entries));
        if (got <= 0)
            return UINT64_MAX;
        scan->window_start = address;
        scan->window_end = address + (size_t)got / sizeof *entries * scan->page;
    }
    return entries[(address - scan->window_start) / scan->page];
}

/* Splits a private mapping into the runs that are still as `whole` says, and those that have changed. With
 * `has_lost_file`, every page that can be read counts as changed. */
static int split(struct scan *scan, struct extent whole, bool has_lost_file)
{
    const bool may_be_zero = whole.kind == EXTENT_ZERO && (whole.protection & PROT_READ);
    struct extent run = whole;
    for (uintptr_t at = whole.start; at < whole.end; at += scan->page) {
        uint64_t entry = page_entry(scan, at, whole.end);
        if (entry == UINT64_MAX)
            return work_refuse(scan->work, "memory (/proc/self/pagemap: %s)", strerror(errno));
        bool has_changed = (entry & (PAGE_PRESENT | PAGE_SWAPPED)) && !(entry & PAGE_OF_FILE);
        has_changed =
            (has_changed || (has_lost_file && can_be_read(at))) && !(may_be_zero && is_zero(at, scan->page));
        uint8_t kind = has_changed ? EXTENT_CHANGED : whole.kind;
        if (kind == run.kind)
            continue;
        run.end = at;
        if (run.start < at && add_extent(scan->work, run) < 0)
            return -1;
        run =
            (struct extent){ at, 0, whole.offset + (at - whole.start), whole.source, kind, whole.protection };
    }
    run.end = whole.end;
    return add_extent(scan->work, run);
}

static int name_file(struct scan *scan, const struct mapping *mapping, const char *path,
                     struct extent *extent)
{
    struct work *work = scan->work;
    struct mapped_file *file = (struct mapped_file *)(work->mapped_files + scan->last_file);
    size_t size = roundup(sizeof *file + strlen(path) + 1, sizeof(uint64_t));
    if (work->mapped_files_size == 0 || !text_equal(file->path, path)) {
        if (size > sizeof work->mapped_files - work->mapped_files_size)
            return work_refuse(work, "so many mapped files");
        scan->last_file = (uint32_t)work->mapped_files_size;
        work->mapped_files_size += size;
        file = (struct mapped_file *)(work->mapped_files + scan->last_file);
        *file = (struct mapped_file){ mapping->device, mapping->inode };
        memcpy(file->path, path, strlen(path) + 1);
    }
    extent->source = scan->last_file;
    return 0;
}

/* The path by which a new cell can open the mapped file, or NULL. The kernel writes a newline as \012. */
static const char *path_of(const struct work *work, const struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    const size_t size = strlen(mapping->path);
    if (!strstr(mapping->path, "\\012") &&
        (size < strlen(deleted) || !text_equal(mapping->path + size - strlen(deleted), deleted)))
        return mapping->path;
    const struct known_file *known = known_find(work->found, mapping->device, mapping->inode);
    return known ? known->entry->text : NULL;
}

static void note_mapped(struct work *work, const char *path)
{
    struct stat file;
    struct known_file *known =
        file_status(AT_FDCWD, path, &file, 0) == 0 ? known_find(work->found, file.st_dev, file.st_ino) : NULL;
    if (known) {
        known->is_settled = false;
        known->entry->is_mapped = true;
    }
}

/* Reading shared memory makes the kernel allocate any pages that were never used. */
static bool can_free_unused(const struct work *work, const struct extent *extent)
{
    return !work->has_other_processes && (extent->protection & PROT_WRITE);
}

/* `source` holds a part of its inode's number until it is stored. */
static int add_shared_memory(struct work *work, const struct mapping *mapping, struct extent extent)
{
    extent.kind = EXTENT_SHARED_MEMORY;
    extent.source = (uint32_t)mapping->inode;
    for (size_t i = 0; i < work->extent_count; i++)
        if (work->extents[i].kind == EXTENT_SHARED_MEMORY && work->extents[i].source == extent.source)
            return work_refuse(work, "shared memory that is mapped twice");
    if (size_of(&extent) >
            (can_free_unused(work, &extent) ? work->message.wanted_max_bytes / 4 : SMALL_SHARED_BYTES) ||
        !can_be_read(extent.end - sizeof(uint64_t)))
        return work_refuse(work, "%zu bytes of shared memory", (size_t)size_of(&extent));
    return add_extent(work, extent);
}

static int add_shared(struct scan *scan, const struct mapping *mapping, struct extent extent)
{
    const char *path = path_of(scan->work, mapping);
    extent.kind = mapping->start == stdout_spool_address() ? EXTENT_SPOOL : EXTENT_SHARED_FILE;
    if (extent.kind == EXTENT_SPOOL)
        return add_extent(scan->work, extent);
    if (!path)
        return add_shared_memory(scan->work, mapping, extent);
    note_mapped(scan->work, path);
    return name_file(scan, mapping, path, &extent) < 0 ? -1 : add_extent(scan->work, extent);
}

static int add_anonymous(struct scan *scan, const struct mapping *mapping, struct extent extent)
{
    const char *name = mapping->path;
    if (text_equal(name, "[stack]"))
        return add_extent(scan->work, (struct extent){ scan->stack_start, extent.end, .kind = EXTENT_STACK });
    if (text_equal(name, "[vsyscall]") || mapping->start == (uintptr_t)scan->work)
        return 0;
    extent.kind =
        name[0] && !text_equal(name, "[heap]") && !text_starts(name, "[anon:") ? EXTENT_KEPT : EXTENT_ZERO;
    /* The kernel refuses this advice only for droppable memory. It would undo MADV_WIPEONFORK. */
    if (!name[0] && !anonymous_may_be_wiped && size_of(&extent) <= SMALL_BYTES &&
        madvise(object_pointer(extent.start), size_of(&extent), MADV_KEEPONFORK) < 0)
        extent.kind = EXTENT_DROPPABLE;
    return extent.kind == EXTENT_ZERO ? split(scan, extent, false) : add_extent(scan->work, extent);
}

static int add_mapping(struct scan *scan, const struct mapping *mapping)
{
    struct extent extent = { mapping->start, mapping->end, mapping->offset,
                             .protection = (uint8_t)mapping->protection };
    if (mapping->is_shared)
        return add_shared(scan, mapping, extent);
    if (mapping->inode == 0 || text_equal(mapping->path, "/dev/zero"))
        return add_anonymous(
            scan, &(struct mapping){ mapping->start, .path = mapping->inode ? "" : mapping->path }, extent);
    for (extent.kind = EXTENT_PART; extent.source < CHECKPOINT_PARTS_MAX; extent.source++)
        if (scan->parts[extent.source].st_ino == mapping->inode &&
            scan->parts[extent.source].st_dev == mapping->device)
            return split(scan, extent, false);
    const char *path = path_of(scan->work, mapping);
    extent.kind = is_fixed(scan->work, mapping) ? EXTENT_KEPT : path ? EXTENT_FILE : EXTENT_ZERO;
    if (extent.kind == EXTENT_FILE && name_file(scan, mapping, path, &extent) < 0)
        return -1;
    return split(scan, extent, extent.kind == EXTENT_ZERO);
}

/* Only smaps tells which mappings a fork would wipe, and it is slow. */
static int find_wiped(struct work *work)
{
    AUTO_CLOSE int fd = open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);
    struct maps smaps = { fd };
    struct mapping mapping = { 0 }, next;
    if (fd < 0)
        return work_refuse(work, "memory (/proc/self/smaps: %s)", strerror(errno));
    anonymous_may_be_wiped = false;
    for (char *line; (line = maps_next_line(&smaps));) {
        if (maps_parse(line, &next))
            mapping = next;
        if (!text_starts(line, "VmFlags:") || !strstr(line, " wf"))
            continue;
        const uint8_t kind = strstr(line, " dp") ? EXTENT_DROPPABLE : EXTENT_WIPED;
        anonymous_may_be_wiped |= kind == EXTENT_WIPED;
        for (struct extent *each = work->extents; each < work->extents + work->extent_count; each++)
            if (mapping.start <= each->start && each->end <= mapping.end)
                each->kind = kind;
    }
    return 0;
}

static int list_extents(struct scan *scan)
{
    AUTO_CLOSE int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    struct maps maps = { fd };
    struct mapping mapping;
    for (char *line; (line = maps_next_line(&maps));)
        if (maps_parse(line, &mapping) && add_mapping(scan, &mapping) < 0)
            return -1;
    return errno ? work_refuse(scan->work, "memory (/proc/self/maps: %s)", strerror(errno)) : 0;
}

int memory_list(struct work *work, uintptr_t stack_start)
{
    AUTO_CLOSE int pagemap_fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct scan scan = { work, (uintptr_t)getpagesize(), stack_start, pagemap_fd };
    for (size_t place = 0; place < CHECKPOINT_PARTS_MAX; place++)
        if (work->part_fd[place] >= 0 && place != work->message.newest)
            fd_status(work->part_fd[place], &scan.parts[place]);
    if (list_extents(&scan) < 0)
        return -1;
    return anonymous_may_be_wiped ? find_wiped(work) : 0;
}

/* Joins changed extents that are next to each other, or no more than `gap_bytes` apart. */
static void join_changed(struct work *work, uintptr_t gap_bytes)
{
    struct extent *all = work->extents, *open_run = NULL;
    size_t count = 0;
    for (size_t i = 0; i < work->extent_count; i++) {
        struct extent next = all[i];
        bool is_neighbour =
            open_run && all[count - 1].end == next.start && open_run->protection == next.protection;
        if (next.kind == EXTENT_CHANGED && is_neighbour && next.start - open_run->end <= gap_bytes) {
            open_run->end = next.end;
            count = (size_t)(open_run - all) + 1;
            continue;
        }
        all[count++] = next;
        if (next.kind == EXTENT_CHANGED)
            open_run = &all[count - 1];
        else if (!is_neighbour || (next.kind != EXTENT_PART && next.kind != EXTENT_ZERO))
            open_run = NULL;
    }
    work->extent_count = count;
}

static void store_shared_memory(struct work *work, const struct extent *extent)
{
    for (uintptr_t at = extent->start, size; at < extent->end; at += size) {
        size = MIN(extent->end - at, SMALL_BYTES);
        store_add(work, object_pointer(at), size);
        if (can_free_unused(work, extent) && is_zero(at, size))
            madvise(object_pointer(at), size, MADV_REMOVE);
    }
}

static void store_extent(struct work *work, struct extent *extent)
{
    void *start = object_pointer(extent->start);
    bool is_closed = extent->kind != EXTENT_STACK && !(extent->protection & PROT_READ);
    if (is_closed)
        mprotect(start, size_of(extent), extent->protection | PROT_READ);
    extent->offset = store_begin(work, (size_t)getpagesize()).offset;
    extent->source = work->message.newest;
    if (extent->kind == EXTENT_SHARED_MEMORY)
        store_shared_memory(work, extent);
    else
        store_add(work, start, size_of(extent));
    if (is_closed)
        mprotect(start, size_of(extent), extent->protection);
}

void memory_save(struct work *work)
{
    uintptr_t gap_bytes = GAP_PAGES * (uintptr_t)getpagesize();
    for (struct extent *each = work->extents; each < work->extents + work->extent_count; each++)
        if (each->kind == EXTENT_PART && (work->retired >> each->source & 1))
            each->kind = EXTENT_CHANGED;
    do
        join_changed(work, gap_bytes);
    while (work->extent_count > MAPPINGS_MAX && (gap_bytes *= 2) < work->message.wanted_max_bytes);
    if (work->extent_count > 2 * MAPPINGS_MAX) {
        work_refuse(work, "memory in so many pieces");
        return;
    }
    for (struct extent *each = work->extents; each < work->extents + work->extent_count; each++) {
        if (each->kind == EXTENT_CHANGED || each->kind == EXTENT_STACK || each->kind == EXTENT_SHARED_MEMORY)
            store_extent(work, each);
        each->kind = each->kind == EXTENT_CHANGED ? EXTENT_PART : each->kind;
    }
}

void memory_adopt(const struct work *work)
{
    for (const struct extent *each = work->extents; each < work->extents + work->extent_count; each++)
        if (each->kind == EXTENT_PART && each->source == work->message.newest &&
            mmap(object_pointer(each->start), size_of(each), each->protection,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, work->part_fd[each->source],
                 (off_t)each->offset) == MAP_FAILED)
            _exit(1);
}
