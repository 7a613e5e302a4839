/*
 * The launcher: the process that starts supervisors, since the confined server cannot. It keeps the
 * privileges that `hutch serve` was started with, so it trusts the server with nothing but a supervisor's
 * index. It never sees a client's bytes or an API key.
 *
 * They talk over a SOCK_SEQPACKET socket. The first message, sent before the server accepts any client, is
 * LAUNCHER_SET_TENANTS. The launcher ends, with its supervisors, at any message that breaks these rules, and
 * when the socket closes.
 */
#pragma once

#include "options/options.h"

#define LAUNCHER_TENANTS_MAX 1024

enum launcher_action {
    LAUNCHER_SET_TENANTS, /* `number` tenants may each have one supervisor for each set of options */
    /*
     * Replaces supervisor `number`; they are numbered by tenant, and then by options. The answer is a struct
     * error; if its kind is ERROR_NONE, it comes with a connection on which OPEN has already been sent. A
     * supervisor ignores any later OPEN.
     */
    LAUNCHER_START,
    LAUNCHER_STOP, /* ends supervisor `number` */
};

struct launcher_request {
    uint32_t action, number;
};

/* `options` are `count` sets. Returns once every supervisor has ended. */
void launcher_serve(int server_fd, const struct options *options, size_t count);
