/*
 * `hutch serve --compat e2b`: E2B's API, for its unmodified SDKs. An E2B sandbox is one of its key's
 * sessions, and each request becomes snippets and operations, which are queued and capped like any others.
 * The parsers are e2b_fields.c and multipart.c in untrusted. Each file includes only those listed after it:
 *
 *   routes                              which requests are E2B's, whose they are, and which handler gets each
 *   control, listing, snapshots         the API that takes a key
 *   interpreter                         the code interpreter's API, which takes one sandbox's token
 *   commands, process, files,           the API of envd, E2B's daemon in a sandbox, which also does
 *   filesystem, watchers
 *   accept                              the start that those handlers share
 *   lifecycle                           a sandbox's start, time-out, pause and resumption, and whose turn it
 * is checkpoint                          what pauses, snapshots and forks are made of call a request that
 * takes several steps results, sandbox, errors, templates, state
 */
#pragma once

#include "server/extension.h"

#define E2B_TEMPLATES_MAX 62

extern const struct extension e2b_extension;

/* Makes the options for a supervisor of E2B sandboxes from the operator's. `image` may be NULL. */
int e2b_make_options(const struct options *given, const char *image, struct options *made, struct error *err);
