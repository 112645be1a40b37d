/* Compiling a job's code, in a sandbox of its own and outside the program's budget. */
#include "provision/languages/compile.h"

#include "base/path.h"
#include "provision/languages/cache.h"
#include "provision/provision.h"
#include "sandbox/handle.h"

#define OUTPUT ".program.out"
#define OWN_WORKDIR "/agent-sandbox-build"
#define CACHE_INSIDE "/agent-sandbox-cache"

/* One compilation. */
typedef struct {
    const asb_job *job;
    const asb_run_options *options;
    const asb_language *language;
    asb_policy *policy;   /* the compiler's */
    const char *user_cwd; /* the mounted folder that the compiler starts in, or NULL */
    const char *cache;    /* inside, or NULL */
} build;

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
    raise_limit(&policy->pids, 128);
    raise_limit(&policy->nofile, 256);
    raise_limit(&policy->stack_bytes, 8 * ASB_MIB);
    policy->output_bytes = ASB_MAX(policy->output_bytes, 64 * ASB_KIB); /* it is kept: never none */
}

/*
 * A compiler reads the user's folders and writes to none. Where one of them is the working
 * directory, the compiler still starts there, for the sake of #include and of relative paths in
 * --compile-flags, but our files are in a working directory of its own.
 */
static int spare_mounts(build *b, const asb_policy *asked, asb_error *err)
{
    asb_policy *policy = b->policy;
    for (size_t i = 0; i < policy->mount_count; i++)
        policy->mounts[i].writable = false;
    const asb_backend *backend;
    int r = asb_provision_choose(policy, &backend, err);
    if (r < 0 || asb_backend_has(backend, ASB_BACKEND_HOST_PATHS))
        return r; /* its working directory and /tmp are always private folders */
    if (asb_mount_covers(policy, asked->workdir)) {
        b->user_cwd = asked->workdir;
        free(ASB_TAKE(policy->workdir, strdup(OWN_WORKDIR)));
        if (!policy->workdir)
            return asb_no_memory(err);
    }
    if (policy->workdir && asb_mount_covers(policy, "/tmp"))
        asb_strv_set_env(&policy->env, "TMPDIR", policy->workdir);
    return policy->env.failed ? asb_no_memory(err) : 0;
}

static int attach_cache(build *b, const asb_policy *asked, asb_error *err)
{
    char folder[PATH_MAX];
    int r = asb_language_cache(asked, b->language, b->job, folder, err);
    if (r <= 0)
        return r;
    b->cache = CACHE_INSIDE;
    return asb_policy_add_mount(b->policy, &(asb_mount){ .source = folder, .target = CACHE_INSIDE },
                                err);
}

/* How the compiler must name a file that was put into its sandbox. Never as an option. */
static const char *locate(const build *b, const char *name, char path[PATH_MAX])
{
    const char *folder = *name == '-' || *name == '@' ? "./" : "";
    asb_path_format(path, "%s%s", b->user_cwd ? OWN_WORKDIR "/" : folder, name);
    return path;
}

static bool is_job_file(const asb_job *job, const char *name)
{
    for (size_t i = 0; i < job->file_count; i++)
        if (job->files[i].name && asb_path_within(name, job->files[i].name))
            return true;
    return false;
}

static void make_command(const build *b, const char *source_name, asb_strv *argv)
{
    char source[PATH_MAX];
    char program[PATH_MAX];
    char support[PATH_MAX];
    const asb_language_values values = {
        .policy = b->policy,
        .source = locate(b, source_name, source),
        .program = locate(b, OUTPUT, program),
        .support = b->language->support ? locate(b, b->language->support, support) : NULL,
        .cache = b->cache,
    };
    ASB_AUTO_STRV asb_strv words = { 0 };
    asb_language_expand(&b->language->compile, &values, &words);
    argv->failed |= words.failed;

    /* --compile-flags may name the job's own files, which have moved with ours. */
    for (size_t i = 0; i < words.count; i++) {
        char path[PATH_MAX];
        const char *word = words.items[i];
        const bool moved = b->user_cwd && !asb_streq(word, ".") && is_job_file(b->job, word);
        asb_strv_add(argv, moved ? locate(b, word, path) : word);
    }
}

static int run_compiler(const build *b, asb_result **ret, asb_error *err)
{
    const asb_job *job = b->job;
    const asb_language *language = b->language;
    ASB_AUTO_FREE char *name = asb_program_file_name(job, language->source);
    ASB_AUTO_FREE asb_job_file *files = calloc(job->file_count + 2, sizeof *files);
    ASB_AUTO_BUF asb_buf source = { 0 };
    asb_language_add_source(language, &job->code, &source);
    if (!name || !files || source.failed)
        return asb_no_memory(err);
    size_t count = 0;
    for (; count < job->file_count; count++)
        files[count] = job->files[count];
    files[count++] = (asb_job_file){ .name = name, .data = source };
    if (language->support)
        files[count++] =
            (asb_job_file){ .name = language->support, .data = language->support_text };

    ASB_AUTO_STRV asb_strv argv = { 0 };
    make_command(b, name, &argv);
    if (argv.failed)
        return asb_no_memory(err);
    asb_job step = ASB_JOB_EMPTY;
    step.argv = argv;
    step.cwd = (char *)b->user_cwd;
    step.files = files;
    step.file_count = count;
    step.files_out = (asb_strv){ (char *[]){ OUTPUT, NULL }, 1, false };
    step.cancel_fd = job->cancel_fd;
    step.id_json = job->id_json;
    step.meta_json = job->meta_json;
    return asb_run_step(b->policy, &step, b->options, ret, err);
}

/* The flags that hints name would not help here, and it was not the program that ran out. */
static void make_compile_error(asb_result *result)
{
    asb_strv_free(&result->hints);
    if (result->timed_out && result->cpu_ns < result->program_ns / 2)
        asb_strv_add(&result->hints, "The compiler ran out of time with little use of a CPU: the "
                                     "host was busy, or it waited for a file. Run fewer jobs at "
                                     "once, or raise --timeout above 30 s.");
    else if (result->timed_out || result->out_of_memory)
        asb_strv_printf(&result->hints, "The compiler ran out of %s; simplify the program.",
                        result->out_of_memory ? "memory" : "time");
    if (result->status == ASB_STATUS_OK)
        asb_strv_add(&result->hints, "The compiler reported no error, but made no program.");

    /* Some compilers report on stdout, where a caller would take it for the program's output. */
    asb_buf_add(&result->errors, result->out.data, result->out.size);
    asb_buf_free(&result->out);
    result->status = ASB_STATUS_COMPILE_ERROR;
    result->timed_out = result->out_of_memory = false;
    result->hits &= ASB_HIT_OUTPUT;
    result->signal = 0;
    result->exit_code = 1;
    result->program_ns = result->cpu_ns = result->peak_memory_bytes = 0;
}

static void explain_failure(const build *b, asb_result *result)
{
    for (; result->file_count > 0; result->file_count--) {
        free(result->files[result->file_count - 1].name);
        asb_buf_free(&result->files[result->file_count - 1].data);
    }
    /* The guest and a shell both say "no such command" so. */
    if (result->status == ASB_STATUS_EXITED && result->exit_code == 127) {
        asb_error missing;
        asb_language_missing(b->language, b->language->compiler, &missing);
        asb_buf_free(&result->errors);
        asb_result_set_error(result, &missing);
    }
    if (result->status != ASB_STATUS_ERROR)
        make_compile_error(result);
    const asb_job *job = b->job;
    if (job->on_output && result->errors.size > 0)
        job->on_output(job->output_userdata, ASB_STDERR, result->errors.data, result->errors.size);
}

static bool has_program(const asb_result *result)
{
    return result->status == ASB_STATUS_OK && result->file_count == 1 &&
           !result->files[0].missing && result->files[0].data.size > 0;
}

void asb_build_free(asb_build *made)
{
    asb_buf_free(&made->executable);
    asb_result_free(ASB_TAKE(made->failure, NULL));
}

int asb_compile(const asb_policy *policy, const asb_job *job, const asb_run_options *options,
                asb_build *ret, asb_error *err)
{
    ASB_AUTO_LANGUAGE asb_language language = { 0 };
    int r = job->language ? asb_language_load(policy, job->language, &language, err) : 0;
    if (r < 0)
        return r;
    if (language.compile.count == 0)
        return 0;

    ASB_AUTO_POLICY asb_policy *roomy = NULL;
    r = asb_policy_copy(policy, &roomy, err);
    if (r < 0)
        return r;
    make_room(roomy);
    build b = { .job = job, .options = options, .language = &language, .policy = roomy };
    r = spare_mounts(&b, policy, err);
    if (r < 0)
        return r;
    r = attach_cache(&b, policy, err);
    if (r < 0)
        return r;

    ASB_AUTO_RESULT asb_result *result = NULL;
    r = run_compiler(&b, &result, err);
    if (r < 0)
        return r;
    if (has_program(result)) {
        ret->executable = ASB_TAKE(result->files[0].data, (asb_buf){ 0 });
        return 0;
    }
    explain_failure(&b, result);
    ret->failure = ASB_TAKE(result, NULL);
    return 0;
}
