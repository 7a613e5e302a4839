/*
 * The files that guests may open. The kernel allows only what each of two rulesets allows: the Sandbox's,
 * which leaves out the plan's hidden folders, and the cell's, which leaves out other cells and most of /proc.
 */
#pragma once

#include "base/fds.h"
#include "confine/root.h"

struct rules {
    struct sources readable;
    struct fds devices;
};

/* Opens the host paths of the plan, and the /hutch in the Sandbox's folder. They stay open. */
int rules_open(struct rules *rules, struct record plan, int top_fd, struct error *err);
/* Puts this process under the Sandbox's ruleset. */
int rules_apply_to_sandbox(const struct rules *rules, struct record plan, int top_fd);
/* Returns a cell's ruleset. */
int rules_for_cell(const struct rules *rules, int folder_fd, int proof_fd);
