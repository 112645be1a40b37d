/*
 * The sandbox's /etc. Its users, hosts and resolver are its own. The rest is the spec's copy of
 * what is public in the host's (provision/etc/ has the rule), or where there is no copy a short
 * list.
 */
#include "core/plan/root_etc.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/root_system.h"
#include "core/plan/root_writable.h"

/*
 * What is public even where a tool or an administrator has written it. It is a list of what goes
 * in, because nobody can list what must stay out. A name that ends in a dash takes a version.
 */
/* clang-format off */
static const char *const listed_settings[] = {
    "alternatives", "ld.so.cache", "os-release", "static", "protocols", "services", "mime.types",
    "fonts", "matplotlibrc", "crypto-policies", "java", "java-", "R", "php", "mono", "texmf",
    "ghostscript", "ImageMagick-", "octave", "groff", "ocamlfind.conf", "fpc.cfg", "fpc-",
    /* Public files in folders that also hold private keys or passwords */
    "ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf",
    "pki/ca-trust", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
    "pki/tls/openssl.d", "ca-certificates/extracted", "maven/m2.conf", "maven/logging",
};

static const char *const own_settings[] = {
    "passwd", "passwd-", "group", "group-", "shadow", "shadow-", "gshadow", "gshadow-", "hosts",
    "hostname", "resolv.conf", "nsswitch.conf", "mtab",
};
/* clang-format on */

bool asb_etc_is_own(const char *name)
{
    for (size_t i = 0; i < ASB_COUNT(own_settings); i++)
        if (asb_streq(own_settings[i], name))
            return true;
    return false;
}

bool asb_etc_is_listed(const char *path)
{
    for (size_t i = 0; i < ASB_COUNT(listed_settings); i++) {
        const char *entry = listed_settings[i];
        const char *rest = *entry == *path ? asb_skip_prefix(path, entry) : NULL;
        if (!rest)
            continue;
        const bool takes_version = rest[-1] == '-';
        if (takes_version && *rest >= '0' && *rest <= '9')
            return true;
        if (!takes_version && (*rest == '\0' || *rest == '/'))
            return true;
    }
    return false;
}

typedef struct {
    asb_root *root;
    const char *base;
    uint32_t flags;
} builder;

static void mirror(const builder *b, const char *name)
{
    char source[PATH_MAX];
    if (asb_path_format(source, "%s/etc/%s", b->base, name) < 0)
        b->root->failed = true;
    else
        asb_root_mirror(b->root, source, source + strlen(b->base), b->flags);
}

static int add_listed(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    if (asb_etc_is_listed(name))
        mirror(userdata, name);
    for (size_t i = 0; i < ASB_COUNT(listed_settings); i++) {
        const char *entry = listed_settings[i];
        const char *rest = *entry == *name ? asb_path_within(entry, name) : NULL;
        if (rest && *rest)
            mirror(userdata, entry);
    }
    return 0;
}

static int add_all_but_own(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    if (!asb_etc_is_own(name))
        mirror(userdata, name);
    return 0;
}

static void add_each(asb_root *root, const char *base, uint32_t flags, asb_visit_fn *visit)
{
    char path[PATH_MAX];
    if (asb_path_format(path, "%s/etc", base) < 0)
        return;
    ASB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        asb_each_entry(fd, visit, &(builder){ root, base, flags });
}

static void add_text(asb_root *root, const char *target, uint32_t flags, asb_buf *text)
{
    root->failed |= text->failed;
    asb_root_add(root, ASB_NODE_FILE, flags, target, asb_buf_str(text), 0);
    asb_buf_truncate(text, 0);
}

/* An image keeps its own accounts, which its packages rely on, and gets the sandbox's added. */
static void add_accounts(asb_root *root, const asb_policy *policy, bool on_image)
{
    const uint32_t flags = on_image ? ASB_NODE_APPEND : 0;
    const bool is_root = asb_policy_is_root_inside(policy);
    if (is_root && on_image)
        return;
    ASB_AUTO_BUF asb_buf users = { 0 }, groups = { 0 };
    /* The sandbox's own line is first, so that its name wins if it has nobody's number. */
    if (!is_root) {
        asb_buf_printf(&users, "sandbox:x:%u:%u::%s:/bin/sh\n", policy->uid, policy->gid,
                       asb_policy_home(policy));
        asb_buf_printf(&groups, "sandbox:x:%u:\n", policy->gid);
    }
    if (!on_image) {
        asb_buf_add_str(&users, "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
        asb_buf_add_str(&groups, "root:x:0:\nnogroup:x:65534:\n");
    }
    add_text(root, "/etc/passwd", flags, &users);
    add_text(root, "/etc/group", flags, &groups);
}

static void add_network(asb_root *root, const asb_policy *policy, bool on_image)
{
    const bool open_network = !asb_policy_wants(policy, ASB_P_NETWORK);
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_add_str(&text, "127.0.0.1 localhost " ASB_HOSTNAME "\n::1 ip6-localhost\n");
    if (open_network)
        asb_read_file(AT_FDCWD, "/etc/hosts", 256 * ASB_KIB, &text);
    add_text(root, "/etc/hosts", 0, &text);
    if (open_network)
        asb_read_file(AT_FDCWD, "/etc/resolv.conf", 64 * ASB_KIB, &text);
    add_text(root, "/etc/resolv.conf", 0, &text);
    asb_root_add(root, ASB_NODE_FILE, 0, "/etc/hostname", ASB_HOSTNAME "\n", 0);
    if (on_image)
        return;
    /* With no server in resolv.conf a look-up goes to 127.0.0.1, where the guest may listen. */
    asb_buf_printf(&text, "passwd: files\ngroup: files\nhosts: files%s\n",
                   open_network || policy->allow_hosts.count > 0 ? " dns" : "");
    add_text(root, "/etc/nsswitch.conf", 0, &text);
}

/* Nothing can be added to /etc once it is an overlay, so a mount's place is made before. */
static void add_mount_places(asb_root *root, const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        struct stat info;
        if (!asb_skip_prefix(mount->target, "/etc/") || stat(mount->source, &info) < 0)
            continue;
        if (S_ISDIR(info.st_mode))
            asb_root_add(root, ASB_NODE_DIR, 0, mount->target, NULL, 0);
        else
            asb_root_add(root, ASB_NODE_FILE, ASB_NODE_APPEND, mount->target, NULL, 0);
    }
    if (asb_skip_prefix(policy->workdir, "/etc/"))
        asb_root_add(root, ASB_NODE_DIR, 0, policy->workdir, NULL, 0);
}

static void add_hosts_settings(asb_root *root, const asb_spec *spec)
{
    if (!spec->layers.host_etc) {
        add_each(root, "", 0, add_listed);
        return;
    }
    if (asb_root_is_layered(spec)) /* the copy is the root's lowest layer */
        return;
    char copy[PATH_MAX];
    root->failed |= asb_path_format(copy, "%s/etc", spec->layers.host_etc) < 0;
    add_mount_places(root, spec->policy);
    asb_root_add(root, ASB_NODE_UNDERLAY, 0, "/etc", copy, 0);
    add_each(root, "", ASB_NODE_SPARE, add_listed);
}

void asb_root_add_etc(asb_root *root, const asb_spec *spec, const char *base)
{
    const bool on_image = asb_root_is_image(spec);
    add_accounts(root, spec->policy, on_image);
    add_network(root, spec->policy, on_image);
    asb_root_add(root, ASB_NODE_SYMLINK, 0, "/etc/mtab", "../proc/self/mounts", 0);
    if (on_image)
        return;
    if (*base)
        add_each(root, base, ASB_NODE_CALLERS, add_all_but_own);
    else
        add_hosts_settings(root, spec);
}
