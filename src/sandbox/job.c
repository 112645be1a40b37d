/* Building a job. */
#include "sandbox/job.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/policy/settings.h"
#include "sandbox/language/language.h"

int asb_job_new(asb_job **ret, asb_error *err)
{
    asb_job *job = malloc(sizeof *job);
    if (!job)
        return asb_no_memory(err);
    *job = ASB_JOB_EMPTY;
    *ret = job;
    return 0;
}

static void free_file(asb_job_file *file)
{
    free(file->name);
    free(file->local);
    asb_buf_free(&file->data);
}

static void forget_program(asb_job *job)
{
    free(ASB_TAKE(job->language, NULL));
    free(ASB_TAKE(job->code_name, NULL));
    asb_buf_free(&job->code);
    asb_strv_free(&job->argv);
}

void asb_job_free(asb_job *job)
{
    if (!job)
        return;
    forget_program(job);
    asb_buf_free(&job->input);
    asb_strv_free(&job->env);
    free(job->cwd);
    for (size_t i = 0; i < job->file_count; i++)
        free_file(&job->files[i]);
    free(job->files);
    asb_strv_free(&job->files_out);
    free(job->id_json);
    free(job->meta_json);
    free(job->profile);
    asb_strv_free(&job->limits);
    asb_strv_free(&job->unknown_keys);
    for (size_t i = 0; i < job->case_count; i++) {
        asb_buf_free(&job->cases[i].input);
        asb_buf_free(&job->cases[i].expected);
    }
    free(job->cases);
    asb_buf_free(&job->test);
    asb_buf_free(&job->helpers);
    free(job->entry_point);
    asb_job_free(job->checker);
    asb_strv_free(&job->unknown_case_keys);
    free(job);
}

int asb_job_set_code(asb_job *job, const char *language, const void *code, size_t size,
                     asb_error *err)
{
    /* A name that is not built in may be that of a --language-file, so running checks it. */
    ASB_AUTO_LANGUAGE asb_language known = { 0 };
    const bool built_in = asb_language_load(NULL, language, &known, NULL) == 0;
    forget_program(job);
    if (built_in || language)
        job->language = strdup(built_in ? known.name : language);
    asb_buf_add(&job->code, code, size);
    return !job->language || job->code.failed ? asb_no_memory(err) : 0;
}

int asb_job_set_argv(asb_job *job, const char *const *argv, asb_error *err)
{
    if (!argv || !argv[0] || !*argv[0])
        return asb_usage(err, NULL, "the command is empty");
    forget_program(job);
    asb_strv_extend(&job->argv, argv);
    return job->argv.failed ? asb_no_memory(err) : 0;
}

int asb_job_set_stdin(asb_job *job, const void *data, size_t size, asb_error *err)
{
    asb_buf_free(&job->input);
    asb_buf_add(&job->input, data, size);
    return job->input.failed ? asb_no_memory(err) : 0;
}

void asb_job_set_stdin_fd(asb_job *job, int fd)
{
    job->stdin_fd = fd;
}

void asb_job_keep_stdin_open(asb_job *job)
{
    job->stdin_open = true;
}

int asb_job_set_env(asb_job *job, const char *name, const char *value, asb_error *err)
{
    if (!*name || strchr(name, '='))
        return asb_usage(err, NULL, "'%s' is not a variable's name", name);
    asb_strv_set_env(&job->env, name, value);
    return job->env.failed ? asb_no_memory(err) : 0;
}

int asb_job_set_cwd(asb_job *job, const char *path, asb_error *err)
{
    const char *steps = path + strspn(path, "/");
    if (*steps && !asb_path_is_beneath(steps))
        return asb_usage(err, "name a folder in the working directory", "cwd '%s' holds '..'",
                         path);
    char *copy = *path ? strdup(path) : NULL;
    if (*path && !copy)
        return asb_no_memory(err);
    free(job->cwd);
    job->cwd = copy;
    return 0;
}

int asb_job_set_timeout(asb_job *job, double seconds, asb_error *err)
{
    uint64_t max_s = asb_setting_find("timeout")->range.max / 1000;
    if (seconds == ASB_NO_TIMEOUT) {
        job->timeout_ms = -1;
        return 0;
    }
    if (!(seconds > 0 && seconds <= (double)max_s))
        return asb_usage(err, NULL, "timeout must be above 0 and at most %d s, not %g", (int)max_s,
                         seconds);
    job->timeout_ms = ASB_MAX((int64_t)(seconds * 1000 + 0.5), 1);
    return 0;
}

void asb_job_set_tty(asb_job *job, unsigned rows, unsigned columns)
{
    job->tty = true;
    job->rows = rows;
    job->columns = columns;
}

static int check_file_name(const char *name, asb_error *err)
{
    if (!asb_path_is_beneath(name))
        return asb_usage(err, "use a relative name without '..'",
                         "'%s' is not a name in the working directory", name);
    return 0;
}

/* Takes what `file` owns, even when it fails. */
static int append_file(asb_job *job, asb_job_file *file, asb_error *err)
{
    asb_job_file *files = NULL;
    if (file->name && !file->data.failed)
        files = reallocarray(job->files, job->file_count + 1, sizeof *files);
    if (!files) {
        free_file(file);
        return asb_no_memory(err);
    }
    job->files = files;
    files[job->file_count++] = *file;
    return 0;
}

int asb_job_add_file(asb_job *job, const char *name, const void *data, size_t size, unsigned mode,
                     asb_error *err)
{
    int r = check_file_name(name, err);
    if (r < 0)
        return r;
    asb_job_file file = { .name = strdup(name), .mode = mode & 0777 };
    asb_buf_add(&file.data, data, size);
    return append_file(job, &file, err);
}

/* As with cp, "." stands for a folder's contents, and a file goes into a `name` that ends in "/".
 */
static int name_inside(const char *local, bool folder, const char *name, char ret[PATH_MAX])
{
    char copy[PATH_MAX];
    int r = asb_path_format(copy, "%s", local);
    const char *own = basename(copy);
    if (asb_streq(own, "..") || asb_streq(own, "/"))
        own = ".";
    if (r < 0 || !name || !*name)
        return r < 0 ? r : asb_path_format(ret, "%s", own);
    if (!folder && asb_streq(name, "."))
        return asb_path_format(ret, "%s", own);
    return asb_path_format(ret, "%s%s", name, !folder && name[strlen(name) - 1] == '/' ? own : "");
}

int asb_job_add_path(asb_job *job, const char *local, const char *name, asb_error *err)
{
    struct stat info;
    char inside[PATH_MAX];
    int r = asb_checked(stat(local, &info));
    if (r == 0)
        r = name_inside(local, S_ISDIR(info.st_mode), name, inside);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot copy in '%s'", local);
    r = check_file_name(inside, err);
    if (r < 0)
        return r;
    asb_job_file file = { .local = strdup(local), .mode = info.st_mode & 0777 };
    file.name = file.local ? strdup(inside) : NULL;
    return append_file(job, &file, err);
}

int asb_job_add_file_out(asb_job *job, const char *pattern, asb_error *err)
{
    if (!*pattern)
        return asb_usage(err, NULL, "the name of a file to bring back is empty");
    if (!asb_strv_contains(&job->files_out, pattern))
        asb_strv_add(&job->files_out, pattern);
    return job->files_out.failed ? asb_no_memory(err) : 0;
}

void asb_job_on_output(asb_job *job, asb_output_fn *fn, void *userdata)
{
    job->on_output = fn;
    job->output_userdata = userdata;
}

void asb_job_set_cancel_fd(asb_job *job, int fd)
{
    job->cancel_fd = fd;
}

static int check_narrowed(const asb_setting *setting, const asb_policy *narrow,
                          const asb_policy *policy, asb_error *err)
{
    uint64_t asked = asb_setting_number(setting, narrow);
    uint64_t allowed = asb_setting_number(setting, policy);
    if (allowed == 0 || (asked > 0 && asked <= allowed))
        return 0;
    asb_unit unit = setting->range.unit;
    int r = asb_usage(err, NULL, "the job's %s limit (%s) is above the policy's (%s)",
                      setting->name, asked ? asb_format_quantity(unit, asked).text : "none",
                      asb_format_quantity(unit, allowed).text);
    asb_error_hint(err, "a job may only lower a limit; the operator raises it with --%s",
                   setting->name);
    return r;
}

static int narrow_limit(asb_policy *narrow, const asb_policy *policy, const char *limit,
                        asb_error *err)
{
    char name[32];
    size_t length = strcspn(limit, "=");
    snprintf(name, sizeof name, "%.*s", (int)length, limit);
    const asb_setting *setting = limit[length] ? asb_setting_find(name) : NULL;
    if (!setting || (setting->type != ASB_SETTING_LIMIT && setting->type != ASB_SETTING_QUANTITY))
        return asb_usage(err, NULL, "'%s' is not a limit", name);
    int r = asb_setting_apply(setting, narrow, limit + length + 1, NULL, err);
    return r < 0 ? r : check_narrowed(setting, narrow, policy, err);
}

int asb_job_narrow_policy(const asb_job *job, const asb_policy *policy, asb_policy **ret,
                          asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *narrow = NULL;
    int r = asb_policy_copy(policy, &narrow, err);
    if (r == 0 && job->timeout_ms != 0) {
        narrow->timeout_ms = job->timeout_ms > 0 ? (uint64_t)job->timeout_ms : 0;
        r = check_narrowed(asb_setting_find("timeout"), narrow, policy, err);
    }
    for (size_t i = 0; i < job->limits.count && r == 0; i++)
        r = narrow_limit(narrow, policy, job->limits.items[i], err);
    if (r == 0)
        *ret = ASB_TAKE(narrow, NULL);
    return r;
}
