/* Measuring what closes an attack, by switching protections off. */
#include "measure/chaos/ablation.h"

bool chaos_can_ablate(const chaos_target *target)
{
    return target->backend && !target->warm &&
           asb_backend_has(target->backend, ASB_BACKEND_ABLATES);
}

typedef struct {
    const chaos_attack *attack;
    chaos_setting setting;
    asb_policy *policy;
    chaos_try_fn *try_once;
    void *userdata;
} experiment;

static chaos_verdict with_off(experiment *e, asb_protections off)
{
    /* A container is outside the arena, so the caller's real variables never go into one. */
    e->policy->off = off & ~(e->setting.on_engine ? ASB_BIT(ASB_P_ENVIRONMENT) : 0);
    return e->try_once(e->userdata, e->attack, &e->setting).verdict;
}

void chaos_ablate(const chaos_attack *attack, const chaos_setting *setting, chaos_try_fn *try_once,
                  void *userdata, json_t *cell)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    if (asb_policy_copy(setting->policy, &policy, NULL) < 0)
        return;
    experiment e = { attack, *setting, policy, try_once, userdata };
    e.setting.policy = policy;
    policy->best_effort = true; /* a fallback may rest on a protection that is now off */
    /* The user namespace is how the user is changed, so the two go together. */
    const asb_protections all = asb_policy_protections(policy) & ~ASB_BIT(ASB_P_USER_NS);
    /* What the engine stops with everything off is no one protection's doing. */
    bool open_at_all = with_off(&e, ASB_PROTECTIONS_ALL) == CHAOS_SUCCEEDED;
    json_t *without = json_array(), *alone = json_array();
    for (asb_protection p = 0; p < ASB_P_COUNT && open_at_all; p++) {
        asb_protections one = ASB_BIT(p) | (p == ASB_P_USER ? ASB_BIT(ASB_P_USER_NS) : 0);
        if (!(all & ASB_BIT(p)))
            continue;
        if (with_off(&e, one) == CHAOS_SUCCEEDED)
            json_array_append_new(without, json_string(asb_protection_name(p)));
        if (with_off(&e, ASB_PROTECTIONS_ALL & ~one) == CHAOS_BLOCKED)
            json_array_append_new(alone, json_string(asb_protection_name(p)));
    }
    json_object_set_new(cell, "opens_without", without);
    json_object_set_new(cell, "closed_alone_by", alone);
}
