/* Who a guest is, inside and on the host. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct identity {
    uid_t uid;
    gid_t gid;
};

/* Who guests are on the host: the caller, or for root an id that no account and no other Sandbox has. */
int identity_choose(struct identity *host, struct error *err);
/* Makes files as `user` from now on, and returns who it was before. Keeps errno. */
struct identity identity_act_as(struct identity user);
/* Maps `inner` to `outer`, and nothing else, in the user namespace of `pid`, or of this process for 0. */
int identity_map(pid_t pid, struct identity inner, struct identity outer);
