/* Between a sandbox's origin and its spec, in both directions. */
#include "provision/snapshots/origin.h"

#include <stdio.h>

#include "base/path.h"
#include "core/policy/settings.h"
#include "provision/images/attach.h"
#include "provision/snapshots/reading.h"
#include "sandbox/handle.h"

#define USUAL_WORKDIR "/work"

static const char *text_of(const json_t *origin, const char *key)
{
    return json_string_value(json_object_get(origin, key));
}

const char *asb_origin_top(const json_t *origin, const char *target)
{
    const json_t *keys = json_object_get(json_object_get(origin, "folders"), target);
    return json_string_value(json_array_get(keys, json_array_size(keys) - 1));
}

int asb_origin_push(json_t *origin, const char *target, const char *key)
{
    json_t *folders = json_object_get(origin, "folders");

    if (!json_object_get(folders, target) && json_object_set_new(folders, target, json_array()) < 0)
        return -ENOMEM;
    if (json_array_append_new(json_object_get(folders, target), json_string(key)) < 0)
        return -ENOMEM;
    if (json_array_append_new(json_object_get(origin, "layers"), json_string(key)) < 0)
        return -ENOMEM;
    return 0;
}

void asb_origin_discard(const json_t *origin)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    const json_t *keys = json_object_get(origin, "layers");

    if (json_array_size(keys) > 0 && asb_store_open_existing(&store, NULL) == 0)
        asb_store_prune_among(&store, keys, NULL);
}

/* From an origin to a spec */

static int adopt(char **setting, const char *value, asb_error *err)
{
    if (!value)
        return 0;
    char *copy = strdup(value);
    if (!copy)
        return asb_no_memory(err);
    free(ASB_TAKE(*setting, copy));
    return 0;
}

static int refuse_other(const asb_policy *policy, const char *flag, const char *stored,
                        asb_error *err)
{
    int r = asb_usage(err, NULL, "the snapshot '%s' was made with %s --%s %s", policy->snapshot,
                      stored ? "the setting" : "no", flag, stored ? stored : "at all");
    asb_error_hint(err, "leave out --%s", flag);
    return r;
}

/* A snapshot's layers are changes, which mean nothing on another root. */
static int adopt_root(asb_policy *policy, const json_t *origin, const char *flag, char **setting,
                      asb_error *err)
{
    const char *stored = text_of(origin, flag);
    if (*setting && !(stored && asb_streq(*setting, stored)))
        return refuse_other(policy, flag, stored, err);
    return adopt(setting, stored, err);
}

static int adopt_folder(asb_policy *policy, const json_t *origin, const char *flag, char **setting,
                        asb_error *err)
{
    const char *stored = text_of(origin, flag);
    if (!*setting || asb_streq(*setting, USUAL_WORKDIR))
        return adopt(setting, stored, err);
    const bool is_mounted = stored && json_object_get(json_object_get(origin, "mounts"), stored);
    if (stored && !is_mounted && asb_origin_top(origin, stored) && !asb_streq(*setting, stored))
        return refuse_other(policy, flag, stored, err);
    return 0;
}

static const asb_mount *mount_at(const asb_policy *policy, const char *target)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, target))
            return &policy->mounts[i];
    return NULL;
}

/* The path was canonical when it was stored. A link on it now may be some program's work. */
static int adopt_mount(asb_policy *policy, const char *target, const char *source, asb_error *err)
{
    char real[PATH_MAX];

    if (!source || mount_at(policy, target))
        return 0;
    if (!realpath(source, real) || !asb_streq(real, source)) {
        int r = asb_usage(err, NULL, "the snapshot '%s' lies over '%s', which has moved or gone",
                          policy->snapshot, source);
        asb_error_hint(err, "say where it is with --mount FOLDER:%s:overlay", target);
        return r;
    }
    const asb_mount mount = { .source = real, .target = (char *)target, .overlay = true };
    return asb_policy_add_mount(policy, &mount, err);
}

static int adopt_mounts(asb_policy *policy, const json_t *origin, asb_error *err)
{
    json_t *mounts = json_object_get(origin, "mounts");
    const char *target;
    json_t *value;

    json_object_foreach(mounts, target, value) {
        int r = adopt_mount(policy, target, json_string_value(value), err);
        if (r < 0)
            return r;
    }
    json_object_foreach(json_object_get(origin, "folders"), target, value) {
        const asb_mount *mount = mount_at(policy, target);
        if (mount && !(mount->overlay && json_object_get(mounts, target)))
            return asb_usage(err, "mount it somewhere else",
                             "the mount at '%s' would hide files of the snapshot '%s'", target,
                             policy->snapshot);
    }
    return 0;
}

/* Only what says where the files are. Rights and limits are always the policy's own. */
static int adopt_settings(asb_policy *policy, const json_t *origin, asb_error *err)
{
    int r = adopt_root(policy, origin, "image", &policy->image, err);
    if (r == 0)
        r = adopt_root(policy, origin, "rootfs", &policy->rootfs, err);
    if (r == 0)
        r = adopt_folder(policy, origin, "workdir", &policy->workdir, err);
    if (r == 0)
        r = adopt_folder(policy, origin, "home", &policy->home, err);
    if (r == 0)
        r = adopt_mounts(policy, origin, err);
    if (r == 0)
        r = adopt(&policy->image_id, text_of(origin, "digest"), err);
    if (r < 0 || !policy->image)
        return r;

    ASB_AUTO_STRV asb_strv variables = { 0 };
    const json_t *stored = json_object_get(origin, "env");
    for (size_t i = 0; i < json_array_size(stored); i++)
        if (json_is_string(json_array_get(stored, i)))
            asb_strv_add(&variables, json_string_value(json_array_get(stored, i)));
    if (variables.failed || asb_image_take_variables(policy, &variables) < 0)
        return asb_no_memory(err);
    return 0;
}

static int add_chain(const asb_store *store, const json_t *origin, const char *target,
                     asb_layers *layers)
{
    const json_t *keys = json_object_get(json_object_get(origin, "folders"), target);
    char folder[PATH_MAX];

    const int hold_fd = asb_layer_hold(store, asb_origin_top(origin, target));
    if (hold_fd < 0)
        return hold_fd;
    asb_layers_hold(layers, hold_fd);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        if (!asb_layer_key_valid(key))
            return -EBADMSG;
        int r = asb_layer_path(store, key, folder);
        if (r < 0)
            return r;
        asb_layers_add(layers, target, folder);
    }
    return 0;
}

static int add_layers(const asb_store *store, const json_t *origin, const asb_policy *policy,
                      asb_layers *layers, asb_error *err)
{
    const char *target;
    json_t *keys;

    layers->whole_root = policy->image;
    /* The planner makes --rootfs a layer only under --writable-root. */
    if (policy->rootfs && !policy->writable_root && asb_origin_top(origin, "/")) {
        layers->whole_root = true;
        asb_layers_add(layers, "/", policy->rootfs);
    }
    json_object_foreach(json_object_get(origin, "folders"), target, keys) {
        int r = add_chain(store, origin, target, layers);
        if (r < 0)
            return asb_fail(err, r, "if it was being replaced, try again",
                            "cannot open the snapshot's layers for '%s': %s", target, strerror(-r));
    }
    return 0;
}

static int read_named(const asb_store *store, asb_policy *policy, json_t **ret, asb_error *err)
{
    int r = asb_record_read(store, ASB_SNAPSHOT_KIND, policy->snapshot, ret, err);
    if (r == -ENOENT)
        return asb_usage(err, "see `agent-sandbox image list`, or make it with `run --save`",
                         "there is no snapshot '%s'", policy->snapshot);
    if (r == 0)
        r = adopt_settings(policy, *ret, err);
    if (r < 0)
        return r;
    policy->origin = json_dumps(*ret, JSON_COMPACT);
    return policy->origin ? 0 : asb_no_memory(err);
}

static void discard_unnamed(void *origin)
{
    asb_origin_discard(origin);
    json_decref(origin);
}

int asb_origin_attach(asb_policy *policy, const asb_backend *backend, asb_layers *layers,
                      asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *origin = NULL;

    /* To start from a snapshot takes less than to make one. */
    int r = 0;
    if (!asb_backend_has(backend, ASB_BACKEND_READS_LAYERS))
        r = asb_reading_check_backend(backend, "honour --snapshot", err);
    if (r == 0)
        r = asb_store_open(&store, err);
    if (r == 0)
        r = asb_policy_refuse_reach(policy, "the store", store.path, err);
    if (r == 0 && policy->origin)
        origin = json_loads(policy->origin, 0, NULL);
    else if (r == 0)
        r = read_named(&store, policy, &origin, err);
    if (r < 0)
        return r;
    if (!origin)
        return asb_no_memory(err);

    /* A fork's layers have no name, so they go with the last sandbox that stands on them. */
    if (!text_of(origin, "name")) {
        layers->on_release = discard_unnamed;
        layers->userdata = json_incref(origin);
    }
    return add_layers(&store, origin, policy, layers, err);
}

/* From a spec to an origin */

static int add_stored_layers(json_t *origin, const asb_store *store, const asb_layers *layers)
{
    for (size_t i = 0; i < layers->count; i++) {
        char key[ASB_SHA256_HEX];
        if (!asb_layer_key_of(store, layers->items[i].folder, key))
            continue; /* --rootfs */
        int r = asb_origin_push(origin, layers->items[i].target, key);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_settings(json_t *origin, const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        if (mount->overlay && json_object_set_new(json_object_get(origin, "mounts"), mount->target,
                                                  json_string(mount->source)) < 0)
            return -EILSEQ;
    }
    /* The image's own, and never those of --env, which may be secrets. */
    for (size_t i = 0; i < policy->image_env.count; i++)
        if (json_array_append_new(json_object_get(origin, "env"),
                                  json_string(policy->image_env.items[i])) < 0)
            return -EILSEQ;
    return 0;
}

static int add_history(json_t *origin, const asb_sandbox *sandbox)
{
    const char *text = sandbox->policy->origin;
    json_auto_t *earlier = text ? json_loads(text, 0, NULL) : json_object();
    json_t *applied = json_object_get(origin, "applied");

    if (!earlier)
        return -ENOMEM;
    if (json_object_size(json_object_get(earlier, "mounts")) > 0) {
        json_integer_set(json_object_get(origin, "since"),
                         json_integer_value(json_object_get(earlier, "since")));
        json_object_update(applied, json_object_get(earlier, "applied"));
    }
    if (sandbox->applied && json_object_update(applied, sandbox->applied) < 0)
        return -ENOMEM;
    return 0;
}

int asb_origin_of(asb_sandbox *sandbox, const asb_store *store, json_t **ret, asb_error *err)
{
    const asb_policy *policy = sandbox->policy;
    json_auto_t *origin =
        json_pack("{s[] s{} s{} s[] s{} sI ss* ss* ss* ss* ss*}", "layers", "folders", "mounts",
                  "env", "applied", "since", (json_int_t)sandbox->opened_ns, "image", policy->image,
                  "digest", policy->image_id, "rootfs", policy->rootfs, "workdir", policy->workdir,
                  "home", policy->home);

    int r = origin ? add_settings(origin, policy) : -ENOMEM;
    if (r == 0 && policy->rootfs && !text_of(origin, "rootfs"))
        r = -EILSEQ;
    if (r == -EILSEQ)
        return asb_usage(err, "rename the folder", "the path of a mount or root is not UTF-8");
    if (r == 0)
        r = add_stored_layers(origin, store, &asb_sandbox_spec(sandbox)->layers);
    if (r == 0)
        r = add_history(origin, sandbox);
    if (r < 0)
        return asb_no_memory(err);
    *ret = json_incref(origin);
    return 0;
}
