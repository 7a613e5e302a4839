#include "server/tenant.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    BODIES_HELD = 4,
    LEAST_HELD_BYTES = 16 * 1024 * 1024
};

bool tenant_init(struct tenant *tenant, struct server *server, const char *name)
{
    *tenant = (struct tenant){ .server = server, .name = name };
    queue_add_group(&server->queue, &tenant->queued);
    TAILQ_INIT(&tenant->sent);
    TAILQ_INIT(&tenant->sessions);
    tenant->supervisors = calloc(server->config->supervisor_count, sizeof *tenant->supervisors);
    for (size_t i = 0; tenant->supervisors && i < server->config->supervisor_count; i++)
        tenant->supervisors[i].tenant = tenant;
    return tenant->supervisors != NULL;
}

void tenant_free(struct tenant *tenant)
{
    for (size_t i = 0; tenant->supervisors && i < tenant->server->config->supervisor_count; i++)
        buffer_free(&tenant->supervisors[i].ready);
    free(tenant->supervisors);
}

size_t tenant_max_bytes(const struct tenant *tenant)
{
    size_t bytes = BODIES_HELD * tenant->server->config->max_body_bytes;
    return bytes > LEAST_HELD_BYTES ? bytes : LEAST_HELD_BYTES;
}

void token_make(char token[TOKEN_BYTES])
{
    uint64_t bits[2];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits) /* the kernel always fills a request this small */
        abort();
    text_format(token, TOKEN_BYTES, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

struct session *session_new(struct tenant *tenant, uint32_t job)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    token_make(session->id);
    session->job = job;
    TAILQ_INSERT_TAIL(&tenant->sessions, session, in_tenant);
    tenant->session_count++;
    return session;
}

struct session *session_find(struct tenant *tenant, const char *id)
{
    struct session *session;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        if (text_equal(session->id, id))
            break;
    return session;
}

struct session *session_find_ended(const struct tenant *tenant)
{
    struct session *session;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        if (session->has_ended)
            break;
    return session;
}

size_t tenant_count_ended(const struct tenant *tenant)
{
    const struct session *session;
    size_t count = 0;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        count += session->has_ended;
    return count;
}

struct session *session_of_job(struct tenant *tenant, uint32_t job)
{
    struct session *session;
    TAILQ_FOREACH (session, &tenant->sessions, in_tenant)
        if (session->job == job)
            break;
    return session;
}

void tenant_send(struct tenant *tenant, uint32_t job, enum message type, const struct buffer *message)
{
    struct link *link = supervisor_of_job(tenant, job)->link;
    if (!link)
        return; /* its jobs are being failed */
    link_put(link, job, type, message ? message->data : NULL, message ? message->size : 0);
    link_flush(link);
}

/* It goes under a number that no job has. */
void tenant_forget_checkpoint(struct tenant *tenant, size_t supervisor, const char *name)
{
    AUTO_BUFFER struct buffer message = { 0 };
    record_add_text(&message, "checkpoint", name);
    tenant_send(tenant, (uint32_t)supervisor << JOB_SUPERVISOR_SHIFT, MSG_FORGET, &message);
}
