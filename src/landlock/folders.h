/* Making and removing the folders of layout.h. */
#pragma once

#include "base/error.h"
#include "untrusted/record.h"

/* Makes the files of the plan that lie in /hutch, beneath the Sandbox's folder `top`. A bind becomes a link.
 */
int folders_make_shared(const char *top, struct record plan, struct error *err);
/* These return the cell's folder. */
int folders_make_cell(int top_fd, uint64_t tag);
int folders_open_cell(int top_fd, uint64_t tag);
/* These are for files that no process can change any more. They follow no link. */
void folders_remove_cell(int top_fd, uint64_t tag);
void folders_empty(int folder_fd);
