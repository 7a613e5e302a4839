/* Who a guest is, inside and on the host. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct identity {
    uid_t uid;
    gid_t gid;
};

/* Guests' user and group in a kernel that holds only their Sandbox. Its disks can then name them as owners.
 */
#define IDENTITY_IN_OWN_KERNEL 100000

/* Who guests are on the host: the caller, or for root an id that no account and no other Sandbox has. */
int identity_choose(struct identity *host, struct error *err);
/* True if this process has the capabilities to become another user, and to kill that user's processes. */
bool identity_may_change(void);
/* Root leaves its supplementary groups, if guests are to be another user. That is refused inside a user
 * namespace. */
int identity_leave_groups(struct identity user);
/* Becomes `user` for good, unless this process is that user already. */
int identity_become(struct identity user);
/* Makes files as `user` from now on, and returns who it was before. Keeps errno. */
struct identity identity_act_as(struct identity user);
/* Maps `inner` to `outer`, and nothing else, in the user namespace of `pid`, or of this process for 0. */
int identity_map(pid_t pid, struct identity inner, struct identity outer);
