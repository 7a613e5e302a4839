/* The supervisor: one process and one event loop for each Sandbox. */
#pragma once

struct tier;

/* The client passes connections through descriptor 0. The supervisor ends with that socket or with its
 * parent. */
int supervisor_serve(const struct tier *tiers);
/* The supervisor as a tier's agent: serves one byte stream on descriptors 0 and 1, and ends with it. */
int supervisor_serve_stream(const struct tier *tiers);
