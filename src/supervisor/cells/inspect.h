/* The supervisor's own check that a guest is confined, made before it is given a job. It covers each of
 * `layers`. */
#pragma once

#include "protocol/packet.h"

/* The seccomp filters that hutch itself was started under. */
int inspect_own_filters(uint64_t *filters, struct error *err);

/* These take the guest's folder in /proc. */

/* No capabilities, no_new_privs, and at least `filters` seccomp filters. */
int inspect_privileges(int guest_fd, uint64_t filters, bool has_user_namespace, struct error *err);
int inspect_rlimits(int guest_fd, const struct cell_config *config, struct error *err);

/* `expected` has the inodes of the cell's namespaces. The guest's root must also be read-only. */
int inspect_location(const struct guest_location *seen, const struct guest_location *expected,
                     struct error *err);
/* `proof_fd` is from landlock_restrict(). */
int inspect_landlock(int proof_fd, struct error *err);
