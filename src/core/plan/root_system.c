/* The parts of the root that come from the host's system or from --rootfs. */
#include "core/plan/root_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"

static const char *const system_folders[] = { "/usr",   "/bin",   "/sbin",   "/lib",
                                              "/lib32", "/lib64", "/libx32", "/nix/store" };

/*
 * What programs need from the host's /etc. It is a list of what goes in, because nobody can list
 * what must stay out. A name that ends in a dash is followed by a version.
 */
static const char *const public_settings[] = {
    "alternatives",
    "ld.so.cache",
    "os-release",
    "protocols",
    "services",
    "mime.types",
    "fonts",
    "matplotlibrc",
    "crypto-policies",
    "java",
    "java-",
    "R",
    "php",
    "mono",
    "texmf",
    "ghostscript",
    "ImageMagick-",
    "octave",
    "groff",
    "ocamlfind.conf",
    "fpc.cfg",
    "fpc-",
    NULL,
};

/* Public files in folders that also hold private keys or passwords. */
static const struct {
    const char *folder, *names[7];
} partly_public[] = {
    { "ssl", { "certs", "cert.pem", "ca-bundle.pem", "openssl.cnf" } },
    { "pki",
      { "ca-trust", "java", "tls/certs", "tls/cert.pem", "tls/openssl.cnf", "tls/openssl.d" } },
    { "ca-certificates", { "extracted" } },
    { "maven", { "m2.conf", "logging" } },
};

/* What the sandbox has of its own, or must never get, whatever the root. */
static const char *const own_settings[] = {
    "passwd",   "passwd-", "group",    "group-",      "shadow",        "shadow-", "gshadow",
    "gshadow-", "hosts",   "hostname", "resolv.conf", "nsswitch.conf", "mtab",    NULL,
};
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

static bool is_public_setting(const char *name)
{
    char stem[NAME_MAX + 1] = "";
    const char *dash = strchr(name, '-');
    if (dash && dash[1] >= '0' && dash[1] <= '9')
        memcpy(stem, name, (size_t)(dash - name) + 1);
    return listed(public_settings, *stem ? stem : name);
}

void asb_root_mirror(asb_root *root, const char *source, const char *target, uint32_t flags)
{
    struct stat info;
    char link[PATH_MAX];
    if (lstat(source, &info) < 0)
        return;
    /* Mounted, a link would put the path of its target in the mount table. */
    ssize_t length = S_ISLNK(info.st_mode) ? readlink(source, link, sizeof link - 1) : -1;
    if (length >= 0) {
        link[length] = '\0';
        asb_root_add(root, ASB_NODE_SYMLINK, 0, target, link, 0);
    } else if (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)) {
        asb_root_add(root, ASB_NODE_BIND, flags | (S_ISDIR(info.st_mode) ? 0 : ASB_NODE_IS_FILE),
                     target, source, 0);
    }
}

typedef struct {
    asb_root *root;
    const asb_policy *policy;
    const char *base; /* "" or --rootfs */
    bool exposed;     /* for controls: the whole of it is in view */
    asb_error *err;
} builder;

static void mirror(const builder *b, const char *folder, const char *name)
{
    char source[PATH_MAX];
    if (asb_path_format(source, "%s%s/%s", b->base, folder, name) < 0)
        b->root->failed = true;
    else
        asb_root_mirror(b->root, source, source + strlen(b->base), *b->base ? ASB_NODE_CALLERS : 0);
}

static int add_setting(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    const builder *b = userdata;
    if (*b->base ? !listed(own_settings, name) : is_public_setting(name))
        mirror(b, "/etc", name);
    for (size_t i = 0; i < ASB_COUNT(partly_public) && !*b->base; i++) {
        if (!asb_streq(partly_public[i].folder, name))
            continue;
        char folder[32];
        snprintf(folder, sizeof folder, "/etc/%s", name);
        for (const char *const *part = partly_public[i].names; *part; part++)
            mirror(b, folder, *part);
    }
    return 0;
}

static int add_top_level(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd;
    const builder *b = userdata;
    if (listed(own_folders, name) || asb_path_within(b->policy->workdir + 1, name) ||
        (!b->exposed && listed(runtime_folders, name)))
        return 0;
    char source[PATH_MAX];
    int r = asb_path_format(source, "%s/%s", b->base, name);
    if (r == 0 && type == DT_DIR && !b->exposed && !listed(program_folders, name))
        r = asb_mount_inspect(source, false, b->err);
    mirror(b, "", name);
    return r < 0 ? 1 : 0;
}

static int each_in(builder *b, const char *folder, asb_visit_fn *visit)
{
    char path[PATH_MAX];
    int r = asb_path_format(path, "%s%s", b->base, folder);
    ASB_AUTO_CLOSE int fd =
        r < 0 ? r : asb_checked(open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    return fd < 0 ? fd : asb_each_entry(fd, visit, b);
}

static void add_text(asb_root *root, const char *target, asb_buf *text)
{
    root->failed |= text->failed;
    asb_root_add(root, ASB_NODE_FILE, 0, target, asb_buf_str(text), 0);
    asb_buf_truncate(text, 0);
}

static void add_own_settings(asb_root *root, const asb_policy *policy)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    /* The sandbox's own line is first, so that its name wins if it has nobody's number. */
    asb_buf_printf(&text, "sandbox:x:%u:%u::%s:/bin/sh\n", policy->uid, policy->gid,
                   policy->workdir);
    asb_buf_add_str(&text, "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
    add_text(root, "/etc/passwd", &text);
    asb_buf_printf(&text, "sandbox:x:%u:\nroot:x:0:\nnogroup:x:65534:\n", policy->gid);
    add_text(root, "/etc/group", &text);

    bool open_network = !asb_policy_wants(policy, ASB_P_NETWORK);
    asb_buf_add_str(&text, "127.0.0.1 localhost " ASB_HOSTNAME "\n::1 ip6-localhost\n");
    if (open_network)
        asb_read_file(AT_FDCWD, "/etc/hosts", 256 * ASB_KIB, &text);
    add_text(root, "/etc/hosts", &text);
    if (open_network)
        asb_read_file(AT_FDCWD, "/etc/resolv.conf", 64 * ASB_KIB, &text);
    add_text(root, "/etc/resolv.conf", &text);
    asb_buf_printf(&text, "passwd: files\ngroup: files\nhosts: files%s\n",
                   open_network ? " dns" : "");
    add_text(root, "/etc/nsswitch.conf", &text);
    asb_root_add(root, ASB_NODE_FILE, 0, "/etc/hostname", ASB_HOSTNAME "\n", 0);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, "/etc/mtab", "../proc/self/mounts", 0);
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

int asb_root_add_system(asb_root *root, const asb_policy *policy, asb_error *err)
{
    char real[PATH_MAX];
    builder b = { root, policy, "", !asb_policy_wants(policy, ASB_P_FILESYSTEM), err };
    if (policy->rootfs && !realpath(policy->rootfs, real))
        return asb_usage_errno(err, -errno, "cannot use '%s' as the root", policy->rootfs);
    if (policy->rootfs && !asb_streq(real, "/"))
        b.base = real;
    if (*b.base || b.exposed) {
        int r = each_in(&b, "/", add_top_level);
        if (r != 0)
            return r > 0 ? -EINVAL
                         : asb_usage_errno(err, r, "cannot use '%s/' as the root", b.base);
    } else {
        for (size_t i = 0; i < ASB_COUNT(system_folders); i++)
            asb_root_mirror(root, system_folders[i], system_folders[i], 0);
        if (each_in(&b, "/usr/local/etc", is_there) > 0)
            asb_root_add(root, ASB_NODE_MASK, 0, "/usr/local/etc", NULL, 0);
        add_defaults(root, policy);
    }
    if (b.exposed)
        return 0;
    each_in(&b, "/etc", add_setting);
    add_own_settings(root, policy);
    return 0;
}
