/* A checker: a program that judges a case's output in a sandbox of its own, as testlib's do. */
#include "backend/backend.h"
#include "base/text.h"
#include "core/policy/reach.h"
#include "provision/provision.h"
#include "runner/grading/steps.h"

enum { EXIT_WRONG_ANSWER = 1, EXIT_PRESENTATION_ERROR = 2, WORDS_MAX = 300 };

static asb_job job_of(const asb_checker *checker)
{
    asb_job job = *checker->job->checker;
    job.id_json = checker->job->id_json;
    job.cancel_fd = checker->job->cancel_fd;
    return job;
}

int asb_checker_prepare(asb_checker *checker, asb_result **ret_failure, asb_error *err)
{
    const asb_job job = job_of(checker);
    const asb_grader *grader = checker->grader;
    int r = asb_grader_compile(grader, grader->policy, &job, &checker->build, err);
    *ret_failure = ASB_TAKE(checker->build.failure, NULL);
    if (r == 0 && *ret_failure && (*ret_failure)->status != ASB_STATUS_ERROR)
        asb_verdict_blame_us(*ret_failure, "stderr has the compiler's words",
                             "the checker does not compile");
    return r;
}

/* Where the working directory is a folder of the user's, the checker's files lie beside its code.
 */
static bool works_in_mount(const asb_policy *policy)
{
    const asb_backend *backend;
    return asb_mount_covers(policy, policy->workdir) &&
           asb_provision_choose(policy, &backend, NULL) == 0 &&
           !asb_backend_has(backend, ASB_BACKEND_HOST_PATHS);
}

/* A warm start takes no arguments, so a Python checker is given them by a script around it. */
static void add_python_wrapper(asb_buf *script, const asb_job *job)
{
    asb_buf_add_str(script, "import sys\nsys.argv[1:] = [");
    for (size_t i = 0; i < job->argv.count; i++)
        asb_buf_printf(script, "'%s', ", job->argv.items[i]);
    asb_buf_add_str(script, "]\nexec(compile(");
    asb_add_python_bytes(script, job->code.data, job->code.size);
    asb_buf_add_str(script, ", '<checker>', 'exec'))\n");
}

static int run(const asb_checker *checker, const asb_job_case *one, const asb_buf *output,
               asb_result **ret, asb_error *err)
{
    const bool apart = works_in_mount(checker->grader->policy);
    asb_job_file files[] = {
        { .name = apart ? ASB_CODE_FOLDER "/input.txt" : "input.txt",
          .data = one->input,
          .mode = 0644 },
        { .name = apart ? ASB_CODE_FOLDER "/output.txt" : "output.txt",
          .data = *output,
          .mode = 0644 },
        { .name = apart ? ASB_CODE_FOLDER "/expected.txt" : "expected.txt",
          .data = one->expected,
          .mode = 0644 },
    };
    char *paths[] = { files[0].name, files[1].name, files[2].name, NULL };
    asb_job job = job_of(checker);
    job.executable = &checker->build.executable;
    job.files = files;
    job.file_count = ASB_COUNT(files);
    job.argv = (asb_strv){ paths, ASB_COUNT(files), false };
    ASB_AUTO_BUF asb_buf script = { 0 };
    if (asb_streq(job.language, "python")) {
        add_python_wrapper(&script, &job);
        job.code = script;
        job.argv = (asb_strv){ 0 };
    }
    if (script.failed)
        return asb_no_memory(err);
    const asb_grader *grader = checker->grader;
    return grader->run(grader->userdata, grader->policy, &job, ret, err);
}

/* The last of what it said, which may quote the program's output. */
static const char *last_words(const asb_result *result, char out[WORDS_MAX])
{
    const asb_buf *said = result->errors.size > 0 ? &result->errors : &result->out;
    const char *text = asb_buf_str(said);
    size_t size = said->size;
    while (size > 0 && text[size - 1] == '\n')
        size--;
    const char *newline = memrchr(text, '\n', size), *line = newline ? newline + 1 : text;
    return asb_escape(out, WORDS_MAX, line, size - (size_t)(line - text));
}

/* Python exits with 1 for these too, but they do not depend on the output. */
static bool is_broken_script(const asb_result *check, const char *last_line)
{
    static const char *const errors[] = { "SyntaxError: ", "IndentationError: ", "TabError: ",
                                          "ModuleNotFoundError: ", "NameError: " };
    if (!strstr(asb_buf_str(&check->errors), "File \"<checker>\""))
        return false;
    for (size_t i = 0; i < ASB_COUNT(errors); i++)
        if (asb_skip_prefix(last_line, errors[i]))
            return true;
    return false;
}

int asb_checker_judge(const asb_checker *checker, const asb_job_case *one, asb_result *result,
                      asb_error *err)
{
    ASB_AUTO_RESULT asb_result *check = NULL;
    int r = run(checker, one, &result->out, &check, err);
    if (r < 0)
        return r;
    char buffer[WORDS_MAX];
    const char *words = check->error ? check->error : last_words(check, buffer);
    bool rejects =
        check->status == ASB_STATUS_EXITED && !is_broken_script(check, words) &&
        (check->exit_code == EXIT_WRONG_ANSWER || check->exit_code == EXIT_PRESENTATION_ERROR);
    if (check->status == ASB_STATUS_OK)
        result->verdict = ASB_VERDICT_PASSED;
    else if (rejects)
        result->verdict = ASB_VERDICT_WRONG_ANSWER;
    else
        asb_verdict_blame_us(result, "a checker exits with 0 to accept, and 1 or 2 to reject",
                             "the checker failed (%s, exit code %d)%s%s",
                             asb_status_name(check->status), check->exit_code, *words ? ": " : "",
                             words);
    if (rejects && *words)
        asb_strv_printf(&result->hints, "The checker said: %s", words);
    return 0;
}
