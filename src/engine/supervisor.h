/* The supervisor: one process and one event loop for each Sandbox. */
#pragma once

/* Descriptor 0 is a door, through which its client passes connections. It ends with the door or its parent.
 */
#define SUPERVISOR_COMMAND "internal-supervisor"
int supervisor_main(int argc, char **argv);

/* The supervisor as a tier's agent: serves one byte stream, and ends with it. Takes the descriptors. */
int supervisor_serve_stream(int in_fd, int out_fd);
