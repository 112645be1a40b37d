/* Turns a policy into the flags of `docker run` and `podman run`. */
#include "backend/docker/container.h"

#include <inttypes.h>

#include "core/policy/reach.h"
#include "core/wire/plan.h"

static bool switched_off(const asb_policy *policy, asb_protection protection)
{
    return policy->off & ASB_BIT(protection);
}

static uint64_t if_wanted(const asb_policy *policy, asb_protection protection, uint64_t limit)
{
    return asb_policy_wants(policy, protection) ? limit : 0;
}

static uint64_t whole_seconds(uint64_t ms)
{
    return (ms + 999) / 1000;
}

asb_container asb_container_of(const asb_policy *policy)
{
    return (asb_container){
        .seccomp_path = ASB_SECCOMP_FILE,
        .memory_bytes = if_wanted(policy, ASB_P_MEMORY, policy->memory_bytes),
        .pids = if_wanted(policy, ASB_P_PIDS, policy->pids),
        .millicpus = if_wanted(policy, ASB_P_CPUS, policy->millicpus),
    };
}

bool asb_container_joins_network(const asb_policy *policy)
{
    return policy->network && !asb_streq(policy->network, "none") &&
           !asb_streq(policy->network, "full");
}

int asb_container_check(const asb_policy *policy, asb_error *err)
{
    if (policy->network && asb_streq(policy->network, "policy"))
        return asb_usage(err, "use none, full or the name of one of the engine's networks",
                         "--network policy is for Kubernetes only");
    if (policy->image && policy->image[0] == '-')
        return asb_usage(err, NULL, "'%s' is not the name of an image", policy->image);
    /* --tmpfs has no quoting. */
    if (strpbrk(policy->workdir, ":,\""))
        return asb_usage(err, "choose a name without a colon, a comma or a quote",
                         "a container cannot have '%s' as its working directory", policy->workdir);
    return 0;
}

/* "128m" where that is exact, because people read these flags. */
static void add_size(asb_strv *flags, const char *prefix, uint64_t bytes)
{
    if (bytes % ASB_MIB == 0)
        asb_strv_printf(flags, "%s%" PRIu64 "m", prefix, bytes / ASB_MIB);
    else
        asb_strv_printf(flags, "%s%" PRIu64, prefix, bytes);
}

static void add_privileges(const asb_policy *policy, const asb_container *container,
                           asb_strv *flags)
{
    if (switched_off(policy, ASB_P_USER))
        asb_strv_add(flags, "--user=0:0");
    else
        asb_strv_printf(flags, "--user=%" PRIu32 ":%" PRIu32, policy->uid, policy->gid);

    /* A protection that is neither wanted nor switched off stays at the engine's default. */
    if (asb_policy_wants(policy, ASB_P_CAPABILITIES))
        asb_strv_add(flags, "--cap-drop=ALL");
    else if (switched_off(policy, ASB_P_CAPABILITIES))
        /* Not ALL, which fails on an engine that itself lacks one. */
        asb_strv_add_all(flags, "--cap-add=SYS_ADMIN", "--cap-add=SYS_NICE", "--cap-add=SYS_PTRACE",
                         "--cap-add=SYS_RAWIO", "--cap-add=NET_ADMIN", "--cap-add=NET_RAW",
                         "--cap-add=SYSLOG");

    if (asb_policy_wants(policy, ASB_P_NO_NEW_PRIVS))
        asb_strv_add(flags, "--security-opt=no-new-privileges");

    if (asb_policy_wants(policy, ASB_P_SECCOMP))
        asb_strv_printf(flags, "--security-opt=seccomp=%s", container->seccomp_path);
    else if (switched_off(policy, ASB_P_SECCOMP))
        asb_strv_add(flags, "--security-opt=seccomp=unconfined");

    if (switched_off(policy, ASB_P_PROC))
        asb_strv_add(flags, container->podman ? "--security-opt=unmask=ALL"
                                              : "--security-opt=systempaths=unconfined");
    if (switched_off(policy, ASB_P_LSM))
        asb_strv_add_all(flags, "--security-opt=apparmor=unconfined",
                         "--security-opt=label=disable");
}

/*
 * Docker's PID and UTS namespaces are private and have no flag to say so; Podman's defaults come
 * from containers.conf. Neither they nor the IPC namespace can be switched off: the engine's host
 * is no disposable arena.
 */
static void add_namespaces(const asb_policy *policy, bool podman, asb_strv *flags)
{
    if (asb_container_joins_network(policy))
        asb_strv_printf(flags, "--network=%s", policy->network);
    else if (asb_policy_wants(policy, ASB_P_NETWORK))
        asb_strv_add(flags, "--network=none");
    else if (policy->network)
        asb_strv_add(flags, "--network=bridge");

    if (podman)
        asb_strv_add_all(flags, "--pid=private", "--uts=private");
    if (podman || policy->level == ASB_LEVEL_HARDENED)
        asb_strv_add(flags, "--ipc=private");
    if (policy->level == ASB_LEVEL_HARDENED)
        asb_strv_add(flags, "--hostname=" ASB_HOSTNAME);
    if (asb_policy_wants(policy, ASB_P_CGROUP_NS))
        asb_strv_add(flags, "--cgroupns=private");
    else if (switched_off(policy, ASB_P_CGROUP_NS))
        asb_strv_add(flags, "--cgroupns=host");
}

/* Docker's tmpfs is root's and noexec unless told otherwise; Podman's knows no uid= option. */
static void add_tmpfs(const asb_policy *policy, bool podman, const char *path, const char *mode,
                      uint64_t bytes, bool exec, asb_strv *flags)
{
    bool root = switched_off(policy, ASB_P_USER);
    ASB_AUTO_BUF asb_buf flag = { 0 };
    if (podman)
        asb_buf_printf(&flag, "--mount=type=tmpfs,target=%s,U=true,notmpcopyup,tmpfs-mode=%s", path,
                       mode);
    else
        asb_buf_printf(&flag, "--tmpfs=%s:uid=%" PRIu32 ",gid=%" PRIu32 ",mode=%s", path,
                       root ? 0 : policy->uid, root ? 0 : policy->gid, mode);
    asb_buf_printf(&flag, ",nosuid,nodev,%s", exec ? "exec" : "noexec");
    /* Podman 4 has no option for it. */
    if (bytes && !podman)
        asb_buf_printf(&flag, ",nr_inodes=%" PRIu64, ASB_TMPFS_INODES(bytes));
    if (bytes)
        asb_buf_add_str(&flag, podman ? ",tmpfs-size=" : ",size=");
    flags->failed |= flag.failed;
    if (bytes)
        add_size(flags, asb_buf_str(&flag), bytes);
    else
        asb_strv_add(flags, asb_buf_str(&flag));
}

static bool is_mounted_on(const asb_policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, path))
            return true;
    return false;
}

static void add_file_systems(const asb_policy *policy, bool podman, asb_strv *flags)
{
    bool read_only = asb_policy_wants(policy, ASB_P_READONLY);
    uint64_t workspace_bytes = if_wanted(policy, ASB_P_WORKSPACE, policy->workspace_bytes);
    uint64_t tmp_bytes = if_wanted(policy, ASB_P_TMP, policy->tmp_bytes);

    if (read_only)
        asb_strv_add(flags, "--read-only");
    /* Podman would otherwise add unbounded ones on /run and /var/tmp. */
    if (read_only && podman)
        asb_strv_add(flags, "--read-only-tmpfs=false");

    /* Docker makes a missing working directory for root only, and Podman makes none. */
    bool folder_will_do = !read_only && !workspace_bytes && policy->uid == 0 && !podman;
    if (!folder_will_do && !is_mounted_on(policy, policy->workdir))
        add_tmpfs(policy, podman, policy->workdir, "755", workspace_bytes, true, flags);
    const char *home = asb_policy_home(policy);
    if (!asb_streq(home, policy->workdir) && !is_mounted_on(policy, home))
        add_tmpfs(policy, podman, home, "755", workspace_bytes, true, flags);
    if (asb_mount_covers(policy, policy->workdir))
        add_tmpfs(policy, podman, ASB_CODE_FOLDER, "755", workspace_bytes, true, flags);
    asb_strv_printf(flags, "--workdir=%s", policy->workdir);

    if ((read_only || tmp_bytes) && !is_mounted_on(policy, "/tmp"))
        add_tmpfs(policy, podman, "/tmp", "1777", tmp_bytes,
                  policy->tmp_exec || switched_off(policy, ASB_P_TMP), flags);
    if (tmp_bytes && !podman && !is_mounted_on(policy, "/dev/shm"))
        add_tmpfs(policy, podman, "/dev/shm", "1777", tmp_bytes, false, flags);
    else if (tmp_bytes)
        add_size(flags, "--shm-size=", tmp_bytes);
    else if (switched_off(policy, ASB_P_TMP))
        add_size(flags, "--shm-size=", ASB_GIB);
}

static void add_limits(const asb_policy *policy, const asb_container *container, asb_strv *flags)
{
    if (container->memory_bytes) {
        add_size(flags, "--memory=", container->memory_bytes);
        /* The sum of memory and swap. Left out, it is twice the memory. */
        add_size(flags, "--memory-swap=", container->memory_bytes);
    }
    /* In whole numbers, because the caller's locale may write a decimal comma. */
    if (container->millicpus % 1000)
        asb_strv_printf(flags, "--cpus=%" PRIu64 ".%03" PRIu64, container->millicpus / 1000,
                        container->millicpus % 1000);
    else if (container->millicpus)
        asb_strv_printf(flags, "--cpus=%" PRIu64, container->millicpus / 1000);
    /* Not --ulimit nproc, which counts a uid's processes in every container on the host. */
    if (container->pids)
        asb_strv_printf(flags, "--pids-limit=%" PRIu64, container->pids);
    asb_strv_printf(flags, "--stop-timeout=%" PRIu64, whole_seconds(policy->grace_ms));
}

/* Docker's client hands its own proxy settings, passwords and all, to a container that has none. */
static void blank_proxies(const asb_policy *policy, asb_strv *flags)
{
    static const char *const names[] = { "HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY",
                                         "http_proxy", "https_proxy", "ftp_proxy", "all_proxy" };
    for (size_t i = 0; i < ASB_COUNT(names); i++)
        if (!asb_strv_get_env(&policy->env, names[i]))
            asb_strv_printf(flags, "--env=%s=", names[i]);
}

void asb_container_flags(const asb_policy *policy, const asb_container *container, asb_strv *flags)
{
    add_privileges(policy, container, flags);
    add_namespaces(policy, container->podman, flags);
    add_file_systems(policy, container->podman, flags);
    add_limits(policy, container, flags);
    if (policy->runtime)
        asb_strv_printf(flags, "--runtime=%s", policy->runtime);

    /* A log would copy all output to the host's disk, and a health check runs unsupervised. */
    asb_strv_add_all(flags, "--log-driver=none", "--no-healthcheck");

    if (!asb_policy_wants(policy, ASB_P_ENVIRONMENT))
        return;
    if (container->podman) {
        asb_strv_add(flags, "--http-proxy=false");
        return;
    }
    blank_proxies(policy, flags);
    /* With no network the container's own name is in no hosts file. */
    if (asb_policy_wants(policy, ASB_P_NETWORK))
        asb_strv_add(flags, "--add-host=" ASB_HOSTNAME ":127.0.0.1");
}

/* --mount is one record of CSV, so a comma in a path must not start another option. */
static void add_csv_field(asb_buf *record, const char *key, const char *value)
{
    const char *quote = strpbrk(value, ",\"\r\n") ? "\"" : "";
    asb_buf_printf(record, ",%s%s=", quote, key);
    for (const char *c = value; *c; c++)
        asb_buf_add(record, *c == '"' ? "\"\"" : c, *c == '"' ? 2 : 1);
    asb_buf_add_str(record, quote);
}

static void add_mount(const asb_mount *mount, const char *options, asb_strv *flags)
{
    asb_buf flag = { 0 };
    asb_buf_printf(&flag, "--mount=type=%s", mount->volume ? "volume" : "bind");
    add_csv_field(&flag, "source", mount->source);
    add_csv_field(&flag, "target", mount->target);
    asb_buf_add_str(&flag, options);
    asb_strv_take(flags, asb_buf_take(&flag));
}

void asb_container_mount(const asb_mount *mount, bool podman, asb_strv *flags)
{
    const char *read_only = podman ? ",ro=true" : ",readonly";
    add_mount(mount, mount->writable ? "" : read_only, flags);
}

/*
 * Left to itself, Docker recurses where it can and says nothing where it cannot, as on a kernel
 * before 5.12. Told to, it fails there. Its client takes the one option only with the other.
 */
void asb_container_mount_recursively(const asb_mount *mount, asb_strv *flags)
{
    add_mount(mount, ",readonly,bind-recursive=readonly,bind-propagation=rprivate", flags);
}

static void add_ulimit(asb_strv *flags, const char *name, uint64_t value)
{
    if (value)
        asb_strv_printf(flags, "--ulimit=%s=%" PRIu64, name, value);
}

void asb_container_environment(const asb_policy *policy, asb_strv *env)
{
    asb_strv_set_env(env, "HOME", asb_policy_home(policy));
    asb_strv_add_all(env, "LANG=C.UTF-8", "PYTHONUNBUFFERED=1");
    for (size_t i = 0; i < policy->env.count; i++)
        asb_strv_put_env(env, policy->env.items[i]);
}

int asb_container_unsupervised_flags(const asb_policy *policy, asb_strv *flags, asb_error *err)
{
    int r = asb_container_check(policy, err);
    if (r < 0)
        return r;
    asb_container container = asb_container_of(policy);
    asb_container_flags(policy, &container, flags);

    add_ulimit(flags, "nofile", if_wanted(policy, ASB_P_NOFILE, policy->nofile));
    add_ulimit(flags, "fsize", if_wanted(policy, ASB_P_FSIZE, policy->fsize_bytes));
    add_ulimit(flags, "cpu", whole_seconds(if_wanted(policy, ASB_P_CPU_TIME, policy->cpu_time_ms)));
    add_ulimit(flags, "stack", policy->stack_bytes);
    asb_strv_add(flags, "--ulimit=core=0");

    ASB_AUTO_STRV asb_strv env = { 0 };
    asb_container_environment(policy, &env);
    for (size_t i = 0; i < env.count; i++)
        asb_strv_printf(flags, "--env=%s", env.items[i]);
    return flags->failed || env.failed ? asb_no_memory(err) : 0;
}

void asb_container_gaps(const asb_policy *policy, asb_buf *out)
{
    if (policy->timeout_ms > 0)
        asb_buf_printf(out,
                       "#   - the deadline of %" PRIu64
                       " s: kill the container through the engine, "
                       "since killing the client leaves it running\n",
                       whole_seconds(policy->timeout_ms));
    asb_buf_add_str(out, "#   - a size limit on each VOLUME that the image declares\n");
    for (size_t i = 0; i < policy->mount_count; i++) {
        if (policy->mounts[i].writable) {
            asb_buf_add_str(out, "#   - the ban on setuid files in writable mounts\n");
            break;
        }
    }
    if (asb_policy_wants(policy, ASB_P_USER_NS))
        asb_buf_add_str(out, "#   - a user namespace, which is a setting of the whole engine\n");
    if (asb_policy_wants(policy, ASB_P_SECCOMP))
        asb_buf_add_str(out, "# First, in the same folder and with the same flags: "
                             "agent-sandbox export seccomp > " ASB_SECCOMP_FILE "\n");
}
