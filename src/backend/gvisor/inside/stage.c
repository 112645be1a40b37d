/*
 * Makes a mount namespace, merges a root's layers there if it has any, and then becomes runsc. So
 * what runsc mounts, such as `null-netns` in its --root, goes when it ends, however it ends.
 *
 * It runs outside the walls, with the caller's rights. The plan is trusted and the layers are not:
 * every path in them is resolved beneath the merged root, and every write goes to a tmpfs of this
 * namespace.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/gvisor/stage.h"
#include "base/io.h"
#include "base/path.h"
#include "core/guest/modes.h"
#include "core/launcher/mount.h"
#include "core/launcher/node.h"
#include "core/launcher/overlays.h"

/* An ordinary user becomes root of a user namespace, as `runsc --rootless` would make it. */
static int enter_namespace(void)
{
    const unsigned uid = geteuid(), gid = getegid();
    if (uid == 0)
        return asb_checked(unshare(CLONE_NEWNS));
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return asb_errno();
    int r = asb_write_text(AT_FDCWD, "/proc/self/uid_map", "0 %u 1\n", uid);
    if (r < 0)
        return r;
    r = asb_write_text(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r < 0)
        return r;
    return asb_write_text(AT_FDCWD, "/proc/self/gid_map", "0 %u 1\n", gid);
}

static int refuse_links(int root_fd, const asb_node *node, asb_error *err)
{
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(root_fd, node->target + 1, false, name);
    if (parent_fd == -ELOOP)
        return asb_fail(err, parent_fd, NULL,
                        "cannot mount at '%s': the root has a link on the way there, so name the "
                        "folder that the link leads to",
                        node->target);
    if (parent_fd < 0)
        return node_explain(node, parent_fd, err);
    return 0;
}

static int make_node(node_place *at, const asb_node *node, int overlay_fd, asb_error *err)
{
    int r = 0;
    if (overlay_fd >= 0)
        r = mount_seal(overlay_fd);
    if (r == 0)
        r = node_make(at, node, overlay_fd);
    if (r < 0)
        return node_explain(node, r, err);
    if (node->flags & ASB_NODE_NO_LINKS)
        return refuse_links(at->root_fd, node, err);
    return 0;
}

static int attach_root(int root_fd, const char *bundle)
{
    char path[PATH_MAX];
    int r = asb_path_format(path, "%s/" ASB_STAGE_ROOT, bundle);
    if (r < 0)
        return r;
    if (mkdir(path, 0755) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int place_fd = asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (place_fd < 0)
        return place_fd;
    return mount_attach(root_fd, place_fd);
}

static int build_root(const asb_plan *plan, const char *bundle, asb_error *err)
{
    ASB_AUTO(launch_overlays_free) launch_overlays overlays = LAUNCH_NO_OVERLAYS;
    int r = launch_overlays_make(&(launch_builder){ .plan = plan }, &overlays, err);
    if (r < 0)
        return r;
    r = attach_root(overlays.root_fd, bundle);
    if (r < 0)
        return launch_refuse(err, r, "mount the sandbox's root");

    node_place at = { .root_fd = overlays.root_fd };
    for (uint32_t i = 0; i < plan->root.count; i++) {
        const asb_node *node = &plan->root.nodes[i];
        if (node->kind == ASB_NODE_LAYER || asb_streq(node->target, "/"))
            continue;
        ASB_AUTO_CLOSE int overlay_fd = launch_overlays_take(&overlays, i);
        r = make_node(&at, node, overlay_fd, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int isolate_mounts(asb_error *err)
{
    int r = enter_namespace();
    if (r < 0)
        return launch_refuse(err, r, "create a mount namespace for runsc");
    /* Before the first mount, which could otherwise propagate to the host. */
    r = mount_make_all_private();
    if (r < 0)
        return launch_refuse(err, r, "keep runsc's mounts from the host");
    return 0;
}

static int stage(const char *bundle, asb_error *err)
{
    if (asb_streq(bundle, ASB_STAGE_NO_LAYERS))
        return isolate_mounts(err);
    if (chdir(bundle) < 0)
        return asb_fail_errno(err, -errno, "cannot enter '%s'", bundle);
    ASB_AUTO_CLOSE int plan_fd = open(ASB_STAGE_PLAN, O_RDONLY | O_CLOEXEC);
    asb_plan plan;
    int r = launch_read_plan(plan_fd, &plan, err);
    if (r < 0)
        return r;

    r = isolate_mounts(err);
    if (r < 0)
        return r;
    const mode_t callers_mask = umask(0);
    r = build_root(&plan, bundle, err);
    umask(callers_mask);
    if (r < 0)
        return r;
    if (chdir("/") < 0)
        return asb_fail_errno(err, -errno, "cannot leave the sandbox's root");
    return 0;
}

int guest_gvisor_stage_main(int argc, char **argv)
{
    asb_error error;
    if (argc < 2)
        return EXIT_FAILURE;
    close(ASB_STAGE_IMAGE_FD);
    if (stage(argv[0], &error) == 0) {
        execv(argv[1], argv + 1);
        (void)asb_fail_errno(&error, -errno, "cannot start %s", argv[1]);
    }
    dprintf(STDERR_FILENO, "%s\n%s\n", error.message, error.hint);
    return EXIT_FAILURE;
}
