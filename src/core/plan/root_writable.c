/*
 * The parts of the root that take writes. Usually each is a tmpfs. Once one needs a layer beneath
 * it or a place on disk, they are overlays, and share one storage and so one bound.
 */
#include "core/plan/root_writable.h"

#include "base/path.h"
#include "core/plan/storage.h"

static const uint32_t callers_layer = ASB_NODE_CALLERS | ASB_NODE_AS_OWNER;

bool asb_root_is_image(const asb_spec *spec)
{
    return spec->layers.whole_root || (spec->policy->rootfs && spec->policy->writable_root);
}

bool asb_root_is_layered(const asb_spec *spec)
{
    for (size_t i = 0; i < spec->layers.count; i++)
        if (asb_streq(spec->layers.items[i].target, "/"))
            return true;
    return spec->layers.whole_root || spec->policy->writable_root;
}

bool asb_root_has_storage(const asb_spec *spec)
{
    const asb_policy *policy = spec->policy;
    if (asb_policy_needs_overlays(policy) || asb_policy_stores_on_disk(policy))
        return true;
    for (size_t i = 0; i < spec->layers.count; i++)
        if (!asb_streq(spec->layers.items[i].target, "/"))
            return true;
    return asb_layers_may_have(&spec->layers, policy->workdir);
}

/* The caller will be able to reach what is written there: see asb_link_open_written(). */
static uint32_t hold(asb_link *link, const char *target)
{
    if (link->held.count == ASB_HELD_MAX)
        return 0;
    asb_strv_add(&link->held, target);
    return ASB_NODE_HELD;
}

static void add_given_layers(const asb_spec *spec, asb_root *root, const char *target)
{
    for (size_t i = 0; i < spec->layers.count; i++) {
        const asb_layer *layer = &spec->layers.items[i];
        if (asb_streq(layer->target, target))
            asb_root_add(root, ASB_NODE_LAYER, callers_layer, target, layer->folder, 0);
    }
}

static int add_storage(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    char folder[PATH_MAX] = "";
    if (asb_policy_stores_on_disk(spec->policy)) {
        int r = asb_storage_choose(spec->policy, folder, err);
        if (r < 0)
            return r;
    }
    asb_root_add(root, ASB_NODE_STORAGE, ASB_NODE_WRITABLE, "/", folder,
                 link->setup.workspace_bytes);
    return 0;
}

int asb_root_add_base(const asb_spec *spec, asb_link *link, asb_root *root, asb_error *err)
{
    const asb_policy *policy = spec->policy;
    if (asb_root_has_storage(spec)) {
        int r = add_storage(spec, link, root, err);
        if (r < 0)
            return r;
    }
    if (!asb_root_is_layered(spec))
        return 0;

    if (policy->rootfs && policy->writable_root)
        asb_root_add(root, ASB_NODE_LAYER, callers_layer, "/", policy->rootfs, 0);
    else if (!asb_root_is_image(spec) && spec->layers.host_etc)
        asb_root_add(root, ASB_NODE_LAYER, callers_layer, "/", spec->layers.host_etc, 0);
    add_given_layers(spec, root, "/");
    uint32_t flags = 0;
    if (policy->writable_root)
        flags = ASB_NODE_WRITABLE | hold(link, "/");
    asb_root_add(root, ASB_NODE_OVERLAY, flags, "/", NULL, 0);
    return 0;
}

static bool is_mount_target(const asb_policy *policy, const char *target)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, target))
            return true;
    return false;
}

/* It starts with what an image has there, under any layers of its own. */
static void add_stored_folder(const asb_spec *spec, asb_link *link, asb_root *root,
                              const char *target)
{
    if (is_mount_target(spec->policy, target))
        return;
    if (asb_root_is_image(spec))
        asb_root_add(root, ASB_NODE_LAYER, 0, target, NULL, 0);
    add_given_layers(spec, root, target);
    asb_root_add(root, ASB_NODE_OVERLAY, ASB_NODE_WRITABLE | hold(link, target), target, NULL, 0);
}

static void add_tmp(const asb_policy *policy, asb_root *root)
{
    uint32_t flags = ASB_NODE_SHARED;
    if (!(policy->off & ASB_BIT(ASB_P_TMP)))
        flags |= ASB_NODE_NOEXEC;
    const uint64_t size_bytes = asb_policy_wants(policy, ASB_P_TMP) ? policy->tmp_bytes : 0;
    asb_root_add(root, ASB_NODE_TMPFS, flags, "/dev/shm", NULL, size_bytes);
    if (policy->tmp_exec)
        flags &= ~(uint32_t)ASB_NODE_NOEXEC;
    /* An overlay with nothing beneath: a bind would show the host's path in the mount table. */
    if (asb_policy_stores_on_disk(policy))
        asb_root_add(root, ASB_NODE_OVERLAY, flags | ASB_NODE_WRITABLE, "/tmp", NULL, 0);
    else
        asb_root_add(root, ASB_NODE_TMPFS, flags, "/tmp", NULL, size_bytes);
}

void asb_root_add_writable(const asb_spec *spec, asb_link *link, asb_root *root)
{
    const asb_policy *policy = spec->policy;
    add_tmp(policy, root);
    if (!asb_root_has_storage(spec)) {
        uint32_t flags = 0;
        if (!(link->setup.flags & ASB_SETUP_ONE_SHOT))
            flags = hold(link, policy->workdir);
        asb_root_add(root, ASB_NODE_TMPFS, flags, policy->workdir, NULL,
                     link->setup.workspace_bytes);
        return;
    }
    /* The outer one first, so that it does not hide the other. */
    const bool own_home = policy->home && !asb_streq(policy->home, policy->workdir);
    const bool home_first = own_home && asb_path_within(policy->workdir, policy->home);
    if (home_first)
        add_stored_folder(spec, link, root, policy->home);
    add_stored_folder(spec, link, root, policy->workdir);
    if (own_home && !home_first)
        add_stored_folder(spec, link, root, policy->home);
}

void asb_root_add_overlay_mount(const asb_spec *spec, asb_link *link, asb_root *root,
                                const asb_mount *mount, uint32_t flags)
{
    asb_root_add(root, ASB_NODE_LAYER, flags, mount->target, mount->source, 0);
    add_given_layers(spec, root, mount->target);
    asb_root_add(root, ASB_NODE_OVERLAY, ASB_NODE_WRITABLE | hold(link, mount->target),
                 mount->target, NULL, 0);
}
