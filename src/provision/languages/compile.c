/* Compiling C and C++, in a sandbox of its own and outside the program's budget. */
#include "provision/languages/language.h"
#include "provision/run.h"
#include "sandbox/handle.h"

#define OUTPUT ".program"
#define SUPPORT ".line-buffered.c"

/* Linked in so that what a program printed before it was killed is not lost in a buffer. */
static const char support[] = "#include <stdio.h>\n"
                              "__attribute__((constructor)) static void buffer_by_line(void)\n"
                              "{ setvbuf(stdout, 0, _IOLBF, BUFSIZ); }\n";

static void raise_limit(uint64_t *limit, uint64_t least)
{
    if (*limit > 0)
        *limit = ASB_MAX(*limit, least);
}

static void make_room(asb_policy *policy)
{
    raise_limit(&policy->timeout_ms, 30000);
    policy->cpu_time_ms = 0;
    raise_limit(&policy->memory_bytes, ASB_GIB);
    raise_limit(&policy->workspace_bytes, 256 * ASB_MIB);
    raise_limit(&policy->tmp_bytes, 256 * ASB_MIB);
    raise_limit(&policy->fsize_bytes, 256 * ASB_MIB);
    raise_limit(&policy->pids, 64);
    raise_limit(&policy->nofile, 256);
    raise_limit(&policy->stack_bytes, 8 * ASB_MIB);
    raise_limit(&policy->output_bytes, 64 * ASB_KIB);
}

/* Splits at spaces outside quotes. No shell ever sees the text. */
static void add_flags(asb_strv *argv, const char *text)
{
    for (text += strspn(text, " \t\r\n"); *text; text += strspn(text, " \t\r\n")) {
        asb_buf word = { 0 };
        for (char quote = 0; *text && (quote || !strchr(" \t\r\n", *text)); text++) {
            if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
            else
                asb_buf_add(&word, text, 1);
        }
        asb_strv_take(argv, asb_buf_take(&word));
    }
}

static int run_compiler(const asb_policy *policy, const asb_job *job, const asb_language *language,
                        asb_result **ret, asb_error *err)
{
    ASB_AUTO_FREE char *name = asb_program_file_name(job, language->extensions[0]);
    ASB_AUTO_FREE asb_job_file *files = calloc(job->file_count + 2, sizeof *files);
    if (!name || !files)
        return asb_no_memory(err);
    size_t count = 0;
    for (; count < job->file_count; count++)
        files[count] = job->files[count];
    files[count++] = (asb_job_file){ .name = name, .data = job->code };
    files[count++] =
        (asb_job_file){ .name = SUPPORT, .data = { (char *)support, sizeof support - 1 } };

    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add_all(&argv, language->compiler, "-O2", "-pthread", "-o", OUTPUT, "-x",
                     asb_streq(language->name, "c") ? "c" : "c++");
    asb_strv_printf(&argv, "%s%s", *name == '-' || *name == '@' ? "./" : "", name);
    asb_strv_add_all(&argv, SUPPORT, "-x", "none");
    add_flags(&argv, policy->compile_flags ? policy->compile_flags : "");
    asb_strv_add(&argv, "-lm");
    asb_job step = ASB_JOB_EMPTY;
    step.argv = argv;
    step.files = files;
    step.file_count = count;
    step.files_out = (asb_strv){ (char *[]){ OUTPUT, NULL }, 1, false };
    step.cancel_fd = job->cancel_fd;
    step.id_json = job->id_json;
    step.meta_json = job->meta_json;
    return argv.failed ? asb_no_memory(err) : asb_run_with(policy, &step, NULL, ret, err);
}

/* The flags that hints name would not help here, and it was not the program that ran out. */
static void make_compile_error(asb_result *result)
{
    asb_strv_free(&result->hints);
    if (result->timed_out || result->out_of_memory)
        asb_strv_printf(&result->hints, "The compiler ran out of %s; simplify the program.",
                        result->out_of_memory ? "memory" : "time");
    result->status = ASB_STATUS_COMPILE_ERROR;
    result->timed_out = result->out_of_memory = false;
    result->hits &= ASB_HIT_OUTPUT;
    result->signal = 0;
    result->exit_code = 1;
    result->program_ns = result->cpu_ns = result->peak_memory_bytes = 0;
}

int asb_compile(const asb_policy *policy, const asb_job *job, asb_buf *ret_program,
                asb_result **ret_failure, asb_error *err)
{
    const asb_language *language = asb_language_find(job->language, err);
    ASB_AUTO_POLICY asb_policy *roomy = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = language ? asb_policy_copy(policy, &roomy, err) : -EINVAL;
    if (r < 0)
        return r;
    make_room(roomy);
    if ((r = run_compiler(roomy, job, language, &result, err)) < 0)
        return r;
    if (result->status == ASB_STATUS_OK && result->file_count == 1 && !result->files[0].missing) {
        *ret_program = ASB_TAKE(result->files[0].data, (asb_buf){ 0 });
        *ret_failure = NULL;
        return 0;
    }
    for (; result->file_count > 0; result->file_count--) {
        free(result->files[result->file_count - 1].name);
        asb_buf_free(&result->files[result->file_count - 1].data);
    }
    bool no_compiler = result->status == ASB_STATUS_EXITED && result->exit_code == 127;
    if (result->status != ASB_STATUS_ERROR && !no_compiler)
        make_compile_error(result);
    if (job->on_output && result->errors.size > 0)
        job->on_output(job->output_userdata, ASB_STDERR, result->errors.data, result->errors.size);
    *ret_failure = ASB_TAKE(result, NULL);
    return 0;
}
