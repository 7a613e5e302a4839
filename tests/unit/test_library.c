/* libhutch, used only through hutch.h. $HUTCH_PROGRAM names the program that it starts. */
#include <hutch.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define PATIENCE_MS 60000
#define SLEEPER "import time; print('started', flush=True); time.sleep(100)"
#define JOB(...) job_of((const char *const[]){ __VA_ARGS__, NULL })
#define CHECK(call) assert_string_equal((call) == HUTCH_OK ? "" : error.message, "")

static hutch_sandbox *sandbox;
static hutch_session *session;
static hutch_result *result;
static hutch_error error;

static hutch_job *job_of(const char *const *pairs)
{
    hutch_job *job = hutch_job_new();
    assert_non_null(job);
    for (; *pairs; pairs += 2)
        hutch_job_set(job, pairs[0], pairs[1]);
    return job;
}

/* Frees the latest result, and gives the place for the next. */
static hutch_result **next(void)
{
    hutch_result_free(result);
    result = NULL;
    return &result;
}

/* These free the job. */
static hutch_code run_alone(hutch_job *job)
{
    hutch_code code = hutch_run(sandbox, job, next(), &error);
    hutch_job_free(job);
    return code;
}

static hutch_code run(hutch_job *job)
{
    hutch_code code = hutch_session_run(session, job, next(), &error);
    hutch_job_free(job);
    return code;
}

static hutch_code reopen(hutch_job *job)
{
    hutch_session_close(session);
    session = NULL;
    hutch_code code = hutch_session_open(sandbox, job, &session, &error);
    hutch_job_free(job);
    return code;
}

static int start(hutch_job *job)
{
    int pid = 0;
    CHECK(hutch_process_start(session, job, &pid, &error));
    hutch_job_free(job);
    return pid;
}

static const char *output(void)
{
    return hutch_result_output(result, HUTCH_STDOUT, NULL);
}

static void assert_value(const char *code, const char *json)
{
    CHECK(run(JOB("code", code)));
    assert_non_null(hutch_result_value(result));
    assert_string_equal(hutch_result_value(result), json);
}

static void assert_file(const char *path, uint64_t offset, size_t size, const char *bytes,
                        size_t expected_size)
{
    const char *data;
    CHECK(hutch_file_read(session, path, offset, size, next(), &error));
    assert_non_null(hutch_result_file(result, 0, &data, &size));
    assert_int_equal(size, expected_size);
    assert_memory_equal(data, bytes, size);
}

static void a_call_takes_and_gives_json(void **state)
{
    const char *code = "def f(a, *, b): return [a + 1, b[0]]";
    (void)state;
    CHECK(run_alone(
        JOB("code", code, "function", "f", "arguments", "[[18446744073709551616],\n{\"b\": \"x\"}]")));
    assert_string_equal(hutch_result_value(result), "[18446744073709551617,\"x\"]");
    assert_null(hutch_result_error(result, "type"));
    CHECK(run_alone(JOB("code", code, "function", "f")));
    assert_null(hutch_result_value(result));
    assert_string_equal(hutch_result_error(result, "type"), "TypeError");
    assert_int_equal(run_alone(JOB("code", code, "function", "f", "arguments", "[[1")), HUTCH_E_OPTION);
}

static void reply_with(void *json, const char *arguments, hutch_reply *reply)
{
    if (strcmp(json, "silence") != 0)
        hutch_reply_value(reply, strcmp(json, "echo") == 0 ? arguments : json);
}

static void reply_with_error(void *context, const char *arguments, hutch_reply *reply)
{
    (void)context, (void)arguments;
    hutch_reply_error(reply, "KeyError", "no \"such\" key");
}

static void tools_give_values_and_errors(void **state)
{
    hutch_job *job = JOB("code", "print(echo(b'x', k=1), lines(), silent())\n"
                                 "try: broken()\n"
                                 "except ValueError as error: print(error)\n"
                                 "fail()");
    (void)state;
    hutch_job_add_tool(job, "echo", reply_with, "echo");
    hutch_job_add_tool(job, "lines", reply_with, "[\n\t1\n]\n");
    hutch_job_add_tool(job, "silent", reply_with, "silence");
    hutch_job_add_tool(job, "broken", reply_with, "1,\"a\":2");
    hutch_job_add_tool(job, "fail", reply_with_error, NULL);
    CHECK(run_alone(job));
    assert_string_equal(output(), "[[b'x'], {'k': 1}] [1] None\nthe tool's value is not JSON\n");
    assert_string_equal(hutch_result_error(result, "type"), "KeyError");
    assert_non_null(strstr(hutch_result_error(result, "message"), "no \"such\" key"));
}

static void use_own_session(void *context, const char *arguments, hutch_reply *reply)
{
    (void)context, (void)arguments;
    hutch_reply_value(reply, hutch_file_make_dir(session, "d", NULL) == HUTCH_E_OPTION ? "\"refused\"" : "0");
}

static void a_session_keeps_its_variables_files_and_tools(void **state)
{
    hutch_job *job = JOB("env", "N=6");
    (void)state;
    hutch_job_add_file(job, "a", "7", 1);
    hutch_job_add_tool(job, "nested", use_own_session, NULL);
    CHECK(reopen(job));
    CHECK(run(JOB("code", "import os; n = int(os.environ['N']) * int(open('a').read())")));
    assert_value("[n, nested()]", "[42,\"refused\"]");
    CHECK(hutch_file_make_dir(session, "d", &error));
}

static void a_wrong_job_is_refused_and_the_session_goes_on(void **state)
{
    hutch_job *streaming = JOB("code", "1");
    (void)state;
    hutch_job_set_stdin_fd(streaming, 0);
    assert_int_equal(run(streaming), HUTCH_E_OPTION);
    assert_int_equal(run(JOB("code", "1", "timeout", "soon")), HUTCH_E_OPTION);
    assert_int_equal(run(JOB("code", "1", "memory", "64m")), HUTCH_E_OPTION);
    assert_int_equal(run(JOB("command", "true", "code", "1")), HUTCH_E_OPTION);
    assert_int_equal(run(JOB("command", "true", "session", "another")), HUTCH_E_OPTION);
    assert_int_equal(run_alone(JOB("command", "true", "code", "1")), HUTCH_E_OPTION);
    assert_int_equal(run_alone(JOB("code", "1", "cwd", ".")), HUTCH_E_OPTION);
    assert_value("1", "1");
    assert_int_equal(reopen(JOB("code", "1")), HUTCH_E_OPTION);
    assert_int_equal(reopen(JOB("memory", "lots")), HUTCH_E_OPTION);
    assert_null(session);
}

static void interrupt_at_line_end(void *job, hutch_stream stream, const char *data, size_t size)
{
    if (stream == HUTCH_STDOUT && memchr(data, '\n', size))
        hutch_job_interrupt(job);
}

static void cancel_at_line_end(void *job, hutch_stream stream, const char *data, size_t size)
{
    if (stream == HUTCH_STDOUT && memchr(data, '\n', size))
        hutch_job_cancel(job);
}

static hutch_job *with_handler(hutch_job *job, hutch_output_handler *handler)
{
    hutch_job_on_output(job, handler, job);
    return job;
}

static void only_cancelling_a_snippet_ends_the_session(void **state)
{
    (void)state;
    CHECK(run(with_handler(JOB("code", "kept = 1\n" SLEEPER), interrupt_at_line_end)));
    assert_string_equal(hutch_result_error(result, "type"), "KeyboardInterrupt");
    CHECK(run(with_handler(JOB("command", "echo started; sleep 100"), cancel_at_line_end)));
    assert_string_equal(hutch_result_status(result), "cancelled");
    assert_value("kept", "1");
    CHECK(run(with_handler(JOB("code", SLEEPER), cancel_at_line_end)));
    assert_true(hutch_result_session_ended(result));
    for (int i = 0; i < 2; i++)
        assert_int_equal(run(JOB("code", "1")), HUTCH_E_SESSION_ENDED);
    assert_int_equal(run(JOB("command", "true")), HUTCH_E_SESSION_ENDED);
}

static void files_outlast_a_limit(void **state)
{
    (void)state;
    CHECK(reopen(JOB("memory", "64m")));
    CHECK(hutch_file_write(session, "a", "1", 1, &error));
    CHECK(run(JOB("code", "import time; held = b'x' * (128 << 20); time.sleep(30)")));
    assert_string_equal(hutch_result_status(result), "memory_limit");
    assert_int_equal(run(JOB("code", "1")), HUTCH_E_ONLY_FILES_LEFT);
    assert_file("a", 0, HUTCH_TO_END, "1", 1);
}

static void a_command_runs_alone_or_in_a_session(void **state)
{
    hutch_code (*const ways[])(hutch_job *) = { run_alone, run };
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        hutch_job *job = JOB("command", "cat; echo $V; exit 3", "env", "V=b");
        hutch_job_set_stdin(job, "a", 1);
        CHECK(ways[i](job));
        assert_string_equal(output(), "ab\n");
        assert_int_equal(hutch_result_exit_code(result), 3);
        CHECK(ways[i](JOB("arg", "$V", "program", "echo")));
        assert_string_equal(output(), "$V\n");
    }
}

static void *meet_snippet(void *found)
{
    hutch_job *job = hutch_job_new();
    hutch_job_set(job, "command", "touch a; until test -e b; do sleep 0.01; done; printf met");
    hutch_session_run(session, job, found, NULL);
    hutch_job_free(job);
    return NULL;
}

static void threads_share_a_session(void **state)
{
    hutch_result *found = NULL;
    pthread_t reader;
    (void)state;
    CHECK(run(JOB("command", "true")));
    assert_int_equal(pthread_create(&reader, NULL, meet_snippet, &found), 0);
    assert_value("import os, time\nwhile not os.path.exists('a'): time.sleep(0.01)\nos.mkdir('b'); 1", "1");
    pthread_join(reader, NULL);
    assert_non_null(found);
    assert_string_equal(hutch_result_output(found, HUTCH_STDOUT, NULL), "met");
    hutch_result_free(found);
}

static void a_background_process_is_written_to_read_and_signalled(void **state)
{
    int cat = start(JOB("command", "cat; exit 3")), sleeper = start(JOB("program", "sleep", "arg", "100"));
    (void)state;
    CHECK(hutch_process_write(session, cat, "hi", 2, &error));
    CHECK(hutch_process_read(session, cat, PATIENCE_MS, next(), &error));
    assert_string_equal(output(), "hi");
    assert_true(hutch_result_exit_code(result) == -1 && hutch_result_signal(result) == -1);
    CHECK(hutch_process_write(session, cat, NULL, 0, &error));
    CHECK(hutch_process_wait(session, cat, PATIENCE_MS, next(), &error));
    assert_int_equal(hutch_result_exit_code(result), 3);
    CHECK(hutch_process_list(session, next(), &error));
    assert_non_null(strstr(hutch_result_value(result), "sleep 100"));
    CHECK(hutch_process_signal(session, sleeper, SIGKILL, &error));
    CHECK(hutch_process_wait(session, sleeper, 0, next(), &error));
    assert_int_equal(hutch_result_signal(result), SIGKILL);
    assert_int_equal(hutch_process_signal(session, 99999, 0, NULL), HUTCH_E_NO_SUCH_PROCESS);
    assert_int_equal(hutch_process_wait(session, cat, PATIENCE_MS + 1, next(), NULL), HUTCH_E_OPTION);
}

static void skip_without_namespaces(void)
{
    CHECK(run(JOB("code", "")));
    if (strstr(hutch_result_json(result), "\"isolation\":\"landlock\""))
        skip();
}

static void a_checkpoint_is_rolled_back_to_and_started_from(void **state)
{
    hutch_checkpoint point;
    (void)state;
    skip_without_namespaces();
    assert_value("g = iter(range(9)); next(g)", "0");
    CHECK(hutch_session_checkpoint(session, &point, &error));
    assert_value("import socket; s = socket.socket(); next(g)", "1");
    assert_int_equal(hutch_session_checkpoint(session, &point, &error), HUTCH_E_CHECKPOINT);
    CHECK(hutch_session_rollback(session, &point, &error));
    CHECK(run(JOB("code", "next(g); import os; os.abort()", "atomic", "true")));
    assert_true(hutch_result_rolled_back(result));
    assert_value("next(g)", "1");
    CHECK(reopen(JOB("checkpoint", point.id)));
    CHECK(hutch_checkpoint_close(sandbox, &point, &error));
    assert_int_equal(hutch_session_rollback(session, &point, &error), HUTCH_E_NO_SUCH_CHECKPOINT);
    assert_value("next(g)", "1");
}

static void a_port_carries_bytes_both_ways(void **state)
{
    int connection, ended;
    (void)state;
    skip_without_namespaces();
    CHECK(
        run(JOB("code", "import socket; s = socket.socket(); s.bind(('127.0.0.1', 0)); s.getsockname()[1]")));
    int port = (int)strtol(hutch_result_value(result), NULL, 10);
    assert_int_equal(hutch_port_connect(session, port, &connection, NULL), HUTCH_E_CONNECTION_REFUSED);
    CHECK(run(JOB("code", "s.listen()")));
    CHECK(hutch_port_connect(session, port, &connection, &error));
    CHECK(hutch_port_write(session, connection, "hi", 2, &error));
    CHECK(hutch_port_write(session, connection, NULL, 0, &error));
    assert_value("c = s.accept()[0]; c.send(c.recv(9, socket.MSG_WAITALL).upper())", "2");
    CHECK(hutch_port_read(session, connection, PATIENCE_MS, next(), &ended, &error));
    assert_true(strcmp(output(), "HI") == 0 && !ended);
    CHECK(run(JOB("code", "c.close()")));
    CHECK(hutch_port_read(session, connection, PATIENCE_MS, next(), &ended, &error));
    assert_true(ended);
    CHECK(hutch_port_close(session, connection, &error));
    assert_int_equal(hutch_port_close(session, connection, NULL), HUTCH_E_OPTION);
}

static void each_file_operation_and_its_errors(void **state)
{
    (void)state;
    CHECK(hutch_file_write(session, "a", "\xff\0", 2, &error));
    CHECK(hutch_file_append(session, "a", "xyz", 3, &error));
    CHECK(hutch_file_make_dir(session, "d/e", &error));
    CHECK(hutch_file_rename(session, "a", "d/e/b", &error));
    assert_file("d/e/b", 0, HUTCH_TO_END, "\xff\0xyz", 5);
    assert_file("d/e/b", 1, 2, "\0x", 2);
    CHECK(hutch_file_list(session, "d", next(), &error));
    assert_string_equal(hutch_result_file(result, 0, NULL, NULL), "e/b");
    CHECK(hutch_file_stat(session, "d/e/b", next(), &error));
    assert_non_null(strstr(hutch_result_value(result), "\"size\":5"));
    CHECK(hutch_file_list_dir(session, "d", next(), &error));
    assert_non_null(strstr(hutch_result_value(result), "\"kind\":\"folder\""));
    assert_int_equal(hutch_file_make_dir(session, "d/e/b", NULL), HUTCH_E_FILE_EXISTS);
    assert_int_equal(hutch_file_read(session, "d", 0, 1, next(), NULL), HUTCH_E_IS_A_FOLDER);
    assert_int_equal(hutch_file_list_dir(session, "d/e/b", next(), NULL), HUTCH_E_NOT_A_FOLDER);
    assert_int_equal(hutch_file_remove(session, "d", 0, NULL), HUTCH_E_OPTION);
    CHECK(hutch_file_remove(session, "d", 1, &error));
    assert_int_equal(hutch_file_stat(session, "d", next(), NULL), HUTCH_E_NO_SUCH_FILE);
}

static void changes_to_an_overlay_are_listed(void **state)
{
    char folder[] = "/tmp/hutch-overlay-XXXXXX", setting[64];
    hutch_options *options;
    hutch_sandbox *overlaid;
    (void)state;
    skip_without_namespaces();
    assert_non_null(mkdtemp(folder));
    assert_true(snprintf(setting, sizeof setting, "%s:/workspace", folder) > 0);
    CHECK(hutch_options_set(options = hutch_options_new(), "overlays", setting, &error));
    CHECK(hutch_sandbox_open(options, &overlaid, &error));
    hutch_options_free(options);
    hutch_session_close(session);
    CHECK(hutch_session_open(overlaid, NULL, &session, &error));
    CHECK(hutch_file_write(session, "a", "hi", 2, &error));
    CHECK(hutch_file_changes(session, NULL, 0, next(), &error));
    assert_string_equal(
        hutch_result_value(result),
        "{\"changes\":[{\"kind\":\"added\",\"overlay\":\"/workspace\",\"path\":\"a\",\"old\":null,"
        "\"new\":{\"kind\":\"file\",\"mode\":420,\"data_base64\":\"aGk=\"}}]}");
    CHECK(reopen(NULL));
    hutch_sandbox_close(overlaid);
    assert_int_equal(rmdir(folder), 0);
}

static int open_session(void **state)
{
    (void)state;
    return (int)hutch_session_open(sandbox, NULL, &session, NULL);
}

static int close_session(void **state)
{
    (void)state;
    next();
    hutch_session_close(session);
    session = NULL;
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_session, close_session)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_call_takes_and_gives_json),
        TEST(tools_give_values_and_errors),
        TEST(a_session_keeps_its_variables_files_and_tools),
        TEST(a_wrong_job_is_refused_and_the_session_goes_on),
        TEST(only_cancelling_a_snippet_ends_the_session),
        TEST(files_outlast_a_limit),
        TEST(a_command_runs_alone_or_in_a_session),
        TEST(threads_share_a_session),
        TEST(a_background_process_is_written_to_read_and_signalled),
        TEST(a_port_carries_bytes_both_ways),
        TEST(each_file_operation_and_its_errors),
        TEST(a_checkpoint_is_rolled_back_to_and_started_from),
        TEST(changes_to_an_overlay_are_listed),
    };
    hutch_options *options = hutch_options_new();
    int failed = !options || hutch_options_set(options, "timeout", "2m", &error) ||
                 hutch_sandbox_open(options, &sandbox, &error);
    if (failed)
        (void)fprintf(stderr, "%s\n", error.message);
    else
        failed = cmocka_run_group_tests(tests, NULL, NULL);
    hutch_sandbox_close(sandbox);
    hutch_options_free(options);
    return failed;
}
