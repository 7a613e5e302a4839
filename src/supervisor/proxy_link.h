/* The supervisor's side of the proxy: it starts the process, hands connections over and takes its reports.
 * No byte from a guest is read here. */
#pragma once

#include "options/options.h"
#include "supervisor/spawner_link.h"

struct event_base;

/* What happened on a job's connections since it was last asked. */
struct proxy_report {
    struct strings denied; /* HOST:PORT, each once; the caller's to free */
    bool met_connections, met_bytes;
    bool lost; /* the proxy died while the job was using it */
};

/* Adds the proxy's command to the spawner's set-up. */
void proxy_link_describe(const struct options *options, bool has_namespaces, struct buffer *spawner_setup);
/* Returns once the proxy has confined itself. */
struct proxy_link *proxy_link_new(struct event_base *events, struct spawner_link *spawner, struct error *err);
void proxy_link_free(struct proxy_link *proxy);

struct proxy_job *proxy_job_new(struct proxy_link *proxy);
/* Takes `fd`, a stream socket of any family whose other end is the guest's. */
void proxy_job_connect(struct proxy_job *job, int fd);
/* For the end of a run or snippet. The job's allowances start again. */
struct proxy_report proxy_job_settle(struct proxy_job *job);
/* Closes its connections. */
void proxy_job_free(struct proxy_job *job);
