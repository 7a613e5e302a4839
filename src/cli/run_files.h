/* `hutch run`'s --file, --out and stdin. */
#pragma once

#include "client/client.h"

/* A file keeps its relative path, or else its last name. A folder goes in whole. */
int run_files_add(hutch_job *job, const char *path, struct error *err);
/* A regular file is copied from its current position, and the guest gets a file. All else is streamed. */
int run_files_take_stdin(hutch_job *job, struct error *err);
/* Opens the folder for --out, making it if need be, so that a bad one is known before the run. */
int run_files_open_out(const char *folder, struct error *err);
/* Saves all that it can. Follows no link, and overwrites nothing. */
int run_files_save(const hutch_result *result, int out_fd, struct error *err);
