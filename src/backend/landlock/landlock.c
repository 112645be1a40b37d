/*
 * The landlock back end, for hosts that forbid namespaces. The guest is a plain child, and confines
 * each command with Landlock and the filter. With no cgroup and no tmpfs, it keeps limits by
 * looking.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "backend/landlock/rules.h"
#include "backend/stock_user.h"
#include "base/path.h"
#include "core/filter/filter.h"
#include "core/plan/host_ids.h"
#include "core/plan/root_system.h"
#include "core/wire/landlock.h"

#define OTHER_HOST_HINT "use --backend native or docker, or a host with Linux 6.12 and Landlock on"

enum { ASK_VERSION = 1, SPARE_TASKS = 4096 };

static int landlock_version(const asb_policy *policy, asb_error *err)
{
    const int abi = asb_checked(syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION));
    if (abi == -EOPNOTSUPP)
        return asb_refuse(err, abi, "add landlock to the kernel's lsm= boot parameter",
                          "Landlock is switched off in this kernel");
    if (abi < 0)
        return asb_refuse(
            err, abi, OTHER_HOST_HINT,
            "this kernel has no Landlock, or the container's seccomp profile hides it");
    if (abi < ASB_LANDLOCK_ABI_SCOPES && !(policy && policy->best_effort))
        return asb_refuse(err, -ENOTSUP, OTHER_HOST_HINT "; --best-effort accepts the risk",
                          "Landlock version %d cannot stop a program from killing its supervisor "
                          "or any other process of its user",
                          abi);
    return abi;
}

static int landlock_probe(const asb_policy *policy, asb_error *err)
{
    const int abi = landlock_version(policy, err);
    return ASB_MIN(abi, 0);
}

static int check_settings(const asb_order *order, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    /* The baseline is root on a writable root file system, and here that would be the host's. */
    if (policy->level != ASB_LEVEL_HARDENED)
        return asb_usage(err, "use the hardened or agent profile",
                         "profile '%s' cannot run on landlock", policy->profile);
    if (!asb_has_stock_user(policy))
        return asb_usage(err, "drop it, or use --backend native",
                         "the landlock back end cannot honour --user");
    if (asb_policy_wants(policy, ASB_P_NETWORK) &&
        (policy->allow_hosts.count || policy->gateways.count))
        return asb_refuse(
            err, -ENOTSUP, "use --backend native or docker",
            "--allow-host and --gateway need loopback, and on landlock that is the host's");
    return asb_backend_check_settings(order->spec, err);
}

/* Whether a user who owns nothing has `rights` (S_IROTH and so on) to an absolute path. */
static bool open_to_all(const char *path, mode_t rights)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real))
        return false;
    for (char *slash = real; slash; rights = S_IXOTH) {
        if (*real && (stat(real, &status) < 0 || (status.st_mode & rights) != rights))
            return false;
        if ((slash = strrchr(real, '/')))
            *slash = '\0';
    }
    return true;
}

static int check_reach(uint32_t uid, const char *path, bool writable, asb_error *err)
{
    if (uid == 0 || open_to_all(path, writable ? S_IROTH | S_IWOTH : S_IROTH))
        return 0;
    return asb_refuse(err, -EACCES, "open it to other users, or do not run as root",
                      "root's sandbox runs as a user of its own, who could not %s '%s'",
                      writable ? "write to" : "reach", path);
}

/* Where private folders are made. It is resolved, since a link on the way could lie in a mount. */
static int find_base(uint32_t uid, char ret_path[PATH_MAX], asb_error *err)
{
    const char *base = getenv("TMPDIR");
    if (!base || *base != '/' || (uid && !open_to_all(base, S_IWOTH | S_IXOTH)))
        base = "/tmp";
    if (!realpath(base, ret_path))
        return asb_refuse(err, asb_errno(), "set TMPDIR to a folder that exists",
                          "cannot make a private folder in '%s'", base);
    return 0;
}

/* By inode, as Landlock's rules go, so that a folder's second name changes nothing. */
static bool holds(const struct stat *folder, const char *real_path)
{
    char path[PATH_MAX];
    asb_path_format(path, "%s/", real_path);
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
        struct stat step;
        slash[1] = '\0';
        if (stat(path, &step) == 0 && step.st_dev == folder->st_dev &&
            step.st_ino == folder->st_ino)
            return true;
    }
    return false;
}

static int check_mounts(const asb_policy *policy, uint32_t uid, const char *base, asb_error *err)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        struct stat source, target;
        if (stat(mount->source, &source) < 0)
            return asb_usage_errno(err, -errno, "cannot mount '%s'", mount->source);
        if (stat(mount->target, &target) < 0 || source.st_dev != target.st_dev ||
            source.st_ino != target.st_ino)
            return asb_usage(err, "write --mount LOCAL:LOCAL, or copy it with --file-in",
                             "on landlock '%s' can appear only at its own path", mount->source);
        /* It would show other jobs' folders, and let a command put a link in place of its own. */
        if (asb_policy_wants(policy, ASB_P_FILESYSTEM) && holds(&source, base))
            return asb_usage(err, "set TMPDIR to a folder outside it, or mount a narrower one",
                             "cannot mount '%s': sandboxes have their private folders in '%s'",
                             mount->source, base);
        int r = check_reach(uid, mount->source, mount->writable, err);
        if (r == 0 && asb_policy_wants(policy, ASB_P_FILESYSTEM))
            r = asb_mount_inspect(mount->source, mount->writable, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int scratch_path(const asb_link *link, const char *name, char ret_path[PATH_MAX])
{
    const int length = (int)(strrchr(link->workdir, '/') - link->workdir);
    return asb_path_format(ret_path, "%.*s/%s", length, link->workdir, name);
}

static int use_chosen_python(const asb_policy *policy, asb_link *link, asb_python *python,
                             asb_landlock_host *host, asb_error *err)
{
    int r = asb_python_locate(policy->python, python, err);
    for (size_t i = 0; r == 0 && i < python->paths.count; i++)
        r = check_reach(host->uid, python->paths.items[i], false, err);
    if (r < 0)
        return r;
    char path[PATH_MAX];
    asb_path_format(path, "%s", python->executable);
    *strrchr(path, '/') = '\0';
    if (python->paths.count > 0)
        asb_link_prepend_path(link, path);

    /* A venv has both names, and finds itself only when it is started by one of them. */
    char marker[PATH_MAX];
    if (asb_path_format(marker, "%s/../pyvenv.cfg", path) == 0 && access(marker, F_OK) == 0)
        return 0;
    host->python = python->executable;
    if (scratch_path(link, ASB_LANDLOCK_BIN, path) == 0)
        asb_link_prepend_path(link, path);
    return 0;
}

static void add_nixos_programs(asb_link *link)
{
    char search[PATH_MAX];
    const char *before = asb_strv_get_env(&link->setup.env, "PATH");
    if (access(ASB_NIXOS_PROGRAMS, F_OK) == 0 &&
        asb_path_format(search, "%s:" ASB_NIXOS_PROGRAMS, before) == 0)
        asb_strv_set_env(&link->setup.env, "PATH", search);
}

/* Debian has no `python`. The link comes last on PATH, so that it changes nothing else. */
static void use_system_python(asb_link *link, char found[PATH_MAX], asb_landlock_host *host)
{
    char folder[PATH_MAX], search[PATH_MAX];
    if (asb_find_program("python3", ASB_HOST_PATH, found) < 0 ||
        scratch_path(link, ASB_LANDLOCK_BIN, folder) < 0 ||
        asb_path_format(search, "%s:%s", asb_strv_get_env(&link->setup.env, "PATH"), folder) < 0)
        return;
    host->python = found;
    asb_strv_set_env(&link->setup.env, "PATH", search);
}

static void enforce(const asb_policy *policy, asb_link *link, asb_protection protection,
                    const char *mechanism, uint32_t setup_flags, uint32_t filter_parts)
{
    if (!asb_policy_wants(policy, protection))
        return;
    link->enforced.by[protection] = mechanism;
    link->setup.flags |= setup_flags;
    link->filter_parts |= filter_parts;
}

static void plan_limits(const asb_policy *policy, asb_link *link, uint32_t uid)
{
    /* Root that cannot become anyone else stays root, and the caller then refuses. */
    enforce(policy, link, ASB_P_USER, uid ? "own-uid" : geteuid() ? "shared-uid" : NULL, 0, 0);
    enforce(policy, link, ASB_P_CAPABILITIES, "dropped", 0, 0);
    enforce(policy, link, ASB_P_MEMORY, "watchdog", ASB_SETUP_WATCH_MEMORY | ASB_SETUP_WATCH_HIDDEN,
            ASB_BIT(ASB_FILTER_NO_HIDDEN_MEMORY));
    enforce(policy, link, ASB_P_CPUS, policy->millicpus % 1000 ? NULL : "affinity", 0,
            ASB_BIT(ASB_FILTER_KEEP_CPUS));
    enforce(policy, link, ASB_P_WORKSPACE, "watchdog", ASB_SETUP_WATCH_DISK | ASB_SETUP_GATE_FILES,
            0);
    enforce(policy, link, ASB_P_TMP, link->setup.workspace_bytes ? "counted-in-workspace" : NULL, 0,
            0);
    /* RLIMIT_NPROC counts all of a user's tasks, so a shared user's jobs would starve each other.
     */
    enforce(policy, link, ASB_P_PIDS, uid ? "rlimit" : "watchdog", uid ? 0 : ASB_SETUP_WATCH_PIDS,
            0);
    if (link->setup.pids == 0)
        return;
    /* For those it is only a ceiling on a fork bomb that outruns the watchdog. */
    struct sysinfo host;
    if (uid)
        link->setup.nproc = link->setup.pids + 1;
    else if (sysinfo(&host) == 0)
        link->setup.nproc = link->setup.pids + host.procs + SPARE_TASKS;
}

static int landlock_open(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    int r = check_settings(order, err);
    const int abi = r < 0 ? r : landlock_version(policy, err);
    if (abi < 0)
        return abi;
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    asb_landlock_host host = { .abi = abi, .readable = &python.paths };
    if (!asb_policy_wants(policy, ASB_P_USER) || !asb_pick_host_ids(&host.uid, &host.gid))
        host.uid = 0;

    char base[PATH_MAX];
    if ((r = find_base(host.uid, base, err)) < 0 ||
        (r = check_mounts(policy, host.uid, base, err)) < 0 ||
        (r = asb_link_use_temp_workdir_in(order, link, base, err)) < 0 ||
        (policy->python && (r = use_chosen_python(policy, link, &python, &host, err)) < 0))
        return r;
    add_nixos_programs(link);
    char system_python[PATH_MAX];
    if (!policy->python)
        use_system_python(link, system_python, &host);
    /* git takes a file that exists and cannot be read as fatal, and this one may hold a password.
     */
    asb_strv_put_env(&link->setup.env, "GIT_CONFIG_NOSYSTEM=1");
    asb_link_name_user(link);

    asb_landlock_plan(policy, link, &host);
    plan_limits(policy, link, host.uid);
    if (link->setup.landlock.failed)
        return asb_no_memory(err);
    return asb_link_spawn_guest(link, NULL, err);
}

static void landlock_close(const asb_order *order, asb_link *link, bool orderly)
{
    (void)order;
    /* Only the guest can find the program's processes, so even a late one gets time. */
    if (asb_child_finish(&link->child, orderly ? 60000 : 10000) == 0 || !link->workdir)
        return;
    char scratch[PATH_MAX];
    if (scratch_path(link, "", scratch) == 0) {
        *strrchr(scratch, '/') = '\0'; /* with it, a link in the folder's place would be followed */
        asb_remove_tree(AT_FDCWD, scratch);
    }
}

const asb_backend asb_backend_landlock = {
    .name = "landlock",
    .traits = ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_TAKES_PYTHON | ASB_BACKEND_HOST_PATHS |
              ASB_BACKEND_STARTS_AT_ONCE,
    .never = ASB_BIT(ASB_P_USER_NS) | ASB_BIT(ASB_P_PID_NS) | ASB_BIT(ASB_P_IPC_NS) |
             ASB_BIT(ASB_P_UTS_NS) | ASB_BIT(ASB_P_CGROUP_NS),
    .probe = landlock_probe,
    .open = landlock_open,
    .close = landlock_close,
};
