/* Metrics for Prometheus. Any tenant may read them, so none is broken down by tenant. */
#pragma once

#include "base/buffer.h"
#include "protocol/frames.h"

#define HISTOGRAM_BOUNDS 13
#define HTTP_STATUS_LIMIT 600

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

void metrics_count_result(struct metrics *metrics, const struct outcome *outcome, uint64_t queue_us);
void metrics_write(struct buffer *out, const struct metrics *metrics);
void metrics_write_gauge(struct buffer *out, const char *name, const char *help, size_t value);
