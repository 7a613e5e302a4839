/*
 * Checks a guest's JSON without building anything from it, so that it can be passed on as it is.
 * Jansson will not do: it refuses the large integers and lone surrogates that Python values may hold.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define JSON_MAX_DEPTH 200
/* Python refuses to read an integer longer than this, since the work is quadratic. */
#define JSON_MAX_NUMBER_BYTES 4300

/* True for exactly one value in UTF-8, on one line, with no white space but spaces. */
bool json_check(const char *data, size_t size);
