/* The functions that an application gives a guest. */
#pragma once

#include "hutch.h"
#include "protocol/frames.h"
#include "protocol/record.h"

/* `tools` is a record, in which each field is named after a tool. A later one replaces an earlier. */
void tools_add(struct buffer *tools, const char *name, hutch_tool *tool, void *context);
/* Calls the tool that a TOOL_CALL names, and fills the empty `json` with the body of the TOOL_REPLY. */
void tools_call(struct record tools, const struct frame *call, struct buffer *json);
