/*
 * How much of a gVisor kernel's memory is one cell's. gVisor gives exact figures only for the whole kernel,
 * and a cell's own figure can be far too high. So a cell is over its limit only if the kernel's total
 * confirms it.
 */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "confine/scratch.h"
#include "gvisor/inside.h"
#include "untrusted/workspace.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* What a warm template with two spares costs the kernel beyond its heap, until that has been measured. */
#define TEMPLATE_OTHER_USUAL_BYTES (UINT64_C(32) << 20)
#define TEMPLATE_OTHER_AMPLE_BYTES (UINT64_C(48) << 20)
#define UNFREED_HALF_LIFE_US (250 * US_PER_MS)
#define COUNT_EVERY_US (25 * US_PER_MS)

enum {
    DESCRIPTOR_BYTES = 256 * 1024, /* a socket's buffers when full */
    DESCRIPTORS_FREE = 128,        /* in each process */
    FILE_BYTES = 1024,
};

/*
 * The most that a cell can be holding. gVisor counts a page in full for each process that shares it, and
 * calls 2 MiB resident when one page of them is touched.
 */
struct estimate {
    uint64_t page_bytes;
    uint64_t heap_bytes; /* of gVisor's own, for descriptors and inodes */
    uint64_t processes;
};

static uint64_t less_by(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* When work that began at `began_us` and ends now may be done again, to take one part in `share` of our time.
 */
static uint64_t next_turn_us(uint64_t began_us, uint64_t share)
{
    return began_us + (clock_now_us() - began_us) * share;
}

/* Older releases grow a table with need. Newer ones start with room for more than a guest may open. */
static bool holds_many_descriptors(const char *status)
{
    char path[48];
    if (file_field(status, "FDSize:", 0) <= DESCRIPTORS_FREE)
        return false;
    text_format(path, sizeof path, "/proc/%u/fd", (unsigned)file_field(status, "Pid:", 0));
    AUTO_CLOSEDIR DIR *descriptors = file_list_at(AT_FDCWD, path);
    unsigned count = 0;
    while (descriptors && file_list_next(descriptors))
        count++;
    return count > DESCRIPTORS_FREE;
}

static void add_process(const struct gvisor_limits *cell, pid_t pid, struct estimate *estimate)
{
    AUTO_BUFFER struct buffer threads = { 0 };
    char status[GVISOR_STATUS_BYTES];
    const char *at = "";
    uint64_t bytes = gvisor_read_status(pid, status);
    /* Once the first thread has exited, only the others show the memory, and only the cgroup lists them. */
    if (bytes == 0)
        gvisor_list_members(cell, GAUGE_THREADS, &threads, &at);
    for (pid_t thread; bytes == 0 && (thread = gvisor_next_member(&at));) {
        uint64_t seen = gvisor_read_status(thread, status);
        bytes = file_field(status, "Tgid:", 0) == (uint64_t)pid ? seen : 0;
    }
    estimate->page_bytes += bytes;
    estimate->processes++;
    if (holds_many_descriptors(status))
        estimate->heap_bytes += (GVISOR_FILES_MAX - DESCRIPTORS_FREE) * DESCRIPTOR_BYTES;
}

static struct estimate estimate_of(const struct gvisor_limits *cell)
{
    AUTO_BUFFER struct buffer members = { 0 };
    struct statfs scratch = { 0 };
    const char *at;
    struct estimate estimate = { .heap_bytes = cell->files * FILE_BYTES };
    gvisor_list_members(cell, GAUGE_MEMBERS, &members, &at);
    for (pid_t pid; (pid = gvisor_next_member(&at));)
        add_process(cell, pid, &estimate);
    fstatfs(cell->scratch_fd, &scratch);
    estimate.page_bytes = less_by(estimate.page_bytes, cell->shared_bytes) +
                          (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
    return estimate;
}

static uint64_t read_kilobytes(const char *path, const char *key)
{
    char text[GVISOR_STATUS_BYTES];
    file_read_at(AT_FDCWD, path, text, sizeof text);
    return file_field(text, key, 0) * 1024;
}

/* Exact, but for the whole kernel: the pages of processes and of scratch files. */
static uint64_t kernel_pages(void)
{
    return read_kilobytes("/proc/meminfo", "AnonPages:");
}

/* What gVisor itself holds, such as inodes, the contents of pipes, and garbage. Reading it stops gVisor for a
 * moment. */
static uint64_t kernel_heap(void)
{
    return read_kilobytes("/proc/sentry-meminfo", "HeapAlloc:");
}

void gvisor_memory_note_idle(struct gvisor_limiter *limiter)
{
    if (limiter->templates.count == 0) {
        limiter->idle_bytes = kernel_pages();
        limiter->template_other_bytes = 0;
    }
    limiter->heap_bytes = kernel_heap();
}

/* gVisor frees a dead process's pages in the background, and counts them until then. */
static uint64_t unfreed_bytes(struct gvisor_limiter *limiter)
{
    uint64_t halvings = (clock_now_us() - limiter->unfreed_at_us) / UNFREED_HALF_LIFE_US;
    limiter->unfreed_at_us += halvings * UNFREED_HALF_LIFE_US;
    limiter->unfreed_bytes = halvings < 64 ? limiter->unfreed_bytes >> halvings : 0;
    return limiter->unfreed_bytes;
}

static void note_released(struct gvisor_limiter *limiter, uint64_t bytes)
{
    limiter->unfreed_bytes = unfreed_bytes(limiter) + bytes;
}

void gvisor_memory_note_templates(struct limiter *base, const struct template_memory *templates)
{
    struct gvisor_limiter *limiter = (struct gvisor_limiter *)base;
    uint64_t before = limiter->templates.count, now = templates->count;
    uint64_t each_bytes = MAX(TEMPLATE_OTHER_AMPLE_BYTES, limiter->template_other_bytes / (before + 1));
    uint64_t stopped_bytes = less_by(before, now) * each_bytes;
    limiter->template_other_bytes = less_by(
        limiter->template_other_bytes + less_by(now, before) * TEMPLATE_OTHER_USUAL_BYTES, stopped_bytes);
    note_released(limiter, stopped_bytes + less_by(limiter->templates.heap_bytes, templates->heap_bytes));
    limiter->templates = *templates;
}

/*
 * While no job runs, all growth belongs to the templates and their spares, except what dead processes have
 * yet to free. Counting that would let the next run pass its limit, so it never raises a known figure.
 */
static void measure_templates(struct gvisor_limiter *limiter, uint64_t own_bytes)
{
    const struct template_memory *templates = &limiter->templates;
    const struct gvisor_limits *cell;
    LIST_FOREACH (cell, &limiter->cells, entry)
        if (cell->measured_us)
            return;
    if (templates->is_loading)
        return;
    uint64_t grown = less_by(kernel_pages(), limiter->idle_bytes + templates->heap_bytes + own_bytes);
    uint64_t known = MAX(limiter->template_other_bytes, templates->count * TEMPLATE_OTHER_AMPLE_BYTES);
    uint64_t unfreed = unfreed_bytes(limiter);
    limiter->template_other_bytes = MIN(grown, MAX(known, less_by(grown, unfreed)));
}

/* A guest that was not forked from a template answers for all of its memory. */
void gvisor_memory_note_spare(struct gvisor_limits *cell)
{
    if (cell->shared_bytes > 0)
        measure_templates(gvisor_limiter_of(cell), 0);
}

/* A dead cell's unsent TCP data stays on the heap for a while, and is not the next cell's. */
void gvisor_memory_note_cell_ended(const struct gvisor_limits *cell)
{
    struct gvisor_limiter *limiter = gvisor_limiter_of(cell);
    note_released(limiter, cell->peak_bytes);
    if (limiter->templates.count > 0)
        measure_templates(limiter, 0);
    limiter->heap_bytes = kernel_heap();
}

/* A neighbour may have shrunk since the kernel's total was read, so its earlier estimate stands if that is
 * larger. */
static uint64_t estimate_of_others(const struct gvisor_limits *cell)
{
    uint64_t total = 0;
    const struct gvisor_limits *other;
    LIST_FOREACH (other, &gvisor_limiter_of(cell)->cells, entry) {
        if (other != cell && other->guest_pid) {
            struct estimate estimate = estimate_of(other);
            total += MAX(estimate.page_bytes, other->estimated_page_bytes);
        }
    }
    return total;
}

static bool has_working_neighbour(const struct gvisor_limits *cell)
{
    const struct gvisor_limits *other;
    LIST_FOREACH (other, &gvisor_limiter_of(cell)->cells, entry)
        if (other != cell && other->measured_us)
            return true;
    return false;
}

/*
 * The least that a cell holds of gVisor's heap, or 0 if that is not above `room_bytes`. Go collects garbage
 * before its heap has doubled, so at least half of the heap was in use at the last collection. The heap names
 * no owners, so beside a neighbour a cell answers only for what its descriptors and files could hold.
 */
static uint64_t heap_beyond(struct gvisor_limits *cell, const struct estimate *estimate, uint64_t room_bytes)
{
    uint64_t now_us = clock_now_us();
    uint64_t most = has_working_neighbour(cell) ? estimate->heap_bytes : UINT64_MAX;
    if (most <= room_bytes || now_us < cell->heap_after_us)
        return 0;
    uint64_t heap_bytes = kernel_heap();
    cell->heap_after_us = next_turn_us(now_us, 5);
    cell->first_heap_bytes = MIN(cell->first_heap_bytes, heap_bytes);
    uint64_t bytes = MIN(less_by(heap_bytes / 2, cell->first_heap_bytes), most);
    return bytes > room_bytes ? bytes : 0;
}

static void kill_child(const void *cell, pid_t pid)
{
    (void)cell;
    kill(pid, SIGKILL);
}

static void list_children(const struct gvisor_limits *cell, struct buffer *children)
{
    AUTO_BUFFER struct buffer members = { 0 };
    char status[GVISOR_STATUS_BYTES];
    const char *at;
    gvisor_list_members(cell, GAUGE_MEMBERS, &members, &at);
    for (pid_t pid; (pid = gvisor_next_member(&at));) {
        struct child child = child_from_status(pid, status, gvisor_read_status(pid, status));
        if (pid != cell->guest_pid)
            buffer_add(children, &child, sizeof child);
    }
}

/* In a session, the children go first. */
static bool must_stop(struct gvisor_limits *cell, uint64_t held_bytes, bool is_family)
{
    AUTO_BUFFER struct buffer children = { 0 };
    uint64_t limit_bytes = cell->values.memory_bytes;
    const struct excess excess = { less_by(MIN(held_bytes, cell->estimated_bytes), limit_bytes),
                                   limit_bytes };
    if (excess.bytes == 0) {
        cell->kills.rounds = 0;
        return false;
    }
    if (!cell->limits.is_session || !is_family)
        return true;
    list_children(cell, &children);
    return !children_make_room(&cell->kills, &children, excess, kill_child, cell);
}

static void weigh(struct gvisor_limits *cell)
{
    const struct gvisor_limiter *limiter = gvisor_limiter_of(cell);
    struct estimate estimate = estimate_of(cell);
    uint64_t limit_bytes = cell->values.memory_bytes;
    cell->estimated_page_bytes = estimate.page_bytes;
    cell->estimated_bytes = estimate.page_bytes + estimate.heap_bytes;
    if (cell->estimated_bytes <= cell->peak_bytes && cell->estimated_bytes <= limit_bytes) {
        cell->kills.rounds = 0;
        return;
    }
    uint64_t held = less_by(kernel_pages(), limiter->idle_bytes + limiter->templates.heap_bytes +
                                                limiter->template_other_bytes);
    if (cell->estimated_bytes > limit_bytes) {
        held = less_by(held, estimate_of_others(cell));
        held += held > limit_bytes ? 0 : heap_beyond(cell, &estimate, limit_bytes - held);
    }
    cell->is_over |= must_stop(cell, held, estimate.processes > 1);
    cell->peak_bytes = MAX(cell->peak_bytes, MIN(cell->estimated_bytes, held));
}

static void start_sampling(struct gvisor_limits *cell)
{
    struct gvisor_limiter *limiter = gvisor_limiter_of(cell);
    if (limiter->templates.count > 0)
        measure_templates(limiter, estimate_of(cell).page_bytes);
    cell->first_heap_bytes = limiter->heap_bytes;
    cell->count_after_us = clock_now_us() + COUNT_EVERY_US; /* a short run is spared the walk */
}

/* gVisor's tmpfs neither caps nor counts its files. */
void gvisor_memory_sample(struct gvisor_limits *cell)
{
    if (!cell->measured_us)
        start_sampling(cell);
    uint64_t now_us = clock_now_us();
    if (now_us >= cell->count_after_us) {
        cell->files = workspace_count_entries(cell->scratch_fd, scratch_max_files(cell->values.disk_bytes));
        cell->count_after_us = next_turn_us(now_us, 10) + COUNT_EVERY_US;
    }
    if ((now_us = clock_now_us()) >= cell->weigh_after_us) {
        weigh(cell);
        cell->weigh_after_us = next_turn_us(now_us, 3);
    }
}
