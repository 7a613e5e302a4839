/* The answer to `list_dir`, made from outside, for a session whose processes have gone. */
#pragma once

#include "base/buffer.h"

/*
 * Adds a JSON list of the files in a folder, as untrusted/operation.h describes them, sorted by name. `path`
 * is "." or has passed guest_path_fault(). No link is followed. Fails with EOVERFLOW past `max_bytes`.
 */
int folder_listing_write(int top_fd, const char *path, size_t max_bytes, struct buffer *json);
