/*
 * The warden is PID 1 of a Sandbox's namespaces: when it ends, so do the template and every cell. It makes
 * the cells' inits, and starts the template and fresh guests. It is a new program, so it holds no job's data.
 */
#pragma once

#include "jail/note.h"
#include "wire/record.h"

#define WARDEN_COMMAND "internal-warden"
enum {
    WARDEN_NOTES_FD = 3
};

/* The program that starts the warden, and stays outside to clean up should the supervisor be killed. */
int warden_main(int argc, char **argv);
/*
 * The warden's own loop, inside its finished root. Returns when the supervisor has gone. `early_init_fd` is
 * from init_start_early(), or -1.
 */
void warden_serve(struct record plan, int early_init_fd);
