/* Building the sandbox's root from the plan's nodes, and leaving the host's behind. */
#include <fcntl.h>
#include <sys/stat.h>

#include "core/launcher/launch.h"
#include "core/launcher/mount.h"
#include "core/launcher/node.h"
#include "core/launcher/overlays.h"

static int new_root(int overlay_fd)
{
    if (overlay_fd >= 0)
        return asb_checked(fcntl(overlay_fd, F_DUPFD_CLOEXEC, 3));
    return mount_new_tmpfs(0, 0);
}

/* Before the first mount, which could otherwise propagate to the host. */
static int prepare_namespace(asb_error *err)
{
    umask(0);
    int r = mount_make_all_private();
    if (r < 0)
        return launch_refuse(err, r, "mount the sandbox's root");
    return 0;
}

static int begin_root(int overlay_fd)
{
    ASB_AUTO_CLOSE int root_fd = new_root(overlay_fd);
    if (root_fd < 0)
        return root_fd;
    int r = mount_over_root(root_fd);
    if (r < 0)
        return r;
    return ASB_TAKE(root_fd, -1);
}

int launch_ask_for_source(const launch_builder *b, uint32_t index, int *ret_fd, asb_error *err)
{
    const asb_node *node = &b->plan->root.nodes[index];
    /* A root caller's sandbox is another user, who may not reach what the caller can. */
    if (!(node->flags & ASB_NODE_CALLERS && b->plan->flags & ASB_PLAN_PRIVILEGED))
        return 0;
    const int fd = b->open_source(b->userdata, index, err);
    /* Root in a container may not be allowed to mount outside the new namespace. */
    if (fd == -EPERM && node->kind == ASB_NODE_BIND && !(node->flags & ASB_NODE_WRITABLE))
        return 0;
    if (fd < 0)
        return fd;
    *ret_fd = fd;
    return 0;
}

typedef struct {
    const launch_builder *b;
    launch_overlays *overlays;
    node_place at;
    bool needs_spares;
} progress;

static int build_node(progress *p, uint32_t index, asb_error *err)
{
    const asb_plan *plan = p->b->plan;
    const asb_node *node = &plan->root.nodes[index];
    ASB_AUTO_CLOSE int given_fd = launch_overlays_take(p->overlays, index);
    int r = launch_ask_for_source(p->b, index, &given_fd, err);
    if (r < 0)
        return r;
    r = node_make(&p->at, node, given_fd);
    if (node->kind == ASB_NODE_UNDERLAY) {
        p->needs_spares = r < 0;
        return 0;
    }
    if (r < 0)
        return node_explain(node, r, err);

    if (node->kind == ASB_NODE_TMPFS && node->flags & ASB_NODE_HELD && p->b->hold) {
        ASB_AUTO_CLOSE int folder_fd = node_resolve(p->at.root_fd, node->target);
        p->b->hold(p->b->userdata, index, folder_fd);
    }
    return 0;
}

static bool has_place(const progress *p, const asb_node *node)
{
    if (node->flags & ASB_NODE_SPARE)
        return p->needs_spares;
    if (node->kind == ASB_NODE_OVERLAY)
        return !asb_streq(node->target, "/");
    return node->kind != ASB_NODE_STORAGE && node->kind != ASB_NODE_LAYER;
}

static int switch_root(const asb_plan *plan, int root_fd)
{
    if (!(plan->flags & ASB_PLAN_WRITABLE_ROOT)) {
        int r = mount_seal(root_fd);
        if (r < 0)
            return r;
    }
    return mount_pivot(root_fd);
}

int launch_build_root(const launch_builder *b, int *ret_storage_fd, asb_error *err)
{
    const asb_plan *plan = b->plan;
    int r = prepare_namespace(err);
    if (r < 0)
        return r;
    ASB_AUTO(launch_overlays_free) launch_overlays overlays = LAUNCH_NO_OVERLAYS;
    r = launch_overlays_make(b, &overlays, err);
    if (r < 0)
        return r;

    ASB_AUTO_CLOSE int root_fd = begin_root(overlays.root_fd);
    if (root_fd < 0)
        return launch_refuse(err, root_fd, "mount the sandbox's root");
    progress p = { b, &overlays, { .root_fd = root_fd } };
    for (uint32_t i = 0; i < plan->root.count; i++) {
        if (!has_place(&p, &plan->root.nodes[i]))
            continue;
        r = build_node(&p, i, err);
        if (r < 0)
            return r;
    }

    /* Last: the nodes' sources are paths in the old root. */
    r = switch_root(plan, root_fd);
    if (r < 0)
        return launch_refuse(err, r, "switch to the sandbox's root");
    *ret_storage_fd = ASB_TAKE(overlays.storage_fd, -1);
    return 0;
}
