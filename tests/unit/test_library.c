/* The public C interface, as a threaded host uses it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <agent_sandbox.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 16, RUNS_EACH = 4 };

typedef struct {
    const asb_policy *policy;
    asb_sandbox *sandbox; /* NULL: a fresh one for each run */
    int number, right;
} worker;

static int load_policy(void **state)
{
    asb_policy *policy;
    if (asb_policy_new("agent", &policy, NULL) < 0)
        return -1;
    *state = policy;
    return asb_policy_set(policy, "timeout", "120", NULL);
}

static int free_policy(void **state)
{
    asb_policy_free(*state);
    return 0;
}

/* Whether `cat` gives this text back, in `sandbox` or else in a fresh one. */
static bool echoes(const asb_policy *policy, asb_sandbox *sandbox, const char *text)
{
    asb_job *job = NULL;
    asb_result *result = NULL;
    asb_error err;
    int r = asb_job_new(&job, &err);
    if (r == 0)
        r = asb_job_set_argv(job, (const char *[]){ "cat", NULL }, &err);
    if (r == 0)
        r = asb_job_set_stdin(job, text, strlen(text), &err);
    if (r == 0)
        r = sandbox ? asb_sandbox_exec(sandbox, job, &result, &err)
                    : asb_run(policy, job, &result, &err);
    if (r < 0)
        fprintf(stderr, "%s\n", err.message);
    bool right = r == 0 && asb_result_status(result) == ASB_STATUS_OK &&
                 strcmp(asb_result_output(result, ASB_STDOUT, NULL), text) == 0;
    asb_result_free(result);
    asb_job_free(job);
    return right;
}

static void *work(void *userdata)
{
    worker *self = userdata;
    for (int run = 0; run < RUNS_EACH; run++) {
        char text[32];
        snprintf(text, sizeof text, "thread %d, run %d", self->number, run);
        self->right += echoes(self->policy, self->sandbox, text);
    }
    return NULL;
}

static void run_workers(const asb_policy *policy, asb_sandbox *sandbox)
{
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){ policy, sandbox, i };
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    int right = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        right += workers[i].right;
    }
    assert_int_equal(right, THREADS * RUNS_EACH);
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void many_threads_get_their_own_output_and_leak_nothing(void **state)
{
    int before = open_descriptors();
    run_workers(*state, NULL);
    assert_int_equal(open_descriptors(), before);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void many_threads_share_one_sandbox(void **state)
{
    asb_sandbox *sandbox;
    assert_int_equal(asb_sandbox_open(*state, &sandbox, NULL), 0);
    run_workers(NULL, sandbox);
    asb_sandbox_close(sandbox);
}

static void *open_and_write(void *policy)
{
    asb_sandbox *sandbox = NULL;
    if (asb_sandbox_open(policy, &sandbox, NULL) == 0)
        asb_sandbox_put(sandbox, "note", "kept", 4, 0644, NULL);
    return sandbox;
}

static void a_sandbox_outlives_the_thread_that_opened_it(void **state)
{
    pthread_t thread;
    void *sandbox;
    assert_int_equal(pthread_create(&thread, NULL, open_and_write, *state), 0);
    pthread_join(thread, &sandbox);
    assert_non_null(sandbox);
    assert_true(echoes(NULL, sandbox, "alive"));

    void *data;
    size_t size;
    assert_int_equal(asb_sandbox_get(sandbox, "note", &data, &size, NULL), 0);
    assert_string_equal(data, "kept");
    free(data);
    asb_sandbox_close(sandbox);
}

static void cancel_on_output(void *fd, asb_stream stream, const void *data, size_t size)
{
    (void)stream, (void)data, (void)size;
    eventfd_write(*(int *)fd, 1);
}

static void a_descriptor_cancels_a_run(void **state)
{
    static const char script[] = "echo up; sleep 600";
    int fd = eventfd(0, EFD_CLOEXEC);
    asb_job *job;
    asb_result *result;
    asb_error err;
    assert_int_equal(asb_job_new(&job, NULL), 0);
    assert_int_equal(asb_job_set_code(job, "sh", script, strlen(script), NULL), 0);
    asb_job_on_output(job, cancel_on_output, &fd);
    asb_job_set_cancel_fd(job, fd);
    assert_int_equal(asb_run(*state, job, &result, &err), -ECANCELED);
    assert_int_equal(err.kind, ASB_ERROR_CANCELLED);
    asb_job_free(job);
    close(fd);
}

static void a_host_that_ignores_sigchld_still_gets_results(void **state)
{
    signal(SIGCHLD, SIG_IGN);
    bool right = echoes(*state, NULL, "reaped by nobody");
    assert_ptr_equal(signal(SIGCHLD, SIG_DFL), SIG_IGN);
    assert_true(right);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_threads_get_their_own_output_and_leak_nothing),
        cmocka_unit_test(many_threads_share_one_sandbox),
        cmocka_unit_test(a_sandbox_outlives_the_thread_that_opened_it),
        cmocka_unit_test(a_descriptor_cancels_a_run),
        cmocka_unit_test(a_host_that_ignores_sigchld_still_gets_results),
    };
    return cmocka_run_group_tests(tests, load_policy, free_policy);
}
