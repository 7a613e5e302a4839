/* Keeps the kernel's OOM killer from choosing a session's interpreter while that has child processes. */
#pragma once

#include "limits/cgroup.h"
#include "limits/children.h"

/* Zero-initialised, it is ready for use. */
struct cgroup_session {
    struct child_kills kills; /* our own */
    uint64_t kernel_kills;
    uint64_t held_bytes; /* at the last measurement, if the interpreter was in danger then; otherwise 0 */
    uint64_t next_ranking_us;
    bool is_lost; /* the interpreter was killed, or must be */
};

/* Like cgroup_measure(), with the meanings that struct usage has for a session. It may end children. */
int cgroup_session_measure(struct cgroup_session *session, struct cgroup *cgroup,
                           const struct guest_handles *guest, struct usage *usage);
