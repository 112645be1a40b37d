/*
 * Checking one sample. See check.h.
 *
 * A sample gains by the weaker check, and by an `error`, which is left out of its score. So what a
 * sample does only raises those questions, and the problem's own text answers them where it can.
 */
#include "front/grade/check.h"

#include "base/text.h"
#include "front/grade/dialect.h"
#include "provision/failure.h"
#include "runner/grading/grading.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* `job` borrows from the batch and the problem, so it is copied freely and never freed. */
typedef struct {
    asb_runner *runner;
    asb_problem *problem;
    const asb_dialect_of_tests *dialect;
    asb_job job;
    bool apart;
} sample;

static bool said(const asb_result *result, const char *words)
{
    return memmem(asb_buf_str(&result->out), result->out.size, words, strlen(words)) ||
           memmem(asb_buf_str(&result->errors), result->errors.size, words, strlen(words));
}

/* A job's form of the entry point, where LeetCode's sets write Solution().method; or NULL. */
static char *callable_name(const asb_problem *problem)
{
    const char *name = problem->entry_point;
    if (!name || !asb_streq(problem->language, "python"))
        return NULL;
    const size_t size = strspn(name, NAME_LETTERS);
    const char *rest = name + size;
    if (asb_skip_prefix(rest, "()."))
        rest += 2;
    if (size == 0 || (*rest && (*rest != '.' || rest[1 + strspn(rest + 1, NAME_LETTERS)])))
        return NULL;
    ASB_AUTO_BUF asb_buf callable = { 0 };
    asb_buf_printf(&callable, "%.*s%s", (int)size, name, rest);
    return asb_buf_take(&callable);
}

static int run_apart(const sample *s, const asb_buf *code, char *callable, asb_result **ret,
                     asb_error *err)
{
    asb_job job = s->job;
    job.code = *code;
    job.test = s->problem->test;
    job.helpers = s->problem->prompt;
    job.entry_point = callable;
    return asb_runner_run(s->runner, NULL, &job, ret, err);
}

/* After a sample's test could not run apart: whether it can for the problem's own solution. */
static int find_if_runs_apart(const sample *s, char *callable, asb_error *err)
{
    asb_problem *problem = s->problem;
    if (problem->runs_apart != ASB_NOT_ASKED || problem->reference.size == 0)
        return 0;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = run_apart(s, &problem->reference, callable, &result, err);
    if (r == 0)
        problem->runs_apart = result->verdict == ASB_VERDICT_PASSED ? ASB_YES : ASB_NO;
    return r;
}

/* Leaves `*ret` NULL when the problem does not allow it. */
static int check_apart(const sample *s, asb_result **ret, asb_error *err)
{
    ASB_AUTO_FREE char *callable = callable_name(s->problem);
    if (!callable)
        return 0;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = run_apart(s, &s->job.code, callable, &result, err);
    if (r == 0 && result->needs_one_process)
        r = find_if_runs_apart(s, callable, err);
    if (r < 0)
        return r;
    if (result->needs_one_process) {
        if (s->problem->runs_apart != ASB_YES)
            return 0;
        /* The sample led the test astray, such as into a failure's message with a wrong name. */
        result->needs_one_process = false;
        result->verdict = ASB_VERDICT_RUNTIME_ERROR;
        result->status = ASB_STATUS_EXITED;
        result->exit_code = 1;
        free(ASB_TAKE(result->error, NULL));
        asb_strv_free(&result->hints);
    }
    *ret = ASB_TAKE(result, NULL);
    return 0;
}

/* HumanEval's tests only define check(), and leave the call to the grader. */
static int check_together(const sample *s, asb_result **ret, asb_error *err)
{
    const asb_problem *problem = s->problem;
    ASB_AUTO_BUF asb_buf test = { 0 };
    asb_buf_add(&test, problem->test.data, problem->test.size);
    if (problem->entry_point && strstr(problem->test.data, "def check(") &&
        !strstr(problem->test.data, "\ncheck("))
        asb_buf_printf(&test, "\ncheck(%s)\n", problem->entry_point);
    if (test.failed)
        return asb_no_memory(err);
    asb_job job = s->job;
    job.test = test;
    return asb_runner_run(s->runner, NULL, &job, ret, err);
}

static asb_verdict verdict_of_marked(const asb_result *result, const char *mark)
{
    const asb_verdict of_limits = asb_verdict_of_limits(result);
    if (of_limits != ASB_VERDICT_NONE)
        return of_limits;
    if (result->status == ASB_STATUS_OK)
        return said(result, mark) ? ASB_VERDICT_PASSED : ASB_VERDICT_INCOMPLETE;
    /* MBXP's tests throw these words. A program that prints them only fails in another way. */
    if (said(result, "test case") || said(result, "assert statement"))
        return ASB_VERDICT_WRONG_ANSWER;
    return ASB_VERDICT_RUNTIME_ERROR;
}

/* As one program, which passes only if it gets to print a random mark after its last test. */
static int check_marked(const sample *s, asb_result **ret, asb_error *err)
{
    char mark[33];
    int r = asb_random_hex(mark, sizeof mark);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot make a random mark");
    ASB_AUTO_BUF asb_buf code = { 0 };
    asb_buf_add(&code, s->job.code.data, s->job.code.size);
    if (!asb_dialect_add_marked(s->dialect, s->problem->test.data, mark, &code))
        return asb_usage(err, NULL, "the problem's test has no '%s' function", s->dialect->main);
    if (code.failed)
        return asb_no_memory(err);
    asb_job job = s->job;
    job.code = code;
    r = asb_runner_run(s->runner, NULL, &job, ret, err);
    if (r == 0)
        (*ret)->verdict = verdict_of_marked(*ret, mark);
    return r;
}

/* After a sample lacked a module: fails if the problem's own imports lack one too. */
static int check_modules(const sample *s, asb_error *err)
{
    asb_problem *problem = s->problem;
    if (problem->has_modules == ASB_YES)
        return 0;
    ASB_AUTO_BUF asb_buf imports = { 0 };
    asb_dialect_add_imports(s->dialect, asb_buf_str(&problem->prompt), &imports);
    asb_dialect_add_imports(s->dialect, problem->test.data, &imports);
    asb_buf_printf(&imports, "%s\n", s->dialect->least ? s->dialect->least : "");
    if (imports.failed)
        return asb_no_memory(err);
    asb_job job = s->job;
    job.code = imports;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = asb_runner_run(s->runner, NULL, &job, &result, err);
    if (r < 0)
        return r;
    const char *lack = strstr(asb_buf_str(&result->errors), s->dialect->no_module);
    if (!lack)
        lack = strstr(asb_buf_str(&result->out), s->dialect->no_module);
    const char *remedy = asb_streq(problem->language, "python")
                             ? "install it on the host, or name it in --with"
                             : "install the system's package of it, or give an --image that has it";
    if (lack)
        return asb_fail(err, -ENOENT, remedy,
                        "the problem needs a module that the sandbox lacks: %.*s",
                        (int)ASB_MIN(strcspn(lack, "\n"), 120), lack);
    problem->has_modules = ASB_YES;
    return 0;
}

static int check(sample *s, asb_result **ret, asb_error *err)
{
    if (!s->dialect)
        return asb_usage(err, "run such programs with `batch` and \"cases\"",
                         "tests in %s cannot be graded", s->problem->language);
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = check_apart(s, &result, err);
    if (r < 0)
        return r;
    s->apart = result != NULL;
    if (!result && s->dialect->say_before)
        r = check_marked(s, &result, err);
    else if (!result)
        r = check_together(s, &result, err);
    if (r < 0)
        return r;
    if (result->verdict != ASB_VERDICT_PASSED && s->dialect->no_module &&
        said(result, s->dialect->no_module))
        r = check_modules(s, err);
    if (r == 0)
        *ret = ASB_TAKE(result, NULL);
    return r;
}

static json_t *describe(const sample *s, const asb_value *id, const asb_result *result)
{
    json_auto_t *outcome = asb_result_json(result);
    json_auto_t *line = json_pack("{so,sb,ss}", "task_id", asb_value_to_json(id), "passed",
                                  result->verdict == ASB_VERDICT_PASSED, ASB_CHECK_KEY,
                                  s->apart ? "entry_point" : ASB_WEAKER_CHECK);
    if (json_object_update_missing(line, outcome) < 0)
        return NULL;
    return ASB_TAKE(line, NULL);
}

int asb_check_sample(void *userdata, const asb_job *job, const asb_value *object,
                     json_t **ret_result, asb_error *err)
{
    asb_examiner *examiner = userdata;
    const asb_value *id = asb_value_member(object, "id");
    asb_problem *problem = asb_set_find(examiner->set, id);
    sample s = { examiner->runner, problem, asb_dialect_find(problem->language), *job };

    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = check(&s, &result, err);
    if (r < 0 && (err->kind == ASB_ERROR_REFUSED || err->kind == ASB_ERROR_CANCELLED))
        return r;
    if (r < 0) {
        result = asb_result_of_failure(examiner->set->policy, NULL, err);
        if (!result)
            return asb_no_memory(err);
        result->verdict = ASB_VERDICT_ERROR;
    }
    if (result->verdict == ASB_VERDICT_ERROR && !atomic_exchange(&examiner->has_error, true))
        (void)asb_fail(&examiner->first_error, -EIO,
                       result->hints.count > 0 ? result->hints.items[0] : NULL, "%.100s: %s",
                       problem->id_json, result->error ? result->error : "the sandbox failed");
    *ret_result = describe(&s, id, result);
    return *ret_result ? 0 : asb_no_memory(err);
}
