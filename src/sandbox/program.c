/* Putting a job's files and code into a sandbox, and working out what to execute. */
#include <stdio.h>

#include "base/path.h"
#include "sandbox/handle.h"

void asb_program_free(asb_program *program)
{
    asb_strv_free(&program->argv);
    asb_strv_free(&program->env);
    asb_language_free(&program->language);
    free(ASB_TAKE(program->file, NULL));
}

static bool is_taken(const asb_job *job, const char *name)
{
    for (size_t i = 0; i < job->file_count; i++) {
        const asb_job_file *file = &job->files[i];
        char path[PATH_MAX];
        if (file->name && asb_streq(file->name, name))
            return true;
        /* A folder whose files go straight into the working directory. */
        if (file->local && (!file->name || asb_streq(file->name, ".")) &&
            asb_path_format(path, "%s/%s", file->local, name) == 0 && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

/* A number goes after the first word, since a tool may go by the rest: main_1_test.go. */
char *asb_program_file_name(const asb_job *job, const char *usual)
{
    if (job->code_name && strchr(usual, '.'))
        return strdup(job->code_name);
    const int stem = (int)strcspn(usual, "._");
    char name[96];
    snprintf(name, sizeof name, "%s", usual);
    for (size_t number = 1; is_taken(job, name); number++)
        snprintf(name, sizeof name, "%.*s_%zu%s", stem, usual, number, usual + stem);
    return strdup(name);
}

/* In a sandbox that stays open or a mounted folder, main.py may be the user's own, and jobs may
 * overlap. */
static char *choose_name(asb_sandbox *sandbox, const asb_job *job, const char *usual,
                         bool temporary)
{
    if (!temporary)
        return asb_program_file_name(job, usual);
    pthread_mutex_lock(&sandbox->lock);
    unsigned number = ++sandbox->jobs_started;
    pthread_mutex_unlock(&sandbox->lock);
    char name[96];
    /* A language that asks for a name of its own may import the file by it, as pytest does. */
    const char *extension = strchrnul(usual, '.');
    if (asb_skip_prefix(usual, "main") == extension)
        snprintf(name, sizeof name, ".job-%.8s-%u%s", sandbox->order.id, number, extension);
    else
        snprintf(name, sizeof name, "job_%.8s_%u_%s", sandbox->order.id, number, usual);
    return strdup(name);
}

static int make_command(const asb_sandbox *sandbox, asb_program *program, const char *file,
                        asb_error *err)
{
    const asb_language_values values = { sandbox->policy, .source = file, .program = file };
    asb_language_expand(&program->language.run, &values, &program->argv);
    asb_language_expand(&program->language.env, &values, &program->env);
    if (program->argv.failed || program->env.failed)
        return asb_no_memory(err);

    char path[PATH_MAX];
    const char *runtime = asb_language_runtime(&program->language);
    const char *folders = sandbox->link.interpreter_path;
    if (!runtime || !folders || asb_find_program(runtime, folders, path) < 0)
        return 0;
    char *found = strdup(path);
    if (!found)
        return asb_no_memory(err);
    free(ASB_TAKE(program->argv.items[0], found));
    return 0;
}

/* Whether the user has mounted a file of their own under the name that the code would get. */
static bool is_mounted_over(const asb_sandbox *sandbox, const char *name)
{
    char path[PATH_MAX];
    return asb_path_format(path, "%s/%s", asb_sandbox_workdir(sandbox), name) == 0 &&
           asb_mount_covers(sandbox->policy, path);
}

static int install(asb_sandbox *sandbox, asb_program *program, const asb_buf *content,
                   bool compiled, asb_error *err)
{
    char in_workdir[PATH_MAX];
    int r = asb_path_format(in_workdir, "%s/%s", asb_sandbox_workdir(sandbox), program->file);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name the program");
    if (!asb_code_needs_folder(sandbox)) {
        r = asb_sandbox_put_program(sandbox, program->file, content, compiled ? 0755 : 0644, err);
        if (r < 0)
            return r;
        return make_command(sandbox, program, in_workdir, err);
    }
    char path[PATH_MAX];
    r = asb_code_folder_fill(sandbox, program, content, compiled, path, err);
    if (r < 0)
        return r;
    r = make_command(sandbox, program, path, err);
    if (r < 0)
        return r;
    asb_code_folder_disguise(program, path, in_workdir);
    return 0;
}

static int put_code(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                    asb_program *program, asb_error *err)
{
    const asb_language *language = &program->language;
    int r = asb_language_load(sandbox->policy, job->language, &program->language, err);
    if (r < 0)
        return r;
    if (language->compile.count > 0 && !compiled)
        return asb_fail(err, -EINVAL, NULL, "the %s code was not compiled", language->name);
    const char *usual = compiled ? "main" : language->source;
    program->temporary = is_mounted_over(sandbox, job->code_name ? job->code_name : usual) ||
                         (!sandbox->order.one_shot && (compiled || !job->code_name));
    program->file = choose_name(sandbox, job, usual, program->temporary);
    ASB_AUTO_BUF asb_buf source = { 0 };
    if (!compiled)
        asb_language_add_source(language, &job->code, &source);
    if (!program->file || source.failed)
        return asb_no_memory(err);
    return install(sandbox, program, compiled ? compiled : &source, compiled, err);
}

int asb_program_prepare(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                        asb_program *ret, asb_error *err)
{
    int r = 0;
    for (size_t i = 0; i < job->file_count && r == 0; i++) {
        const asb_job_file *file = &job->files[i];
        r = file->local ? asb_sandbox_upload(sandbox, file->local, file->name, err)
                        : asb_sandbox_put(sandbox, file->name, file->data.data, file->data.size,
                                          file->mode, err);
    }
    ASB_AUTO(asb_program_free) asb_program program = { 0 };
    if (r < 0 || (job->language && (r = put_code(sandbox, job, compiled, &program, err)) < 0))
        return r;
    asb_strv_extend(&program.argv, asb_strv_items(&job->argv));
    if (program.argv.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(program, (asb_program){ 0 });
    return 0;
}
