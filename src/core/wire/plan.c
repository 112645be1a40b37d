/* Building, sending and releasing a plan. */
#include "core/wire/plan.h"

void asb_root_add(asb_root *root, asb_node_kind kind, uint32_t flags, const char *target,
                  const char *source, uint64_t size_bytes)
{
    enum { STEP = 64 };
    if (root->count % STEP == 0) {
        asb_node *nodes = reallocarray(root->nodes, root->count + STEP, sizeof *nodes);
        if (!nodes) {
            root->failed = true;
            return;
        }
        root->nodes = nodes;
    }
    if (!source)
        source = "";
    asb_node node = { kind, flags, size_bytes, strdup(target), strdup(source) };
    root->failed |= !node.target || !node.source;
    root->nodes[root->count++] = node;
}

void asb_root_free(asb_root *root)
{
    for (size_t i = 0; i < root->count; i++) {
        free(root->nodes[i].target);
        free(root->nodes[i].source);
    }
    free(root->nodes);
    *root = (asb_root){ 0 };
}

void asb_cgroup_plan_free(asb_cgroup_plan *cgroups)
{
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++)
        free(cgroups->parents[i]);
    *cgroups = (asb_cgroup_plan){ 0 };
}

void asb_plan_free(asb_plan *plan)
{
    asb_root_free(&plan->root);
    asb_cgroup_plan_free(&plan->cgroups);
}

void asb_plan_write(asb_buf *out, const asb_plan *plan)
{
    asb_put_u32(out, plan->flags);
    asb_put_u32(out, plan->namespaces);
    asb_put_u32(out, plan->uid);
    asb_put_u32(out, plan->gid);
    asb_put_u32(out, plan->host_uid);
    asb_put_u32(out, plan->host_gid);
    asb_put_u64(out, plan->capabilities);
    out->failed |= plan->root.failed;
    asb_put_u32(out, (uint32_t)plan->root.count);
    for (size_t i = 0; i < plan->root.count; i++) {
        const asb_node *node = &plan->root.nodes[i];
        asb_put_u32(out, node->kind);
        asb_put_u32(out, node->flags);
        asb_put_str(out, node->target);
        asb_put_str(out, node->source);
        asb_put_u64(out, node->size_bytes);
    }
    asb_put_u32(out, plan->cgroups.version);
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++)
        asb_put_str(out, plan->cgroups.parents[i]);
    asb_put_u64(out, plan->cgroups.memory_bytes);
    asb_put_u64(out, plan->cgroups.pids);
    asb_put_u64(out, plan->cgroups.millicpus);
}

static void read_root(asb_reader *in, asb_root *root)
{
    for (uint32_t count = asb_get_u32(in); count > 0 && !in->failed; count--) {
        const uint32_t kind = asb_get_u32(in);
        const uint32_t flags = asb_get_u32(in);
        const char *target = asb_get_str(in);
        const char *source = asb_get_str(in);
        const uint64_t size_bytes = asb_get_u64(in);
        in->failed |= kind >= ASB_NODE_KIND_COUNT || *target != '/';
        asb_root_add(root, kind, flags, target, source, size_bytes);
    }
    in->failed |= root->failed;
}

static void read_cgroups(asb_reader *in, asb_cgroup_plan *cgroups)
{
    cgroups->version = asb_get_u32(in);
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++) {
        const char *parent = asb_get_str(in);
        if (!*parent)
            continue;
        cgroups->parents[i] = strdup(parent);
        in->failed |= !cgroups->parents[i];
    }
    cgroups->memory_bytes = asb_get_u64(in);
    cgroups->pids = asb_get_u64(in);
    cgroups->millicpus = asb_get_u64(in);
}

int asb_plan_read(asb_reader *in, asb_plan *ret)
{
    asb_plan plan = { .flags = asb_get_u32(in) };
    plan.namespaces = asb_get_u32(in);
    plan.uid = asb_get_u32(in);
    plan.gid = asb_get_u32(in);
    plan.host_uid = asb_get_u32(in);
    plan.host_gid = asb_get_u32(in);
    plan.capabilities = asb_get_u64(in);
    read_root(in, &plan.root);
    read_cgroups(in, &plan.cgroups);
    if (in->failed || in->left > 0) {
        asb_plan_free(&plan);
        return -EBADMSG;
    }
    *ret = plan;
    return 0;
}
