#include "server/metrics.h"

#include "base/clock.h"

#include <inttypes.h>

static const uint64_t bounds_ms[HISTOGRAM_BOUNDS] = { 1,   2,   5,    10,   25,    50,   100,
                                                      250, 500, 1000, 2500, 10000, 60000 };

static void observe(struct histogram *histogram, uint64_t span_us)
{
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->within[i] += span_us <= bounds_ms[i] * US_PER_MS;
    histogram->count++;
    histogram->sum_us += span_us;
}

void metrics_count_result(struct metrics *metrics, const struct outcome *outcome, uint64_t queue_us)
{
    if (outcome->status < STATUS_COUNT)
        metrics->results[outcome->status]++;
    metrics->cpu_us += outcome->cpu_us;
    observe(&metrics->queue, queue_us);
    observe(&metrics->wall, outcome->wall_us);
}

static void describe(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP hutch_%s %s\n# TYPE hutch_%s %s\n", name, help, name, type);
}

static void add_single(struct buffer *out, const char *name, const char *type, const char *help, double value)
{
    describe(out, name, type, help);
    buffer_printf(out, "hutch_%s %.15g\n", name, value);
}

static void add_histogram(struct buffer *out, const char *name, const char *help,
                          const struct histogram *from)
{
    describe(out, name, "histogram", help);
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        buffer_printf(out, "hutch_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, (double)bounds_ms[i] / 1000,
                      from->within[i]);
    buffer_printf(out, "hutch_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, from->count);
    buffer_printf(out, "hutch_%s_sum %.6f\n", name, (double)from->sum_us / US_PER_S);
    buffer_printf(out, "hutch_%s_count %" PRIu64 "\n", name, from->count);
}

static void add_counters(struct buffer *out, const struct metrics *metrics)
{
    describe(out, "http_responses_total", "counter", "Responses, by HTTP status; 499 if the client left.");
    for (int code = 0; code < HTTP_STATUS_LIMIT; code++)
        if (metrics->responses[code] > 0)
            buffer_printf(out, "hutch_http_responses_total{code=\"%d\"} %" PRIu64 "\n", code,
                          metrics->responses[code]);
    describe(out, "runs_total", "counter",
             "Runs, calls, snippets and commands, by the status of their result.");
    for (enum status status = 0; status < STATUS_COUNT; status++)
        buffer_printf(out, "hutch_runs_total{status=\"%s\"} %" PRIu64 "\n", status_name(status),
                      metrics->results[status]);
    add_single(out, "faults_total", "counter", "Requests that failed by a fault of a sandbox.",
               (double)metrics->faults);
    add_single(out, "connections_dropped_total", "counter",
               "Connections closed as too slow, or to make room.", (double)metrics->connections_dropped);
    add_single(out, "run_cpu_seconds_total", "counter", "CPU time of guests.",
               (double)metrics->cpu_us / US_PER_S);
}

void metrics_write(struct buffer *out, const struct metrics *metrics)
{
    add_counters(out, metrics);
    add_histogram(out, "queue_seconds", "Time that a run waited for its turn.", &metrics->queue);
    add_histogram(out, "run_seconds", "Wall time of a run.", &metrics->wall);
}

void metrics_write_gauge(struct buffer *out, const char *name, const char *help, size_t value)
{
    add_single(out, name, "gauge", help, (double)value);
}
