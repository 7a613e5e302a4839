/* How one of hutch's own processes gives up all that it does not need, before it reads hostile bytes. */
#pragma once

#include "base/fds.h"
#include "confine/identity.h"
#include "confine/seccomp.h"

struct confinement {
    const char *name; /* of the process, for errors */
    enum filter filter;
    const struct identity *user; /* who root becomes; NULL for a new id from identity_choose() */
    bool has_empty_root;         /* see confine/namespaces.h */
    bool signals_others;         /* it may signal processes that it did not start after this call */
    /* It may read and change what is beneath these, and open no other file. */
    struct fds host_folders;
    struct fds other_folders; /* in another mount namespace */
    const char *readable;     /* a folder that it may only read, or NULL */
};

/* Leaves root, drops every capability, and applies Landlock and seccomp. After a failure, only report and
 * exit. */
int confine_process(const struct confinement *confinement, struct error *err);

/* Overwrites this process's environment, which is the application's and may hold its secrets. */
void confine_erase_environment(void);
