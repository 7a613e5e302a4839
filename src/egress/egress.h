/* The supervisor's side of the proxy: it starts the process, hands connections over and takes its reports.
 * No byte from a guest is read here. */
#pragma once

#include "options/options.h"

struct event_base;

/* What happened on a job's connections since it was last asked. */
struct egress_report {
    struct strings denied; /* HOST:PORT, each once; the caller's to free */
    bool met_connections, met_bytes;
    bool lost; /* the proxy died while the job was using it */
};

/* Returns once the proxy has confined itself. `options` must outlive the result. */
struct egress *egress_new(struct event_base *events, const struct options *options, struct error *err);
void egress_free(struct egress *egress);

struct egress_job *egress_job_new(struct egress *egress);
/* Takes `fd`, a stream socket of any family whose other end is the guest's. */
void egress_job_connect(struct egress_job *job, int fd);
/* For the end of a run or snippet. The job's allowances start again. */
struct egress_report egress_job_settle(struct egress_job *job);
/* Closes its connections. */
void egress_job_free(struct egress_job *job);
