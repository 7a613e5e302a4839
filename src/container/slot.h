/*
 * The supervisor's side of a cell inside gVisor; jail/slotted.h says why it differs.
 *
 *   slot.c        its mounts and its group in gVisor's own cgroups
 *   slot_watch.c  inspecting, measuring and signalling its processes
 */
#pragma once

#include "jail/note.h"
#include "jail/usage.h"
#include "wire/record.h"

#include <sys/queue.h>

enum slot_gauge {
    SLOT_CPU_TIME,
    SLOT_TASKS,
    SLOT_MEMBERS,
    SLOT_THREADS,
    SLOT_GAUGE_COUNT
};

struct slots {
    const struct buffer *plan; /* borrowed; one with a `lent` field has private files to show */
    int root_fd;
    uint64_t cores;
    struct slot *template;
    LIST_HEAD(, slot) cells;
    struct warm_memory {
        unsigned count;
        bool is_loading;
        uint64_t heap_bytes;  /* the least that they hold */
        uint64_t other_bytes; /* their spares, and gVisor's rounding up: measured when no job runs */
    } warm;                   /* the warm templates */
    uint64_t idle_bytes, idle_heap_bytes; /* what the kernel held besides, when it last had no cell */
};

struct slot {
    struct slots *slots;
    uint32_t id;
    struct cell_terms terms;
    int writable_fd, gauge_fd[SLOT_GAUGE_COUNT];
    pid_t guest_pid; /* 0 until it has been inspected */
    LIST_ENTRY(slot) entry;

    uint64_t shared_bytes; /* the guest's memory that is still the template's */
    uint64_t claimed_page_bytes, peak_bytes, files, times_full;
    uint64_t counted_cpu_us, cpu_us, cpu_credit_us, measured_us;
    uint64_t weigh_after_us, heap_after_us, count_after_us;
    bool is_over;
};

/* Also builds the template's slot. */
struct slots *slots_new(const struct buffer *plan, struct error *err);
void slots_free(struct slots *slots);

struct slot *slot_new(struct slots *slots, uint32_t id, const struct cell_terms *terms, struct error *err);
/* Fills `fds` as NOTE_BUILT would, with the supervisor's end of the lifeline in place of the init's pidfd. */
int slot_open_handles(const struct slot *slot, struct fds *fds);
/* gVisor lets nobody change a pipe's mode or owner, and the guest must be able to open /dev/stdout. */
int slot_make_pipe(const struct slot *slot, int ends[2]);
/* Adds the file to which the guest writes "0". */
int slot_open_group(const struct slot *slot, struct fds *fds);
/* Kills every process. The lifeline ends when they are gone. */
void slot_kill(const struct slot *slot, int lifeline_fd);
void slot_free(struct slot *slot);

void slots_note_idle(struct slots *slots);
/* A dead cell's unsent TCP data stays in gVisor for a while, and is not the next cell's. */
void slots_note_leftovers(struct slots *slots);
/* Call it whenever a warm template starts, gets ready or ends. */
void slots_note_templates(struct slots *slots, unsigned count, bool is_loading, uint64_t heap_bytes);
/* Checks that the waiting guest is confined, and starts its accounts. */
int slot_inspect(struct slot *slot, struct error *err);
int slot_measure(struct slot *slot, uint64_t memory_bytes, struct usage *usage);
/* Signals every process but the init or, if `foreground`, those in the guest's process group. */
void slot_signal(const struct slot *slot, int signal_number, bool foreground);
