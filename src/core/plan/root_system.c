/* The parts of the root that come from the host's system or from --rootfs. */
#include "core/plan/root_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/plan/root_etc.h"
#include "core/plan/root_writable.h"

static const char *const system_folders[] = { "/usr",   "/bin",   "/sbin",   "/lib",
                                              "/lib32", "/lib64", "/libx32", "/nix/store" };

static const char *const own_folders[] = { "dev", "proc", "tmp", NULL };
static const char *const runtime_folders[] = { "etc", "sys", "run", NULL };
static const char *const program_folders[] = { "usr",   "bin",    "sbin", "lib", "lib32",
                                               "lib64", "libx32", "nix",  "opt", NULL };

static bool listed(const char *const *names, const char *name)
{
    for (; *names; names++)
        if (**names == *name && asb_streq(*names, name))
            return true;
    return false;
}

bool asb_root_is_system_path(const char *path)
{
    for (size_t i = 0; i < ASB_COUNT(system_folders); i++)
        if (asb_path_within(path, system_folders[i]))
            return true;
    return false;
}

void asb_root_mirror(asb_root *root, const char *source, const char *target, uint32_t flags)
{
    struct stat info;
    if (lstat(source, &info) < 0)
        return;
    if (S_ISDIR(info.st_mode))
        asb_root_add(root, ASB_NODE_BIND, flags, target, source, 0);
    if (S_ISREG(info.st_mode))
        asb_root_add(root, ASB_NODE_BIND, flags | ASB_NODE_IS_FILE, target, source, 0);
    if (!S_ISLNK(info.st_mode))
        return;
    /* Mounted, a link would put the path of its target in the mount table. */
    char text[PATH_MAX];
    const ssize_t length = readlink(source, text, sizeof text - 1);
    if (length < 0)
        return;
    text[length] = '\0';
    asb_root_add(root, ASB_NODE_SYMLINK, flags & ASB_NODE_SPARE, target, text, 0);
}

/* Each entry at the top of a tree is mounted: of --rootfs, or with `filesystem` off of the host. */
typedef struct {
    asb_root *root;
    const asb_policy *policy;
    const char *base; /* "" or --rootfs */
    bool confined;
    asb_error *err;
} builder;

enum { REFUSED_ENTRY = 1 };

static int add_top_level(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd;
    const builder *b = userdata;
    if (listed(own_folders, name) || asb_path_within(b->policy->workdir + 1, name))
        return 0;
    if (b->confined && listed(runtime_folders, name))
        return 0;
    char source[PATH_MAX];
    int r = asb_path_format(source, "%s/%s", b->base, name);
    if (r < 0)
        return r;
    if (type == DT_DIR && b->confined && !listed(program_folders, name)) {
        r = asb_mount_inspect(source, false, b->err);
        if (r < 0)
            return REFUSED_ENTRY;
    }
    asb_root_mirror(b->root, source, source + strlen(b->base), *b->base ? ASB_NODE_CALLERS : 0);
    return 0;
}

static int each_in(const char *folder, asb_visit_fn *visit, void *userdata)
{
    ASB_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    return asb_each_entry(fd, visit, userdata);
}

static int add_tree(builder *b)
{
    int r = each_in(*b->base ? b->base : "/", add_top_level, b);
    if (r == REFUSED_ENTRY)
        return -EINVAL;
    if (r < 0)
        return asb_usage_errno(b->err, r, "cannot use '%s/' as the root", b->base);
    return 0;
}

/* A mount would follow the link and cover what that names, so the link gives way. */
static void add_link(asb_root *root, const asb_policy *policy, const char *path, const char *to)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_path_within(policy->mounts[i].target, path))
            return;
    asb_root_add(root, ASB_NODE_SYMLINK, 0, path, to, 0);
}

/* What a --rootfs brings itself. The host's own would give away its place and its owner. */
static void add_defaults(asb_root *root, const asb_policy *policy)
{
    add_link(root, policy, "/var/tmp", "../tmp");
    add_link(root, policy, "/etc/localtime", "/usr/share/zoneinfo/Etc/UTC");
    /* Without an address, git refuses to commit. */
    asb_root_add(root, ASB_NODE_FILE, 0, "/etc/gitconfig",
                 "[user]\nname = sandbox\nemail = sandbox@localhost\n", 0);
}

static int is_there(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)userdata, (void)dir_fd, (void)name, (void)type;
    return 1;
}

static void add_host_system(asb_root *root, const asb_policy *policy)
{
    for (size_t i = 0; i < ASB_COUNT(system_folders); i++)
        asb_root_mirror(root, system_folders[i], system_folders[i], 0);
    /* NixOS has its programs behind this link, which leads into /nix/store. */
    char real[PATH_MAX];
    if (realpath(ASB_NIXOS_SYSTEM, real) && asb_root_is_system_path(real))
        asb_root_add(root, ASB_NODE_SYMLINK, 0, ASB_NIXOS_SYSTEM, real, 0);
    if (each_in("/usr/local/etc", is_there, NULL) > 0)
        asb_root_add(root, ASB_NODE_MASK, 0, "/usr/local/etc", NULL, 0);
    add_defaults(root, policy);
}

int asb_root_add_system(asb_root *root, const asb_spec *spec, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    if (asb_root_is_image(spec)) {
        asb_root_add_etc(root, spec, "");
        return 0;
    }
    char base[PATH_MAX] = "";
    if (policy->rootfs && !realpath(policy->rootfs, base))
        return asb_usage_errno(err, -errno, "cannot use '%s' as the root", policy->rootfs);
    if (asb_streq(base, "/"))
        *base = '\0';

    const bool confined = asb_policy_wants(policy, ASB_P_FILESYSTEM);
    if (*base || !confined) {
        int r = add_tree(&(builder){ root, policy, base, confined, err });
        if (r < 0)
            return r;
    } else {
        add_host_system(root, policy);
    }
    if (confined)
        asb_root_add_etc(root, spec, base);
    return 0;
}
