/*
 * Where landlock isolation keeps files, and how it tells cells apart. A Sandbox has one folder on the host:
 *
 *   hutch/     what other tiers show at /hutch
 *   TAG/       a cell's own: workspace/, home/, tmp/, shm/, and a file "@NAME" for each abstract socket
 *
 * TAG is the tag of the cell's processes, in hexadecimal; see process_tag(). It is random, and no guest can
 * list the Sandbox's folder, so one run cannot even name another's files.
 */
#pragma once

#include "protocol/layout.h"

#include <inttypes.h>

#define TAG_FORMAT "%016" PRIx64
#define TAG_TEXT_BYTES 17

#define ABSTRACT_PREFIX "@"
/* The abstract socket that stands in for a TCP port on loopback. Its number follows. */
#define TCP_PORT_PREFIX "tcp:"
#define PRELOAD_LIBRARY "_hutch/landlock_preload.so" /* in the agent's folder */
