/* Policies, and text of any origin, as JSON values. */
#include "core/policy/json.h"

#include "base/text.h"
#include "core/policy/profile.h"
#include "core/policy/settings.h"

json_t *asb_json_bytes(const void *data, size_t size)
{
    if (asb_utf8_valid(data, size))
        return json_stringn_nocheck(size ? data : "", size);
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_utf8(&text, data, size);
    if (text.failed)
        return NULL;
    return json_stringn_nocheck(text.data, text.size);
}

json_t *asb_json_text(const char *text)
{
    if (!text)
        return json_null();
    return asb_json_bytes(text, strlen(text));
}

/* These two take `value`, and give up the container when they fail. */
static json_t *append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *asb_json_list(const asb_strv *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        array = append(array, asb_json_text(list->items[i]));
    return array;
}

char *asb_json_dump(const json_t *value)
{
    /* 17 digits are always enough, but turn 0.1 into 0.10000000000000001. */
    const size_t flags = JSON_ENCODE_ANY | JSON_COMPACT;
    ASB_AUTO_FREE char *text = json_dumps(value, flags | JSON_REAL_PRECISION(15));
    if (!text)
        return NULL;
    json_auto_t *again = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (json_equal(value, again))
        return ASB_TAKE(text, NULL);
    return json_dumps(value, flags);
}

static json_t *number_json(const asb_setting *setting, uint64_t value)
{
    bool thousandths =
        setting->range.unit == ASB_UNIT_MS || setting->range.unit == ASB_UNIT_MILLICPUS;
    if (value == 0 && setting->type == ASB_SETTING_LIMIT)
        return json_null();
    if (!thousandths)
        return json_integer((json_int_t)value);
    if (value % 1000 != 0)
        return json_real((double)value / 1000);
    return json_integer((json_int_t)(value / 1000));
}

/* A header's value may be a secret, so only its gateway and its name are shown. */
static json_t *headers_json(const asb_strv *headers)
{
    json_t *array = json_array();
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i];
        size_t shown = strcspn(header, strchr(header, ':') ? ":" : "=");
        array = append(array, asb_json_bytes(header, shown));
    }
    return array;
}

static const char *mount_suffix(const asb_mount *mount)
{
    if (mount->overlay)
        return ":overlay";
    return mount->writable ? ":rw" : "";
}

static json_t *mounts_json(const asb_policy *policy)
{
    ASB_AUTO_STRV asb_strv lines = { 0 };
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        asb_strv_printf(&lines, "%s%s:%s%s", mount->volume ? "volume:" : "", mount->source,
                        mount->target, mount_suffix(mount));
    }
    if (lines.failed)
        return NULL;
    return asb_json_list(&lines);
}

static json_t *setting_json(const asb_setting *setting, const asb_policy *policy)
{
    const void *field = asb_setting_field(setting, policy);
    switch (setting->type) {
    case ASB_SETTING_QUANTITY:
    case ASB_SETTING_LIMIT:
        return number_json(setting, asb_setting_number(setting, policy));
    case ASB_SETTING_SWITCH:
        return json_boolean(*(const bool *)field);
    case ASB_SETTING_TEXT:
    case ASB_SETTING_PATH:
        return asb_json_text(*(char *const *)field);
    case ASB_SETTING_LIST:
    case ASB_SETTING_COMMAS:
    case ASB_SETTING_ENV:
        if (field == &policy->gateway_headers)
            return headers_json(field);
        return asb_json_list(field);
    case ASB_SETTING_USER:
        if (policy->level == ASB_LEVEL_NONE)
            return json_null();
        return json_sprintf("%u:%u", policy->uid, policy->gid);
    case ASB_SETTING_MOUNT:
        return mounts_json(policy);
    }
    return NULL;
}

json_t *asb_policy_json(const asb_policy *policy)
{
    json_t *object = put(json_object(), "profile", asb_json_text(policy->profile));
    object = put(object, "level", json_string(asb_level_name(policy->level)));
    for (const asb_setting *setting = asb_settings; setting->name; setting++)
        object = put(object, setting->name, setting_json(setting, policy));
    return object;
}

char *asb_policy_to_json(const asb_policy *policy)
{
    json_auto_t *object = asb_policy_json(policy);
    if (!object)
        return NULL;
    return asb_json_dump(object);
}

json_t *asb_enforced_json(const asb_enforced *enforced)
{
    json_t *object = json_object();
    for (asb_protection i = 0; i < ASB_P_COUNT; i++)
        if (enforced->by[i])
            object = put(object, asb_protection_name(i), json_string(enforced->by[i]));
    return object;
}
