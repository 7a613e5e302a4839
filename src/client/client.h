/* The handles of hutch.h. The command line uses them too, including their members. */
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
    struct buffer program; /* a record with the first `arg` of a command, if "program" was set */
    struct buffer tools;   /* see tools.h */
    bool is_command;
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

/* One request. Its record is `own` and then the job's. */
struct client_request {
    enum message type;
    struct buffer *own;   /* more is added to it */
    const hutch_job *job; /* may be NULL */
    struct record tools;
};

/* Returns a connection that nothing is using. */
int client_connect(hutch_sandbox *sandbox, struct error *err);
/* Sends a request on a connection, and waits for its answer. */
int client_exchange(hutch_sandbox *sandbox, int fd, const struct client_request *request,
                    hutch_result **result, struct error *err);
/* The same for a request that is a whole job, on a connection of its own. */
int client_ask(hutch_sandbox *sandbox, const struct client_request *request, hutch_result **result,
               struct error *err);

/* Blocking frames, in connection.c. The frame that is received lives in `storage`. */
int connection_send(int fd, enum message type, struct record body, struct record more, struct error *err);
int connection_receive(int fd, struct frame *frame, struct buffer *storage, struct error *err);
