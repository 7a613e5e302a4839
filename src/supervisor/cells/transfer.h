/*
 * A step in which a session's guest saves its state, or a new cell restores one: see protocol/checkpoint.h.
 * A rollback, a fork and the undoing of an atomic snippet are all a restore in a new cell.
 *
 *   transfer.c   the messages of one save or restore
 *   rollback.c   which of them a request needs, and its answer
 */
#pragma once

#include "supervisor/checkpoints.h"
#include "untrusted/link.h"

struct run;

struct transfer {
    enum {
        TRANSFER_NONE,
        TRANSFER_SAVE,
        TRANSFER_RESTORE
    } kind;
    struct saved_state next; /* what a save is making */
    int part_fd;             /* its newest part, until the guest has written all of it; else -1 */
    struct buffer details;   /* the body of its GUEST_SAVE_DETAILS */
    bool is_sent;
    uint64_t stored_us;   /* when its part was complete and accepted, or 0 */
    struct error failure; /* once it has a kind, the transfer has failed */
};

/* A session's use of checkpoints. */
struct history {
    struct saved_state base; /* the latest save or restore, whose parts the guest has mapped */
    bool is_current;         /* the guest has done nothing since */
    bool is_disturbed;       /* a command or file request has overlapped the latest transfer */
    bool is_partial;         /* that save left out what it could not keep */
    bool can_undo;           /* the running snippet began at `base` */
    bool is_interrupt_due;   /* one came during the save before the snippet */
    struct outcome undone;   /* of the snippet that the restore under way undoes */
    uint64_t cpu_us;         /* of the present request's transfers */
    uint64_t own_max_bytes;  /* the memory that the cell may hold besides its parts; 0 before any transfer */
};

/* For a run that has just become active. The time that it may take. */
uint64_t transfer_timeout_us(const struct run *run);
/* Prepares a save. The step that follows carries it out. */
int transfer_begin_save(struct run *run, struct error *err);
/* At the start of the step, and at each tick. It asks the guest once that has read all earlier messages. */
void transfer_advance(struct run *run);
/* The phases of protocol/frames.h whose messages the guest may send now. */
unsigned transfer_phases(const struct run *run);
enum admission transfer_admit(struct run *run, const struct frame_header *header);
void transfer_take(struct run *run, const struct frame *frame);
/* Returns -1, with the reason, if it failed. After a save that did not, `base` is what was saved. */
int transfer_end(struct run *run, struct error *err);

/* For a SESSION that names a checkpoint, before it takes a cell. */
int rollback_prepare_session(struct run *run, struct error *err);
/* For a SNIPPET that names one. It may free the run. */
void rollback_begin(struct run *run);
/* For any other SNIPPET to an idle session. Saves first if that was asked for. It may free the run. */
void rollback_begin_snippet(struct run *run);
/* Once the guest has ended a transfer. It may free the run. */
void rollback_after_transfer(struct run *run);
/*
 * For a step whose outcome is decided, or whose guest has gone. Returns true if it has taken over: to undo
 * the snippet, or to report a restore that failed. It may then have freed the run.
 */
bool rollback_takes_over(struct run *run);
