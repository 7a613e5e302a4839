#include "server/log.h"

#include "base/clock.h"
#include "base/files.h"
#include "server/problem.h"

#include <unistd.h>

static void begin(struct buffer *line, enum level level, const char *event)
{
    static const char *const levels[] = { "info", "warning", "error" };
    struct timespec now;
    struct tm parts;
    char stamp[32] = "";
    clock_gettime(CLOCK_REALTIME, &now);
    if (gmtime_r(&now.tv_sec, &parts))
        (void)strftime(stamp, sizeof stamp, "%FT%T", &parts);
    buffer_printf(line, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"event\":\"%s\"", stamp,
                  now.tv_nsec / 1000000, levels[level], event);
}

static void add_text(struct buffer *line, const char *name, const char *text)
{
    if (!name || !text)
        return;
    buffer_add_text(line, ",");
    json_add_member(line, name, text);
}

static void add_time(struct buffer *line, const char *name, uint64_t span_us)
{
    buffer_printf(line, ",\"%s\":%.3f", name, (double)span_us / US_PER_MS);
}

static void end(struct buffer *line)
{
    buffer_add_text(line, "}\n");
    if (!line->failed)
        file_write_all(STDERR_FILENO, line->data, line->size);
}

void log_event(enum level level, const char *event, const char *name, const char *text)
{
    AUTO_BUFFER struct buffer line = { 0 };
    begin(&line, level, event);
    add_text(&line, name, text);
    end(&line);
}

void log_request(const struct request_log *log, int status)
{
    AUTO_BUFFER struct buffer line = { 0 };
    begin(&line, status >= 500 ? LEVEL_ERROR : LEVEL_INFO, "request");
    add_text(&line, "tenant", log->tenant);
    add_text(&line, "method", log->method);
    add_text(&line, "route", log->route);
    buffer_printf(&line, ",\"status\":%d", status);
    add_time(&line, "duration_ms", clock_now_us() - log->started_us);
    add_text(&line, "error", log->problem);
    add_text(&line, "result", log->result);
    if (log->result) {
        add_time(&line, "queue_ms", log->queue_us);
        add_time(&line, "wall_ms", log->wall_us);
        add_time(&line, "cpu_ms", log->cpu_us);
    }
    end(&line);
}
