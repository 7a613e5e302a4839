/*
 * Landlock isolation: cells that need no namespace or privilege. docs/landlock.md says what they promise.
 *
 *   supervisor        driver.c makes and ends cells; calls.c decides the calls that name a process
 *   spawner           start.c
 *    '- broker        broker.c makes each cell's folder and rules; broker_calls.c acts on files and sockets
 * for guests
 *        |- sampler
 *        '- factory   factory.c, under confine/filter/landlock.c, as is all that it starts
 *            '- templates, and guests, which go through enter.c
 */
#pragma once

#include "spawner/spawner.h"
#include "supervisor/cells/backend.h"

/* As in struct tier. */
int landlock_choose_user(struct sandbox *sandbox, struct identity *user, struct error *err);
struct backend *landlock_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);
/* The same, for a tier whose guest is another program than CPython. */
int landlock_choose_user_for(struct sandbox *sandbox, cells_adapter *adapt, struct identity *user,
                             struct error *err);
struct backend *landlock_prepare_for(struct sandbox *sandbox, cells_adapter *adapt,
                                     struct buffer *spawner_setup, struct error *err);

/* As in struct spawn_program. */
pid_t landlock_spawn_broker(struct spawn_setup *setup, const struct spawn_request *request,
                            const struct fds *fds, struct error *err);
void landlock_clean_up(struct spawn_setup *setup, pid_t spared);
