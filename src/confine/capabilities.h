/* Giving up capabilities. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Keeps only the capabilities in `mask`. */
int capabilities_keep(uint64_t mask);
/* Keeps only `capability`, across exec too. */
int capabilities_pass_on(int capability);
/* Gives up every capability, and the means to regain one. */
int capabilities_drop(void);
/* True if all of `mask` are in effect. Only the first 32 can be asked about. */
bool capabilities_has(uint64_t mask);
