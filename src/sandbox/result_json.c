/* A result as JSON. */
#include <limits.h>

#include "base/json_document.h"
#include "base/text.h"
#include "core/policy/json.h"
#include "sandbox/result.h"

/* An object under construction, which remembers whether memory ran out. */
typedef struct {
    json_t *object;
    bool failed;
} builder;

static void put_in(builder *b, json_t *object, const char *key, json_t *value)
{
    b->failed |= json_object_set_new(object, key, value) < 0;
}

static void put(builder *b, const char *key, json_t *value)
{
    put_in(b, b->object, key, value);
}

static json_t *base64_json(const asb_buf *bytes)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_base64(&text, bytes->data, bytes->size);
    return text.failed ? NULL : json_stringn_nocheck(asb_buf_str(&text), text.size);
}

static json_t *seconds_json(uint64_t ns)
{
    uint64_t us = (ns + 500) / 1000;
    return json_real((double)us / 1e6);
}

static void put_stream(builder *b, const char *key, const char *base64_key, const asb_buf *bytes)
{
    put(b, key, asb_json_bytes(bytes->data, bytes->size));
    if (!asb_utf8_valid(bytes->data, bytes->size))
        put(b, base64_key, base64_json(bytes));
}

/* Escaping, unlike U+FFFD, keeps two names that are not UTF-8 apart. */
static const char *json_name(const char *name, char escaped[PATH_MAX])
{
    if (asb_utf8_valid(name, strlen(name)))
        return name;
    return asb_escape(escaped, PATH_MAX, name, strlen(name));
}

static void put_folders(builder *b, const asb_result *result)
{
    json_t *names = json_array();
    for (size_t i = 0; i < result->folder_count; i++) {
        char escaped[PATH_MAX];
        json_t *name = json_string(json_name(result->folders[i].name, escaped));
        b->failed |= json_array_append_new(names, name) < 0;
    }
    put(b, "folders_out", names);
}

static void put_files(builder *b, const asb_result *result)
{
    json_t *texts = json_object();
    json_t *binaries = json_object();
    json_t *missing = json_object();
    for (size_t i = 0; i < result->file_count; i++) {
        const asb_result_entry *file = &result->files[i];
        char escaped[PATH_MAX];
        const char *name = json_name(file->name, escaped);
        if (file->missing)
            put_in(b, missing, name, asb_json_text(file->missing));
        else if (asb_utf8_valid(file->data.data, file->data.size))
            put_in(b, texts, name, json_stringn_nocheck(asb_buf_str(&file->data), file->data.size));
        else
            put_in(b, binaries, name, base64_json(&file->data));
    }
    put(b, "files_out", texts);
    put(b, "files_out_base64", binaries);
    put(b, "files_missing", missing);
    if (result->folder_count > 0)
        put_folders(b, result);
}

static void put_limits_hit(builder *b, uint32_t hits)
{
    static const struct {
        uint32_t bits;
        const char *name;
    } limits[] = {
        { ASB_HIT_WALL, "wall" },
        { ASB_HIT_CPU_TIME, "cpu_time" },
        { ASB_HIT_MEMORY, "memory" },
        { ASB_HIT_PIDS, "pids" },
        { ASB_HIT_WORKSPACE | ASB_HIT_TMP, "workspace" },
        { ASB_HIT_FSIZE, "fsize" },
        { ASB_HIT_OUTPUT, "output" },
        { ASB_HIT_NETWORK, "network" },
    };
    json_t *names = json_array();
    for (size_t i = 0; i < ASB_COUNT(limits); i++)
        if (hits & limits[i].bits)
            b->failed |= json_array_append_new(names, json_string(limits[i].name)) < 0;
    put(b, "limits_hit", names);
}

static void put_cases(builder *b, const asb_result *result)
{
    json_t *cases = json_array();
    for (size_t i = 0; i < result->case_count; i++)
        b->failed |= json_array_append_new(cases, asb_result_json(result->cases[i])) < 0;
    put(b, "cases", cases);
    put(b, "passed", json_integer((json_int_t)result->passed));
}

/* Everything but `id` and `meta`. */
static void put_outcome(builder *b, const asb_result *result)
{
    const char *error = result->error;
    if (!error && result->status == ASB_STATUS_ERROR)
        error = "the sandbox failed";
    put(b, "backend", asb_json_text(result->backend));
    put(b, "profile", asb_json_text(result->profile));
    put(b, "status", json_string(asb_status_name(result->status)));
    if (result->verdict != ASB_VERDICT_NONE)
        put(b, "verdict", json_string(asb_verdict_name(result->verdict)));
    if (result->needs_one_process)
        put(b, "needs_one_process", json_true());
    put(b, "exit_code", json_integer(result->exit_code));
    put(b, "signal", result->signal ? json_integer(result->signal) : json_null());
    put(b, "timed_out", json_boolean(result->timed_out));
    put(b, "out_of_memory", json_boolean(result->out_of_memory));
    put(b, "output_truncated", json_boolean(result->output_truncated));
    put(b, "error", asb_json_text(error));
    put_stream(b, "stdout", "stdout_base64", &result->out);
    put_stream(b, "stderr", "stderr_base64", &result->errors);
    put_files(b, result);
    put(b, "duration_s", seconds_json(result->duration_ns));
    put(b, "program_s", seconds_json(result->program_ns));
    put(b, "cpu_s", seconds_json(result->cpu_ns));
    put(b, "peak_memory_bytes", json_integer((json_int_t)(result->peak_memory_bytes & INT64_MAX)));
    put_limits_hit(b, result->hits);
    put(b, "hints", asb_json_list(&result->hints));
    put(b, "enforced", asb_enforced_json(&result->enforced));
    if (result->warm)
        put(b, "warm", json_true());
    if (result->reused)
        put(b, "reused", json_true());
    if (result->has_cases)
        put_cases(b, result);
    if (result->is_case)
        put(b, "passed", json_boolean(result->verdict == ASB_VERDICT_PASSED));
}

json_t *asb_result_json(const asb_result *result)
{
    builder b = { json_object() };
    if (result->id_json)
        put(&b, "id", asb_json_load(result->id_json, strlen(result->id_json)));
    if (result->meta_json)
        put(&b, "meta", asb_json_load(result->meta_json, strlen(result->meta_json)));
    put_outcome(&b, result);
    if (!b.failed)
        return b.object;
    json_decref(b.object);
    return NULL;
}

static int add_chunk(const char *data, size_t size, void *buf)
{
    asb_buf_add(buf, data, size);
    return 0;
}

char *asb_result_to_json(const asb_result *result)
{
    json_auto_t *outcome = json_object();
    builder b = { outcome };
    put_outcome(&b, result);

    /* These two go in as text, so that they come back exactly as they were written. */
    ASB_AUTO_BUF asb_buf line = { 0 };
    asb_buf_add_str(&line, "{");
    if (result->id_json)
        asb_buf_printf(&line, "\"id\": %s, ", result->id_json);
    if (result->meta_json)
        asb_buf_printf(&line, "\"meta\": %s, ", result->meta_json);
    if (b.failed ||
        json_dump_callback(outcome, add_chunk, &line, JSON_EMBED | JSON_REAL_PRECISION(15)) < 0)
        return NULL;
    asb_buf_add_str(&line, "}");
    return asb_buf_take(&line);
}
