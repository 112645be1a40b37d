/* Turning a native plan into a slot's, where all that a job could change can be put back. */
#include <sched.h>

#include "core/filter/filter.h"
#include "core/plan/native.h"
#include "core/wire/slot.h"

/* A kind of node that is not named here may keep what a job wrote, and so gets no slot. */
static bool can_be_reset(const asb_node *node)
{
    switch (node->kind) {
    case ASB_NODE_BIND:
    case ASB_NODE_OVERLAY:
        return !(node->flags & ASB_NODE_WRITABLE);
    case ASB_NODE_TMPFS:
    case ASB_NODE_DEVPTS:
    case ASB_NODE_LAYER:
    case ASB_NODE_UNDERLAY:
    case ASB_NODE_DIR:
    case ASB_NODE_FILE:
    case ASB_NODE_SYMLINK:
    case ASB_NODE_PROC:
    case ASB_NODE_MASK:
    case ASB_NODE_READONLY:
        return true;
    default:
        return false;
    }
}

int asb_native_plan_slot(asb_link *link, asb_plan *plan, asb_error *err)
{
    const uint32_t needed =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    /* An address is added only for a name that was looked up, and that packet ends the slot. */
    const uint32_t known =
        ASB_PLAN_PRIVILEGED | ASB_PLAN_SLOT | ASB_PLAN_LIMITS_LATER | ASB_PLAN_ADDS_ADDRESSES;
    /* Root inside owns the files in /proc/net, and can change their modes. */
    const bool has_rights = plan->uid == 0 || plan->capabilities != 0;
    if ((plan->namespaces & needed) != needed || plan->flags & ~known || has_rights)
        return asb_fail(err, -ENOTSUP, NULL, "a job could change the sandbox itself");
    for (size_t i = 0; i < plan->root.count; i++)
        if (!can_be_reset(&plan->root.nodes[i]))
            return asb_fail(err, -ENOTSUP, NULL, "what a job writes to '%s' cannot be undone",
                            plan->root.nodes[i].target);

    link->filter_parts |= 1U << ASB_FILTER_SLOT_GUARD;
    if (link->setup.nproc > 0)
        link->setup.nproc += ASB_SLOT_USER_TASKS;
    if (plan->cgroups.pids > 0)
        plan->cgroups.pids += ASB_SLOT_CGROUP_TASKS;
    return 0;
}
