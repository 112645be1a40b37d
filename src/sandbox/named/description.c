/*
 * One walk over the fields serves both ways, so writer and reader cannot fall out of step. The
 * policy goes as it was resolved, and not as flags, whose files may have changed since.
 */
#include "sandbox/named/description.h"

#include "core/policy/settings.h"

/* Exactly one is set. Writing changes no field. */
typedef struct {
    asb_buf *out;
    asb_reader *in;
} codec;

static uint64_t number(codec *c, uint64_t value)
{
    if (c->in)
        return asb_get_u64(c->in);
    asb_put_u64(c->out, value);
    return value;
}

#define NUMBER(c, field)                                                                           \
    do {                                                                                           \
        const uint64_t value_ = number(c, field);                                                  \
        if ((c)->in)                                                                               \
            (field) = (__typeof__(field))value_;                                                   \
    } while (0)

static const char *borrowed(codec *c, const char *value)
{
    if (!number(c, value != NULL))
        return NULL;
    if (c->in)
        return asb_get_str(c->in);
    asb_put_str(c->out, value);
    return value;
}

static void text(codec *c, char **field)
{
    const char *value = borrowed(c, *field);
    if (!c->in || !value)
        return;
    *field = strdup(value);
    c->in->failed |= !*field;
}

static void list(codec *c, asb_strv *field)
{
    if (c->in)
        asb_get_strv(c->in, field);
    else
        asb_put_strv(c->out, field);
}

static void mounts(codec *c, asb_policy *policy)
{
    const uint64_t count = number(c, policy->mount_count);
    if (c->in) {
        policy->mounts = calloc(count + 1, sizeof *policy->mounts);
        c->in->failed |= !policy->mounts;
        policy->mount_count = policy->mounts ? count : 0;
    }
    for (size_t i = 0; i < policy->mount_count; i++) {
        asb_mount *mount = &policy->mounts[i];
        text(c, &mount->source);
        text(c, &mount->target);
        NUMBER(c, mount->writable);
        NUMBER(c, mount->overlay);
        NUMBER(c, mount->volume);
    }
}

static void one_setting(codec *c, const asb_setting *setting, asb_policy *policy)
{
    void *field = asb_setting_field(setting, policy);
    switch (setting->type) {
    case ASB_SETTING_QUANTITY:
    case ASB_SETTING_LIMIT:
        NUMBER(c, *(uint64_t *)field);
        break;
    case ASB_SETTING_SWITCH:
        NUMBER(c, *(bool *)field);
        break;
    case ASB_SETTING_TEXT:
    case ASB_SETTING_PATH:
        text(c, field);
        break;
    case ASB_SETTING_LIST:
    case ASB_SETTING_COMMAS:
    case ASB_SETTING_ENV:
        /* The gateways' keys and the published ports stay with the holder. */
        if (field != &policy->gateway_headers && field != &policy->publish)
            list(c, field);
        break;
    case ASB_SETTING_USER:
        NUMBER(c, policy->uid);
        NUMBER(c, policy->gid);
        break;
    case ASB_SETTING_MOUNT:
        mounts(c, policy);
        break;
    }
}

static void whole_policy(codec *c, asb_policy *policy)
{
    for (const asb_setting *setting = asb_settings; setting->name; setting++) {
        /* Two builds of one release may have different tables. */
        const char *name = borrowed(c, setting->name);
        if (c->in && (!name || !asb_streq(name, setting->name)))
            c->in->failed = true;
        one_setting(c, setting, policy);
    }
    text(c, &policy->profile);
    NUMBER(c, policy->level);
    NUMBER(c, policy->off);
    list(c, &policy->path_prefix);
    text(c, &policy->system_path);
    text(c, &policy->image_id);
    list(c, &policy->image_env);
    text(c, &policy->origin);
}

static void whole_link(codec *c, asb_link *link)
{
    NUMBER(c, link->setup.flags);
    NUMBER(c, link->setup.workspace_bytes);
    list(c, &link->setup.env);
    NUMBER(c, link->private_loopback);
    text(c, &link->workdir);
    text(c, &link->interpreter_path);
    for (asb_protection p = 0; p < ASB_P_COUNT; p++) {
        const char *mechanism = borrowed(c, link->enforced.by[p]);
        if (c->in)
            link->enforced.by[p] = mechanism;
    }
}

void asb_description_write(asb_buf *out, const char *id, const asb_spec *spec, const asb_link *link)
{
    codec c = { .out = out };
    asb_put_str(out, id);
    asb_put_str(out, spec->backend->name);
    whole_policy(&c, (asb_policy *)spec->policy);
    whole_link(&c, (asb_link *)link);
}

int asb_description_read(asb_reader *in, asb_description *ret, asb_link *link)
{
    codec c = { .in = in };
    ret->id = asb_get_str(in);
    ret->backend = asb_backend_find(asb_get_str(in));
    ret->policy = calloc(1, sizeof *ret->policy);
    if (!ret->policy)
        return -ENOMEM;
    whole_policy(&c, ret->policy);
    whole_link(&c, link);
    if (in->failed || in->left > 0 || !ret->backend)
        return -EBADMSG;
    return 0;
}
