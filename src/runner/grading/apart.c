/*
 * Grading with an entry point. The test runs in one sandbox and the code in another, and each one's
 * stdout is the other's stdin. The verdict is the report of the test's sandbox, which holds nothing
 * of the candidate's: not its code, its files or its variables.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "core/policy/json.h"
#include "runner/grading/harness.h"
#include "runner/grading/steps.h"

/* The test outlasts the code by this, so that the code's own deadline is the one that is reported.
 */
enum { OUTLAST_MS = 5000 };

typedef struct pair pair;

typedef struct {
    pair *pair;
    asb_harness harness;
    int socket_fd;
    int status;
    asb_error error;
    asb_result *result;
} side;

struct pair {
    const asb_grader *grader;
    side tests, code;
    uint64_t patience_ms;
    bool called, has_thread;
    pthread_t thread;
};

static void run_side(side *s)
{
    s->status = asb_harness_run(s->pair->grader, &s->harness, &s->result, &s->error);
    shutdown(s->socket_fd, SHUT_RDWR); /* the other side's input ends, and so do its sends */
}

static void *run_code(void *userdata)
{
    run_side(userdata);
    return NULL;
}

/* Code that talks out of turn can block both sides here, so the wait is bounded. */
static void relay(void *userdata, asb_stream stream, const void *data, size_t size)
{
    (void)stream;
    side *s = userdata;
    struct pollfd fds[] = { { s->socket_fd, POLLOUT, 0 },
                            { s->harness.job.cancel_fd, POLLIN | POLLRDHUP, 0 } };
    for (const char *at = data, *end = at + size; at < end;) {
        ssize_t sent = send(s->socket_fd, at, (size_t)(end - at), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            at += sent;
            continue;
        }
        if (errno != EAGAIN)
            return;
        if (poll(fds, ASB_COUNT(fds), (int)s->pair->patience_ms) == 0 || fds[1].revents)
            shutdown(s->socket_fd, SHUT_RDWR);
    }
}

/* The code starts at the first call, so that the test's start is not on its clock. */
static void relay_call(void *userdata, asb_stream stream, const void *data, size_t size)
{
    side *tests = userdata;
    pair *p = tests->pair;
    if (!ASB_TAKE(p->called, true)) {
        int r = pthread_create(&p->thread, NULL, run_code, &p->code);
        p->has_thread = r == 0;
        if (r != 0) {
            p->code.status =
                asb_fail_errno(&p->code.error, -r, "cannot start a thread for the code");
            shutdown(p->code.socket_fd, SHUT_RDWR);
        }
    }
    relay(tests, stream, data, size);
}

static void pair_free(pair *p)
{
    asb_closep(&p->tests.socket_fd);
    asb_closep(&p->code.socket_fd);
    asb_result_free(p->tests.result);
    asb_result_free(p->code.result);
}

static int run_pair(pair *p, asb_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return asb_fail_errno(err, -errno, "cannot connect the test to the code");
    side *const sides[] = { &p->tests, &p->code };
    for (size_t i = 0; i < ASB_COUNT(sides); i++) {
        sides[i]->pair = p;
        sides[i]->harness.userdata = sides[i];
        sides[i]->harness.job.stdin_fd = sides[i]->socket_fd = ends[i];
    }
    run_side(&p->tests);
    if (p->has_thread)
        pthread_join(p->thread, NULL);
    for (size_t i = 0; i < ASB_COUNT(sides); i++)
        if (sides[i]->status < 0)
            return asb_error_copy(err, &sides[i]->error);
    return 0;
}

/* The code's own reports count for nothing, but that it started: that comes before it can act. */
static void judge(const pair *p, asb_result *result)
{
    const asb_result *tests = p->tests.result;
    asb_verdict of_code = asb_verdict_of_limits(result), of_tests = asb_verdict_of_limits(tests);
    if (result != tests && of_tests == ASB_VERDICT_ERROR)
        asb_verdict_blame_us(result, NULL, "the test's sandbox failed: %s", tests->error ?: "?");
    else if (result == tests && of_tests != ASB_VERDICT_NONE && of_tests != ASB_VERDICT_ERROR)
        asb_verdict_blame_us(result, NULL, "the test reached a limit before it called the code");
    else if (of_code != ASB_VERDICT_NONE)
        result->verdict = of_code;
    else if (of_tests != ASB_VERDICT_NONE) /* a reply can be made to cost the test dear */
        result->verdict = of_tests;
    else if (result != tests && p->code.harness.report == ASB_REPORT_NONE)
        asb_harness_conclude(ASB_REPORT_NONE, result);
    else
        asb_harness_conclude(p->tests.harness.report, result);
}

/* The result is the code's, with what the test printed after its own stderr. */
static int conclude(pair *p, bool is_case, asb_result **ret, asb_error *err)
{
    side *shown = p->code.result ? &p->code : &p->tests;
    asb_result *result = shown->result;
    judge(p, result);
    if (shown == &p->code)
        asb_buf_add(&result->errors, p->tests.result->errors.data, p->tests.result->errors.size);
    if (result->errors.failed)
        return asb_no_memory(err);

    /* As in one process: an exception is an exit with 1, and a case's wrong answer is not. */
    bool raised = result->verdict != ASB_VERDICT_PASSED &&
                  result->verdict != ASB_VERDICT_INCOMPLETE &&
                  !(is_case && result->verdict == ASB_VERDICT_WRONG_ANSWER);
    if (raised && result->status == ASB_STATUS_OK) {
        result->status = ASB_STATUS_EXITED;
        result->exit_code = 1;
    }
    *ret = ASB_TAKE(shown->result, NULL);
    return 0;
}

static asb_harness_field field_of(const char *name, const asb_buf *text)
{
    return (asb_harness_field){ name, text->data, text->size };
}

int asb_grade_apart(const asb_grader *grader, const asb_policy *policy, const asb_job *job,
                    const asb_job_case *call, asb_result **ret, asb_error *err)
{
    json_auto_t *number = json_real(job->tolerance);
    ASB_AUTO_FREE char *tolerance = json_dumps(number, JSON_ENCODE_ANY);
    if (!tolerance)
        return asb_no_memory(err);
    const asb_harness_field for_tests[] = {
        { "entry_point", job->entry_point, strlen(job->entry_point) },
        { "tolerance", tolerance, strlen(tolerance) },
        field_of("helpers", &job->helpers),
        call ? field_of("args", &call->input) : field_of("test", &job->test),
        call ? field_of("expected", &call->expected) : (asb_harness_field){ 0 },
        { 0 },
    };
    const asb_harness_field for_code[] = {
        field_of("code", &job->code),
        field_of("stdin", &job->input),
        { "is_class", "1", strchr(job->entry_point, '.') != NULL },
        { 0 },
    };
    ASB_AUTO(pair_free) pair p = { grader, .tests.socket_fd = -1, .code.socket_fd = -1 };
    p.code.harness =
        (asb_harness){ ASB_HARNESS_CALLEE, for_code, policy, asb_job_ungraded(job), relay };
    p.tests.harness =
        (asb_harness){ ASB_HARNESS_CALLER, for_tests, grader->policy, ASB_JOB_EMPTY, relay_call };

    asb_job *code = &p.code.harness.job, *tests = &p.tests.harness.job;
    code->input = (asb_buf){ 0 };
    code->on_output = NULL; /* it would be called on another thread than the caller's */
    if (call && call->timeout_ms > 0)
        code->timeout_ms = call->timeout_ms;
    p.patience_ms = code->timeout_ms > 0 ? (uint64_t)code->timeout_ms : policy->timeout_ms;
    if (p.patience_ms == 0) /* --timeout none: the longest that poll() takes, 24 days */
        p.patience_ms = INT_MAX;
    tests->language = job->language;
    tests->id_json = job->id_json;
    tests->cancel_fd = job->cancel_fd;
    tests->timeout_ms = (int64_t)(p.patience_ms + policy->grace_ms + OUTLAST_MS);

    int r = run_pair(&p, err);
    if (r < 0)
        return r;
    return conclude(&p, call != NULL, ret, err);
}
