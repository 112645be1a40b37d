/* The limits by their keys in JSON. */
#include "core/policy/limit_keys.h"

const asb_limit_key asb_limit_keys[] = {
    { "wall_seconds", "timeout" },
    { "memory_bytes", "memory" },
    { "cpus", "cpus" },
    { "pids", "pids" },
    { "nofile", "nofile" },
    { "fsize_bytes", "fsize" },
    { "workspace_bytes", "workspace" },
    { "output_bytes", "output-limit" },
    { "cpu_seconds", "cpu-time", .jobs_only = true },
    { NULL },
};

/* A policy holds times and CPUs in thousandths. */
static json_t *number_in(asb_unit unit, uint64_t value)
{
    if (unit == ASB_UNIT_MS || unit == ASB_UNIT_MILLICPUS)
        return json_real((double)value / 1000);
    return json_integer((json_int_t)value);
}

json_t *asb_limits_json(const asb_policy *policy, bool with_unset)
{
    json_auto_t *object = json_object();
    for (const asb_limit_key *limit = asb_limit_keys; limit->key; limit++) {
        const asb_setting *setting = asb_setting_find(limit->setting);
        const uint64_t value = asb_setting_number(setting, policy);
        if (limit->jobs_only || (value == 0 && !with_unset))
            continue;
        if (json_object_set_new(object, limit->key, number_in(setting->range.unit, value)) < 0)
            return NULL;
    }
    return json_incref(object);
}
