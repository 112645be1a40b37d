/* The keys of a job's JSON that say how it is graded. */
#include "sandbox/job_grading.h"

#include <strings.h>

#include "core/policy/json.h"
#include "core/policy/settings.h"

static const double default_tolerance = 1e-6;

static bool is_one_of(const char *key, const char *const *keys)
{
    for (; *keys; keys++)
        if (asb_streq(key, *keys))
            return true;
    return false;
}

bool asb_is_grading_key(const char *key)
{
    static const char *const keys[] = { "test",    "entry_point",  "helpers",
                                        "cases",   "compare",      "tolerance",
                                        "checker", "stop_on_fail", NULL };
    return is_one_of(key, keys);
}

/* The names under which data sets and other graders keep their checks. */
static bool looks_like_a_check(const char *key)
{
    static const char *const endings[] = {
        "test",     "tests",         "testlist", "testcase",   "testcases",
        "testcode", "testsetupcode", "asserts",  "assertions", "entrypoint",
        "fnname",   "inputoutput",   "checker",  "check",
    };
    char plain[64];
    size_t length = 0;
    for (; *key && length < sizeof plain - 1; key++)
        if (!strchr("_- ", *key))
            plain[length++] = *key;
    plain[length] = '\0';
    if (strcasestr(plain, "contest") || strcasestr(plain, "latest"))
        return false;
    for (size_t i = 0; i < ASB_COUNT(endings); i++) {
        size_t size = strlen(endings[i]);
        if (length >= size && strcasecmp(plain + length - size, endings[i]) == 0)
            return true;
    }
    return strncasecmp(plain, "expect", strlen("expect")) == 0;
}

static int refuse_lookalikes(const asb_strv *keys, asb_error *err)
{
    for (size_t i = 0; i < keys->count; i++)
        if (looks_like_a_check(keys->items[i]))
            return asb_usage(
                err, "put checks in \"test\" or \"cases\", and anything else in \"meta\"",
                "the key '%s' looks like a check, but would not be run", keys->items[i]);
    return 0;
}

/* An absent value adds nothing. */
static int read_text(const asb_value *value, const char *what, asb_buf *out, asb_error *err)
{
    if (!value)
        return 0;
    if (value->type != ASB_VALUE_STRING)
        return asb_usage(err, NULL, "%s must be a string", what);
    asb_buf_add(out, value->string, value->string_size);
    return out->failed ? asb_no_memory(err) : 0;
}

static bool is_language(const asb_job *job, const char *name)
{
    return job->language && asb_streq(job->language, name);
}

static int read_test(asb_job *job, const asb_value *value, asb_error *err)
{
    int r = read_text(value, "\"test\"", &job->test, err);
    if (r < 0 || !value)
        return r;
    if (strspn(value->string, " \t\r\n") == value->string_size)
        return asb_usage(err, NULL, "\"test\" is empty, so anything would pass it");
    if (!is_language(job, "python") && !is_language(job, "node"))
        return asb_usage(err, "grade it with \"cases\"",
                         "\"test\" works for python and node, not for %s",
                         job->language ? job->language : "\"argv\"");
    return 0;
}

/* The length of the Python name that `text` starts with. */
static size_t name_length(const char *text)
{
    size_t length = 0;
    for (unsigned char c; (c = (unsigned char)text[length]); length++) {
        bool letter = c == '_' || c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        if (!letter && !(length > 0 && c >= '0' && c <= '9'))
            break;
    }
    return length;
}

static int read_entry_point(asb_job *job, const asb_value *value, asb_error *err)
{
    if (!value)
        return 0;
    const char *name = asb_value_text(value);
    size_t length = name ? name_length(name) : 0;
    if (length > 0 && name[length] == '.' && name_length(name + length + 1) > 0)
        length += 1 + name_length(name + length + 1);
    if (length == 0 || name[length])
        return asb_usage(err, NULL, "\"entry_point\" must be a function's name, or Class.method");
    if (!is_language(job, "python"))
        return asb_usage(err, "grade it with \"cases\" of stdin and stdout",
                         "\"entry_point\" works only for python code");
    job->entry_point = strdup(name);
    return job->entry_point ? 0 : asb_no_memory(err);
}

static int read_checker(asb_job *job, const asb_value *value, asb_error *err)
{
    if (!value)
        return 0;
    const asb_value *code = asb_value_member(value, "code");
    const asb_value *language = asb_value_member(value, "language");
    if (!asb_value_is(code, ASB_VALUE_STRING) || (language && !asb_value_text(language)))
        return asb_usage(err, NULL, "\"checker\" must be {\"code\": TEXT, \"language\": NAME}");
    if (strspn(code->string, " \t\r\n") == code->string_size)
        return asb_usage(err, NULL, "\"checker\" is empty, so anything would pass it");
    ASB_VALUE_FOREACH(key, value) {
        if (!asb_streq(key->string, "code") && !asb_streq(key->string, "language"))
            return asb_usage(err, NULL, "\"checker\" has no key '%s'", key->string);
    }
    int r = asb_job_new(&job->checker, err);
    if (r < 0)
        return r;
    return asb_job_set_code(job->checker, asb_value_text(language), code->string, code->string_size,
                            err);
}

static int read_call(asb_job_case *one, const asb_value *object, size_t number, asb_error *err)
{
    const asb_value *args = asb_value_member(object, "args");
    const asb_value *expected = asb_value_find(object, "expected");
    if (!expected || asb_value_member(object, "stdin") ||
        asb_value_member(object, "expected_stdout"))
        return asb_usage(err, "or leave out \"entry_point\" to check stdout",
                         "with \"entry_point\", case %zu takes \"args\" and \"expected\"", number);
    if (args && args->type != ASB_VALUE_ARRAY && args->type != ASB_VALUE_OBJECT)
        return asb_usage(err, NULL, "\"args\" of case %zu must be a list, or an object of keywords",
                         number);
    if (args)
        asb_buf_add_value(&one->input, args);
    else
        asb_buf_add_str(&one->input, "[]");
    asb_buf_add_value(&one->expected, expected);
    return one->input.failed || one->expected.failed ? asb_no_memory(err) : 0;
}

static int read_streams(const asb_job *job, asb_job_case *one, const asb_value *object,
                        size_t number, asb_error *err)
{
    const asb_value *expected = asb_value_member(object, "expected_stdout");
    if (!expected && (asb_value_member(object, "args") || asb_value_member(object, "expected")))
        return asb_usage(err, "\"args\" and \"expected\" need an \"entry_point\"",
                         "case %zu has no \"expected_stdout\"", number);
    if (!expected && (!job->checker || object->type != ASB_VALUE_OBJECT))
        return asb_usage(err, NULL, "case %zu has no \"expected_stdout\"", number);
    int r = read_text(expected, "a case's \"expected_stdout\"", &one->expected, err);
    if (r < 0)
        return r;
    return read_text(asb_value_member(object, "stdin"), "a case's \"stdin\"", &one->input, err);
}

static int read_case_timeout(asb_job_case *one, const asb_value *value, asb_error *err)
{
    if (!value)
        return 0;
    if (value->type != ASB_VALUE_NUMBER && !asb_value_text(value))
        return asb_usage(err, NULL, "a case's \"timeout\" must be a number");
    json_auto_t *parsed = asb_value_to_json(value);
    ASB_AUTO_FREE char *number = json_is_number(parsed) ? asb_json_dump(parsed) : NULL;
    const char *text = number ? number : asb_value_text(value);
    if (!text)
        return asb_no_memory(err);
    uint64_t ms;
    int r =
        asb_parse_quantity("a case's timeout", text, asb_setting_find("timeout")->range, &ms, err);
    if (r == 0)
        one->timeout_ms = (int64_t)ms;
    return r;
}

static int note_unknown_case_keys(asb_job *job, const asb_value *object, asb_error *err)
{
    enum { NOTED_MAX = 100 };
    static const char *const of_calls[] = { "args", "expected", "timeout", NULL };
    static const char *const of_streams[] = { "stdin", "expected_stdout", "timeout", NULL };
    asb_strv *noted = &job->unknown_case_keys;
    ASB_VALUE_FOREACH(key, object) {
        if (is_one_of(key->string, job->entry_point ? of_calls : of_streams) ||
            asb_value_of_key(key)->type == ASB_VALUE_NULL || asb_strv_contains(noted, key->string))
            continue;
        if (noted->count == NOTED_MAX)
            return asb_usage(err, NULL, "the cases have over %d unknown keys", NOTED_MAX);
        asb_strv_add(noted, key->string);
    }
    return noted->failed ? asb_no_memory(err) : 0;
}

static int read_cases(asb_job *job, const asb_value *value, asb_error *err)
{
    if (!value)
        return 0;
    if (value->type != ASB_VALUE_ARRAY || value->count == 0)
        return asb_usage(err, NULL, "\"cases\" must be a list of at least one case");
    job->cases = calloc(value->count, sizeof *job->cases);
    if (!job->cases)
        return asb_no_memory(err);
    ASB_VALUE_FOREACH(item, value) {
        asb_job_case *one = &job->cases[job->case_count++];
        int r = job->entry_point ? read_call(one, item, job->case_count, err)
                                 : read_streams(job, one, item, job->case_count, err);
        if (r == 0)
            r = read_case_timeout(one, asb_value_member(item, "timeout"), err);
        if (r == 0)
            r = note_unknown_case_keys(job, item, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_compare(asb_job *job, const asb_value *value, asb_error *err)
{
    static const char *const names[] = {
        [ASB_COMPARE_EXACT] = "exact",
        [ASB_COMPARE_TRIM] = "trim",
        [ASB_COMPARE_TOKENS] = "tokens",
        [ASB_COMPARE_FLOAT] = "float",
    };
    if (!value)
        return 0;
    for (asb_compare i = 0; i < ASB_COUNT(names) && asb_value_text(value); i++) {
        if (asb_streq(names[i], value->string)) {
            job->compare = i;
            return 0;
        }
    }
    return asb_usage(err, NULL, "\"compare\" must be \"exact\", \"trim\", \"tokens\" or \"float\"");
}

static int read_tolerance(asb_job *job, const asb_value *value, asb_error *err)
{
    job->tolerance = job->compare == ASB_COMPARE_FLOAT ? default_tolerance : 0;
    if (!value)
        return 0;
    if (job->compare != ASB_COMPARE_FLOAT)
        return asb_usage(err, NULL, "\"tolerance\" needs \"compare\": \"float\"");
    json_auto_t *number = asb_value_to_json(value);
    job->tolerance = json_number_value(number);
    if (!json_is_number(number) || job->tolerance < 0 || job->tolerance >= 1)
        return asb_usage(err, NULL, "\"tolerance\" must be a number from 0 to below 1");
    return 0;
}

static int read_helpers(asb_job *job, const asb_value *value, asb_error *err)
{
    return read_text(value, "\"helpers\"", &job->helpers, err);
}

static int read_stop_on_fail(asb_job *job, const asb_value *value, asb_error *err)
{
    if (value && value->type != ASB_VALUE_TRUE && value->type != ASB_VALUE_FALSE)
        return asb_usage(err, NULL, "\"stop_on_fail\" must be true or false");
    job->stop_on_fail = asb_value_is(value, ASB_VALUE_TRUE);
    return 0;
}

static int check_combination(const asb_job *job, asb_error *err)
{
    if (job->checker && (job->case_count == 0 || job->entry_point))
        return asb_usage(err, NULL, "\"checker\" needs \"cases\" of stdin and stdout");
    if (job->helpers.size > 0 && !job->entry_point)
        return asb_usage(err, NULL, "\"helpers\" needs an \"entry_point\"");
    if (!asb_job_is_graded(job))
        return 0;
    int r = refuse_lookalikes(&job->unknown_keys, err);
    if (r < 0)
        return r;
    return refuse_lookalikes(&job->unknown_case_keys, err);
}

int asb_job_read_grading(asb_job *job, const asb_value *object, asb_error *err)
{
    /* Each may look at what those before it have read. */
    static const struct {
        const char *key;
        int (*read)(asb_job *job, const asb_value *value_or_null, asb_error *err);
    } readers[] = {
        { "test", read_test },           { "entry_point", read_entry_point },
        { "helpers", read_helpers },     { "checker", read_checker },
        { "cases", read_cases },         { "compare", read_compare },
        { "tolerance", read_tolerance }, { "stop_on_fail", read_stop_on_fail },
    };
    for (size_t i = 0; i < ASB_COUNT(readers); i++) {
        const char *key = readers[i].key;
        const asb_value *value = asb_value_member(object, key);
        /* Data sets carry an `entry_point` beside programs that check themselves. */
        if (value && asb_streq(key, "entry_point") && !asb_value_member(object, "test") &&
            !asb_value_member(object, "cases")) {
            asb_strv_add(&job->unknown_keys, key);
            continue;
        }
        int r = readers[i].read(job, value, err);
        if (r < 0)
            return r;
    }
    return check_combination(job, err);
}
