/* What every back end's link starts with. */
#include "core/plan/link.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/filter/filter.h"
#include "core/policy/reach.h"

static void size_thread_pools(asb_strv *env, uint32_t cpus)
{
    static const char *const names[] = {
        "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
        "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",   "GOMAXPROCS",      "PYTHON_CPU_COUNT",
    };
    for (size_t i = 0; i < ASB_COUNT(names) && cpus > 0; i++)
        asb_strv_printf(env, "%s=%u", names[i], cpus);
}

void asb_link_prepend_path(asb_link *link, const char *folder)
{
    const char *rest = asb_strv_get_env(&link->setup.env, "PATH");
    ASB_AUTO_BUF asb_buf path = { 0 };
    asb_buf_printf(&path, "PATH=%s:%s", folder, rest ? rest : ASB_SYSTEM_PATH);
    link->setup.env.failed |= path.failed;
    asb_strv_put_env(&link->setup.env, asb_buf_str(&path));
}

void asb_link_name_user(asb_link *link)
{
    asb_strv_set_env(&link->setup.env, "USER", "sandbox");
    asb_strv_set_env(&link->setup.env, "LOGNAME", "sandbox");
}

/* `go run` and `go test` execute what they build, from GOTMPDIR or, since Go 1.24, from GOCACHE. */
static void keep_go_out_of_tmp(const asb_policy *policy, asb_strv *env, const char *home)
{
    const char *folder = home;
    if (asb_mount_covers(policy, home) && asb_mount_covers(policy, policy->workdir))
        folder = ASB_CODE_FOLDER;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.cache/go-build", folder);
    asb_strv_set_env(env, "GOTMPDIR", folder);
    asb_strv_set_env(env, "GOCACHE", path);
}

void asb_link_set_home(const asb_policy *policy, asb_link *link, const char *home, const char *tmp)
{
    asb_strv *env = &link->setup.env;
    char path[PATH_MAX];
    asb_strv_set_env(env, "HOME", home);
    const bool home_is_apart = policy->home && !asb_streq(policy->home, policy->workdir);
    /* Caches are not the program's work, so they stay out of its working directory. */
    snprintf(path, sizeof path, "%s/.cache", home_is_apart ? home : tmp);
    asb_strv_set_env(env, "XDG_CACHE_HOME", path);
    if (asb_policy_wants(policy, ASB_P_TMP) && !policy->tmp_exec)
        keep_go_out_of_tmp(policy, env, home);
    asb_strv_set_env(env, "PATH", policy->system_path ? policy->system_path : ASB_SYSTEM_PATH);
    snprintf(path, sizeof path, "%s/.local/bin", home);
    asb_link_prepend_path(link, path);
    for (size_t i = policy->path_prefix.count; i-- > 0;)
        asb_link_prepend_path(link, policy->path_prefix.items[i]);
}

static void make_environment(const asb_policy *policy, asb_link *link)
{
    asb_strv *env = &link->setup.env;
    size_thread_pools(env, link->setup.cpus);
    /* V8 goes by the host's memory, and would be killed before it thought of collecting garbage. */
    if (link->setup.memory_bytes >= 64 * ASB_MIB)
        asb_strv_printf(env, "NODE_OPTIONS=--max-old-space-size=%" PRIu64,
                        link->setup.memory_bytes / ASB_MIB);
    /* The JVM asks sysinfo(2), which knows only the host, and has no quieter way to be told. */
    if (link->setup.memory_bytes >= 64 * ASB_MIB && policy->level == ASB_LEVEL_HARDENED)
        asb_strv_printf(env, "JAVA_TOOL_OPTIONS=-XX:MaxRAM=%" PRIu64 "m",
                        link->setup.memory_bytes / ASB_MIB);
    bool callers = policy->level == ASB_LEVEL_NONE || policy->off & ASB_BIT(ASB_P_ENVIRONMENT);
    for (char **entry = environ; callers && *entry; entry++)
        if (strchr(*entry, '='))
            asb_strv_put_env(env, *entry);
    /* What waits in an interpreter's buffer is lost when the program is killed. */
    asb_strv_put_env(env, "PYTHONUNBUFFERED=1");
    if (policy->level == ASB_LEVEL_NONE)
        return;
    asb_strv_put_env(env, "LANG=C.UTF-8");
    /* The leak check traces its own process, and fails a correct program where it may not. */
    if (asb_policy_wants(policy, ASB_P_SECCOMP) &&
        !asb_strv_contains(&policy->allow_syscalls, "ptrace"))
        asb_strv_put_env(env, "ASAN_OPTIONS=detect_leaks=0");
    asb_link_set_home(policy, link, asb_policy_home(policy), "/tmp");
}

/* 0, which is no limit, where the protection is off. */
static uint64_t limit(const asb_policy *policy, asb_protection protection, uint64_t value)
{
    return asb_policy_wants(policy, protection) ? value : 0;
}

void asb_link_init(const asb_policy *policy, asb_link *link)
{
    static const struct {
        asb_protection protection;
        const char *mechanism;
        uint32_t setup_flag, filter_parts;
    } common[] = {
        { ASB_P_SECCOMP, "allow-list", 0, 1U << ASB_FILTER_ALLOW_LIST },
        { ASB_P_SUPERVISOR, "seccomp", ASB_SETUP_SHIELD, 1U << ASB_FILTER_GUARD },
        { ASB_P_NO_NEW_PRIVS, "prctl", ASB_SETUP_NO_NEW_PRIVS },
        { ASB_P_CAPABILITIES, NULL, ASB_SETUP_DROP_CAPS },
        { ASB_P_ENVIRONMENT, "clean" },
        { ASB_P_NOFILE, "rlimit" },
        { ASB_P_FSIZE, "rlimit" },
        { ASB_P_CPU_TIME, "supervisor" },
        { ASB_P_WALL, "supervisor" },
        { ASB_P_OUTPUT, "supervisor" },
        { ASB_P_FILE_OUT, "supervisor" },
    };
    const asb_protections wanted = asb_policy_protections(policy);
    asb_setup *setup = &link->setup;
    *link = (asb_link){ .stream_fd = -1, .child.pid_fd = -1, .start_ms = 30000 };
    for (size_t i = 0; i < ASB_COUNT(common); i++) {
        if (!(wanted & ASB_BIT(common[i].protection)))
            continue;
        link->enforced.by[common[i].protection] = common[i].mechanism;
        setup->flags |= common[i].setup_flag;
        link->filter_parts |= common[i].filter_parts;
    }
    if (!(wanted & ASB_BIT(ASB_P_WALL)))
        setup->flags |= ASB_SETUP_LEAVE_ORPHANS;
    if (!(wanted & ASB_BIT(ASB_P_FILE_OUT)))
        setup->flags |= ASB_SETUP_NAIVE_FILES;
    for (size_t i = 0; i < policy->mount_count && wanted & ASB_BIT(ASB_P_FILESYSTEM); i++)
        if (policy->mounts[i].writable)
            link->filter_parts |= 1U << ASB_FILTER_NO_SETID;

    setup->nofile = limit(policy, ASB_P_NOFILE, policy->nofile);
    setup->fsize_bytes = limit(policy, ASB_P_FSIZE, policy->fsize_bytes);
    setup->stack_bytes = policy->stack_bytes;
    setup->cpus = (uint32_t)limit(policy, ASB_P_CPUS, asb_policy_whole_cpus(policy));
    setup->memory_bytes = limit(policy, ASB_P_MEMORY, policy->memory_bytes);
    setup->pids = limit(policy, ASB_P_PIDS, policy->pids);
    setup->workspace_bytes = limit(policy, ASB_P_WORKSPACE, policy->workspace_bytes);
    make_environment(policy, link);
}

void asb_link_free(asb_link *link)
{
    asb_closep(&link->stream_fd);
    asb_buf_free(&link->preamble);
    asb_setup_free(&link->setup);
    asb_strv_free(&link->held);
    free(ASB_TAKE(link->workdir, NULL));
    free(ASB_TAKE(link->interpreter_path, NULL));
}
