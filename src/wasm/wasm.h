/* The wasm tier: a container cell whose guest is Pyodide's interpreter, hosted by guest/wasm/ on Node. */
#pragma once

#include "supervisor/backend.h"

struct backend *wasm_prepare(struct sandbox *sandbox, struct buffer *spawner_setup, struct error *err);
struct backend *wasm_prepare_on_landlock(struct sandbox *sandbox, struct buffer *spawner_setup,
                                         struct error *err);
int wasm_choose_user_on_landlock(struct sandbox *sandbox, struct identity *user, struct error *err);
