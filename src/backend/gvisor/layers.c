/*
 * Dividing a planned root between the host's kernel and runsc, which takes its root as one folder.
 *
 * The host's kernel merges the stored layers, read-only, in a mount namespace around runsc
 * (inside/stage.c). Nothing that the program writes goes there: each writable overlay becomes a
 * tmpfs in gVisor's kernel, which starts as a copy of its layers (inside/seed.c). An overlay would
 * not do, since runsc shows the caller's files as root's and the program could not change them.
 */
#include "backend/gvisor/layers.h"

#include <stdio.h>

#include "backend/gvisor/oci.h"
#include "backend/gvisor/stage.h"
#include "base/path.h"

typedef struct {
    const asb_spec *spec;
    asb_division *division;
    asb_root stage;
    uint64_t storage_bytes;
    bool has_layer; /* for the next overlay */
} divider;

static void copy_node(asb_root *root, const asb_node *node)
{
    asb_root_add(root, node->kind, node->flags, node->target, node->source, node->size_bytes);
}

/*
 * runsc would follow a layer's link at a mount's place, for instance to put that mount over /proc,
 * which the guest measures by. So each place is made beforehand, with no link on the way to it.
 */
static void add_place(divider *d, const char *target, bool is_file)
{
    const asb_node_kind kind = is_file ? ASB_NODE_FILE : ASB_NODE_DIR;
    asb_root_add(&d->stage, kind, ASB_NODE_REPLACE | ASB_NODE_NO_LINKS, target, NULL, 0);
}

/* The bundle's own files, the guest among them, lie on top so that no layer can replace them. */
static void add_root(divider *d, const asb_bundle *bundle)
{
    const asb_layers *layers = &d->spec->layers;
    char own[PATH_MAX];
    for (size_t i = 0; i < layers->count; i++)
        if (asb_streq(layers->items[i].target, "/"))
            asb_root_add(&d->stage, ASB_NODE_LAYER, 0, "/", layers->items[i].folder, 0);
    d->stage.failed |= asb_path_format(own, "%s/root", bundle->path) < 0;
    asb_root_add(&d->stage, ASB_NODE_LAYER, 0, "/", own, 0);
    asb_root_add(&d->stage, ASB_NODE_OVERLAY, 0, "/", NULL, 0);
    add_place(d, "/dev", false);
    add_place(d, "/proc", false);
    add_place(d, "/sys", false);
}

static void add_writable(divider *d, const asb_node *node)
{
    asb_division *division = d->division;
    asb_root_add(&division->mounts, ASB_NODE_TMPFS, 0, node->target, NULL, d->storage_bytes);
    add_place(d, node->target, false);
    if (!ASB_TAKE(d->has_layer, false))
        return;
    char seed[64];
    snprintf(seed, sizeof seed, ASB_GVISOR_FOLDER "/seed-%zu", division->seeds.count / 2);
    asb_root_add(&d->stage, ASB_NODE_OVERLAY, ASB_NODE_REPLACE, seed, NULL, 0);
    asb_strv_add_all(&division->seeds, seed, node->target);
}

static void divide_node(divider *d, const asb_node *node)
{
    if (node->kind == ASB_NODE_STORAGE) {
        d->storage_bytes = node->size_bytes;
    } else if (node->kind == ASB_NODE_LAYER) {
        asb_root_add(&d->stage, ASB_NODE_LAYER, 0, node->target, node->source, 0);
        d->has_layer = true;
    } else if (node->kind == ASB_NODE_OVERLAY) {
        add_writable(d, node);
    } else if (node->kind == ASB_NODE_DIR || node->kind == ASB_NODE_FILE ||
               node->kind == ASB_NODE_SYMLINK) {
        copy_node(&d->division->mounts, node);
        copy_node(&d->stage, node);
    } else {
        copy_node(&d->division->mounts, node);
        add_place(d, node->target, node->flags & ASB_NODE_IS_FILE);
    }
}

static int write_plan(const asb_root *stage, const asb_bundle *bundle)
{
    ASB_AUTO_BUF asb_buf frame = { 0 };
    const size_t start = asb_frame_begin(&frame, 0, ASB_F_PLAN);
    asb_plan_write(&frame, &(asb_plan){ .root = *stage });
    asb_frame_end(&frame, start, NULL);
    if (frame.failed || stage->failed)
        return -ENOMEM;
    return asb_bundle_write(bundle, ASB_STAGE_PLAN, frame.data, frame.size);
}

int asb_layers_divide(const asb_spec *spec, const asb_root *root, const asb_bundle *bundle,
                      asb_division *ret, asb_error *err)
{
    ASB_AUTO(asb_division_free) asb_division division = { 0 };
    division.staged = spec->layers.count > 0 || spec->layers.whole_root;
    divider d = { .spec = spec, .division = &division };
    add_root(&d, bundle);
    for (size_t i = 0; i < root->count; i++) {
        const asb_node *node = &root->nodes[i];
        const bool is_root_layer =
            (node->kind == ASB_NODE_LAYER || node->kind == ASB_NODE_OVERLAY) &&
            asb_streq(node->target, "/");
        if (!is_root_layer && !asb_oci_is_emulated(node))
            divide_node(&d, node);
    }
    int r = division.staged ? write_plan(&d.stage, bundle) : 0;
    asb_root_free(&d.stage);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot write to '%s'", bundle->path);
    if (division.mounts.failed || division.seeds.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(division, (asb_division){ 0 });
    return 0;
}

void asb_division_free(asb_division *division)
{
    asb_root_free(&division->mounts);
    asb_strv_free(&division->seeds);
}
