/* What several back ends do with an order. */
#include <stdio.h>

#include "backend/backend.h"

int asb_link_use_temp_workdir(const asb_order *order, asb_link *link, asb_error *err)
{
    return asb_link_use_temp_workdir_in(order, link, getenv("TMPDIR"), err);
}

int asb_link_use_temp_workdir_in(const asb_order *order, asb_link *link, const char *base,
                                 asb_error *err)
{
    char scratch[PATH_MAX], tmp[PATH_MAX + 8];
    snprintf(scratch, sizeof scratch, "%s/agent-sandbox-%s", base && *base == '/' ? base : "/tmp",
             order->id);
    if (asprintf(&link->workdir, "%s/work", scratch) < 0) {
        link->workdir = NULL;
        return asb_no_memory(err);
    }
    link->setup.flags |= ASB_SETUP_TEMP_WORKDIR;
    if (order->spec->policy->level == ASB_LEVEL_NONE)
        return 0;
    snprintf(tmp, sizeof tmp, "%s/tmp", scratch);
    asb_strv_set_env(&link->setup.env, "TMPDIR", tmp);
    asb_link_set_home(order->spec->policy, link, link->workdir, tmp);
    return 0;
}

static const char *engine_setting(const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].volume)
            return "a volume in --mount";
    if (policy->network && !asb_streq(policy->network, "none") &&
        !asb_streq(policy->network, "full"))
        return "a named --network";
    return policy->runtime ? "--runtime" : NULL;
}

static const char *overlay_setting(const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].overlay)
            return ":overlay in --mount";
    return NULL;
}

int asb_backend_check_settings(const asb_spec *spec, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    const bool has_own_home =
        policy->home && !(policy->workdir && asb_streq(policy->home, policy->workdir));
    const struct {
        uint32_t trait;
        const char *setting, *remedy;
    } checks[] = {
        { ASB_BACKEND_TAKES_IMAGE, engine_setting(policy), "drop it, or use --backend docker" },
        { ASB_BACKEND_TAKES_IMAGE | ASB_BACKEND_READS_LAYERS, policy->image ? "--image" : NULL,
          "drop it, or use --backend native" },
        { ASB_BACKEND_TAKES_ROOT, policy->rootfs ? "--rootfs" : NULL,
          "drop it, or use --backend native" },
        { ASB_BACKEND_TAKES_MOUNTS, policy->mount_count ? "--mount" : NULL,
          "use --file-in and --file-out" },
        { ASB_BACKEND_TAKES_PYTHON, policy->python ? "--python" : NULL,
          "drop it, or use --backend native" },
        { ASB_BACKEND_TAKES_KERNEL, policy->kernel ? "--kernel" : NULL,
          "drop it, or use --backend microvm" },
        { ASB_BACKEND_WRITES_LAYERS, overlay_setting(policy), "drop it, or use --backend native" },
        { ASB_BACKEND_WRITES_LAYERS | ASB_BACKEND_WRITES_ROOT,
          policy->writable_root ? "--writable-root" : NULL,
          "drop it, or use --backend native or microvm" },
        { ASB_BACKEND_WRITES_LAYERS | ASB_BACKEND_TAKES_HOME, has_own_home ? "--home" : NULL,
          "drop it, or use --backend native" },
        { ASB_BACKEND_TAKES_DISK, asb_policy_stores_on_disk(policy) ? "--storage disk" : NULL,
          "use --storage memory, or --backend native" },
    };
    for (size_t i = 0; i < ASB_COUNT(checks); i++)
        if (checks[i].setting && !asb_backend_has(spec->backend, checks[i].trait))
            return asb_usage(err, checks[i].remedy, "the %s back end cannot honour %s",
                             spec->backend->name, checks[i].setting);
    return 0;
}
