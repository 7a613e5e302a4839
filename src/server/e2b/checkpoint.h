/* The checkpoints behind pauses, snapshots and forks. */
#pragma once

#include "server/e2b/call.h"

/* False if the key has all the paused sandboxes and snapshots that it may. */
bool e2b_may_save(struct e2b_account *account);
/* Makes a checkpoint, and writes its name. The call must have its turn. */
void e2b_save(struct e2b_call *call, char name[TOKEN_BYTES], e2b_step *step);
/* Frees the checkpoint, if the name is not empty, and empties the name. */
void e2b_forget(struct e2b_account *account, size_t supervisor, char name[TOKEN_BYTES]);

void e2b_drop_expired_snapshots(struct e2b_account *account);
/* By its id or its name. */
struct e2b_snapshot *e2b_find_snapshot(const struct e2b_account *account, const char *name);
void e2b_describe_snapshot(const struct e2b_snapshot *snapshot, struct buffer *json);
void e2b_free_snapshot(struct e2b_account *account, struct e2b_snapshot *snapshot);
