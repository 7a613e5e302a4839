#include "supervisor/limit_values.h"

#include "options/quantity.h"
#include "supervisor/sandbox.h"
#include "untrusted/record.h"

static uint64_t value_of(const struct job *job, const struct option_spec *spec)
{
    const struct holding caps = totals_caps(&job->sandbox->totals, &job->limits);
    if (text_equal(spec->name, limit_name(LIMIT_TOTAL_MEMORY)))
        return caps.memory_bytes;
    if (text_equal(spec->name, limit_name(LIMIT_TOTAL_PROCESSES)))
        return caps.processes;
    return option_is_limit(spec) ? limits_get(&job->request.limits, spec)
                                 : options_number(&job->sandbox->options, spec);
}

/* With no `cpu_time`, a guest meets that limit only by taking more than its share. */
static void add_value(const struct job *job, enum limit limit, struct buffer *record)
{
    bool is_share = limit == LIMIT_CPU_TIME && job->request.limits.cpu_time_us == 0;
    const struct option_spec *spec = option_find(is_share ? "cpus" : limit_name(limit));
    char text[QUANTITY_TEXT_BYTES];
    quantity_format(spec->type, value_of(job, spec), text);
    record_add_text(record, spec->name, text);
}

/* The supervisor on the host speaks for an agent, whose figures it would not trust. */
void limit_values_send(struct job *job, uint32_t limits_hit)
{
    AUTO_BUFFER struct buffer record = { 0 };
    if (limits_hit == 0 || record_text(sandbox_open_request(job->sandbox), "_agent"))
        return;
    for (unsigned limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits_hit & 1U << limit)
            add_value(job, limit, &record);
    if (!record.failed)
        link_put(job->client, job->id, MSG_LIMIT_VALUES, record.data, record.size);
}
