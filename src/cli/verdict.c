#include "cli/verdict.h"

#include "options/options.h"

#include <stdio.h>

enum {
    EXIT_TIME_LIMIT = 124,
    EXIT_SIGNAL_BASE = 128,
    EXIT_SPACE_LIMIT = 137
};

int verdict_exit_code(const struct outcome *outcome)
{
    if (outcome->status == STATUS_TIMEOUT || outcome->status == STATUS_CPU_LIMIT)
        return EXIT_TIME_LIMIT;
    if (outcome->status == STATUS_MEMORY_LIMIT || outcome->status == STATUS_OUTPUT_LIMIT)
        return EXIT_SPACE_LIMIT;
    return outcome->signal != OUTCOME_NONE ? EXIT_SIGNAL_BASE + outcome->signal : outcome->exit_code;
}

static void explain_limits(struct record values, struct buffer *lines)
{
    for (struct field value; record_next(&values, &value);) {
        const struct option_spec *spec = option_find(value.name);
        if (spec)
            buffer_printf(lines, "hutch: the program met its %s limit of %s; raise it with --%s\n",
                          spec->name, value.data, spec->flag);
    }
}

static void explain_denials(struct record denied, struct buffer *lines)
{
    for (struct field denial; record_next(&denied, &denial);) {
        if (text_equal(denial.name, "syscall"))
            buffer_printf(lines, "hutch: refused the system call %s\n", denial.data);
        else
            buffer_printf(lines, "hutch: refused the %s %s\n", denial.name, denial.data);
    }
}

void verdict_explain(const struct result *result)
{
    const struct outcome *outcome = &result->outcome;
    const char *exception = record_text(record_of(&result->exception), "type");
    AUTO_BUFFER struct buffer lines = { 0 };
    explain_denials(record_of(&result->denied), &lines);
    explain_limits(record_of(&result->limit_values), &lines);
    if (outcome->truncated && !(outcome->limits_hit & 1U << LIMIT_OUTPUT))
        buffer_add_text(&lines,
                        "hutch: some files were left out: links, special files, or too many or too large\n");
    if (exception && text_equal(exception, "PermissionError") && result->denied.size == 0)
        buffer_add_text(&lines, "hutch: if the sandbox refused a system call, --explain names it\n");
    bool mid_line = result->err.size > 0 && result->err.data[result->err.size - 1] != '\n';
    if (lines.size > 0)
        (void)fprintf(stderr, "%s%s", mid_line ? "\n" : "", buffer_text(&lines));
}
