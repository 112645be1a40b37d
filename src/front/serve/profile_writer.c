/* Turns each row of the table of settings into the lines of a profile file. */
#include "front/serve/profile_writer.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "core/policy/profile.h"
#include "core/policy/settings.h"

static void add_line(asb_buf *out, const asb_setting *setting, const char *value)
{
    const char *quote = strchr(value, '"') ? "'" : "\"";
    if (strchr(value, *quote))
        quote = "";
    /* A line break would begin another setting. An empty value makes the file unreadable. */
    if (strpbrk(value, "\r\n"))
        value = "";
    asb_buf_printf(out, "%s = %s%s%s\n", setting->name, quote, value, quote);
}

static void add_amount(asb_buf *out, const asb_setting *setting, uint64_t amount)
{
    /* A size is formatted for people, and so rounded. */
    const asb_unit unit =
        setting->range.unit == ASB_UNIT_BYTES ? ASB_UNIT_COUNT : setting->range.unit;
    if (amount == 0 && setting->type == ASB_SETTING_LIMIT)
        add_line(out, setting, "none");
    else
        add_line(out, setting, asb_format_quantity(unit, amount).text);
}

static void add_mount(asb_buf *out, const asb_setting *setting, const asb_mount *mount)
{
    const char *mode = mount->writable ? "rw" : "ro";
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text, "%s%s:%s:%s", mount->volume ? "volume:" : "", mount->source,
                   mount->target, mount->overlay ? "overlay" : mode);
    add_line(out, setting, asb_buf_str(&text));
}

static void add_setting(asb_buf *out, const asb_setting *setting, const asb_policy *policy)
{
    const void *field = asb_setting_field(setting, policy);
    const asb_strv *list = field;
    switch (setting->type) {
    case ASB_SETTING_QUANTITY:
    case ASB_SETTING_LIMIT:
        add_amount(out, setting, asb_setting_number(setting, policy));
        break;
    case ASB_SETTING_SWITCH:
        add_line(out, setting, *(const bool *)field ? "true" : "false");
        break;
    case ASB_SETTING_TEXT:
    case ASB_SETTING_PATH:
        if (*(char *const *)field)
            add_line(out, setting, *(char *const *)field);
        break;
    case ASB_SETTING_LIST:
    case ASB_SETTING_COMMAS:
    case ASB_SETTING_ENV:
        for (size_t i = 0; i < list->count; i++)
            add_line(out, setting, list->items[i]);
        break;
    case ASB_SETTING_USER:
        asb_buf_printf(out, "user = %" PRIu32 ":%" PRIu32 "\n", policy->uid, policy->gid);
        break;
    case ASB_SETTING_MOUNT:
        for (size_t i = 0; i < policy->mount_count; i++)
            add_mount(out, setting, &policy->mounts[i]);
        break;
    }
}

/* A policy as a profile file. A target names its own back end, and a session is only a label. */
static void add_profile(asb_buf *out, const asb_policy *policy)
{
    asb_buf_printf(out, "level = %s\n", asb_level_name(policy->level));
    for (const asb_setting *setting = asb_settings; setting->name; setting++)
        if (!asb_streq(setting->name, "backend") && !asb_streq(setting->name, "session"))
            add_setting(out, setting, policy);
}

bool asb_profile_gives(const char *source, const asb_policy *policy)
{
    ASB_AUTO_POLICY asb_policy *loaded = NULL;
    if (asb_policy_new(source, &loaded, NULL) < 0)
        return false;
    ASB_AUTO_BUF asb_buf found = { 0 };
    ASB_AUTO_BUF asb_buf wanted = { 0 };
    add_profile(&found, loaded);
    add_profile(&wanted, policy);
    return !found.failed && !wanted.failed && asb_streq(found.data, wanted.data);
}

int asb_profile_write(const asb_policy *policy, const char *path, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    add_profile(&text, policy);
    if (text.failed)
        return asb_no_memory(err);

    ASB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return asb_fail_errno(err, asb_errno(), "cannot write '%s'", path);
    const int status = asb_write_all(fd, text.data, text.size);
    if (status < 0)
        return asb_fail_errno(err, status, "cannot write '%s'", path);

    if (!asb_profile_gives(path, policy))
        return asb_usage(err, "look for a value with a line break, or a path that is gone",
                         "the policy that '%s' is served with cannot be written as a profile",
                         policy->profile);
    return 0;
}
