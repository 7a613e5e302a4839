/* The wasm tier: a container cell whose guest is Pyodide's interpreter, hosted by guest/wasm/ on Node. */
#pragma once

#include "engine/backend.h"

struct backend *wasm_new(struct sandbox *sandbox, struct error *err);
