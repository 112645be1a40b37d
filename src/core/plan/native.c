/* Turning a policy into a plan for the launcher. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/linux_version.h"
#include "core/filter/filter.h"
#include "core/plan/cgroup.h"
#include "core/plan/host_ids.h"
#include "core/plan/native.h"
#include "core/plan/root.h"
#include "core/plan/storage.h"

static void plan_walls(const asb_policy *policy, asb_link *link, asb_plan *plan,
                       asb_protections wanted)
{
    static const struct {
        asb_protection protection;
        uint32_t namespace;
        const char *mechanism;
    } walls[] = {
        { ASB_P_USER, CLONE_NEWUSER, "user-namespace" },
        { ASB_P_USER_NS, 0, "namespace" },
        { ASB_P_PID_NS, CLONE_NEWPID, "namespace" },
        { ASB_P_NETWORK, CLONE_NEWNET, "namespace" },
        { ASB_P_IPC_NS, CLONE_NEWIPC, "namespace" },
        { ASB_P_UTS_NS, CLONE_NEWUTS, "namespace" },
        { ASB_P_CGROUP_NS, CLONE_NEWCGROUP, "namespace" },
        { ASB_P_CAPABILITIES, 0, "dropped" },
        { ASB_P_FILESYSTEM, 0, "mount-namespace" },
        { ASB_P_READONLY, 0, "mount" },
        { ASB_P_DEV, 0, "minimal" },
        { ASB_P_PROC, 0, "masked" },
        { ASB_P_WORKSPACE, 0, "tmpfs" },
        { ASB_P_TMP, 0, "tmpfs" },
    };
    plan->namespaces = CLONE_NEWNS;
    if (!(plan->flags & ASB_PLAN_PRIVILEGED)) /* an ordinary user can make no other without it */
        plan->namespaces |= CLONE_NEWUSER;
    for (size_t i = 0; i < ASB_COUNT(walls); i++) {
        if (wanted & ASB_BIT(walls[i].protection)) {
            plan->namespaces |= walls[i].namespace;
            link->enforced.by[walls[i].protection] = walls[i].mechanism;
        }
    }
    if (wanted & ASB_BIT(ASB_P_USER)) {
        plan->uid = policy->uid;
        plan->gid = policy->gid;
    }
    if (!(plan->namespaces & CLONE_NEWUSER) && wanted & ASB_BIT(ASB_P_USER_NS))
        link->enforced.by[ASB_P_USER_NS] = "none";
    if (!(wanted & ASB_BIT(ASB_P_READONLY)))
        plan->flags |= ASB_PLAN_WRITABLE_ROOT;
    if (!(wanted & ASB_BIT(ASB_P_CAPABILITIES)))
        plan->capabilities = UINT64_MAX;
    link->private_loopback = plan->namespaces & CLONE_NEWNET;
    if (link->private_loopback && policy->allow_hosts.count > 0)
        plan->flags |= ASB_PLAN_ADDS_ADDRESSES;
    if (plan->namespaces & CLONE_NEWCGROUP)
        link->setup.flags |= ASB_SETUP_CGROUP_NS;
}

/*
 * Root inside is the same lone host user as any other. Its two capabilities reach only files whose
 * owner is mapped, which are its own: it needs them for an image's folders that have no write bit.
 */
static void plan_root_inside(const asb_policy *policy, asb_link *link, asb_plan *plan)
{
    plan->capabilities |= 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    link->filter_parts |= 1U << ASB_FILTER_ONE_USER;
    link->enforced.by[ASB_P_USER] = "root-inside-only";
    if (asb_policy_wants(policy, ASB_P_CAPABILITIES))
        link->enforced.by[ASB_P_CAPABILITIES] = "own-files-only";
}

/*
 * Under a low limit on file size, a program needs a new file every few milliseconds to go on
 * writing, so the guest can measure before each. Under a high one that would only slow open().
 */
static bool needs_many_files_to_fill(const asb_setup *setup)
{
    return setup->fsize_bytes > 0 && setup->fsize_bytes <= 32 * ASB_MIB;
}

/* A folder on disk has no size to set, so the guest measures it. /tmp counts as a part of it. */
static void plan_disk(asb_link *link)
{
    const char **by = link->enforced.by;
    const bool bounded = link->setup.workspace_bytes > 0;
    if (bounded) {
        by[ASB_P_WORKSPACE] = "watchdog";
        link->setup.flags |= ASB_SETUP_WATCH_STORAGE;
        link->filter_parts |= 1U << ASB_FILTER_NO_RESERVING;
    }
    if (bounded && needs_many_files_to_fill(&link->setup))
        link->setup.flags |= ASB_SETUP_GATE_FILES;
    if (by[ASB_P_TMP])
        by[ASB_P_TMP] = bounded ? "watchdog" : "none";
}

/* Before Linux 5.14, RLIMIT_NPROC counts a user's processes across the whole host. */
static bool counts_processes_by_namespace(void)
{
    return asb_linux_is_at_least(5, 14);
}

static void plan_limits(const asb_policy *policy, asb_link *link, const asb_plan *plan)
{
    const char *cgroup = plan->cgroups.version == 2 ? "cgroup-v2" : "cgroup-v1";
    const char **by = link->enforced.by;
    asb_setup *setup = &link->setup;
    if (setup->memory_bytes > 0 && plan->cgroups.parents[ASB_CGROUP_MEMORY]) {
        by[ASB_P_MEMORY] = cgroup;
    } else if (setup->memory_bytes > 0) {
        by[ASB_P_MEMORY] = "watchdog";
        setup->flags |= ASB_SETUP_WATCH_MEMORY | ASB_SETUP_WATCH_HIDDEN;
        link->filter_parts |= 1U << ASB_FILTER_NO_HIDDEN_MEMORY;
    }
    if (setup->pids > 0 && plan->cgroups.parents[ASB_CGROUP_PIDS]) {
        by[ASB_P_PIDS] = cgroup;
    } else if (setup->pids > 0 && plan->namespaces & CLONE_NEWUSER &&
               counts_processes_by_namespace()) {
        by[ASB_P_PIDS] = "rlimit";
        setup->nproc = setup->pids + 1;
    }
    if (setup->cpus > 0 && plan->cgroups.parents[ASB_CGROUP_CPU]) {
        by[ASB_P_CPUS] = cgroup;
    } else if (setup->cpus > 0) {
        /* It cannot give a fraction of a CPU, so that is left to be refused. */
        by[ASB_P_CPUS] = policy->millicpus % 1000 == 0 ? "affinity" : NULL;
        link->filter_parts |= 1U << ASB_FILTER_KEEP_CPUS;
    }
}

int asb_native_plan_with(const asb_spec *spec, asb_link *link, asb_plan *plan, asb_error *err)
{
    plan_walls(spec->policy, link, plan, asb_policy_protections(spec->policy));
    plan_limits(spec->policy, link, plan);
    if (asb_policy_is_root_inside(spec->policy))
        plan_root_inside(spec->policy, link, plan);
    if (asb_policy_stores_on_disk(spec->policy))
        plan_disk(link);
    return asb_root_plan(spec, link, &plan->root, err);
}

/* Whatever namespaces lie between, /proc/sys belongs to the host's root and to nobody else. */
static bool is_host_root(void)
{
    struct stat info;
    return geteuid() == 0 && (stat("/proc/sys", &info) < 0 || info.st_uid == 0);
}

static int plan_for_this_host(const asb_spec *spec, asb_link *link, asb_plan *plan, asb_error *err)
{
    if (asb_pick_host_ids(&plan->host_uid, &plan->host_gid))
        plan->flags |= ASB_PLAN_PRIVILEGED;
    else if (is_host_root() && asb_policy_wants(spec->policy, ASB_P_USER))
        return asb_refuse(err, -EPERM,
                          "run as an ordinary user, or map more ids into this namespace",
                          "the sandbox's user would be the host's root, as no other id is mapped");
    int r = asb_cgroup_plan_make(spec->policy, &plan->cgroups, err);
    if (r < 0)
        return r;
    return asb_native_plan_with(spec, link, plan, err);
}

int asb_native_start(const asb_spec *spec, asb_link *link, const char *mode, int extra_fd,
                     asb_plan *plan, asb_error *err)
{
    /* First, so that the launcher starts up while we plan. */
    int r = asb_link_spawn_guest_with(link, mode, &extra_fd, extra_fd >= 0, err);
    if (r < 0)
        return r;
    r = plan_for_this_host(spec, link, plan, err);
    if (r < 0)
        return r;
    return asb_cgroup_admit(&plan->cgroups, link->child.pid, err);
}

int asb_native_send_plan(asb_link *link, const asb_plan *plan, asb_error *err)
{
    size_t start = asb_frame_begin(&link->preamble, 0, ASB_F_PLAN);
    asb_plan_write(&link->preamble, plan);
    asb_frame_end(&link->preamble, start, NULL);
    if (link->preamble.failed)
        return asb_no_memory(err);
    return 0;
}

int asb_native_sweep(const asb_sweep *sweep, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO(asb_cgroup_plan_free) asb_cgroup_plan cgroups = { 0 };
    int r = asb_policy_new(NULL, &policy, err);
    if (r < 0)
        return r;
    r = asb_cgroup_plan_make(policy, &cgroups, err);
    if (r < 0)
        return r;
    return asb_cgroup_sweep(&cgroups, sweep) + asb_storage_sweep(sweep);
}

void asb_native_finish(asb_link *link, bool orderly)
{
    asb_storage_sweep(NULL); /* while the kernel takes the namespaces down */
    int status = -ETIMEDOUT;
    if (orderly)
        status = asb_child_wait(&link->child, 5000);
    /* SIGTERM has the keeper kill the sandbox, and stay to remove its cgroups and its storage. */
    if (status == -ETIMEDOUT) {
        asb_child_signal(&link->child, SIGTERM);
        status = asb_child_finish(&link->child, 30000);
    }
    if (status > 128)
        asb_native_sweep(NULL, NULL);
}
