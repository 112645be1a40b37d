/* The built-in engine: namespaces, cgroups and a filter, with no daemon and no root. */
#include "backend/native/native.h"

#include "core/plan/native.h"

static int open_native(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    if (policy->level != ASB_LEVEL_HARDENED)
        return asb_usage(err, "use the hardened or agent profile, or --backend docker",
                         "profile '%s' means an engine's defaults, and native has none",
                         policy->profile);
    int r = asb_backend_check_settings(order->spec, err);
    if (r < 0)
        return r;
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    r = asb_native_start(order->spec, link, "launch", -1, &plan, err);
    if (r < 0)
        return r;
    plan.flags |= order->plan_flags;
    if (plan.flags & ASB_PLAN_SLOT) {
        r = asb_native_plan_slot(link, &plan, err);
        if (r < 0)
            return r;
    }
    return asb_native_send_plan(link, &plan, err);
}

static void close_native(const asb_order *order, asb_link *link, bool orderly)
{
    (void)order;
    asb_native_finish(link, orderly);
}

/* Whether namespaces can be had shows only in the making, which takes no longer than asking would.
 */
static int probe_native(const asb_policy *policy, asb_error *err)
{
    (void)policy;
    if (access("/proc/self/ns/user", F_OK) == 0)
        return 0;
    return asb_refuse(err, -ENOSYS, "use --backend docker, or the weaker --backend landlock",
                      "this kernel has no user namespaces");
}

const asb_backend asb_backend_native = {
    .name = "native",
    .traits = ASB_BACKEND_TAKES_ROOT | ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_TAKES_PYTHON |
              ASB_BACKEND_READS_LAYERS | ASB_BACKEND_WRITES_LAYERS | ASB_BACKEND_TAKES_DISK |
              ASB_BACKEND_BUILT_IN | ASB_BACKEND_CAN_RESET | ASB_BACKEND_STARTS_AT_ONCE |
              ASB_BACKEND_ABLATES,
    .probe = probe_native,
    .open = open_native,
    .close = close_native,
    .cleanup = asb_native_sweep,
};
