/* Joining samples to their problems. See set.h. */
#include "front/grade/set.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sha256.h"
#include "sandbox/language/language.h"

#define SPACES " \t\r\n"

void asb_set_free(asb_set *set)
{
    for (asb_problem *problem = set->problems; problem < set->problems + set->count; problem++) {
        free(problem->id_json);
        free(problem->language);
        free(problem->entry_point);
        asb_buf_free(&problem->prompt);
        asb_buf_free(&problem->test);
        asb_buf_free(&problem->reference);
    }
    free(set->problems);
    json_decref(set->places);
    asb_buf_free(&set->jobs);
}

typedef struct {
    const char *text;
    size_t size;
} id_text;

static id_text text_of_id(const asb_value *id)
{
    if (id->type == ASB_VALUE_STRING)
        return (id_text){ id->string, id->string_size };
    return (id_text){ id->raw, id->raw_size };
}

asb_problem *asb_set_find(const asb_set *set, const asb_value *id)
{
    const id_text key = text_of_id(id);
    const json_t *place = json_object_getn(set->places, key.text, key.size);
    return place ? &set->problems[json_integer_value(place)] : NULL;
}

static int read_id(const asb_value *record, const asb_value **ret, asb_error *err)
{
    const asb_value *id = asb_value_member(record, "task_id");
    if (!asb_value_is(id, ASB_VALUE_STRING) && !asb_value_is(id, ASB_VALUE_NUMBER))
        return asb_usage(err, "problems and samples are joined on it; `batch` takes jobs",
                         "there is no \"task_id\" that is a string or a number");
    *ret = id;
    return 0;
}

/* Adds a member that is a string, or absent. */
static int read_text(const asb_value *record, const char *key, asb_buf *out, asb_error *err)
{
    const asb_value *value = asb_value_member(record, key);
    if (!value)
        return 0;
    if (value->type != ASB_VALUE_STRING)
        return asb_usage(err, NULL, "\"%s\" must be a string", key);
    asb_buf_add(out, value->string, value->string_size);
    return out->failed ? asb_no_memory(err) : 0;
}

static int read_language(const asb_set *set, const asb_value *record, asb_problem *problem,
                         asb_error *err)
{
    ASB_AUTO_BUF asb_buf name = { 0 };
    int r = read_text(record, "language", &name, err);
    if (r < 0)
        return r;
    const char *named = name.size > 0 ? name.data : "python";
    ASB_AUTO_LANGUAGE asb_language language = { 0 };
    const char *previous = set->count > 1 ? problem[-1].language : "";
    if (!asb_streq(named, previous))
        r = asb_language_load(set->policy, named, &language, err);
    if (r < 0)
        return r;
    problem->language = strdup(language.name ? language.name : previous);
    return problem->language ? 0 : asb_no_memory(err);
}

static int read_entry_point(const asb_value *record, asb_problem *problem, asb_error *err)
{
    ASB_AUTO_BUF asb_buf name = { 0 };
    int r = read_text(record, "entry_point", &name, err);
    if (r == 0 && name.size > 0)
        problem->entry_point = asb_buf_take(&name);
    return r;
}

static int read_programs(const asb_value *record, asb_problem *problem, asb_error *err)
{
    problem->has_prompt = asb_value_member(record, "prompt") != NULL;
    int r = read_text(record, "prompt", &problem->prompt, err);
    if (r == 0)
        r = read_text(record, "test", &problem->test, err);
    if (r < 0)
        return r;
    if (strspn(asb_buf_str(&problem->test), SPACES) == problem->test.size)
        return asb_usage(err,
                         "--problems takes HumanEval's form: task_id, prompt, test, entry_point",
                         "the problem has no \"test\"");
    if (!asb_value_is(asb_value_member(record, "canonical_solution"), ASB_VALUE_STRING))
        return 0;
    asb_buf_add(&problem->reference, problem->prompt.data, problem->prompt.size);
    return read_text(record, "canonical_solution", &problem->reference, err);
}

static void set_digest(asb_problem *problem)
{
    const char *const parts[] = { problem->language,
                                  problem->entry_point ? problem->entry_point : "",
                                  asb_buf_str(&problem->prompt), asb_buf_str(&problem->test) };
    asb_sha256 hash;
    asb_sha256_init(&hash);
    for (size_t i = 0; i < ASB_COUNT(parts); i++)
        asb_sha256_add(&hash, parts[i], strlen(parts[i]) + 1);
    char hex[ASB_SHA256_HEX];
    asb_sha256_finish(&hash, hex);
    snprintf(problem->digest, sizeof problem->digest, "%.16s", hex);
}

static asb_problem *new_problem(asb_set *set, const asb_value *id)
{
    if (set->count == set->room) {
        const size_t room = 2 * set->room + 64;
        asb_problem *problems = reallocarray(set->problems, room, sizeof *problems);
        if (!problems)
            return NULL;
        set->problems = problems;
        set->room = room;
    }
    if (!set->places)
        set->places = json_object();
    const id_text key = text_of_id(id);
    if (json_object_setn_new(set->places, key.text, key.size,
                             json_integer((json_int_t)set->count)) < 0)
        return NULL;
    asb_problem *problem = &set->problems[set->count++];
    *problem = (asb_problem){ .id_json = asb_value_dump(id) };
    return problem->id_json ? problem : NULL;
}

int asb_set_add_problem(void *userdata, const asb_value *record, asb_error *err)
{
    asb_set *set = userdata;
    const asb_value *id;
    int r = read_id(record, &id, err);
    if (r < 0)
        return r;
    if (asb_set_find(set, id))
        return asb_usage(err, "remove one of them", "a second problem has the task_id %.*s",
                         (int)ASB_MIN(id->raw_size, 100), id->raw);
    asb_problem *problem = new_problem(set, id);
    if (!problem)
        return asb_no_memory(err);
    r = read_programs(record, problem, err);
    if (r == 0)
        r = read_language(set, record, problem, err);
    if (r == 0)
        r = read_entry_point(record, problem, err);
    if (r == 0)
        set_digest(problem);
    return r;
}

/* A `completion` continues the prompt. A `solution`, as EvalPlus has it, stands alone. */
static int read_code(const asb_value *record, const asb_problem *problem, asb_buf *code,
                     asb_error *err)
{
    if (asb_value_member(record, "solution"))
        return read_text(record, "solution", code, err);
    if (!asb_value_member(record, "completion"))
        return asb_usage(err, "a model that wrote nothing has the completion \"\"",
                         "the sample has no \"completion\" or \"solution\"");
    if (!problem->has_prompt)
        return asb_usage(err, "give a whole program as \"solution\"",
                         "the problem has no \"prompt\" for this \"completion\" to continue");
    asb_buf_add(code, problem->prompt.data, problem->prompt.size);
    return read_text(record, "completion", code, err);
}

int asb_set_add_sample(void *userdata, const asb_value *record, asb_error *err)
{
    asb_set *set = userdata;
    const asb_value *id;
    int r = read_id(record, &id, err);
    if (r < 0)
        return r;
    asb_problem *problem = asb_set_find(set, id);
    if (!problem)
        return asb_usage(err, "check that --problems names the set that the samples are for",
                         "no problem has the task_id %.*s", (int)ASB_MIN(id->raw_size, 100),
                         id->raw);
    ASB_AUTO_BUF asb_buf code = { 0 };
    r = read_code(record, problem, &code, err);
    if (r < 0)
        return r;
    asb_buf_add_str(&code, "\n"); /* so that empty code is a program, and a test starts a line */

    json_auto_t *job = json_pack("{ss,ss#,s{sI,ss}}", "language", problem->language, "code",
                                 code.data, (int)code.size, "meta", "sample",
                                 (json_int_t)problem->samples, "problem", problem->digest);
    ASB_AUTO_FREE char *members = json_dumps(job, JSON_COMPACT | JSON_EMBED);
    if (code.failed || !members)
        return asb_no_memory(err);
    asb_buf_printf(&set->jobs, "{\"id\":%s,%s}\n", problem->id_json, members);
    problem->samples++;
    set->samples++;
    return set->jobs.failed ? asb_no_memory(err) : 0;
}
