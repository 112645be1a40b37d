/* A policy as plain data: what the settings table fills in and what back ends read. */
#pragma once

#include "base/error.h"
#include "base/strv.h"
#include "core/policy/protection.h"

/* The profile that a policy descends from. */
typedef enum {
    ASB_LEVEL_NONE,     /* subprocess: only the deadline and the output cap */
    ASB_LEVEL_BASELINE, /* docker-baseline: the engine's defaults, plus limits */
    ASB_LEVEL_HARDENED, /* hardened and those that extend it: everything */
} asb_level;

typedef struct {
    char *source;  /* an absolute path on the host, or a volume's name */
    char *target;  /* absolute and normalised */
    bool writable; /* what the program writes reaches the host */
    bool overlay;  /* it goes to a layer of the sandbox's own */
    bool volume;
} asb_mount;

/* A limit of 0 means none, and a string that is not set is NULL. */
struct asb_policy {
    char *profile; /* its name, for results */
    asb_level level;
    char *backend; /* never NULL; "auto" unless one was named */

    uint32_t uid, gid; /* ignored at ASB_LEVEL_NONE */
    char *workdir;     /* "/work"; NULL at ASB_LEVEL_NONE */
    char *home;        /* NULL: the working directory */
    char *storage;     /* "memory", "disk" or NULL */
    bool writable_root;
    char *network; /* "none", "full", "policy", an engine's network, or NULL for its default */

    uint64_t timeout_ms, grace_ms, cpu_time_ms;
    uint64_t lifetime_ms; /* of a sandbox that stays open; the default is an hour */
    uint64_t memory_bytes, fsize_bytes, stack_bytes, workspace_bytes, tmp_bytes, output_bytes;
    uint64_t millicpus, pids, nofile;
    bool tmp_exec, stdin_file, quiet_cases;

    asb_strv env; /* NAME=VALUE */
    asb_mount *mounts;
    size_t mount_count;
    char *python, *rootfs, *image, *snapshot, *runtime, *kernel, *compile_flags;
    asb_strv language_files; /* absolute */
    asb_strv tools;          /* a name, or an absolute path */
    asb_strv allow_syscalls;
    char *cgroup_parent;
    bool best_effort;

    asb_strv packages; /* --with, one for each entry */
    char *requirements;
    asb_strv allow_hosts, gateways, gateway_headers; /* each as it was written */
    asb_strv publish;                                /* [HOST_PORT:]PORT */
    char *session, *audit_log;

    /* No setting reaches these. */
    asb_protections off;  /* switched off by chaos and latency, to measure what each is worth */
    asb_strv path_prefix; /* folders that go before the system's on PATH */
    char *system_path;    /* an image's own PATH, in place of the system's; or NULL */
    char *image_id;       /* the path of an image's top layer in our store, once it is resolved */
    asb_strv image_env;   /* that image's own variables, which are in `env` too */
    char *origin;         /* the layers of a snapshot or a fork, once they are resolved, as JSON */
    asb_strv profile_files, mounts_as_named; /* absolute, but with their links unresolved */
    bool named_default;                      /* by the alias, whose warning is still to be given */
    asb_notice_fn *notice;
    void *notice_userdata;
};

ASB_DEFINE_AUTO(asb_policy, asb_policy_free)
#define ASB_AUTO_POLICY ASB_AUTO(asb_policy_freep)

/*
 * The protections that this policy asks for: those of its level, less limits that are 0, the
 * network namespace under "full", and those in `off`. cpu_time is among them only when it is set.
 */
asb_protections asb_policy_protections(const asb_policy *policy);

static inline bool asb_policy_wants(const asb_policy *policy, asb_protection protection)
{
    return asb_policy_protections(policy) & ASB_BIT(protection);
}

/* Its CPU limit, rounded up. */
static inline uint32_t asb_policy_whole_cpus(const asb_policy *policy)
{
    return (uint32_t)((policy->millicpus + 999) / 1000);
}

static inline const char *asb_policy_home(const asb_policy *policy)
{
    return policy->home ? policy->home : policy->workdir;
}

static inline bool asb_policy_stores_on_disk(const asb_policy *policy)
{
    return policy->storage && asb_streq(policy->storage, "disk");
}

/* Whether the program is user 0 in its user namespace, and still nobody on the host. */
static inline bool asb_policy_is_root_inside(const asb_policy *policy)
{
    return policy->uid == 0 && policy->writable_root && asb_policy_wants(policy, ASB_P_USER);
}

/* The setting that asks for a writable layer, or NULL. */
const char *asb_policy_needs_overlays(const asb_policy *policy);

/* Adds a mount that is already checked. */
int asb_policy_add_mount(asb_policy *policy, const asb_mount *mount, asb_error *err);

/* Refuses settings that contradict each other. Every open calls it. */
int asb_policy_check(const asb_policy *policy, asb_error *err);

/* Passes one sentence to the policy's notice callback, if it has one. */
void asb_policy_notify(const asb_policy *policy, const char *format, ...) ASB_PRINTF(2, 3);
