/* Running a batch's jobs on `serve` workers, whose operator sets the policy. */
#include "front/batch/fleet.h"

#include "core/policy/limit_keys.h"

struct asb_fleet {
    asb_remote *remote;
    json_t *defaults; /* the members of a job that the flags stand for */
};

static int set_member(json_t *job, const char *group, const char *key, size_t key_size,
                      const char *value, asb_error *err)
{
    if (group && !json_object_get(job, group))
        json_object_set_new(job, group, json_object());
    json_t *target = group ? json_object_get(job, group) : job;
    if (json_object_setn_new(target, key, key_size, json_string(value)) < 0)
        return asb_usage(err, NULL, "'%s' is not UTF-8, so it cannot be sent to a worker", value);
    return 0;
}

static int add_default(json_t *job, const char *setting, asb_error *err)
{
    const char *value;
    for (const asb_limit_key *limit = asb_limit_keys; limit->key; limit++) {
        value = asb_skip_prefix(setting, limit->setting);
        if (value && *value == '=')
            return set_member(job, "limits", limit->key, strlen(limit->key), value + 1, err);
    }
    const char *equals = (value = asb_skip_prefix(setting, "env=")) ? strchr(value, '=') : NULL;
    if (equals)
        return set_member(job, "env", value, (size_t)(equals - value), equals + 1, err);
    if (value && getenv(value))
        return set_member(job, "env", value, strlen(value), getenv(value), err);
    return asb_usage(err, "give it to `agent-sandbox serve` on the workers",
                     "--%.*s cannot be used with --remote", (int)strcspn(setting, "="), setting);
}

int asb_fleet_open(const asb_remote_options *options, const char *profile, const asb_strv *settings,
                   asb_fleet **ret, asb_error *err)
{
    ASB_AUTO_FREE asb_fleet *fleet = calloc(1, sizeof *fleet);
    json_auto_t *defaults = json_object();
    if (!fleet || !defaults)
        return asb_no_memory(err);
    int r = profile ? set_member(defaults, NULL, "profile", strlen("profile"), profile, err) : 0;
    for (size_t i = 0; i < settings->count && r == 0; i++)
        r = add_default(defaults, settings->items[i], err);
    if (r < 0 || (r = asb_remote_open(options, &fleet->remote, err)) < 0)
        return r;
    fleet->defaults = ASB_TAKE(defaults, NULL);
    *ret = ASB_TAKE(fleet, NULL);
    return 0;
}

void asb_fleet_free(asb_fleet *fleet)
{
    if (!fleet)
        return;
    asb_remote_free(fleet->remote);
    json_decref(fleet->defaults);
    free(fleet);
}

static void add_separator(asb_buf *request)
{
    if (request->size > 0 && request->data[request->size - 1] != '{')
        asb_buf_add_str(request, ",");
}

static void add_json(asb_buf *request, const json_t *value, const char *suffix)
{
    ASB_AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    request->failed |= !text;
    asb_buf_printf(request, "%s%s", text ? text : "", suffix);
}

/* Adds `object` as it was written, with the `defaults` that it lacks or sets to null. */
static void add_merged(asb_buf *request, const asb_value *object, json_t *defaults)
{
    asb_buf_add_str(request, "{");
    const char *name;
    json_t *fallback;
    json_object_foreach(defaults, name, fallback) {
        if (asb_value_member(object, name))
            continue;
        json_auto_t *key = json_string(name);
        add_separator(request);
        add_json(request, key, ":");
        add_json(request, fallback, "");
    }
    ASB_VALUE_FOREACH(key, object) {
        const asb_value *value = asb_value_of_key(key);
        if (value->type == ASB_VALUE_NULL)
            continue;
        add_separator(request);
        asb_buf_add_value(request, key);
        asb_buf_add_str(request, ":");
        fallback = json_object_get(defaults, key->string);
        if (value->type == ASB_VALUE_OBJECT && json_is_object(fallback))
            add_merged(request, value, fallback);
        else
            asb_buf_add_value(request, value);
    }
    asb_buf_add_str(request, "}");
}

int asb_fleet_run(void *userdata, const asb_job *job, const asb_value *object, json_t **ret_result,
                  asb_error *err)
{
    asb_fleet *fleet = userdata;
    const char *profile = json_string_value(json_object_get(fleet->defaults, "profile"));
    if (profile && job->profile && !asb_streq(profile, job->profile))
        return asb_usage(err, NULL, "the job names the profile '%s', but --profile is '%s'",
                         job->profile, profile);

    ASB_AUTO_BUF asb_buf request = { 0 };
    add_merged(&request, object, fleet->defaults);
    if (request.failed)
        return asb_no_memory(err);
    int r = asb_remote_run(fleet->remote, request.data, ret_result, err);
    if (r < 0 && r != -EINVAL)
        err->kind = r == -ECANCELED ? ASB_ERROR_CANCELLED : ASB_ERROR_REFUSED;
    else if (r < 0)
        err->kind = ASB_ERROR_USAGE;
    return r;
}
