/* The built-in engine: namespaces, cgroups and a filter, with no daemon and no root. */
#include "backend/native/native.h"

#include <signal.h>

#include "core/plan/cgroup.h"

static int open_native(asb_link *link, asb_error *err)
{
    if (link->policy->level != ASB_LEVEL_HARDENED)
        return asb_usage(err, "use the hardened or agent profile, or --backend docker",
                         "profile '%s' means an engine's defaults, and native has none",
                         link->policy->profile);
    int r =
        asb_link_check_settings(link, ASB_TAKES_ROOT | ASB_TAKES_MOUNTS | ASB_TAKES_PYTHON, err);
    /* First, so that it starts up while we plan. */
    if (r < 0 || (r = asb_link_spawn_guest(link, "launch", err)) < 0)
        return r;
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    if ((r = asb_native_plan(link, &plan, err)) < 0 ||
        (r = asb_cgroup_admit(&plan.cgroups, link->child.pid, err)) < 0)
        return r;
    return asb_native_send_plan(link, &plan, err);
}

static int clean_up_native(const asb_sweep *sweep, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO(asb_cgroup_plan_free) asb_cgroup_plan cgroups = { 0 };
    int r = asb_policy_new(NULL, &policy, err);
    if (r < 0 || (r = asb_cgroup_plan_make(policy, &cgroups, err)) < 0)
        return r;
    return asb_cgroup_sweep(&cgroups, sweep);
}

static void close_native(asb_link *link, bool orderly)
{
    /* SIGTERM has the keeper kill the sandbox, and stay to remove its cgroups. */
    int status = orderly ? asb_child_wait(&link->child, 5000) : -ETIMEDOUT;
    if (status == -ETIMEDOUT) {
        asb_child_signal(&link->child, SIGTERM);
        status = asb_child_finish(&link->child, 30000);
    }
    if (status > 128)
        clean_up_native(NULL, NULL);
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
    .probe = probe_native,
    .open = open_native,
    .close = close_native,
    .cleanup = clean_up_native,
};
