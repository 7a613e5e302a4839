/* The handles of hutch.h. The command line uses them too, and may look inside. */
#pragma once

#include "client/launch.h"
#include "client/result.h"
#include "hutch.h"
#include "options/options.h"

#include <pthread.h>

#define CLIENT_IDLE_MAX 64

struct hutch_options {
    struct options options;
};

struct hutch_sandbox {
    struct supervisor_process supervisor;
    struct buffer ready; /* READY's record */
    pthread_mutex_t lock;
    int idle_fd[CLIENT_IDLE_MAX]; /* connections that no run is using */
    size_t idle_count;
};

struct hutch_job {
    struct buffer record;
    int stdin_fd;
    int signal_fd[2]; /* a pipe; each byte is a message type to send */
    hutch_output_handler *on_output;
    void *context;
};

struct hutch_result {
    struct result result;
    struct buffer ready, json;
    struct field *files;
    size_t file_count;
};

int client_open(const struct options *options, const struct launcher *launcher, bool single_use,
                hutch_sandbox **sandbox, struct error *err);
int client_run(hutch_sandbox *sandbox, const hutch_job *job, hutch_result **result, struct error *err);

/* Blocking frames, in connection.c. The frame that is received lives in `storage`. */
int connection_send(int fd, enum message type, struct record body, struct record more, struct error *err);
int connection_receive(int fd, struct frame *frame, struct buffer *storage, struct error *err);
