/* From a policy to a spec, and so to an open sandbox. */
#include "provision/provision.h"

#include "core/plan/root.h"
#include "provision/etc/etc.h"
#include "provision/images/attach.h"
#include "provision/packages/packages.h"
#include "provision/snapshots/origin.h"
#include "provision/tools/tools.h"

static int check_policy(const asb_policy *policy, asb_error *err)
{
    int r = asb_policy_check(policy, err);
    if (r < 0)
        return r;
    return asb_mounts_check_nesting(policy, err);
}

static bool sees_host_etc(const asb_policy *policy, const asb_backend *backend)
{
    return asb_backend_has(backend, ASB_BACKEND_BUILT_IN) && !policy->rootfs && !policy->image &&
           asb_policy_wants(policy, ASB_P_FILESYSTEM);
}

int asb_provision_choose(const asb_policy *policy, const asb_backend **ret, asb_error *err)
{
    int r = asb_backend_choose(policy, ret, err);
    if (r == 0 && asb_streq(policy->backend, "auto") && asb_image_prefers_store(policy, *ret))
        *ret = asb_backend_built_in();
    return r;
}

/* The back end comes first, since what is built here fits one boundary and its interpreter. */
static int resolve(const asb_policy *policy, const asb_backend *backend, int cancel_fd,
                   const asb_spec **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *resolved = NULL;
    ASB_AUTO(asb_layers_free) asb_layers layers = { 0 };
    int r = asb_policy_copy(policy, &resolved, err);
    if (r < 0)
        return r;
    if (asb_policy_has_origin(policy))
        r = asb_origin_attach(resolved, backend, &layers, err);
    else if (policy->image && asb_backend_has(backend, ASB_BACKEND_READS_LAYERS))
        r = asb_image_attach(resolved, cancel_fd, &layers, err);
    /* Again, with the folders that the snapshot has brought. */
    if (r == 0 && policy->snapshot)
        r = check_policy(resolved, err);
    if (r < 0)
        return r;
    r = asb_packages_prepare(resolved, backend, cancel_fd, err);
    if (r < 0)
        return r;
    r = asb_tools_attach(resolved, backend, err);
    if (r < 0)
        return r;
    r = asb_editables_attach(resolved, backend, err);
    if (r < 0)
        return r;
    if (sees_host_etc(resolved, backend))
        layers.host_etc = asb_etc_copy(resolved);
    return asb_spec_new_layered(backend, ASB_TAKE(resolved, NULL), &layers, ret, err);
}

int asb_provision(const asb_policy *policy, const asb_backend *backend, int cancel_fd,
                  const asb_spec **ret, asb_error *err)
{
    int r = check_policy(policy, err);
    if (r == 0 && !backend)
        r = asb_provision_choose(policy, &backend, err);
    if (r < 0)
        return r;
    return resolve(policy, backend, cancel_fd, ret, err);
}

static int connect_on(asb_sandbox *sandbox, const asb_policy *policy, const asb_backend *backend,
                      const asb_open_options *options, asb_error *err)
{
    ASB_AUTO_SPEC const asb_spec *spec = NULL;
    int r = resolve(policy, backend, options->cancel_fd, &spec, err);
    if (r < 0)
        return r;
    return asb_sandbox_connect(sandbox, spec, options, err);
}

/* Builds the policy's walls with nothing provisioned and nothing logged, and takes them down. */
static int try_walls(const asb_policy *policy, const asb_backend *backend, int cancel_fd,
                     asb_error *err)
{
    asb_policy *bare = NULL;
    int r = asb_policy_copy(policy, &bare, err);
    if (r < 0)
        return r;
    free(ASB_TAKE(bare->audit_log, NULL));
    free(ASB_TAKE(bare->image, NULL));
    asb_strv_free(&bare->publish);
    bare->notice = NULL;

    ASB_AUTO_SPEC const asb_spec *spec = NULL;
    r = asb_spec_new(backend, bare, &spec, err);
    if (r < 0)
        return r;
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    const asb_open_options options = { .one_shot = true, .cancel_fd = cancel_fd };
    return asb_sandbox_open_spec(spec, &options, &sandbox, err);
}

/*
 * Whether the built-in engine can be had shows only in the making. So it is tried before anything
 * is installed for it, and otherwise the open itself is the test.
 */
static int connect_or_fall_back(asb_sandbox *sandbox, const asb_policy *policy,
                                const asb_open_options *options, asb_error *err)
{
    const asb_backend *first;
    int r = asb_provision_choose(policy, &first, err);
    if (r < 0)
        return r;
    if (!asb_backend_may_fall_back(policy, first) || asb_policy_has_origin(policy))
        return connect_on(sandbox, policy, first, options, err);

    if (asb_packages_need_install(policy, first))
        r = try_walls(policy, first, options->cancel_fd, err);
    if (r == 0)
        r = connect_on(sandbox, policy, first, options, err);
    if (r == 0 || err->kind != ASB_ERROR_REFUSED)
        return r;

    const asb_backend *engine = asb_backend_fallback(policy);
    if (!engine)
        return r;
    asb_policy_notify(policy, "%s was refused (%s), so this runs on %s", first->name, err->message,
                      engine->name);
    return connect_on(sandbox, policy, engine, options, err);
}

int asb_provision_open(const asb_policy *policy, const asb_backend *backend,
                       const asb_open_options *options, asb_sandbox **ret, asb_error *err)
{
    asb_sandbox *sandbox = NULL;
    asb_error failure = { 0 };
    /* Before provisioning, so that a log that cannot be written stops an install too. */
    int r = check_policy(policy, err);
    if (r == 0)
        r = asb_sandbox_new(policy, &sandbox, err);
    if (r < 0)
        return r;

    if (backend)
        r = connect_on(sandbox, policy, backend, options, &failure);
    else
        r = connect_or_fall_back(sandbox, policy, options, &failure);
    if (r == 0)
        r = asb_sandbox_announce(sandbox, &failure);
    if (r < 0) {
        asb_sandbox_abandon(sandbox, &failure);
        return asb_error_copy(err, &failure);
    }
    *ret = sandbox;
    return 0;
}

int asb_sandbox_open_cancellable(const asb_policy *policy, int cancel_fd, asb_sandbox **ret,
                                 asb_error *err)
{
    const asb_open_options options = { .cancel_fd = cancel_fd };
    return asb_provision_open(policy, NULL, &options, ret, err);
}

int asb_sandbox_open(const asb_policy *policy, asb_sandbox **ret, asb_error *err)
{
    return asb_sandbox_open_cancellable(policy, -1, ret, err);
}
