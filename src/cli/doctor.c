/* `hutch doctor`: tries each layer in a real run, and says how to mend those that do not work. */
#include "base/cleanup.h"
#include "base/process.h"
#include "cli/commands.h"
#include "cli/probes.h"
#include "client/client.h"
#include "untrusted/option_text.h"
#include "untrusted/record.h"
#include "untrusted/text.h"

const struct flag doctor_flags[] = {
    { "json", 0, NULL, "print the findings as JSON" },
    { NULL },
};

struct report {
    bool as_json, in_colour, healthy;
    struct buffer json, notices;
};

static void add_json(struct buffer *json, const struct probe *probe, const char *fix)
{
    buffer_printf(json, "%s{\"name\":\"%s\",\"ok\":%s,\"required\":%s,\"detail\":\"%s\",\"fix\":",
                  json->size ? "," : "", probe->name, fix ? "false" : "true",
                  probe->required ? "true" : "false", probe->shows);
    if (fix)
        text_add_json(json, fix, strlen(fix));
    buffer_add_text(json, fix ? "}" : "null}");
}

/* `fix` is NULL if it works. */
static void add_finding(struct report *report, const struct probe *probe, const char *fix)
{
    const char *word = !fix ? "ok" : probe->required ? "FAILED" : "off";
    const char *colour = !fix ? "\033[32m" : probe->required ? "\033[31m" : "\033[33m";
    report->healthy &= !fix || !probe->required;
    if (report->as_json)
        add_json(&report->json, probe, fix);
    else
        printf("%s%-6s%s  %-18s %s\n", report->in_colour ? colour : "", word,
               report->in_colour ? "\033[0m" : "", probe->name, fix ? fix : probe->shows);
    (void)fflush(stdout);
}

static int try_probe(hutch_sandbox *sandbox, struct probe *probe, struct error *err)
{
    hutch_job *job = hutch_job_new();
    hutch_result *result = NULL;
    if (!job)
        return error_no_memory(err);
    probe_describe(probe, job);
    int verdict = client_run(sandbox, job, &result, err);
    if (verdict == 0 && !text_equal(hutch_result_status(result), probe->status ? probe->status : "ok"))
        verdict = error_set(err, ERROR_UNAVAILABLE, "%s",
                            probe->fix ? probe->fix : "the probe got through; please report this");
    const char *json = verdict == 0 && probe->caveat[0] ? hutch_result_json(result) : NULL;
    if (json && strstr(json, probe->caveat[0]))
        probe->shows = probe->caveat[1];
    hutch_result_free(result);
    hutch_job_free(job);
    return verdict;
}

/* Tries `probe` in a Sandbox of its own, which has one more option than the user gave. */
static int try_alone(const struct options *given, struct probe *probe, struct error *err)
{
    AUTO_OPTIONS struct options options = { 0 };
    AUTO_BUFFER struct buffer record = { 0 };
    hutch_sandbox *sandbox;
    options_save(given, &record);
    if (options_load(&options, record_of(&record), err) < 0 ||
        options_set(&options, probe->sandbox_option[0], probe->sandbox_option[1], err) < 0 ||
        (text_equal(probe->sandbox_option[0], "isolation") &&
         options_set(&options, "monitor", probe->monitor ? probe->monitor : "qemu", err) < 0) ||
        client_open(&options, &(struct launcher){ .program = PROCESS_SELF }, true, &sandbox, err) < 0)
        return -1;
    int verdict = try_probe(sandbox, probe, err);
    hutch_sandbox_close(sandbox);
    return verdict;
}

static void add_notices(struct report *report, struct record ready)
{
    for (struct field notice; record_find(&ready, "notice", &notice);) {
        buffer_add_text(&report->notices, report->notices.size ? "," : "");
        text_add_json(&report->notices, notice.data, notice.size);
        if (!report->as_json)
            printf("note    %s\n", notice.data);
    }
}

static bool has_namespaces(const hutch_sandbox *sandbox)
{
    AUTO_STRINGS struct strings layers = { 0 };
    record_texts(record_of(&sandbox->ready), "layer", &layers);
    return layers.failed || strings_has(&layers, "user_namespace");
}

static void examine(const struct options *options, struct report *report)
{
    hutch_sandbox *sandbox = NULL;
    struct error err;
    bool opened =
        client_open(options, &(struct launcher){ .program = PROCESS_SELF }, false, &sandbox, &err) == 0;
    for (const struct probe *listed = probes; listed->name; listed++) {
        struct probe found = *listed, *probe = &found;
        int verdict = -1;
        bool is_left_out = opened && probe->needs_namespaces && !has_namespaces(sandbox);
        probe->required &= !is_left_out;
        if (is_left_out)
            error_set(&err, ERROR_UNAVAILABLE, "landlock isolation does without it");
        else if (probe->sandbox_option[0])
            verdict = try_alone(options, probe, &err);
        else if (opened)
            verdict = try_probe(sandbox, probe, &err);
        else if (listed != probes)
            error_set(&err, ERROR_UNAVAILABLE, "not tried, since no sandbox starts");
        add_finding(report, probe, verdict < 0 ? err.text : NULL);
    }
    if (opened)
        add_notices(report, record_of(&sandbox->ready));
    hutch_sandbox_close(sandbox);
}

int doctor_main(int argc, char **argv)
{
    AUTO_OPTIONS struct options options = { 0 };
    struct flag_reader reader = { .arguments = argv + 1, .own = doctor_flags, .options = &options };
    struct report report = { .in_colour = isatty(STDOUT_FILENO) && !getenv("NO_COLOR"), .healthy = true };
    struct error err;
    int flag;
    (void)argc;
    while ((flag = flags_next(&reader, &err)) >= 0)
        report.as_json = true;
    if (flag == FLAGS_HELP) {
        printf("usage: hutch doctor [OPTIONS]\n\nTry each layer of the boundary, and each isolation tier, in "
               "a real "
               "run.\nIt exits 1 if the default isolation does not work here.\n\nOptions:\n");
        flags_print_help(doctor_flags, true);
        return 0;
    }
    if (flag == FLAGS_END && *reader.arguments)
        flag = error_set(&err, ERROR_OPTION, "doctor takes no argument such as \"%.80s\"", *reader.arguments);
    if (flag != FLAGS_END)
        return flags_report(&err);
    examine(&options, &report);
    if (report.as_json)
        printf("{\"ok\":%s,\"checks\":[%s],\"notices\":[%s]}\n", report.healthy ? "true" : "false",
               buffer_text(&report.json), buffer_text(&report.notices));
    buffer_free(&report.json);
    buffer_free(&report.notices);
    return report.healthy ? 0 : 1;
}
