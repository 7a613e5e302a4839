#include "server/health.h"

#include "base/clock.h"
#include "server/log.h"
#include "server/submit.h"

#define PROBE_EVERY_US (10 * US_PER_S)
#define RETRY_EVERY_US US_PER_S
#define STALE_AFTER_US (30 * US_PER_S)

static int check_probe(const struct task *task, const struct error *fault, struct error *err)
{
    const struct result *result = &task->result;
    if (fault)
        *err = *fault;
    else if (result->outcome.status != STATUS_OK || !text_equal(buffer_text(&result->out), "42\n"))
        error_set(err, ERROR_UNAVAILABLE, "a trial run ended as \"%s\"; the limits may be too low for Python",
                  status_name(result->outcome.status));
    else
        return 0;
    return -1;
}

static void on_probed(struct task *task, const struct error *fault)
{
    struct server *server = task->tenant->server;
    struct error err;
    bool passed = check_probe(task, fault, &err) == 0;
    bool changed = passed != (server->health.passed_us > 0);
    server->health.probing = false;
    server->health.passed_us = passed ? clock_now_us() : 0;
    if (!server->serving)
        server->health.first_probe_ended(server, passed ? NULL : &err);
    else if (changed && !server->draining)
        log_event(passed ? LEVEL_INFO : LEVEL_ERROR, passed ? "healthy" : "unhealthy", "message",
                  passed ? NULL : err.text);
}

void health_tick(struct server *server)
{
    struct health *health = &server->health;
    uint64_t now_us = clock_now_us();
    uint64_t every_us = health_is_good(server) ? PROBE_EVERY_US : RETRY_EVERY_US;
    if (health->probing || server->draining || (health->probed_us && now_us - health->probed_us < every_us))
        return;
    AUTO_BUFFER struct buffer record = { 0 };
    record_add_text(&record, "code", "print(6 * 7)");
    /* The operator's limits may be tight, and the probe should not fail just because the host is busy. */
    record_add_text(&record, "timeout", "20s");
    record_add_text(&record, "cpu_time", "20s");
    record_add_text(&record, "output", "64k");
    health->probed_us = now_us;
    health->probing = submit_probe(&server->tenants[0], &record, on_probed);
}

bool health_is_good(const struct server *server)
{
    uint64_t passed_us = server->health.passed_us;
    return !server->draining && server->tenants[0].supervisors[0].is_ready && passed_us > 0 &&
           clock_now_us() - passed_us < STALE_AFTER_US;
}
