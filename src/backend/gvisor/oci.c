/* Lays out native's root as an OCI bundle: small files on disk, and the rest as mounts. */
#include "backend/gvisor/oci.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <sys/stat.h>

#include "backend/gvisor/stage.h"
#include "base/embed.h"
#include "base/path.h"

#define SHIM_PATH ASB_GVISOR_FOLDER "/statx-shim.so"

bool asb_oci_shares_network(const asb_policy *policy)
{
    return (policy->off & ASB_BIT(ASB_P_NETWORK)) ||
           (policy->network && asb_streq(policy->network, "full"));
}

bool asb_oci_is_emulated(const asb_node *node)
{
    if (asb_path_within(node->target, "/dev/shm"))
        return false;
    return asb_path_within(node->target, "/dev") || asb_path_within(node->target, "/proc") ||
           asb_path_within(node->target, "/sys");
}

/* Makes the folders of `path` (with `whole`, its last step too), open to all whatever the umask. */
static int make_folders(int bundle_fd, const char *path, bool whole)
{
    char step[PATH_MAX], name[NAME_MAX + 1];
    int r = asb_path_format(step, "%s%s", path, whole ? "/" : "");
    for (char *end = step; r >= 0 && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        ASB_AUTO_CLOSE int parent_fd = r = asb_open_parent(bundle_fd, step, false, name);
        if (r >= 0 && mkdirat(parent_fd, name, 0755) == 0)
            r = asb_checked(fchmodat(parent_fd, name, 0755, 0));
        else if (r >= 0 && errno != EEXIST)
            r = asb_errno();
        *end = '/';
    }
    return r;
}

static int make_symlink(int bundle_fd, const char *path, const char *destination)
{
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(bundle_fd, path, false, name);
    return parent_fd < 0 ? parent_fd : asb_checked(symlinkat(destination, parent_fd, name));
}

static int lay_out(const asb_bundle *bundle, const asb_node *node)
{
    bool bind = node->kind == ASB_NODE_BIND, mount = node->kind >= ASB_NODE_BIND;
    bool file = node->kind == ASB_NODE_FILE || (bind && (node->flags & ASB_NODE_IS_FILE));
    char path[PATH_MAX];
    int r = asb_path_format(path, "root%s", node->target);
    if (r >= 0)
        r = make_folders(bundle->dir_fd, path, !file && node->kind != ASB_NODE_SYMLINK);
    if (r >= 0 && file)
        r = asb_bundle_write(bundle, path, node->source, bind ? 0 : strlen(node->source));
    if (r >= 0 && node->kind == ASB_NODE_SYMLINK)
        r = make_symlink(bundle->dir_fd, path, node->source);
    /* runsc follows a link such as /lib inside the root, which we must not do out here. */
    return r == -ELOOP && mount ? 0 : r;
}

static json_t *bind_mount(const asb_node *node)
{
    return json_pack("{ss ss ss s[ssss]}", "destination", node->target, "type", "bind", "source",
                     node->source, "options", "rbind", "nosuid",
                     node->flags & ASB_NODE_WRITABLE ? "rw" : "ro",
                     node->flags & ASB_NODE_NOEXEC ? "noexec" : "exec");
}

static json_t *tmpfs_mount(const asb_node *node, uint32_t uid, uint32_t gid)
{
    json_t *size =
        node->size_bytes ? json_sprintf("size=%" PRIu64, node->size_bytes) : json_string("rw");
    return json_pack("{ss ss ss s[ss ooo]}", "destination", node->target, "type", "tmpfs", "source",
                     "tmpfs", "options", node->flags & ASB_NODE_NOEXEC ? "noexec" : "exec",
                     node->flags & ASB_NODE_SHARED ? "mode=1777" : "mode=755",
                     json_sprintf("uid=%" PRIu32, uid), json_sprintf("gid=%" PRIu32, gid), size);
}

/* Only folders are masked outside /proc. */
static json_t *mask_mount(const asb_node *node)
{
    return json_pack("{ss ss ss s[ss]}", "destination", node->target, "type", "tmpfs", "source",
                     "tmpfs", "options", "ro", "mode=755");
}

/* Adds the node's mount, if it is one. */
static int add_mount(json_t *mounts, const asb_node *node, uint32_t uid, uint32_t gid)
{
    switch (node->kind) {
    case ASB_NODE_DIR:
    case ASB_NODE_FILE:
    case ASB_NODE_SYMLINK:
        return 0;
    case ASB_NODE_BIND:
        return json_array_append_new(mounts, bind_mount(node));
    case ASB_NODE_TMPFS:
        return json_array_append_new(mounts, tmpfs_mount(node, uid, gid));
    case ASB_NODE_MASK:
        return json_array_append_new(mounts, mask_mount(node));
    default:
        return -1;
    }
}

/* Of two mounts on one path, runsc may leave either on top, so a tmpfs that is covered stays out.
 */
static bool is_mounted_over(const asb_root *root, size_t index)
{
    const asb_node *node = &root->nodes[index];
    for (size_t i = index + 1; i < root->count && node->kind == ASB_NODE_TMPFS; i++)
        if (root->nodes[i].kind == ASB_NODE_BIND && asb_streq(root->nodes[i].target, node->target))
            return true;
    return false;
}

/* None, or Docker's defaults; a control gets the powerful ones too. They hold only inside. */
static json_t *capabilities(const asb_policy *policy, bool seeded)
{
    static const char *const names[] = {
        "CHOWN",    "DAC_OVERRIDE", "FOWNER",       "FSETID",           "KILL",
        "SETGID",   "SETUID",       "SETPCAP",      "SETFCAP",          "MKNOD",
        "NET_RAW",  "SYS_CHROOT",   "AUDIT_WRITE",  "NET_BIND_SERVICE", "SYS_ADMIN",
        "SYS_NICE", "SYS_PTRACE",   "SYS_RESOURCE", "NET_ADMIN",
    };
    enum { DOCKER_DEFAULTS = 14 };
    size_t count = asb_policy_wants(policy, ASB_P_CAPABILITIES) ? 0
                   : policy->off & ASB_BIT(ASB_P_CAPABILITIES)  ? ASB_COUNT(names)
                                                                : DOCKER_DEFAULTS;
    json_auto_t *set = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(set, json_sprintf("CAP_%s", names[i])) < 0)
            return NULL;
    /* For inside/seed.c, which drops them before it becomes the guest. */
    if (seeded && count == 0)
        return json_pack("{s[ss] s[ss] s[ss]}", "bounding", "CAP_DAC_READ_SEARCH", "CAP_SETPCAP",
                         "effective", "CAP_DAC_READ_SEARCH", "CAP_SETPCAP", "permitted",
                         "CAP_DAC_READ_SEARCH", "CAP_SETPCAP");
    return json_pack("{sO sO sO}", "bounding", set, "effective", set, "permitted", set);
}

static json_t *arguments(const asb_policy *policy, const asb_strv *seeds)
{
    if (seeds->count == 0)
        return json_pack("[s]", ASB_GVISOR_GUEST);
    const char *afterwards = asb_policy_wants(policy, ASB_P_CAPABILITIES) ? "drop" : "keep";
    json_auto_t *list = json_pack("[sss]", ASB_GVISOR_GUEST, "gvisor-seed", afterwards);
    for (size_t i = 0; i < seeds->count; i++)
        if (json_array_append_new(list, json_string(seeds->items[i])) < 0)
            return NULL;
    return json_incref(list);
}

static json_t *configuration(const asb_policy *policy, const asb_division *division, uint32_t uid,
                             uint32_t gid, json_t *mounts)
{
    json_t *process = json_pack("{s{sI sI} so ss s[s] sb so}", "user", "uid", (json_int_t)uid,
                                "gid", (json_int_t)gid, "args", arguments(policy, &division->seeds),
                                "cwd", "/", "env", "HOME=/", "noNewPrivileges", true,
                                "capabilities", capabilities(policy, division->seeds.count > 0));
    json_t *namespaces = json_pack("[{ss} {ss} {ss} {ss}]", "type", "pid", "type", "ipc", "type",
                                   "uts", "type", "mount");
    return json_pack("{ss ss s{ss sb} so sO s{so}}", "ociVersion", "1.0.2", "hostname",
                     ASB_HOSTNAME, "root", "path", division->staged ? ASB_STAGE_ROOT : "root",
                     "readonly", asb_policy_wants(policy, ASB_P_READONLY), "process", process,
                     "mounts", mounts, "linux", "namespaces", namespaces);
}

static int place(const asb_bundle *bundle, const char *path, const void *data, size_t size)
{
    int r = make_folders(bundle->dir_fd, path, false);
    return r < 0 ? r : asb_bundle_write(bundle, path, data, size);
}

static int place_own_files(const asb_bundle *bundle)
{
    const asb_embedded *guest = asb_embedded_find("guest");
    const asb_embedded *shim = asb_embedded_find("statx-shim.so");
    int r = place(bundle, "root" ASB_GVISOR_GUEST, guest->data, guest->size);
    if (r >= 0)
        r = place(bundle, "root" SHIM_PATH, shim->data, shim->size);
    return r < 0 ? r : place(bundle, "root/etc/ld.so.preload", SHIM_PATH, strlen(SHIM_PATH));
}

int asb_oci_write(const asb_policy *policy, const asb_division *division, const asb_bundle *bundle,
                  asb_error *err)
{
    const asb_root *root = &division->mounts;
    bool as_root = policy->off & ASB_BIT(ASB_P_USER);
    uint32_t uid = as_root ? 0 : policy->uid, gid = as_root ? 0 : policy->gid;
    json_auto_t *mounts = json_array();
    int r = place_own_files(bundle);
    for (size_t i = 0; i < root->count && r >= 0; i++) {
        const asb_node *node = &root->nodes[i];
        if (is_mounted_over(root, i))
            continue;
        if (!division->staged)
            r = lay_out(bundle, node);
        if (r < 0)
            return asb_fail_errno(err, r, "cannot make '%s' in the sandbox's root", node->target);
        if (add_mount(mounts, node, uid, gid) < 0)
            return asb_usage(err, "use paths in UTF-8", "runsc cannot mount '%s'", node->target);
    }

    json_auto_t *config = configuration(policy, division, uid, gid, mounts);
    ASB_AUTO_FREE char *text = json_dumps(config, 0);
    if (!text)
        return asb_no_memory(err);
    if (r >= 0)
        r = asb_bundle_write(bundle, "config.json", text, strlen(text));
    return r < 0 ? asb_fail_errno(err, r, "cannot write to '%s'", bundle->path) : 0;
}
