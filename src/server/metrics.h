/* Counts for Prometheus. None is by tenant, since any tenant may read them. */
#pragma once

#include "wire/protocol.h"

#define HISTOGRAM_BOUNDS 13
#define HTTP_STATUS_LIMIT 600

struct connection;

struct histogram {
    uint64_t within[HISTOGRAM_BOUNDS];
    uint64_t count, sum_us;
};

struct metrics {
    uint64_t responses[HTTP_STATUS_LIMIT];
    uint64_t results[STATUS_COUNT];
    uint64_t faults, connections_dropped, cpu_us;
    struct histogram queue, wall;
};

void metrics_count_response(struct metrics *metrics, int status);
void metrics_count_result(struct metrics *metrics, const struct outcome *outcome, uint64_t queue_us);
void metrics_answer(struct connection *connection);
