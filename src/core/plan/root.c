/* Planning the root file system that native, gvisor and microvm share. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/affinity.h"
#include "base/cache.h"
#include "base/path.h"
#include "core/plan/root_system.h"
#include "core/policy/reach.h"

#define OWN_PROGRAMS "/.sandbox/bin"

static void add_devices(asb_root *root, asb_protections wanted)
{
    static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
                                           "/dev/random", "/dev/urandom", "/dev/tty" };
    static const char *const links[][2] = {
        { "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" },
        { "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
        { "/dev/ptmx", "pts/ptmx" },
    };
    if (!(wanted & ASB_BIT(ASB_P_DEV))) {
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_WRITABLE, "/dev", "/dev", 0);
    } else {
        /* Read-only stops a change to the host's node. The device behind it can still be written.
         */
        for (size_t i = 0; i < ASB_COUNT(devices); i++)
            asb_root_add(root, ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_IS_FILE, devices[i],
                         devices[i], 0);
        for (size_t i = 0; i < ASB_COUNT(links); i++)
            asb_root_add(root, ASB_NODE_SYMLINK, 0, links[i][0], links[i][1], 0);
    }
}

static void add_scratch(asb_root *root, const asb_policy *policy, asb_protections wanted)
{
    if (wanted & ASB_BIT(ASB_P_DEV))
        asb_root_add(root, ASB_NODE_DEVPTS, 0, "/dev/pts", NULL, 0);
    uint32_t flags = ASB_NODE_SHARED | (policy->off & ASB_BIT(ASB_P_TMP) ? 0 : ASB_NODE_NOEXEC);
    uint64_t size_bytes = wanted & ASB_BIT(ASB_P_TMP) ? policy->tmp_bytes : 0;
    asb_root_add(root, ASB_NODE_TMPFS, flags, "/dev/shm", NULL, size_bytes);
    if (policy->tmp_exec)
        flags &= ~(uint32_t)ASB_NODE_NOEXEC;
    asb_root_add(root, ASB_NODE_TMPFS, flags, "/tmp", NULL, size_bytes);
}

static void add_proc(asb_root *root, asb_protections wanted)
{
    /* The rest of what Docker masks is closed to all but the host's root, which we never are. */
    static const char *const masked[] = {
        "/proc/kcore",      "/proc/sysrq-trigger", "/proc/keys",
        "/proc/timer_list", "/proc/cmdline",       "/proc/kallsyms",
        "/proc/config.gz",  "/proc/modules",       "/proc/interrupts",
    };
    if (wanted & ASB_BIT(ASB_P_PID_NS))
        asb_root_add(root, ASB_NODE_PROC, 0, "/proc", NULL, 0);
    else
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_WRITABLE, "/proc", "/proc", 0);
    if (!(wanted & ASB_BIT(ASB_P_PROC)))
        return;
    for (size_t i = 0; i < ASB_COUNT(masked); i++)
        asb_root_add(root, ASB_NODE_MASK, 0, masked[i], NULL, 0);
    asb_root_add(root, ASB_NODE_READONLY, 0, "/proc/sys", NULL, 0);
}

/* libc counts CPUs here, so os.cpu_count() and the pools that it sizes follow the limit. */
static void add_cpu_count(asb_root *root, uint32_t limit)
{
    const uint32_t allowed = asb_allowed_cpus(),
                   count = limit > 0 ? ASB_MIN(limit, allowed) : allowed;
    char text[64];
    snprintf(text, sizeof text, count > 1 ? "0-%u\n" : "%u\n", count - 1);
    asb_root_add(root, ASB_NODE_FILE, 0, "/sys/devices/system/cpu/online", text, 0);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, "/sys/devices/system/cpu/possible", "online", 0);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, "/sys/devices/system/cpu/present", "online", 0);
    for (uint32_t cpu = 0; cpu < count; cpu++) {
        snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%u", cpu);
        asb_root_add(root, ASB_NODE_DIR, 0, text, NULL, 0);
    }
}

static bool is_covered(const asb_root *root, const char *path)
{
    for (size_t i = 0; i < root->count; i++) {
        const asb_node *node = &root->nodes[i];
        bool mirrors = (node->kind == ASB_NODE_SYMLINK && !asb_streq(node->target, "/var/tmp")) ||
                       (node->kind == ASB_NODE_BIND &&
                        (node->flags & ASB_NODE_AS_OWNER || asb_streq(node->source, node->target)));
        if (mirrors && asb_path_within(path, node->target))
            return true;
    }
    return false;
}

/* For a canonical source, which has been checked but may change before it is mounted. */
static uint32_t guard(const asb_policy *policy, const char *source)
{
    return asb_policy_reaches(policy, source) ? ASB_NODE_NO_LINKS : 0;
}

static int add_chosen_python(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    int r = asb_python_locate(spec->policy->python, &python, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < python.paths.count; i++) {
        const char *path = python.paths.items[i];
        char source[PATH_MAX];
        if (!is_covered(root, path) && asb_path_format(source, "%s", path) == 0 &&
            asb_canonical_folder(source) == 0)
            asb_root_mirror(root, source, path,
                            ASB_NODE_CALLERS | ASB_NODE_AS_OWNER | guard(spec->policy, source));
    }
    char folder[PATH_MAX], marker[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", python.executable);
    *strrchr(folder, '/') = '\0';
    if (python.paths.count > 0)
        asb_link_prepend_path(link, folder);
    /* A venv has both names, and finds itself only when it is started by one of them. */
    if (asb_path_format(marker, "%s/../pyvenv.cfg", folder) == 0 && access(marker, F_OK) == 0) {
        if (python.paths.count == 0)
            asb_link_prepend_path(link, folder);
        return 0;
    }
    asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python", python.executable, 0);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python3", python.executable, 0);
    asb_link_prepend_path(link, OWN_PROGRAMS);
    return 0;
}

/* Debian has no `python`, and models write it all the time. */
static void add_default_python(const asb_spec *spec, asb_link *link, asb_root *root)
{
    static const char *const folders[] = { "/usr/local/bin", "/usr/bin" };
    const char *base = spec->policy->rootfs ? spec->policy->rootfs : "";
    for (size_t i = 0; i < ASB_COUNT(folders); i++) {
        char path[PATH_MAX];
        struct stat info;
        if (asb_path_format(path, "%s%s/python3", base, folders[i]) < 0 || lstat(path, &info) < 0)
            continue;
        asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python", path + strlen(base), 0);
        const char *search = asb_strv_get_env(&link->setup.env, "PATH");
        snprintf(path, sizeof path, "%s:" OWN_PROGRAMS, search ? search : ASB_SYSTEM_PATH);
        asb_strv_set_env(&link->setup.env, "PATH", path);
        return;
    }
}

/* Our own installs hold nothing but regular files, and are too large to look through each time. */
static bool is_package_cache(const asb_policy *policy, const asb_mount *mount)
{
    char cache[PATH_MAX];
    return (policy->packages.count > 0 || policy->requirements) && !mount->writable &&
           asb_cache_dir("packages", cache, NULL) == 0 && asb_path_within(mount->source, cache);
}

static int add_mount(asb_root *root, const asb_policy *policy, const asb_mount *mount,
                     asb_error *err)
{
    struct stat info;
    if (stat(mount->source, &info) < 0)
        return asb_usage_errno(err, -errno, "cannot mount '%s'", mount->source);
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM) && !is_package_cache(policy, mount)) {
        int r = asb_mount_inspect(mount->source, mount->writable, err);
        if (r < 0)
            return r;
    }
    asb_root_add(root, ASB_NODE_BIND,
                 ASB_NODE_CALLERS | ASB_NODE_AS_OWNER | (mount->writable ? ASB_NODE_WRITABLE : 0) |
                     guard(policy, mount->source) | (S_ISDIR(info.st_mode) ? 0 : ASB_NODE_IS_FILE),
                 mount->target, mount->source, 0);
    return 0;
}

/* Shorter paths first, so that no mount hides one that lies inside it. */
static int add_mounts(asb_root *root, const asb_policy *policy, asb_error *err)
{
    for (size_t length = 0, added = 0; added < policy->mount_count; length++) {
        for (size_t i = 0; i < policy->mount_count; i++) {
            if (strlen(policy->mounts[i].target) != length)
                continue;
            int r = add_mount(root, policy, &policy->mounts[i], err);
            if (r < 0)
                return r;
            added++;
        }
    }
    return 0;
}

static int add_fixed(const asb_spec *spec, const asb_link *link, asb_root *root, asb_error *err)
{
    const asb_root *known = spec->fixed_root;
    for (size_t i = 0; known && i < known->fixed; i++) {
        const asb_node *node = &known->nodes[i];
        asb_root_add(root, node->kind, node->flags, node->target, node->source, node->size_bytes);
    }
    if (known)
        return 0;
    const asb_protections wanted = asb_policy_protections(spec->policy);
    int r = asb_root_add_system(root, spec->policy, err);
    add_devices(root, wanted);
    if (wanted & ASB_BIT(ASB_P_FILESYSTEM))
        add_cpu_count(root, link->setup.cpus);
    return r;
}

int asb_root_plan(const asb_spec *spec, asb_link *link, asb_root *ret, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    const asb_protections wanted = asb_policy_protections(policy);
    ASB_AUTO(asb_root_free) asb_root root = { 0 };
    int r = add_fixed(spec, link, &root, err);
    if (r < 0)
        return r;
    root.fixed = root.count;
    /* The name that its /etc/passwd gives. */
    if (wanted & ASB_BIT(ASB_P_FILESYSTEM) && policy->level == ASB_LEVEL_HARDENED)
        asb_link_name_user(link);
    add_scratch(&root, policy, wanted);
    add_proc(&root, wanted);
    asb_root_add(&root, ASB_NODE_TMPFS, 0, policy->workdir, NULL, link->setup.workspace_bytes);
    if (asb_mount_covers(policy, policy->workdir))
        asb_root_add(&root, ASB_NODE_TMPFS, 0, ASB_CODE_FOLDER, NULL, link->setup.workspace_bytes);
    if (policy->python)
        r = add_chosen_python(spec, link, &root, err);
    else
        add_default_python(spec, link, &root);
    if (r < 0 || (r = add_mounts(&root, policy, err)) < 0)
        return r;
    if (root.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(root, (asb_root){ 0 });
    return 0;
}
