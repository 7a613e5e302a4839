/* What the handlers of runs and of sessions share. */
#pragma once

#include "server/fields.h"
#include "server/routes.h"
#include "server/task.h"

/* An empty draft under the operator's ceilings. */
struct draft api_draft(const struct call *call);
/* Reads the body as `form` and submits it. `order` has its type, session and answer. */
void api_submit(const struct call *call, enum form form, struct order order);
void api_answer_result(struct connection *client, const struct task *task);
