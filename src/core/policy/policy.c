/* The life of a policy: copying, checking and freeing it. */
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "core/policy/reach.h"
#include "core/policy/settings.h"

static bool holds_text(const asb_setting *setting)
{
    return setting->type == ASB_SETTING_TEXT || setting->type == ASB_SETTING_PATH;
}

static bool holds_list(const asb_setting *setting)
{
    return asb_setting_repeats(setting) && setting->type != ASB_SETTING_MOUNT;
}

void asb_policy_free(asb_policy *policy)
{
    if (!policy)
        return;
    for (const asb_setting *setting = asb_settings; setting->name; setting++) {
        if (holds_text(setting))
            asb_freep(asb_setting_field(setting, policy));
        else if (holds_list(setting))
            asb_strv_free(asb_setting_field(setting, policy));
    }
    for (size_t i = 0; i < policy->mount_count; i++) {
        free(policy->mounts[i].source);
        free(policy->mounts[i].target);
    }
    free(policy->mounts);
    asb_strv_free(&policy->path_prefix);
    asb_strv_free(&policy->profile_files);
    asb_strv_free(&policy->mounts_as_named);
    free(policy->system_path);
    free(policy->image_id);
    asb_strv_free(&policy->image_env);
    free(policy->origin);
    free(policy->profile);
    free(policy);
}

/* These turn a borrowed field into an owned one. After a failure it can still be freed. */
static bool own_text(char **text)
{
    return !*text || (*text = strdup(*text));
}

static bool own_list(asb_strv *list)
{
    const asb_strv borrowed = ASB_TAKE(*list, (asb_strv){ 0 });
    asb_strv_extend(list, asb_strv_items(&borrowed));
    return !list->failed;
}

int asb_policy_copy(const asb_policy *policy, asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *copy = malloc(sizeof *copy);
    if (!copy)
        return asb_no_memory(err);
    *copy = *policy;
    copy->mounts = NULL;
    copy->mount_count = 0;

    bool ok = own_text(&copy->profile);
    ok &= own_list(&copy->path_prefix);
    ok &= own_text(&copy->system_path);
    ok &= own_text(&copy->image_id);
    ok &= own_list(&copy->image_env);
    ok &= own_text(&copy->origin);
    ok &= own_list(&copy->profile_files);
    ok &= own_list(&copy->mounts_as_named);
    for (const asb_setting *setting = asb_settings; setting->name; setting++) {
        if (holds_text(setting))
            ok &= own_text(asb_setting_field(setting, copy));
        else if (holds_list(setting))
            ok &= own_list(asb_setting_field(setting, copy));
    }
    for (size_t i = 0; i < policy->mount_count && ok; i++)
        ok = asb_policy_add_mount(copy, &policy->mounts[i], NULL) == 0;
    if (!ok)
        return asb_no_memory(err);
    *ret = ASB_TAKE(copy, NULL);
    return 0;
}

const char *asb_policy_needs_overlays(const asb_policy *policy)
{
    if (policy->snapshot || policy->origin)
        return "--snapshot";
    if (policy->writable_root)
        return "--writable-root";
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].overlay)
            return ":overlay in --mount";
    if (policy->home && policy->workdir && !asb_streq(policy->home, policy->workdir))
        return "--home";
    return NULL;
}

int asb_policy_check(const asb_policy *policy, asb_error *err)
{
    if (policy->image && policy->rootfs)
        return asb_usage(err, "drop one of them",
                         "image and rootfs both name the root file system");
    if (policy->uid == 0 && asb_policy_wants(policy, ASB_P_USER) && !policy->writable_root)
        return asb_usage(err, "name another user, or add --writable-root to be root inside only",
                         "profile '%s' never runs a program as root, so user cannot be 0",
                         policy->profile);
    if (policy->allow_hosts.count > 0 && !asb_policy_wants(policy, ASB_P_NETWORK) &&
        !(policy->off & ASB_BIT(ASB_P_NETWORK)))
        return asb_usage(err, "use --network none with it",
                         "allow-host would restrict nothing, because the network is open");
    if (policy->gateway_headers.count > 0 && policy->gateways.count == 0)
        return asb_usage(err, "add --gateway NAME=URL", "gateway-header names no gateway");
    for (size_t i = 0; i < policy->publish.count; i++) {
        unsigned host_port, port;
        int r = asb_parse_published(policy->publish.items[i], &host_port, &port, err);
        if (r < 0)
            return r;
    }
    return asb_policy_check_reach(policy, err);
}

void asb_policy_on_notice(asb_policy *policy, asb_notice_fn *fn, void *userdata)
{
    policy->notice = fn;
    policy->notice_userdata = userdata;
    /* Now, and not at every open: it is about how the profile was named. */
    if (fn && ASB_TAKE(policy->named_default, false))
        asb_policy_notify(policy,
                          "warning: the profile 'default' means Docker's defaults and is not "
                          "hardened; for untrusted code use 'hardened'");
}

void asb_policy_notify(const asb_policy *policy, const char *format, ...)
{
    if (!policy->notice)
        return;
    char raw[1024];
    char safe[sizeof raw];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    policy->notice(policy->notice_userdata, asb_escape(safe, sizeof safe, raw, strlen(raw)));
}
