/*
 * What the agent in a tier's kernel may say. It is our own supervisor, but a guest may have taken the kernel
 * over, so each answer must fit what was asked and the limits that it was asked under.
 */
#pragma once

#include "options/options.h"
#include "protocol/frames.h"

#define AGENT_READY_MAX_BYTES 8192

/* What one job may still be sent. Zero-initialised, it is that of an idle session. */
struct allowance {
    enum message asked; /* the outstanding request, or 0 */
    bool in_tool;
    bool may_take_input;
    bool has_value, has_exception;
    uint64_t output_bytes, file_bytes, files, denials, tool_calls, tool_size_bytes;
};

enum charge {
    CHARGE_FITS,
    CHARGE_OVER_OUTPUT,
    CHARGE_FORBIDDEN,
};

struct allowance allowance_for(enum message asked, const struct limits *limits);
/* Judges a frame by its header, and takes it out of the allowance. */
enum charge allowance_charge(struct allowance *allowance, const struct frame_header *header);

/* Whether the body of a frame that was charged has the shape of its type. */
bool agent_frame_valid(const struct frame *frame);
/* From a FAILED frame. The text is made safe for a terminal. */
void agent_read_error(const struct frame *frame, struct error *err);
/* Whether the body of a READY frame names a Python version and layers, all of them plain words. */
bool agent_ready_valid(const struct frame *frame);
