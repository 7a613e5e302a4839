/* Build with: cc hello.c $(pkg-config --cflags --libs hutch) */
#include <hutch.h>

#include <stdio.h>

static hutch_code run(hutch_sandbox *sandbox, hutch_error *error)
{
    hutch_result *result;
    hutch_job *job = hutch_job_new();
    if (!job)
        return HUTCH_E_SANDBOX;
    hutch_job_set(job, "code", "print(int(input()) * 7)");
    hutch_job_set_stdin(job, "6\n", 2);
    hutch_code code = hutch_run(sandbox, job, &result, error);
    if (code == HUTCH_OK) {
        printf("%s: %s", hutch_result_status(result), hutch_result_output(result, HUTCH_STDOUT, NULL));
        hutch_result_free(result);
    }
    hutch_job_free(job);
    return code;
}

int main(void)
{
    hutch_error error = { HUTCH_E_SANDBOX, "out of memory" };
    hutch_sandbox *sandbox = NULL;
    hutch_options *options = hutch_options_new();
    int failed = !options || hutch_options_set(options, "memory", "64m", &error) ||
                 hutch_sandbox_open(options, &sandbox, &error) || run(sandbox, &error);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    hutch_sandbox_close(sandbox);
    hutch_options_free(options);
    return failed;
}
