/* Build with: cc session.c $(pkg-config --cflags --libs hutch) */
#include <hutch.h>

#include <stdio.h>

static void price(void *context, const char *arguments, hutch_reply *reply)
{
    (void)context;
    printf("the guest asks: %s\n", arguments);
    hutch_reply_value(reply, "7");
}

static hutch_code open_session(hutch_sandbox *sandbox, hutch_session **session, hutch_error *error)
{
    hutch_job *job = hutch_job_new();
    if (!job)
        return HUTCH_E_SANDBOX;
    hutch_job_add_tool(job, "price", price, NULL);
    hutch_code code = hutch_session_open(sandbox, job, session, error);
    hutch_job_free(job);
    return code;
}

/* `kind` is "code" for a snippet, or "command". */
static hutch_code run(hutch_session *session, const char *kind, const char *text, hutch_error *error)
{
    hutch_result *result;
    hutch_job *job = hutch_job_new();
    if (!job)
        return HUTCH_E_SANDBOX;
    hutch_job_set(job, kind, text);
    hutch_code code = hutch_session_run(session, job, &result, error);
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
    hutch_session *session = NULL;
    int failed = hutch_sandbox_open(NULL, &sandbox, &error) || open_session(sandbox, &session, &error) ||
                 hutch_file_write(session, "order", "6 eggs\n", 7, &error) ||
                 run(session, "command", "cut -d ' ' -f 1 order | tee count", &error) ||
                 run(session, "code", "print(int(open('count').read()) * price('egg'))", &error);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    hutch_session_close(session);
    hutch_sandbox_close(sandbox);
    return failed;
}
