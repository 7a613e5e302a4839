/* A guest's stdin, stdout and stderr, with the cap on its output. */
#pragma once

#include "supervisor/cells/cell.h"
#include "supervisor/job.h"

struct streams {
    struct job *job;
    struct cell *cell;
    void (*overflowed)(void *context);
    void *context;
    struct event *events[3];
    uint64_t output_left;
    struct buffer held; /* a STDIN message's bytes */
    const char *input;  /* what is still to be written */
    size_t input_size;
    bool more_input;
};

/* Fill in the first four members first. */
int streams_open(struct streams *streams);
void streams_close(struct streams *streams);

/* Starts to feed a streamed stdin and to read output, up to the request's cap. */
void streams_start(struct streams *streams);
void streams_add_input(struct streams *streams, const struct frame *frame);
/* Counts `size` bytes against the cap. Returns how many fit, having called `overflowed` if not all do. */
size_t streams_charge(struct streams *streams, size_t size);
/* Passes on what the guest has printed but not flushed. */
void streams_poll(struct streams *streams);
/* Passes on all that was written, and stops reading. */
void streams_finish(struct streams *streams);
