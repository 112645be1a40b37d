/* The protections by name, and which of them a policy asks for. */
#include "core/policy/policy.h"

static const char *const names[ASB_P_COUNT] = {
    [ASB_P_USER] = "user",
    [ASB_P_CAPABILITIES] = "capabilities",
    [ASB_P_NO_NEW_PRIVS] = "no_new_privs",
    [ASB_P_SECCOMP] = "seccomp",
    [ASB_P_SUPERVISOR] = "supervisor",
    [ASB_P_ENVIRONMENT] = "environment",
    [ASB_P_USER_NS] = "user_namespace",
    [ASB_P_FILESYSTEM] = "filesystem",
    [ASB_P_READONLY] = "readonly_root",
    [ASB_P_DEV] = "dev",
    [ASB_P_PROC] = "proc",
    [ASB_P_PID_NS] = "pid_namespace",
    [ASB_P_NETWORK] = "network",
    [ASB_P_IPC_NS] = "ipc_namespace",
    [ASB_P_UTS_NS] = "uts_namespace",
    [ASB_P_CGROUP_NS] = "cgroup_namespace",
    [ASB_P_WORKSPACE] = "workspace",
    [ASB_P_TMP] = "tmp",
    [ASB_P_MEMORY] = "memory",
    [ASB_P_CPUS] = "cpus",
    [ASB_P_PIDS] = "pids",
    [ASB_P_NOFILE] = "nofile",
    [ASB_P_FSIZE] = "fsize",
    [ASB_P_CPU_TIME] = "cpu_time",
    [ASB_P_WALL] = "wall",
    [ASB_P_OUTPUT] = "output",
    [ASB_P_FILE_OUT] = "file_out",
    [ASB_P_LSM] = "lsm",
    [ASB_P_KERNEL] = "kernel",
};

const char *asb_protection_name(asb_protection protection)
{
    if (protection >= ASB_P_COUNT)
        return "unknown";
    return names[protection];
}

asb_protection asb_protection_find(const char *name)
{
    asb_protection found = 0;
    while (found < ASB_P_COUNT && !asb_streq(names[found], name))
        found++;
    return found;
}

asb_protections asb_policy_protections(const asb_policy *policy)
{
    bool contained = policy->level >= ASB_LEVEL_BASELINE;
    bool hardened = policy->level >= ASB_LEVEL_HARDENED;
    bool no_network = hardened;
    if (policy->network)
        no_network = asb_streq(policy->network, "none") || asb_streq(policy->network, "policy");
    const bool wanted[ASB_P_COUNT] = {
        [ASB_P_USER] = hardened || (contained && policy->uid != 0),
        [ASB_P_CAPABILITIES] = hardened,
        [ASB_P_NO_NEW_PRIVS] = hardened,
        [ASB_P_SECCOMP] = hardened,
        [ASB_P_SUPERVISOR] = hardened,
        [ASB_P_ENVIRONMENT] = contained,
        [ASB_P_USER_NS] = hardened,
        [ASB_P_FILESYSTEM] = contained,
        [ASB_P_READONLY] = hardened && !policy->writable_root,
        [ASB_P_DEV] = contained,
        [ASB_P_PROC] = contained,
        [ASB_P_PID_NS] = contained,
        [ASB_P_NETWORK] = no_network,
        [ASB_P_IPC_NS] = contained,
        [ASB_P_UTS_NS] = contained,
        [ASB_P_CGROUP_NS] = hardened,
        [ASB_P_WORKSPACE] = policy->workspace_bytes > 0,
        [ASB_P_TMP] = policy->tmp_bytes > 0,
        [ASB_P_MEMORY] = policy->memory_bytes > 0,
        [ASB_P_CPUS] = policy->millicpus > 0,
        [ASB_P_PIDS] = policy->pids > 0,
        [ASB_P_NOFILE] = policy->nofile > 0,
        [ASB_P_FSIZE] = policy->fsize_bytes > 0,
        [ASB_P_CPU_TIME] = policy->cpu_time_ms > 0,
        [ASB_P_WALL] = policy->timeout_ms > 0,
        [ASB_P_OUTPUT] = policy->output_bytes > 0,
        [ASB_P_FILE_OUT] = true,
    };
    asb_protections set = 0;
    for (unsigned i = 0; i < ASB_P_COUNT; i++)
        if (wanted[i])
            set |= ASB_BIT(i);
    return set & ~policy->off;
}
