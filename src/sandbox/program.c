/* Putting a job's files and code into a sandbox, and working out what to execute. */
#include <stdio.h>

#include "base/path.h"
#include "provision/languages/language.h"
#include "sandbox/handle.h"

void asb_program_free(asb_program *program)
{
    asb_strv_free(&program->argv);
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

char *asb_program_file_name(const asb_job *job, const char *extension)
{
    if (job->code_name && *extension)
        return strdup(job->code_name);
    char name[32];
    snprintf(name, sizeof name, "main%s", extension);
    for (size_t number = 1; is_taken(job, name); number++)
        snprintf(name, sizeof name, "main_%zu%s", number, extension);
    return strdup(name);
}

/* In a sandbox that stays open or a mounted folder, main.py may be the user's own, and jobs may
 * overlap. */
static char *choose_name(asb_sandbox *sandbox, const asb_job *job, const char *extension,
                         bool temporary)
{
    if (!temporary)
        return asb_program_file_name(job, extension);
    pthread_mutex_lock(&sandbox->lock);
    unsigned number = ++sandbox->jobs_started;
    pthread_mutex_unlock(&sandbox->lock);
    char name[48];
    snprintf(name, sizeof name, ".job-%.8s-%u%s", sandbox->order.id, number, extension);
    return strdup(name);
}

/* A script whose first line ends in CRLF was saved that way. A later CR alone may be meant. */
static void add_plain_lines(asb_buf *out, const asb_buf *code)
{
    const char *text = asb_buf_str(code), *end = text + code->size;
    if (asb_skip_prefix(text, "\xef\xbb\xbf"))
        text += 3;
    const char *first = memchr(text, '\n', (size_t)(end - text));
    bool crlf = first && first > text && first[-1] == '\r';
    for (const char *cr; crlf && (cr = memmem(text, (size_t)(end - text), "\r\n", 2));
         text = cr + 1)
        asb_buf_add(out, text, (size_t)(cr - text));
    asb_buf_add(out, text, (size_t)(end - text));
}

static void add_interpreter(const asb_sandbox *sandbox, const asb_language *language,
                            asb_strv *argv)
{
    char path[PATH_MAX];
    const char *folders = sandbox->link.interpreter_path;
    bool found = folders && asb_find_program(language->interpreter[0], folders, path) == 0;
    asb_strv_add(argv, found ? path : language->interpreter[0]);
    asb_strv_extend(argv, language->interpreter + 1);
}

static int put_code(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                    asb_program *program, asb_error *err)
{
    const asb_language *language = asb_language_find(job->language, err);
    if (!language)
        return -EINVAL;
    program->temporary = asb_mount_covers(sandbox->policy, asb_sandbox_workdir(sandbox)) ||
                         (!sandbox->order.one_shot && (compiled || !job->code_name));
    program->file =
        choose_name(sandbox, job, compiled ? "" : language->extensions[0], program->temporary);
    ASB_AUTO_BUF asb_buf plain = { 0 };
    if (language->plain_lines)
        add_plain_lines(&plain, &job->code);
    if (!program->file || plain.failed)
        return asb_no_memory(err);
    if (!compiled)
        add_interpreter(sandbox, language, &program->argv);
    asb_strv_printf(&program->argv, "%s/%s", asb_sandbox_workdir(sandbox), program->file);
    const asb_buf *content = compiled ? compiled : language->plain_lines ? &plain : &job->code;
    return asb_sandbox_put_program(sandbox, program->file, content, compiled ? 0755 : 0644, err);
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
