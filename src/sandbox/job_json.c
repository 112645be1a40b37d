/* Reading a job from JSON, which may come from a client that nobody trusts. */
#include <stdio.h>

#include "base/text.h"
#include "core/policy/json.h"
#include "core/policy/limit_keys.h"
#include "core/policy/settings.h"
#include "sandbox/job_grading.h"

/* A string that is to become a C string, so that a NUL would cut it short. */
static int text_of(const asb_value *value, const char *what, const char **ret, asb_error *err)
{
    if (!asb_value_is(value, ASB_VALUE_STRING))
        return asb_usage(err, NULL, "%s must be a string", what);
    if (!asb_value_text(value))
        return asb_usage(err, NULL, "%s must not hold a NUL character", what);
    *ret = value->string;
    return 0;
}

static int bytes_of(const asb_value *value, const char *what, asb_buf *out, asb_error *err)
{
    if (!asb_value_is(value, ASB_VALUE_STRING))
        return asb_usage(err, NULL, "%s must be a string", what);
    asb_buf_add(out, value->string, value->string_size);
    return out->failed ? asb_no_memory(err) : 0;
}

static int list_of(const asb_value *value, const char *what, asb_strv *out, asb_error *err)
{
    if (!asb_value_is(value, ASB_VALUE_ARRAY))
        return asb_usage(err, NULL, "%s must be a list of strings", what);
    char label[64];
    snprintf(label, sizeof label, "each entry of %s", what);
    ASB_VALUE_FOREACH(item, value) {
        const char *text;
        int r = text_of(item, label, &text, err);
        if (r < 0)
            return r;
        asb_strv_add(out, text);
    }
    return out->failed ? asb_no_memory(err) : 0;
}

static int read_program(asb_job *job, const asb_value *object, asb_error *err)
{
    const asb_value *code = asb_value_member(object, "code");
    const asb_value *argv = asb_value_member(object, "argv");
    if (!code == !argv)
        return asb_usage(err, NULL,
                         code ? "a job takes \"code\" or \"argv\", not both"
                              : "a job needs \"code\" or \"argv\"");
    if (argv) {
        ASB_AUTO_STRV asb_strv words = { 0 };
        int r = list_of(argv, "\"argv\"", &words, err);
        return r < 0 ? r : asb_job_set_argv(job, asb_strv_items(&words), err);
    }
    const char *language = NULL;
    const asb_value *named = asb_value_member(object, "language");
    int r = named ? text_of(named, "\"language\"", &language, err) : 0;
    if (r < 0)
        return r;
    if (!asb_value_is(code, ASB_VALUE_STRING))
        return asb_usage(err, NULL, "\"code\" must be a string");
    return asb_job_set_code(job, language, code->string, code->string_size, err);
}

static int read_id(asb_job *job, const asb_value *value, asb_error *err)
{
    job->id_json = asb_value_dump(value);
    return job->id_json ? 0 : asb_no_memory(err);
}

static int read_meta(asb_job *job, const asb_value *value, asb_error *err)
{
    job->meta_json = asb_value_dump(value);
    return job->meta_json ? 0 : asb_no_memory(err);
}

static int read_profile(asb_job *job, const asb_value *value, asb_error *err)
{
    const char *name;
    int r = text_of(value, "\"profile\"", &name, err);
    if (r == 0 && !(job->profile = strdup(name)))
        return asb_no_memory(err);
    return r;
}

static int read_stdin(asb_job *job, const asb_value *value, asb_error *err)
{
    return bytes_of(value, "\"stdin\"", &job->input, err);
}

static int read_cwd(asb_job *job, const asb_value *value, asb_error *err)
{
    const char *path;
    int r = text_of(value, "\"cwd\"", &path, err);
    return r < 0 ? r : asb_job_set_cwd(job, path, err);
}

static int read_variable(asb_job *job, const char *name, const asb_value *value, asb_error *err)
{
    const char *text;
    int r = text_of(value, "each value of \"env\"", &text, err);
    return r < 0 ? r : asb_job_set_env(job, name, text, err);
}

/* JSON carries no mode, so a file that names its interpreter, or is a program, may be run. */
static int add_file(asb_job *job, const char *name, const char *data, size_t size, asb_error *err)
{
    bool runnable = asb_skip_prefix(data, "#!") || asb_skip_prefix(data, "\177ELF");
    return asb_job_add_file(job, name, data, size, runnable ? 0755 : 0644, err);
}

static int read_file(asb_job *job, const char *name, const asb_value *value, asb_error *err)
{
    if (!asb_value_is(value, ASB_VALUE_STRING))
        return asb_usage(err, NULL, "'%s' in \"files_in\" must be a string", name);
    return add_file(job, name, value->string, value->string_size, err);
}

static int read_file_base64(asb_job *job, const char *name, const asb_value *value, asb_error *err)
{
    ASB_AUTO_BUF asb_buf data = { 0 };
    if (!asb_value_is(value, ASB_VALUE_STRING) ||
        asb_buf_decode_base64(&data, value->string, value->string_size) == -EINVAL)
        return asb_usage(err, NULL, "'%s' in \"files_in_base64\" is not base64", name);
    return data.failed ? asb_no_memory(err)
                       : add_file(job, name, asb_buf_str(&data), data.size, err);
}

static int read_files_out(asb_job *job, const asb_value *value, asb_error *err)
{
    ASB_AUTO_STRV asb_strv names = { 0 };
    int r = list_of(value, "\"files_out\"", &names, err);
    if (r == 0 && names.count > 4096)
        return asb_usage(err, "name a folder or a glob", "\"files_out\" has over 4096 entries");
    for (size_t i = 0; i < names.count && r == 0; i++)
        r = asb_job_add_file_out(job, names.items[i], err);
    return r;
}

/* In jansson's spelling where it has one, which makes 1e3 the 1000.0 that a setting takes. */
static char *number_text(const asb_value *value)
{
    if (value->inexact)
        return asb_value_dump(value);
    json_auto_t *number = asb_value_to_json(value);
    return number ? asb_json_dump(number) : NULL;
}

/* A number, or a string as on the command line. A timeout that is given twice is the lesser. */
static int add_limit(asb_job *job, const char *key, const asb_setting *setting,
                     const asb_value *value, asb_error *err)
{
    if (!asb_value_is(value, ASB_VALUE_NUMBER) && !asb_value_is(value, ASB_VALUE_STRING))
        return asb_usage(err, NULL, "\"%s\" must be a number", key);
    ASB_AUTO_FREE char *number = asb_value_is(value, ASB_VALUE_NUMBER) ? number_text(value) : NULL;
    const char *text = number ? number : value->string;
    if (!text)
        return asb_no_memory(err);
    uint64_t amount;
    int r = asb_parse_quantity(key, text, setting->range, &amount, err);
    if (r < 0)
        return r;
    if (!asb_streq(setting->name, "timeout"))
        asb_strv_printf(&job->limits, "%s=%s", setting->name, text);
    else if (job->timeout_ms == 0 || amount < (uint64_t)job->timeout_ms)
        job->timeout_ms = (int64_t)amount;
    return job->limits.failed ? asb_no_memory(err) : 0;
}

static int read_timeout(asb_job *job, const asb_value *value, asb_error *err)
{
    return add_limit(job, "timeout", asb_setting_find("timeout"), value, err);
}

/* An unknown limit is an error, not a warning: the job would run with more than it asked for. */
static int read_limit(asb_job *job, const char *name, const asb_value *value, asb_error *err)
{
    asb_nearest search = { name };
    for (const asb_limit_key *limit = asb_limit_keys; limit->key; limit++) {
        if (!asb_streq(limit->key, name))
            asb_nearest_offer(&search, limit->key);
        else if (asb_value_is(value, ASB_VALUE_NULL))
            return 0;
        else
            return add_limit(job, name, asb_setting_find(limit->setting), value, err);
    }
    return asb_usage(err, NULL, "unknown limit '%s'; the nearest is '%s'", name, search.best);
}

/* A key is read whole, or member by member, or by read_program(). */
typedef struct {
    const char *key;
    int (*whole)(asb_job *job, const asb_value *value, asb_error *err);
    int (*each)(asb_job *job, const char *name, const asb_value *value, asb_error *err);
} key_reader;

static const key_reader readers[] = {
    { "code" },
    { "argv" },
    { "language" },
    { "id", read_id },
    { "meta", read_meta },
    { "profile", read_profile },
    { "stdin", read_stdin },
    { "cwd", read_cwd },
    { "env", .each = read_variable },
    { "files_in", .each = read_file },
    { "files_in_base64", .each = read_file_base64 },
    { "files_out", read_files_out },
    { "timeout", read_timeout },
    { "limits", .each = read_limit },
};

static int read_key(asb_job *job, const key_reader *reader, const asb_value *value, asb_error *err)
{
    if (!reader->each)
        return reader->whole ? reader->whole(job, value, err) : 0;
    if (value->type != ASB_VALUE_OBJECT)
        return asb_usage(err, NULL, "\"%s\" must be an object", reader->key);
    ASB_VALUE_FOREACH(name, value) {
        if (!asb_value_text(name))
            return asb_usage(err, NULL, "a name in \"%s\" holds a NUL character", reader->key);
        int r = reader->each(job, name->string, asb_value_of_key(name), err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int note_unknown_keys(asb_job *job, const asb_value *object, asb_error *err)
{
    ASB_VALUE_FOREACH(key, object) {
        bool known = asb_is_grading_key(key->string);
        for (size_t i = 0; i < ASB_COUNT(readers) && !known; i++)
            known = asb_streq(readers[i].key, key->string);
        if (!known || !asb_value_text(key))
            asb_strv_add(&job->unknown_keys, key->string);
    }
    return job->unknown_keys.failed ? asb_no_memory(err) : 0;
}

int asb_job_from_value(const asb_value *object, asb_job **ret, asb_error *err)
{
    if (!asb_value_is(object, ASB_VALUE_OBJECT))
        return asb_usage(err, NULL, "a job must be a JSON object");
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = asb_job_new(&job, err);
    if (r == 0)
        r = note_unknown_keys(job, object, err);
    if (r == 0)
        r = read_program(job, object, err);
    for (size_t i = 0; i < ASB_COUNT(readers) && r == 0; i++) {
        const asb_value *value = asb_value_member(object, readers[i].key);
        if (value)
            r = read_key(job, &readers[i], value, err);
    }
    if (r == 0)
        r = asb_job_read_grading(job, object, err);
    if (r == 0)
        *ret = ASB_TAKE(job, NULL);
    return r;
}

int asb_job_from_json(const char *text, size_t size, asb_job **ret, asb_error *err)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    int r = asb_document_parse(text, size, ASB_JSON_VALUES_MAX, &document, err);
    if (r < 0)
        return r;
    return asb_job_from_value(document.root, ret, err);
}
