/*
 * `hutch serve`: one event loop between HTTP clients and one supervisor for each tenant. Its parsers are
 * server_*.c, decode.c and json_span.c in untrusted. Each of its files includes only those listed after it:
 *
 *   server                              starting, confining itself, draining and stopping
 *   intake, routes                      whose request it is, whether to read it, and which handler gets it
 *   operations, sessions, compat_*,     the handlers
 *   api, monitoring
 *   health                              a trial run every few seconds
 *   extension                           how the folder e2b adds its routes
 *   submit, tenant_link, task           a request's way through the queue to a supervisor, and back
 *   reply, stream, response             writing the answer
 *   connection, listen                  sockets and their deadlines
 *   tenant, state                       what the files above share
 *   launcher_link                       the link to src/launcher, the process that starts supervisors
 *   metrics, log, problem, config, keys
 */
#pragma once

#include "server/config.h"
#include "server/launcher_link.h"

/* Confines this process for good, and serves until a signal has come and the requests in progress have ended.
 */
int server_run(const struct config *config, struct launcher_link *launcher, struct error *err);
