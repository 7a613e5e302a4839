/*
 * What a guest has changed in its overlays, found by comparing each upper layer with the host's folder. The
 * work grows with the changes, and not with the folder. No link is followed.
 *
 * The answer is one record, cut into FILE messages that are named 0, 1, 2 and so on. Its fields, in order:
 *
 *   overlay    a guest path. The changes that follow are in that overlay
 *   path       starts a change. It is relative, and need not be UTF-8
 *   old_mode   the host's st_mode, in decimal, if the host has a file, link or folder there
 *   old        the bytes of that file or link; absent if it cannot be read or is too large
 *   new_mode, new     the same for the guest's file or link. A folder is listed only when it is removed
 *   copied     the new file began as a copy of one of the host's
 */
#pragma once

#include "untrusted/layers.h"
#include "untrusted/link.h"

#define CHANGES_LIST_MAX_BYTES (UINT64_C(32) << 20)
/* A removed file takes none of `disk`, so the host's side is given this much more. */
#define CHANGES_REMOVED_MAX_BYTES (UINT64_C(64) << 20)

struct changes_request {
    const struct layers *layers;
    const char *overlay; /* the guest path of the only one that is wanted, or NULL */
    bool includes_git;
    uint64_t disk_bytes;
    struct link *client;
    uint32_t job;
};

static inline uint64_t changes_max_bytes(uint64_t disk_bytes)
{
    return 2 * disk_bytes + CHANGES_REMOVED_MAX_BYTES + CHANGES_LIST_MAX_BYTES;
}

/* Fails rather than leave a change out. */
int changes_send(const struct changes_request *request, struct error *err);
/* Adds a field `path` for each guest path that may differ from the host's, with folders before their files.
 */
int changes_list_paths(const struct layers *layers, struct buffer *record, struct error *err);
