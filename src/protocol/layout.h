/* Generated from src/protocol/schema.toml. Edit that, and run `make generate`. */
/* clang-format off */
/* Paths and numbers as a guest sees them. */
#pragma once

#define ROLLBACK_NOT_ASKED 0 /* for a result's `rolled_back` */
#define ROLLBACK_NOT_DONE 1
#define ROLLBACK_DONE 2
#define GUEST_ID 1000 /* both user and group */
#define GUEST_HOSTNAME "hutch"
#define GUEST_PID 2 /* the cell's init is 1 */
#define GUEST_PID_TEXT "2"
#define GUEST_WORKSPACE "/workspace"
#define GUEST_HOME "/home/guest"
#define GUEST_PREFIX "/hutch" /* a virtual environment that hutch makes up; it also holds the agent */
#define GUEST_AGENT "/hutch/agent"
#define GUEST_EMPTY "/hutch/empty"
/* host folders are mounted here first; each cell hides this with a mount of its own */
#define GUEST_STAGING "/dev/shm"
/* the writable folders; /tmp is last because the others are made inside it before it is mounted over */
#define GUEST_SCRATCH_FOLDERS { "/workspace", "/home/guest", "/dev/shm", "/tmp" }
/*
 * under landlock isolation, the tag of the factory and the templates; a process can only lower its tag, so
 * each cell's is below this
 */
#define TEMPLATE_TAG 4611686018427387904
#define GUEST_PACKETS_FD 61 /* open only in a template, and in a cell until it is confined */
/* shared memory for stdout; see untrusted/spool.h. Under wasm, the file for stdin */
#define GUEST_SPOOL_FD 62
#define GUEST_CONTROL_FD 63 /* these descriptors are high so that a program's first open() gives 3 */
