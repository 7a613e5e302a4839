#include "base/cleanup.h"
#include "base/clock.h"
#include "base/files.h"
#include "container/slot.h"
#include "jail/scratch.h"
#include "jail/slotted.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* What a warm template costs the kernel beyond its heap. With two spares, 29 to 45 MiB were measured. */
#define TEMPLATE_OTHER_USUAL_BYTES (UINT64_C(32) << 20)
#define TEMPLATE_OTHER_MAX_BYTES (UINT64_C(48) << 20)
enum {
    STATUS_BYTES = 2048,
    DESCRIPTOR_BYTES = 256 * 1024, /* a socket's buffers when full */
    DESCRIPTORS_FREE = 128,        /* the size of a table that holds only the agent's */
    FILE_BYTES = 1024,
    MIB = 1 << 20,
    LEFTOVERS_IGNORED_BYTES = 12 * MIB,
    DEPTH_MAX = 64,
    MEMBERS_MAX_BYTES = 1 << 20,
};

#define COUNT_EVERY_US (25 * US_PER_MS)
#define CPU_TICK_US (10 * US_PER_MS)

/*
 * The most that a cell can be holding. It may be far too much: gVisor counts a page in full for each process
 * that shares it, and calls 2 MiB resident when one page of them is touched.
 */
struct claim {
    uint64_t page_bytes;
    uint64_t heap_bytes; /* of gVisor's own, for descriptors and inodes */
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

/* Fills `members` with the ids of the cell's processes or threads, for next_member(). */
static int list_members(const struct slot *slot, enum slot_gauge list, struct buffer *members,
                        const char **at)
{
    int fd = slot->gauge_fd[list];
    int result = lseek(fd, 0, SEEK_SET) < 0 ? -1 : buffer_read_all(members, fd, MEMBERS_MAX_BYTES);
    *at = buffer_text(members);
    return result;
}

/* 0 at the end. */
static pid_t next_member(const char **at)
{
    char *end;
    long pid = strtol(*at, &end, 10);
    *at = end;
    return pid > 0 ? (pid_t)pid : 0;
}

void slot_signal(const struct slot *slot, int signal_number, bool foreground)
{
    AUTO_BUFFER struct buffer members = { 0 };
    const char *at;
    list_members(slot, SLOT_MEMBERS, &members, &at);
    for (pid_t pid; (pid = next_member(&at));)
        if (!foreground || pid == slot->guest_pid || getpgid(pid) == slot->guest_pid)
            kill(pid, signal_number);
}

static uint64_t read_status(pid_t pid, char status[STATUS_BYTES])
{
    char path[48];
    text_format(path, sizeof path, "/proc/%d/status", pid);
    file_read_at(AT_FDCWD, path, status, STATUS_BYTES);
    return file_field(status, "VmRSS:", 0) * 1024;
}

static void add_process(const struct slot *slot, pid_t pid, struct claim *claim)
{
    AUTO_BUFFER struct buffer threads = { 0 };
    char status[STATUS_BYTES] = "";
    const char *at = "";
    uint64_t bytes = read_status(pid, status);
    /* Once the first thread has exited, only the others show the memory, and only the cgroup lists them. */
    if (bytes == 0)
        list_members(slot, SLOT_THREADS, &threads, &at);
    for (pid_t thread; bytes == 0 && (thread = next_member(&at));) {
        uint64_t seen = read_status(thread, status);
        bytes = file_field(status, "Tgid:", 0) == (uint64_t)pid ? seen : 0;
    }
    claim->page_bytes += bytes;
    claim->heap_bytes += less_by(file_field(status, "FDSize:", 0), DESCRIPTORS_FREE) * DESCRIPTOR_BYTES;
}

static struct claim claim_of(const struct slot *slot)
{
    AUTO_BUFFER struct buffer members = { 0 };
    struct statfs scratch = { 0 };
    const char *at;
    struct claim claim = { .heap_bytes = slot->files * FILE_BYTES };
    list_members(slot, SLOT_MEMBERS, &members, &at);
    for (pid_t pid; (pid = next_member(&at));)
        add_process(slot, pid, &claim);
    fstatfs(slot->writable_fd, &scratch);
    claim.page_bytes = less_by(claim.page_bytes, slot->shared_bytes) +
                       (scratch.f_blocks - scratch.f_bfree) * (uint64_t)scratch.f_bsize;
    return claim;
}

static uint64_t read_kilobytes(const char *path, const char *key)
{
    char text[STATUS_BYTES] = "";
    file_read_at(AT_FDCWD, path, text, sizeof text);
    return file_field(text, key, 0) * 1024;
}

/* Exact, but for the whole kernel: the pages of processes and of scratch files. */
static uint64_t kernel_pages(void)
{
    return read_kilobytes("/proc/meminfo", "AnonPages:");
}

/* What gVisor itself holds, such as inodes and the contents of pipes. Reading this stops it for a moment. */
static uint64_t kernel_heap(void)
{
    return read_kilobytes("/proc/sentry-meminfo", "HeapAlloc:");
}

void slots_note_idle(struct slots *slots)
{
    if (slots->warm.count == 0)
        slots->idle_bytes = kernel_pages();
    slots->idle_heap_bytes = kernel_heap();
}

void slots_note_templates(struct slots *slots, unsigned count, bool is_loading, uint64_t heap_bytes)
{
    struct warm_memory *warm = &slots->warm;
    uint64_t other_bytes = count >= warm->count
                               ? warm->other_bytes + (count - warm->count) * TEMPLATE_OTHER_USUAL_BYTES
                               : less_by(warm->other_bytes, (warm->count - count) * TEMPLATE_OTHER_MAX_BYTES);
    *warm = (struct warm_memory){ count, is_loading, heap_bytes, other_bytes };
}

/* While no job runs, all growth is the templates'. The cap is for memory that a dead run has yet to free. */
static void measure_templates(struct slots *slots, uint64_t own_bytes)
{
    struct warm_memory *warm = &slots->warm;
    const struct slot *slot;
    LIST_FOREACH (slot, &slots->cells, entry)
        if (slot->measured_us)
            return;
    if (warm->count > 0 && !warm->is_loading)
        warm->other_bytes = MIN(less_by(kernel_pages(), slots->idle_bytes + warm->heap_bytes + own_bytes),
                                warm->count * TEMPLATE_OTHER_MAX_BYTES);
}

/* A neighbour may have shrunk since the kernel was weighed, so its earlier claim stands if that is larger. */
static uint64_t claims_of_others(const struct slot *slot)
{
    uint64_t total = 0;
    const struct slot *other;
    LIST_FOREACH (other, &slot->slots->cells, entry) {
        if (other != slot && other->guest_pid) {
            struct claim claim = claim_of(other);
            total += MAX(claim.page_bytes, other->claimed_page_bytes);
        }
    }
    return total;
}

static void make_garbage(const char *megabyte)
{
    AUTO_FDS struct fds ends = { { -1, -1 }, 2 };
    if (pipe2(ends.fd, O_CLOEXEC | O_NONBLOCK) == 0 && fcntl(ends.fd[1], F_SETPIPE_SZ, MIB) >= 0)
        file_write_all(ends.fd[1], megabyte, MIB);
}

/* Nothing asks gVisor to collect its garbage, but it does so before its heap has doubled. */
static uint64_t live_heap(uint64_t bytes)
{
    char *megabyte = calloc(1, MIB);
    uint64_t least = bytes;
    bool has_fallen = false;
    for (uint64_t left = bytes / MIB + 8; megabyte && left > 0; left--) {
        make_garbage(megabyte);
        uint64_t next = kernel_heap();
        if (has_fallen && next > bytes)
            break;
        has_fallen = next < bytes;
        bytes = next;
        least = MIN(least, bytes);
    }
    free(megabyte);
    return least;
}

void slots_note_leftovers(struct slots *slots)
{
    uint64_t bytes = kernel_heap();
    measure_templates(slots, 0);
    if (bytes > slots->idle_heap_bytes + LEFTOVERS_IGNORED_BYTES)
        slots->idle_heap_bytes = live_heap(bytes);
    else
        slots->idle_heap_bytes = MIN(slots->idle_heap_bytes, bytes);
}

static bool has_working_neighbour(const struct slot *slot)
{
    const struct slot *other;
    LIST_FOREACH (other, &slot->slots->cells, entry)
        if (other != slot && other->measured_us)
            return true;
    return false;
}

/*
 * What a cell holds of gVisor's heap, or 0 if that is not above `room_bytes`. The heap names no owners, so
 * beside a neighbour a cell answers only for what its descriptors and files could hold.
 */
static uint64_t heap_beyond(struct slot *slot, const struct claim *claim, uint64_t room_bytes)
{
    uint64_t now_us = clock_now_us(), idle_bytes = slot->slots->idle_heap_bytes;
    uint64_t most = has_working_neighbour(slot) ? claim->heap_bytes : UINT64_MAX;
    if (most <= room_bytes || now_us < slot->heap_after_us)
        return 0;
    uint64_t bytes = kernel_heap();
    if (less_by(bytes, idle_bytes) > room_bytes)
        bytes = live_heap(bytes);
    slot->heap_after_us = next_turn_us(now_us, 5);
    bytes = MIN(less_by(bytes, idle_bytes), most);
    return bytes > room_bytes ? bytes : 0;
}

/*
 * A claim alone convicts nobody. A cell is over its limit only if the kernel also holds that much more than
 * all the other cells can account for, so no cell gets a verdict for a neighbour's memory.
 */
static void weigh(struct slot *slot, uint64_t memory_bytes)
{
    struct claim claim = claim_of(slot);
    uint64_t claimed = claim.page_bytes + claim.heap_bytes;
    slot->claimed_page_bytes = claim.page_bytes;
    if (claimed <= slot->peak_bytes && claimed <= memory_bytes)
        return;
    const struct slots *slots = slot->slots;
    uint64_t held =
        less_by(kernel_pages(), slots->idle_bytes + slots->warm.heap_bytes + slots->warm.other_bytes);
    if (claimed > memory_bytes) {
        held = less_by(held, claims_of_others(slot));
        held += held > memory_bytes ? 0 : heap_beyond(slot, &claim, memory_bytes - held);
        slot->is_over |= held > memory_bytes;
    }
    slot->peak_bytes = MAX(slot->peak_bytes, MIN(claimed, held));
}

/* Stops soon after `*count` passes `most`. */
static void count_files(int parent_fd, const char *name, unsigned depth, uint64_t most, uint64_t *count)
{
    AUTO_CLOSEDIR DIR *dir = depth < DEPTH_MAX ? file_list_at(parent_fd, name) : NULL;
    for (const struct dirent *entry; dir && *count <= most && (entry = file_list_next(dir));) {
        ++*count;
        if (entry->d_type == DT_DIR)
            count_files(dirfd(dir), entry->d_name, depth + 1, most, count);
    }
}

/* gVisor's tmpfs neither caps nor counts its files. */
static void sample(struct slot *slot, uint64_t memory_bytes)
{
    uint64_t now_us = clock_now_us();
    if (!slot->count_after_us) /* a short run is spared the walk */
        slot->count_after_us = now_us + COUNT_EVERY_US;
    if (now_us >= slot->count_after_us) {
        slot->files = 0;
        count_files(slot->writable_fd, ".", 0, scratch_max_files(slot->terms.disk_bytes), &slot->files);
        slot->count_after_us = next_turn_us(now_us, 10) + COUNT_EVERY_US;
    }
    if ((now_us = clock_now_us()) >= slot->weigh_after_us) {
        weigh(slot, memory_bytes);
        slot->weigh_after_us = next_turn_us(now_us, 3);
    }
}

/* gVisor charges a tick to every task that could run, even while it waits for one of the host's cores. */
static void account_cpu(struct slot *slot, uint64_t counted_us)
{
    uint64_t now_us = clock_now_us(), cores = slot->slots->cores;
    uint64_t possible_us =
        MIN(slot->cpu_credit_us, 2 * CPU_TICK_US * cores) + (now_us - slot->measured_us) * cores;
    uint64_t used_us = MIN(less_by(counted_us, slot->counted_cpu_us), possible_us);
    slot->cpu_us += used_us;
    slot->cpu_credit_us = possible_us - used_us;
    slot->counted_cpu_us = counted_us;
    slot->measured_us = now_us;
}

/* A guest that dies of a refused fork may have left its place before any sample saw the cell full. */
static bool was_full(const struct slot *slot, uint64_t tasks)
{
    char status[STATUS_BYTES] = "";
    uint64_t most = slot->terms.processes;
    return most > 1 && (tasks >= most || (tasks + 1 == most && read_status(slot->guest_pid, status) == 0));
}

int slot_measure(struct slot *slot, uint64_t memory_bytes, struct usage *usage)
{
    char cpu_ns[32], tasks[32];
    if (file_reread(slot->gauge_fd[SLOT_CPU_TIME], cpu_ns, sizeof cpu_ns) < 0 ||
        file_reread(slot->gauge_fd[SLOT_TASKS], tasks, sizeof tasks) < 0)
        return -1;
    if (!slot->measured_us && slot->slots->warm.count > 0)
        measure_templates(slot->slots, claim_of(slot).page_bytes);
    account_cpu(slot, file_field(cpu_ns, "", 0) / 1000);
    sample(slot, memory_bytes);
    *usage = (struct usage){ .cpu_us = slot->cpu_us,
                             .peak_memory_bytes = slot->peak_bytes,
                             .tasks = file_field(tasks, "", 0),
                             .too_many_files = slot->files > scratch_max_files(slot->terms.disk_bytes) };
    slot->times_full += was_full(slot, usage->tasks);
    usage->forks_refused = slot->times_full;
    /* Nothing can make gVisor refuse another file, and each takes memory. */
    usage->out_of_memory = slot->is_over || usage->too_many_files;
    return 0;
}

static bool is_in_slot(const struct slot *slot, pid_t pid)
{
    char path[48], expected[64], root[64] = "";
    text_format(path, sizeof path, "/proc/%d/root", pid);
    slotted_path(expected, sizeof expected, slot->id, SLOT_ROOT);
    return readlink(path, root, sizeof root - 1) > 0 && text_equal(root, expected);
}

int slot_inspect(struct slot *slot, struct error *err)
{
    static const char *const marks[] = { "\nCapPrm:\t0000000000000000\n", "\nCapBnd:\t0000000000000000\n",
                                         "\nSeccomp:\t2\n" };
    AUTO_BUFFER struct buffer members = { 0 };
    char status[STATUS_BYTES] = "";
    const char *at;
    list_members(slot, SLOT_MEMBERS, &members, &at);
    pid_t pid = next_member(&at);
    if (pid == 0 || next_member(&at) != 0 || !is_in_slot(slot, pid))
        return error_set(err, ERROR_SANDBOX, "a new guest is not alone in its cell's root and cgroup");
    uint64_t resident_bytes = read_status(pid, status);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (!strstr(status, marks[i]))
            return error_set(err, ERROR_UNAVAILABLE, "a new guest is not confined: its %.*s is wrong",
                             (int)strcspn(marks[i] + 1, ":"), marks[i] + 1);
    slot->guest_pid = pid;
    slot->shared_bytes = slot->terms.fresh ? 0 : resident_bytes;
    return 0;
}
