/* Building the sandbox's root from the plan's nodes, and leaving the host's behind. */
#include <fcntl.h>
#include <sys/stat.h>

#include "core/launcher/launch.h"
#include "core/launcher/mount.h"
#include "core/launcher/node.h"

#define SHARED_PLACE "/shared"

static int new_root(bool shared)
{
    if (shared)
        return mount_clone(AT_FDCWD, SHARED_PLACE, (struct mount_attr){ 0 });
    return mount_new_tmpfs(0, 0);
}

/* The new root goes on top of the old one, which paths without `..` still start from. */
static int begin_root(bool shared)
{
    umask(0);
    ASB_AUTO_CLOSE int old_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (old_fd < 0)
        return asb_errno();
    /* Before the first mount, which could otherwise propagate to the host. */
    int r = mount_make_all_private();
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int root_fd = new_root(shared);
    if (root_fd < 0)
        return root_fd;
    r = mount_attach(root_fd, old_fd);
    if (r < 0)
        return r;
    return ASB_TAKE(root_fd, -1);
}

/* What lies around the shared root. Returns the folder that takes it. */
static int build_surroundings(int outer_fd)
{
    /* A new /proc needs an old one in sight, and masks are made of /dev/null. */
    static const asb_node around[] = {
        { ASB_NODE_BIND, ASB_NODE_WRITABLE, 0, "/proc", "/proc" },
        { ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_IS_FILE, 0, "/dev/null", "/dev/null" },
        { ASB_NODE_TMPFS, 0, 0, SHARED_PLACE, "" },
    };
    node_place at = { .root_fd = outer_fd };
    for (size_t i = 0; i < ASB_COUNT(around); i++) {
        int r = node_make(&at, &around[i], -1);
        if (r < 0)
            return r;
    }
    return node_resolve(outer_fd, SHARED_PLACE);
}

static int build_shared(const asb_plan *plan, int root_fd, asb_error *err)
{
    node_place at = { .root_fd = root_fd };
    for (size_t i = 0; i < plan->root.fixed; i++) {
        int r = node_make(&at, &plan->root.nodes[i], -1);
        if (r < 0)
            return node_explain(&plan->root.nodes[i], r, err);
    }
    /* No sandbox can add an entry to a shared root. If one is missing, its own node will say so. */
    for (size_t i = plan->root.fixed; i < plan->root.count; i++)
        node_leave_room(&at, &plan->root.nodes[i]);
    return 0;
}

int launch_share_root(const asb_plan *plan, asb_error *err)
{
    ASB_AUTO_CLOSE int outer_fd = begin_root(false);
    if (outer_fd < 0)
        return launch_refuse(err, outer_fd, "mount a root to share");
    ASB_AUTO_CLOSE int root_fd = build_surroundings(outer_fd);
    if (root_fd < 0)
        return launch_refuse(err, root_fd, "mount a root to share");
    int r = build_shared(plan, root_fd, err);
    if (r < 0)
        return r;
    r = mount_seal(root_fd);
    if (r < 0)
        return launch_refuse(err, r, "seal the shared root");
    r = mount_pivot(outer_fd);
    if (r < 0)
        return launch_refuse(err, r, "seal the shared root");
    return 0;
}

typedef struct {
    const asb_plan *plan;
    launch_source_fn *open_source;
    void *userdata;
    node_place at;
} builder;

static int build_node(builder *b, uint32_t index, asb_error *err)
{
    const asb_node *node = &b->plan->root.nodes[index];
    ASB_AUTO_CLOSE int given_fd = -1;
    /* A root caller's sandbox is another user, who may not reach what the caller can. */
    if (node->flags & ASB_NODE_CALLERS && b->plan->flags & ASB_PLAN_PRIVILEGED) {
        given_fd = b->open_source(b->userdata, index, err);
        /* Root in a container may not be allowed to mount outside the new namespace. */
        const bool can_do_without = given_fd == -EPERM && !(node->flags & ASB_NODE_WRITABLE);
        if (given_fd < 0 && !can_do_without)
            return given_fd;
    }
    int r = node_make(&b->at, node, given_fd);
    if (r == -EEXIST && node_is_leaf(node) && b->plan->flags & ASB_PLAN_SHARED_ROOT)
        return 0;
    if (r < 0)
        return node_explain(node, r, err);
    return 0;
}

int launch_enter_root(const asb_plan *plan, launch_source_fn *open_source, void *userdata,
                      asb_error *err)
{
    const bool shared = plan->flags & ASB_PLAN_SHARED_ROOT;
    ASB_AUTO_CLOSE int root_fd = begin_root(shared);
    if (root_fd < 0)
        return launch_refuse(err, root_fd, "mount the sandbox's root");

    builder b = { plan, open_source, userdata, { .root_fd = root_fd } };
    const uint32_t first = shared ? plan->root.fixed : 0;
    for (uint32_t i = first; i < plan->root.count; i++) {
        int r = build_node(&b, i, err);
        if (r < 0)
            return r;
    }

    if (!(plan->flags & ASB_PLAN_WRITABLE_ROOT)) {
        int r = mount_seal(root_fd);
        if (r < 0)
            return launch_refuse(err, r, "switch to the sandbox's root");
    }
    /* Last: the nodes' sources are paths in the old root. */
    int r = mount_pivot(root_fd);
    if (r < 0)
        return launch_refuse(err, r, "switch to the sandbox's root");
    return 0;
}
