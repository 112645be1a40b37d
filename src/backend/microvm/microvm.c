/*
 * A kernel of its own: a native sandbox inside a QEMU machine, inside a native sandbox.
 *
 *   caller ─┬─ native sandbox (jail.c) ── QEMU, which sees only the folders that it shares
 *           └─ stream ── virtio port ── init ── native launcher ── guest ── the program
 */
#include <stdio.h>
#include <sys/socket.h>

#include "backend/microvm/jail.h"
#include "backend/microvm/machine.h"
#include "backend/microvm/program.h"
#include "base/path.h"
#include "core/plan/native.h"

static int check_policy(const asb_order *order, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    if (policy->level != ASB_LEVEL_HARDENED)
        return asb_usage(err, "use the hardened or agent profile, or --backend docker",
                         "profile '%s' means an engine's defaults, and microvm has none",
                         policy->profile);
    if (policy->network && asb_streq(policy->network, "full"))
        return asb_usage(err, "name the hosts that the program needs with --allow-host",
                         "a microVM has no network device for --network full");
    return asb_backend_check_settings(order->spec, err);
}

/* Inside the machine the launcher is root, in the root cgroup of a v2 hierarchy. */
static int plan_inside(const asb_order *order, asb_link *link, asb_plan *plan, asb_error *err)
{
    const asb_setup *setup = &link->setup;
    *plan = (asb_plan){
        .flags = ASB_PLAN_PRIVILEGED,
        .host_uid = ASB_JAIL_ID,
        .host_gid = ASB_JAIL_ID,
        .cgroups = { .version = 2,
                     .memory_bytes = setup->memory_bytes,
                     .pids = setup->pids,
                     .millicpus = setup->cpus > 0 ? order->spec->policy->millicpus : 0 },
    };
    for (size_t i = 0; i <= ASB_CGROUP_CPU; i++)
        if (!(plan->cgroups.parents[i] = strdup("/sys/fs/cgroup")))
            return asb_no_memory(err);
    return asb_native_plan_with(order->spec, link, plan, err);
}

static bool is_the_machines_own(const asb_node *node)
{
    return node->flags & ASB_NODE_DEVICE ||
           (!(node->flags & ASB_NODE_CALLERS) &&
            (asb_streq(node->source, "/proc") || asb_streq(node->source, "/sys")));
}

static bool is_named_mount(const asb_policy *policy, const asb_node *node)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, node->target))
            return true;
    return false;
}

/*
 * Where a bind goes among QEMU's shared folders: at its own inside path, or, if that lies within
 * another bind, under a number. There a link in the other could lead it elsewhere in QEMU's root.
 */
static char *shared_path(const asb_policy *policy, const asb_root *inside, size_t index)
{
    const asb_node *node = &inside->nodes[index];
    const char *share = is_named_mount(policy, node) ? ASB_VM_SHARE_LIVE : ASB_VM_SHARE_CACHED;
    bool nested = false;
    for (const asb_node *other = inside->nodes; other < node; other++)
        nested |= other->kind == ASB_NODE_BIND && asb_path_within(node->target, other->target);
    char *path;
    int length = nested ? asprintf(&path, "/%s/.nested-%zu", share, index)
                        : asprintf(&path, "/%s%s", share, node->target);
    return length < 0 ? NULL : path;
}

/* What the root hides in a shared folder must be hidden from the machine's kernel as well. */
static void share_masks(const asb_root *inside, size_t bind_index, const char *path,
                        asb_root *shared)
{
    for (size_t i = bind_index + 1; i < inside->count; i++) {
        const asb_node *node = &inside->nodes[i];
        const char *rest = asb_path_within(node->target, inside->nodes[bind_index].target);
        char masked[PATH_MAX];
        if (node->kind != ASB_NODE_MASK || !rest)
            continue;
        shared->failed |= asb_path_format(masked, "%s/%s", path, rest) < 0;
        asb_root_add(shared, ASB_NODE_MASK, 0, masked, NULL, 0);
    }
}

/*
 * Each of the host's files in the root is mounted twice: in a shared folder of
 * QEMU's, and from there at its own place inside. So the machine learns no path of the host's, and
 * it is the host's kernel that decides what may be written.
 */
static int share_binds(const asb_policy *policy, asb_root *inside, asb_root *shared, asb_error *err)
{
    for (size_t i = 0; i < inside->count; i++) {
        asb_node *node = &inside->nodes[i];
        if (node->kind != ASB_NODE_BIND || is_the_machines_own(node))
            continue;
        char *path = shared_path(policy, inside, i);
        if (!path)
            return asb_no_memory(err);
        asb_root_add(shared, ASB_NODE_BIND, node->flags, path, node->source, 0);
        share_masks(inside, i, path, shared);
        free(node->source);
        node->source = path;
        node->flags &= ~(uint32_t)(ASB_NODE_CALLERS | ASB_NODE_AS_OWNER);
    }
    return shared->failed ? asb_no_memory(err) : 0;
}

/*
 * The host's kernel merges each overlay's stored layers, read-only, in a shared folder of QEMU's.
 * Inside, that folder is the one layer in their place. So a look-up crosses 9p once, and not once
 * for each layer, and the machine cannot see what a later layer has deleted.
 */
static int share_layers(asb_root *inside, asb_root *shared, asb_error *err)
{
    ASB_AUTO(asb_root_free) asb_root kept = { 0 };
    bool merging = false;
    for (size_t i = 0; i < inside->count; i++) {
        const asb_node *node = &inside->nodes[i];
        if (node->kind == ASB_NODE_LAYER && *node->source) {
            asb_root_add(shared, ASB_NODE_LAYER, node->flags, node->target, node->source, 0);
            merging = true;
            continue;
        }
        if (ASB_TAKE(merging, false)) {
            char path[64];
            snprintf(path, sizeof path, "/" ASB_VM_SHARE_CACHED "/.layers-%zu", i);
            asb_root_add(shared, ASB_NODE_OVERLAY, 0, path, NULL, 0);
            asb_root_add(shared, ASB_NODE_READONLY, 0, path, NULL, 0);
            asb_root_add(&kept, ASB_NODE_LAYER, 0, node->target, path, 0);
        }
        const uint32_t flags = node->flags & ~(uint32_t)ASB_NODE_HELD;
        asb_root_add(&kept, node->kind, flags, node->target, node->source, node->size_bytes);
    }
    if (kept.failed || shared->failed)
        return asb_no_memory(err);
    kept = ASB_TAKE(*inside, kept);
    return 0;
}

static int start_machine(const asb_policy *policy, asb_link *link, const asb_machine *machine,
                         const asb_boot_files *boot, const asb_root *shared, asb_error *err)
{
    int pair[2];
    if (!(link->state = calloc(1, sizeof(asb_jail))))
        return asb_no_memory(err);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot create the microVM's stream");
    link->stream_fd = pair[0];
    ASB_AUTO_CLOSE int port_fd = pair[1];
    return asb_jail_start(link->state, policy, machine, boot, shared, port_fd, err);
}

static int open_microvm(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    asb_machine machine;
    asb_kernel kernel;
    asb_boot_files boot;
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    ASB_AUTO(asb_root_free) asb_root shared = { 0 };
    int r;
    if ((r = check_policy(order, err)) < 0 || (r = asb_machine_plan(policy, &machine, err)) < 0 ||
        (r = asb_kernel_find(policy->kernel, &kernel, err)) < 0 ||
        (r = plan_inside(order, link, &plan, err)) < 0 ||
        (r = share_layers(&plan.root, &shared, err)) < 0 ||
        (r = share_binds(policy, &plan.root, &shared, err)) < 0 ||
        (r = asb_native_send_plan(link, &plan, err)) < 0 ||
        (r = asb_boot_files_get(&kernel, &boot, err)) < 0)
        return r;
    asb_strv_free(
        &link->held); /* what is written stays in the machine's memory, out of our reach */
    if (machine.kvm_fix)
        asb_policy_notify(policy,
                          "warning: QEMU may not open /dev/kvm, so it emulates the CPU, which is "
                          "slow and a weaker boundary: %s",
                          machine.kvm_fix);
    link->enforced.by[ASB_P_KERNEL] = machine.kvm ? "qemu-kvm" : "qemu-emulation";
    if (link->enforced.by[ASB_P_NETWORK])
        link->enforced.by[ASB_P_NETWORK] = "no-device";
    link->start_ms = machine.kvm ? 30000 : 120000;
    return start_machine(policy, link, &machine, &boot, &shared, err);
}

static int probe_microvm(const asb_policy *policy, asb_error *err)
{
    asb_machine machine;
    asb_kernel kernel;
    int r = asb_machine_plan(policy, &machine, err);
    if (r < 0)
        return r;
    r = asb_qemu_check(machine.program, err);
    if (r < 0)
        return r;
    return asb_kernel_find(policy->kernel, &kernel, err);
}

static void examine_microvm(const asb_order *order, asb_link *link, asb_autopsy *report)
{
    (void)order;
    if (link->state)
        asb_jail_explain(link->state, &report->error);
}

static void close_microvm(const asb_order *order, asb_link *link, bool orderly)
{
    (void)order;
    (void)orderly;
    ASB_AUTO_FREE asb_jail *jail = ASB_TAKE(link->state, NULL);
    if (jail)
        asb_jail_close(jail);
}

const asb_backend asb_backend_microvm = {
    .name = "microvm",
    .traits = ASB_BACKEND_TAKES_ROOT | ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_TAKES_PYTHON |
              ASB_BACKEND_TAKES_KERNEL | ASB_BACKEND_READS_LAYERS | ASB_BACKEND_TAKES_HOME |
              ASB_BACKEND_WRITES_ROOT,
    .probe = probe_microvm,
    .open = open_microvm,
    .autopsy = examine_microvm,
    .close = close_microvm,
};
