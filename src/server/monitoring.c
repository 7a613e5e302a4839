/* The routes for load balancers and Prometheus. */
#include "server/handlers.h"
#include "server/health.h"
#include "server/reply.h"

/* This route needs no key, so the cause of a failure is only in the log. */
void monitoring_health(const struct call *call)
{
    const struct server *server = call->client->server;
    if (health_is_good(server))
        reply_text(call->client, 200, "{\"status\":\"ok\"}");
    else
        reply_text(call->client, 503,
                   server->draining ? "{\"status\":\"draining\"}" : "{\"status\":\"failing\"}");
}

void monitoring_metrics(const struct call *call)
{
    const struct server *server = call->client->server;
    AUTO_BUFFER struct buffer out = { 0 };
    size_t sessions = 0, sandboxes = 0, operations = 0;
    for (size_t i = 0; i < server->tenant_count; i++) {
        sessions += server->tenants[i].session_count - tenant_count_ended(&server->tenants[i]);
        operations += server->tenants[i].concurrent_count;
        for (size_t j = 0; j < server->config->supervisor_count; j++)
            sandboxes += server->tenants[i].supervisors[j].is_ready;
    }
    metrics_write(&out, &server->metrics);
    metrics_write_gauge(&out, "healthy", "1 if /healthz would answer 200.", health_is_good(server));
    metrics_write_gauge(&out, "concurrency", "Runs allowed at once.", server->queue.slots);
    metrics_write_gauge(&out, "running", "Runs in progress.", server->queue.slots_taken);
    metrics_write_gauge(&out, "queued", "Requests that wait their turn.", server->queue.waiting_count);
    metrics_write_gauge(&out, "sessions", "Live sessions, and runs that have tools.", sessions);
    metrics_write_gauge(&out, "operations", "Sessions' commands, and process and port requests, in progress.",
                        operations);
    metrics_write_gauge(&out, "sandboxes", "Tenants' Sandboxes that are up.", sandboxes);
    metrics_write_gauge(&out, "connections", "Open connections.", server->connection_count);
    response_send(call->client, 200, "text/plain; version=0.0.4; charset=utf-8", &out);
}
