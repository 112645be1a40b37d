/* Planning the root file system that native, gvisor and microvm share. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/affinity.h"
#include "base/cache.h"
#include "base/path.h"
#include "base/text.h"
#include "core/plan/root_system.h"
#include "core/plan/root_writable.h"
#include "core/policy/reach.h"
#include "core/wire/meminfo.h"

#define OWN_FOLDER "/.sandbox"
#define OWN_PROGRAMS OWN_FOLDER "/bin"

static void add_devices(const asb_spec *spec, asb_root *root)
{
    static const char *const devices[] = { "/dev/null",   "/dev/zero",    "/dev/full",
                                           "/dev/random", "/dev/urandom", "/dev/tty" };
    static const char *const links[][2] = {
        { "/dev/fd", "/proc/self/fd" },       { "/dev/stdin", "/proc/self/fd/0" },
        { "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
        { "/dev/ptmx", "pts/ptmx" },
    };
    if (!asb_policy_wants(spec->policy, ASB_P_DEV)) {
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_WRITABLE, "/dev", "/dev", 0);
        return;
    }
    /* The guest opens /dev/ptmx with its own rights, so no layer and no program may choose it. */
    const bool own_mount = asb_root_is_layered(spec);
    if (own_mount)
        asb_root_add(root, ASB_NODE_TMPFS, 0, "/dev", NULL, 0);
    /* Read-only stops a change to the host's node. The device behind it can still be written. */
    for (size_t i = 0; i < ASB_COUNT(devices); i++)
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_IS_FILE, devices[i],
                     devices[i], 0);
    for (size_t i = 0; i < ASB_COUNT(links); i++)
        asb_root_add(root, ASB_NODE_SYMLINK, 0, links[i][0], links[i][1], 0);
    if (own_mount) {
        asb_root_add(root, ASB_NODE_DIR, 0, "/dev/pts", NULL, 0);
        asb_root_add(root, ASB_NODE_DIR, 0, "/dev/shm", NULL, 0);
        asb_root_add(root, ASB_NODE_READONLY, 0, "/dev", NULL, 0);
    }
}

/* Programs size their caches and heaps by /proc/meminfo, so it shows the limit. */
static bool shows_own_meminfo(const asb_policy *policy)
{
    return asb_policy_wants(policy, ASB_P_PID_NS) && asb_policy_wants(policy, ASB_P_PROC) &&
           asb_policy_wants(policy, ASB_P_MEMORY);
}

/* Beneath /proc, so that the mount table names no other place as its source. */
static void add_meminfo(asb_root *root, const asb_policy *policy)
{
    char text[ASB_MEMINFO_MAX];
    asb_meminfo_format(policy->memory_bytes, text);
    asb_root_add(root, ASB_NODE_FILE, 0, "/proc/meminfo", text, 0);
}

/*
 * Programs that keep their state in files tell by it that their processes are gone. One command
 * has no such state, and is spared the mount.
 */
static bool shows_own_boot_id(const asb_policy *policy, const asb_link *link)
{
    return asb_policy_wants(policy, ASB_P_PID_NS) && asb_policy_wants(policy, ASB_P_PROC) &&
           !(link->setup.flags & ASB_SETUP_ONE_SHOT);
}

/* A random UUID, as the kernel's is. */
static int add_boot_id(asb_root *root, asb_error *err)
{
    char hex[31], text[40];
    int r = asb_random_hex(hex, sizeof hex);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot get random bytes");
    snprintf(text, sizeof text, "%.8s-%.4s-4%.3s-8%.3s-%.12s\n", hex, hex + 8, hex + 12, hex + 15,
             hex + 18);
    asb_root_add(root, ASB_NODE_FILE, 0, "/proc/boot_id", text, 0);
    return 0;
}

static void add_proc(asb_root *root, const asb_policy *policy, const asb_link *link)
{
    /* The rest of what Docker masks is closed to all but the host's root, which we never are. */
    static const char *const masked[] = {
        "/proc/kcore",      "/proc/sysrq-trigger", "/proc/keys",
        "/proc/timer_list", "/proc/cmdline",       "/proc/kallsyms",
        "/proc/config.gz",  "/proc/modules",       "/proc/interrupts",
    };
    if (asb_policy_wants(policy, ASB_P_PID_NS))
        asb_root_add(root, ASB_NODE_PROC, shows_own_boot_id(policy, link) ? ASB_NODE_BOOT_ID : 0,
                     "/proc", shows_own_meminfo(policy) ? "meminfo" : NULL, 0);
    else
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_WRITABLE, "/proc", "/proc", 0);
    if (!asb_policy_wants(policy, ASB_P_PROC))
        return;
    for (size_t i = 0; i < ASB_COUNT(masked); i++)
        asb_root_add(root, ASB_NODE_MASK, 0, masked[i], NULL, 0);
    asb_root_add(root, ASB_NODE_READONLY, 0, "/proc/sys", NULL, 0);
}

/* libc counts CPUs here, so os.cpu_count() and the pools that it sizes follow the limit. */
static void add_cpu_count(asb_root *root, uint32_t limit)
{
    uint32_t count = asb_allowed_cpus();
    if (limit > 0)
        count = ASB_MIN(limit, count);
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
static uint32_t callers_flags(const asb_policy *policy, const char *source)
{
    uint32_t flags = ASB_NODE_CALLERS | ASB_NODE_AS_OWNER;
    if (asb_policy_reaches(policy, source))
        flags |= ASB_NODE_NO_LINKS;
    return flags;
}

static void add_python_path(const asb_policy *policy, asb_root *root, const char *path)
{
    char source[PATH_MAX];
    if (is_covered(root, path) || asb_path_format(source, "%s", path) < 0)
        return;
    if (asb_canonical_folder(source) == 0)
        asb_root_mirror(root, source, path, callers_flags(policy, source));
}

static int add_chosen_python(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    int r = asb_python_locate(spec->policy->python, &python, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < python.paths.count; i++)
        add_python_path(spec->policy, root, python.paths.items[i]);
    char folder[PATH_MAX], marker[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", python.executable);
    *strrchr(folder, '/') = '\0';
    const bool is_venv =
        asb_path_format(marker, "%s/../pyvenv.cfg", folder) == 0 && access(marker, F_OK) == 0;
    if (python.paths.count > 0 || is_venv)
        asb_link_prepend_path(link, folder);
    /* A venv has both names, and finds itself only when it is started by one of them. */
    if (is_venv)
        return 0;
    asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python", python.executable, 0);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python3", python.executable, 0);
    asb_link_prepend_path(link, OWN_PROGRAMS);
    return 0;
}

static bool system_has(const asb_spec *spec, const char *path)
{
    if (spec->layers.whole_root)
        return asb_layers_may_have(&spec->layers, path);
    char joined[PATH_MAX];
    struct stat info;
    const char *base = spec->policy->rootfs ? spec->policy->rootfs : "";
    return asb_path_format(joined, "%s%s", base, path) == 0 && lstat(joined, &info) == 0;
}

static void append_path(asb_link *link, const char *folder)
{
    const char *search = asb_strv_get_env(&link->setup.env, "PATH");
    ASB_AUTO_BUF asb_buf path = { 0 };
    asb_buf_printf(&path, "PATH=%s:%s", search ? search : ASB_SYSTEM_PATH, folder);
    link->setup.env.failed |= path.failed;
    asb_strv_put_env(&link->setup.env, asb_buf_str(&path));
}

/* Debian has no `python`, and models write it all the time. */
static void add_default_python(const asb_spec *spec, asb_link *link, asb_root *root)
{
    static const char *const places[] = { "/usr/local/bin/python3", "/usr/bin/python3" };
    for (size_t i = 0; i < ASB_COUNT(places); i++) {
        if (system_has(spec, places[i])) {
            asb_root_add(root, ASB_NODE_SYMLINK, 0, OWN_PROGRAMS "/python", places[i], 0);
            append_path(link, OWN_PROGRAMS);
            return;
        }
    }
}

/* apt checks that it has become its own user, which the ONE_USER filter only pretends. */
static void add_root_settings(asb_link *link, asb_root *root)
{
    asb_root_add(root, ASB_NODE_FILE, 0, OWN_FOLDER "/apt.conf", "APT::Sandbox::User \"root\";\n",
                 0);
    asb_strv_set_env(&link->setup.env, "APT_CONFIG", OWN_FOLDER "/apt.conf");
    asb_strv_set_env(&link->setup.env, "USER", "root");
    asb_strv_set_env(&link->setup.env, "LOGNAME", "root");
}

/* Our own installs hold nothing but regular files, and are too large to look through each time. */
static bool is_package_cache(const asb_policy *policy, const asb_mount *mount)
{
    char cache[PATH_MAX];
    return (policy->packages.count > 0 || policy->requirements) && !mount->writable &&
           asb_cache_dir("packages", cache, NULL) == 0 && asb_path_within(mount->source, cache);
}

static int add_mount(const asb_spec *spec, asb_link *link, asb_root *root, const asb_mount *mount,
                     asb_error *err)
{
    const asb_policy *policy = spec->policy;
    struct stat info;
    if (stat(mount->source, &info) < 0)
        return asb_usage_errno(err, -errno, "cannot mount '%s'", mount->source);
    uint32_t flags = callers_flags(policy, mount->source);
    /* It needs no inspection. A socket or FIFO in an overlay is an inode of the overlay's own, with
     * nobody at its other end, and a write goes to a copy. */
    if (mount->overlay) {
        if (!S_ISDIR(info.st_mode))
            return asb_usage(err, "mount its folder, or copy it with --file-in",
                             "cannot mount '%s' as an overlay: it is not a folder", mount->source);
        asb_root_add_overlay_mount(spec, link, root, mount, flags);
        return 0;
    }
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM) && !is_package_cache(policy, mount)) {
        int r = asb_mount_inspect(mount->source, mount->writable, err);
        if (r < 0)
            return r;
    }
    if (mount->writable)
        flags |= ASB_NODE_WRITABLE;
    if (!S_ISDIR(info.st_mode))
        flags |= ASB_NODE_IS_FILE;
    asb_root_add(root, ASB_NODE_BIND, flags, mount->target, mount->source, 0);
    return 0;
}

/* Shorter paths first, so that no mount hides one that lies inside it. */
static int add_mounts(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    for (size_t length = 0, added = 0; added < policy->mount_count; length++) {
        for (size_t i = 0; i < policy->mount_count; i++) {
            if (strlen(policy->mounts[i].target) != length)
                continue;
            int r = add_mount(spec, link, root, &policy->mounts[i], err);
            if (r < 0)
                return r;
            added++;
        }
    }
    return 0;
}

static int add_fixed(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    int r = asb_root_add_system(root, spec, err);
    if (r < 0)
        return r;
    if (asb_root_is_layered(spec)) {
        asb_root_add(root, ASB_NODE_DIR, 0, "/sys", NULL, 0);
        asb_root_add(root, ASB_NODE_DIR, 0, OWN_FOLDER, NULL, 0);
        asb_root_add(root, ASB_NODE_DIR, 0, "/proc", NULL, 0);
    }
    add_devices(spec, root);
    if (asb_policy_wants(spec->policy, ASB_P_FILESYSTEM))
        add_cpu_count(root, link->setup.cpus);
    if (shows_own_meminfo(spec->policy))
        add_meminfo(root, spec->policy);
    if (shows_own_boot_id(spec->policy, link))
        return add_boot_id(root, err);
    return 0;
}

static int add_programs(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    /* The name that its /etc/passwd gives. */
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM) && policy->level == ASB_LEVEL_HARDENED)
        asb_link_name_user(link);
    if (asb_policy_is_root_inside(policy))
        add_root_settings(link, root);
    if (is_covered(root, ASB_NIXOS_PROGRAMS))
        append_path(link, ASB_NIXOS_PROGRAMS);
    if (policy->python)
        return add_chosen_python(spec, link, root, err);
    add_default_python(spec, link, root);
    return 0;
}

/* A layer may have a link where one of our own nodes goes, to lead that node somewhere else. */
static void outrank_layers(asb_root *root)
{
    for (size_t i = 0; i < root->count; i++) {
        asb_node *node = &root->nodes[i];
        const bool is_made = node->kind <= ASB_NODE_DEVPTS || node->kind == ASB_NODE_OVERLAY;
        const bool in_own_mount = asb_skip_prefix(node->target, "/dev/");
        if (is_made && !in_own_mount && !asb_streq(node->target, "/") &&
            !(node->flags & (ASB_NODE_APPEND | ASB_NODE_CALLERS)))
            node->flags |= ASB_NODE_REPLACE;
    }
}

int asb_root_plan(const asb_spec *spec, asb_link *link, asb_root *ret, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    const bool layered = asb_root_is_layered(spec);
    ASB_AUTO(asb_root_free) asb_root root = { 0 };
    int r = asb_root_add_base(spec, link, &root, err);
    if (r < 0)
        return r;
    r = add_fixed(spec, link, &root, err);
    if (r < 0)
        return r;

    if (asb_policy_wants(policy, ASB_P_DEV))
        asb_root_add(&root, ASB_NODE_DEVPTS, 0, "/dev/pts", NULL, 0);
    if (!layered)
        add_proc(&root, policy, link);
    asb_root_add_writable(spec, link, &root);
    if (asb_mount_covers(policy, policy->workdir))
        asb_root_add(&root, ASB_NODE_TMPFS, 0, ASB_CODE_FOLDER, NULL, link->setup.workspace_bytes);
    r = add_programs(spec, link, &root, err);
    if (r < 0)
        return r;
    if (layered && !root.failed)
        outrank_layers(&root);

    /* After every node that writes, so that a link cannot lead one into a folder of the host's. */
    r = add_mounts(spec, link, &root, err);
    if (r < 0)
        return r;
    /* The guest measures by /proc. Last, so that no link in a layer can lead a mount on top. */
    if (layered)
        add_proc(&root, policy, link);
    if (root.failed || link->held.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(root, (asb_root){ 0 });
    return 0;
}
