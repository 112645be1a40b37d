/*
 * Snapshots and forks. Both put what a sandbox has written on top of the layers that it started
 * from. A snapshot then gets a record, and a fork's layers are only held.
 */
#include "provision/snapshots/snapshot.h"

#include "base/text.h"
#include "core/policy/reach.h"
#include "core/policy/settings.h"
#include "provision/provision.h"
#include "provision/snapshots/capture.h"
#include "provision/snapshots/origin.h"
#include "provision/snapshots/remote.h"
#include "sandbox/handle.h"

enum {
    FORKS_MAX = 1024,
    CHAIN_MAX = 400,     /* an overlay takes 500 layers */
    APPLIED_MAX = 50000, /* what fits in a record */
};

/* An origin with its new layers, which are held until it is released. */
typedef struct {
    asb_store store;
    json_t *origin;
    asb_layers holds;
    bool kept; /* by a record, or by a spec */
} state;

#define STATE_EMPTY ((state){ .store = ASB_STORE_CLOSED })

static void state_release(state *s)
{
    asb_layers_free(&s->holds);
    if (!s->kept)
        asb_origin_discard(s->origin);
    json_decref(s->origin);
    asb_store_close(&s->store);
}

static int add_layer(state *s, asb_reading *reading, const char *target, asb_error *err)
{
    ASB_AUTO_STAGING asb_staging staging = ASB_STAGING_CLOSED;
    char key[ASB_SHA256_HEX];
    uint64_t size_bytes = 0;

    int r = asb_staging_open(&s->store, NULL, -1, &staging, err);
    if (r == 0)
        r = asb_capture(reading, target, &staging, &size_bytes, err);
    if (r <= 0)
        return r;
    if (json_array_size(json_object_get(json_object_get(s->origin, "folders"), target)) >=
        CHAIN_MAX)
        return asb_fail(err, -EMLINK, "download its files, and start a new sandbox with them",
                        "'%s' stands on %d layers already: each snapshot or fork adds one", target,
                        CHAIN_MAX);
    r = asb_random_hex(key, sizeof key);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name a layer");
    const int hold_fd = asb_layer_publish_unsynced(
        &s->store, &staging, key, asb_origin_top(s->origin, target), size_bytes, err);
    if (hold_fd < 0)
        return hold_fd;
    asb_layers_hold(&s->holds, hold_fd);
    if (s->holds.failed || asb_origin_push(s->origin, target, key) < 0)
        return asb_no_memory(err);
    return 0;
}

/* A folder that the host's own has been mounted over holds nothing that the program could see. */
static bool is_hidden(const asb_policy *policy, const char *target)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (!policy->mounts[i].overlay && asb_streq(policy->mounts[i].target, target))
            return true;
    return false;
}

static int state_take(state *s, asb_sandbox *sandbox, const char *what, int cancel_fd,
                      asb_error *err)
{
    ASB_AUTO_READING asb_reading reading = { 0 };
    const asb_strv *held = &asb_sandbox_link(sandbox)->held;

    int r = asb_reading_begin(&reading, sandbox, what, cancel_fd, err);
    if (r < 0)
        return r;
    if (held->count == ASB_HELD_MAX)
        return asb_usage(err, "use fewer", "cannot %s with %d or more overlay mounts", what,
                         ASB_HELD_MAX - 3);
    r = asb_store_open(&s->store, err);
    if (r == 0)
        r = asb_policy_refuse_reach(reading.policy, "the store", s->store.path, err);
    if (r == 0)
        r = asb_origin_of(sandbox, &s->store, &s->origin, err);
    for (size_t i = 0; i < held->count && r == 0; i++)
        if (!is_hidden(reading.policy, held->items[i]))
            r = add_layer(s, &reading, held->items[i], err);
    return r;
}

static int refuse_taken(const char *name, asb_error *err)
{
    return asb_error_of(err, ASB_ERROR_USAGE, -EEXIST, false,
                        "choose another name, or replace it with --force",
                        "there is a snapshot '%s' already", name);
}

int asb_snapshot_check_name(const char *name, unsigned flags, asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *record = NULL;

    if (!*name)
        return asb_usage(err, NULL, "a snapshot needs a name");
    int r = asb_setting_find("snapshot")->check("snapshot", name, err);
    if (r == 0)
        r = asb_store_open(&store, err);
    if (r < 0 || flags & ASB_SNAPSHOT_REPLACE)
        return r;
    if (asb_record_read(&store, ASB_SNAPSHOT_KIND, name, &record, NULL) != -ENOENT)
        return refuse_taken(name, err);
    return 0;
}

static int write_record(state *s, const char *name, bool replace, asb_error *err)
{
    json_auto_t *replaced = NULL;
    json_t *applied = json_object_get(s->origin, "applied");

    /* Without them, `apply` takes its own earlier work for the host's, and refuses. */
    if (json_object_size(applied) > APPLIED_MAX)
        json_object_clear(applied);
    if (json_object_set_new(s->origin, "kind", json_string(ASB_SNAPSHOT_KIND)) < 0 ||
        json_object_set_new(s->origin, "name", json_string(name)) < 0)
        return asb_no_memory(err);
    /* The layers reach the disk before the name does, or a power cut could leave half of one. */
    if (syncfs(s->store.fd) < 0)
        return asb_fail_errno(err, -errno, "cannot store the snapshot '%s'", name);

    asb_record_read(&s->store, ASB_SNAPSHOT_KIND, name, &replaced, NULL);
    int r = asb_record_write(&s->store, s->origin, replace, err);
    if (r == -EEXIST)
        return refuse_taken(name, err);
    if (r < 0)
        return r;
    s->kept = true;
    asb_origin_discard(replaced);
    return 0;
}

static int take(asb_sandbox *sandbox, const char *name, unsigned flags, json_t *notes,
                int cancel_fd, asb_error *err)
{
    ASB_AUTO(state_release) state s = STATE_EMPTY;

    int r = asb_snapshot_check_name(name, flags, err);
    if (r == 0)
        r = state_take(&s, sandbox, "take a snapshot", cancel_fd, err);
    if (r < 0)
        return r;
    if (notes && json_object_set(s.origin, "notes", notes) < 0)
        return asb_no_memory(err);
    asb_staging_sweep(&s.store);
    return write_record(&s, name, flags & ASB_SNAPSHOT_REPLACE, err);
}

int asb_snapshot_take(asb_sandbox *sandbox, const char *name, unsigned flags, int cancel_fd,
                      asb_error *err)
{
    return take(sandbox, name, flags, NULL, cancel_fd, err);
}

int asb_snapshot_take_noted(asb_sandbox *sandbox, const char *name, json_t *notes, asb_error *err)
{
    return take(sandbox, name, ASB_SNAPSHOT_REPLACE, notes, -1, err);
}

int asb_sandbox_snapshot(asb_sandbox *sandbox, const char *name, unsigned flags, asb_error *err)
{
    if (sandbox->holder)
        return asb_holder_ask(sandbox->holder, &(asb_request){ ASB_ASK_SNAPSHOT, name, flags },
                              NULL, err);
    return asb_snapshot_take(sandbox, name, flags, -1, err);
}

static int provision_fork(const asb_spec *parent, const json_t *origin, const asb_spec **ret,
                          asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;

    int r = asb_policy_copy(parent->policy, &policy, err);
    if (r < 0)
        return r;
    free(ASB_TAKE(policy->origin, json_dumps(origin, JSON_COMPACT)));
    if (!policy->origin)
        return asb_no_memory(err);
    asb_strv_free(&policy->publish); /* a port of the host's has one owner */
    return asb_provision(policy, parent->backend, -1, ret, err);
}

static int open_all(const asb_spec *spec, size_t count, asb_sandbox **ret, asb_error *err)
{
    const asb_open_options options = { .cancel_fd = -1 };
    ASB_AUTO_FREE asb_sandbox **opened = calloc(count, sizeof(asb_sandbox *));
    if (!opened)
        return asb_no_memory(err);

    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++)
        r = asb_sandbox_open_spec(spec, &options, &opened[i], err);
    for (size_t i = 0; i < count; i++) {
        if (r < 0)
            asb_sandbox_close(opened[i]);
        else
            ret[i] = opened[i];
    }
    return r;
}

int asb_sandbox_fork(asb_sandbox *sandbox, size_t count, asb_sandbox **ret_sandboxes,
                     asb_error *err)
{
    ASB_AUTO(state_release) state s = STATE_EMPTY;
    ASB_AUTO_SPEC const asb_spec *spec = NULL;

    if (sandbox->holder)
        return asb_usage(err, "take a snapshot, and open sandboxes from that",
                         "a named sandbox cannot be forked");
    if (count < 1 || count > FORKS_MAX)
        return asb_usage(err, NULL, "the number of forks must be from 1 to %d", FORKS_MAX);
    int r = state_take(&s, sandbox, "fork a sandbox", -1, err);
    if (r == 0)
        r = provision_fork(asb_sandbox_spec(sandbox), s.origin, &spec, err);
    if (r < 0)
        return r;
    /* The spec holds the layers now, and discards them when its last sandbox has gone. */
    asb_layers_free(&s.holds);
    s.kept = true;
    return open_all(spec, count, ret_sandboxes, err);
}
