/* From a policy's image to the lower layers of its root, and the variables that come with them. */
#include "provision/images/attach.h"

#include "core/policy/reach.h"
#include "provision/images/image.h"

bool asb_image_prefers_store(const asb_policy *policy, const asb_backend *engine)
{
    if (!policy->image || policy->runtime || policy->level != ASB_LEVEL_HARDENED)
        return false;
    if (asb_image_is_at_hand(policy->image))
        return true;
    /* No engine can give these. */
    if (asb_policy_needs_overlays(policy) || asb_policy_stores_on_disk(policy))
        return true;
    return engine->probe(policy, NULL) < 0;
}

typedef struct {
    const asb_policy *policy;
    bool told;
} notifier;

static void tell_once(void *userdata, const asb_pull_progress *progress)
{
    notifier *n = userdata;
    if (!ASB_TAKE(n->told, true))
        asb_policy_notify(n->policy, "getting %s; later runs take it from the store",
                          progress->name);
}

/* The user's own variables win, and $HOME stays the folder that the sandbox can write to. */
int asb_image_take_variables(asb_policy *policy, const asb_strv *variables)
{
    ASB_AUTO_STRV asb_strv merged = { 0 };

    for (size_t i = 0; i < variables->count; i++)
        if (!asb_skip_prefix(variables->items[i], "HOME=") &&
            !asb_skip_prefix(variables->items[i], "PATH="))
            asb_strv_add(&merged, variables->items[i]);
    for (size_t i = 0; i < policy->env.count; i++)
        asb_strv_put_env(&merged, policy->env.items[i]);
    asb_strv_free(&policy->image_env);
    asb_strv_extend(&policy->image_env, asb_strv_items(variables));
    if (merged.failed || policy->image_env.failed)
        return -ENOMEM;
    merged = ASB_TAKE(policy->env, merged);

    const char *path = asb_strv_get_env(variables, "PATH");
    free(policy->system_path);
    policy->system_path = path ? strdup(path) : NULL;
    return path && !policy->system_path ? -ENOMEM : 0;
}

/* The program could rewrite its own layers, and those of every other image and snapshot. */
static int refuse_writable_store(const asb_policy *policy, asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;

    int r = asb_store_open(&store, err);
    if (r < 0)
        return r;
    return asb_policy_refuse_reach(policy, "the store", store.path, err);
}

int asb_image_attach(asb_policy *policy, int cancel_fd, asb_layers *layers, asb_error *err)
{
    ASB_AUTO_IMAGE asb_image image = ASB_IMAGE_CLOSED;
    const asb_pull_options options = { .cancel_fd = cancel_fd,
                                       .on_progress = tell_once,
                                       .userdata = &(notifier){ .policy = policy } };

    int r = refuse_writable_store(policy, err);
    if (r < 0)
        return r;
    r = asb_image_open(policy->image, &options, &image, err);
    if (r < 0)
        return r;
    layers->whole_root = true;
    for (size_t i = 0; i < image.layers.count; i++)
        asb_layers_add(layers, "/", image.layers.items[i]);
    asb_layers_hold(layers, ASB_TAKE(image.hold_fd, -1));

    /* The top layer's key stands for every file of the image. */
    free(policy->image_id);
    policy->image_id = strdup(image.layers.items[image.layers.count - 1]);
    if (!policy->image_id || asb_image_take_variables(policy, &image.env) < 0)
        return asb_no_memory(err);
    return 0;
}
