/* The list of back ends, and the choice among them. */
#include "backend/backend.h"

extern const asb_backend asb_backend_native, asb_backend_subprocess, asb_backend_landlock,
    asb_backend_docker, asb_backend_podman, asb_backend_gvisor, asb_backend_microvm,
    asb_backend_kubernetes;

static const asb_backend *const backends[] = {
    &asb_backend_native, &asb_backend_subprocess, &asb_backend_landlock, &asb_backend_docker,
    &asb_backend_podman, &asb_backend_gvisor,     &asb_backend_microvm,  &asb_backend_kubernetes,
};

const asb_backend *asb_backend_at(size_t index)
{
    return index < ASB_COUNT(backends) ? backends[index] : NULL;
}

const asb_backend *asb_backend_find(const char *name)
{
    const asb_backend *backend;
    for (size_t i = 0; (backend = asb_backend_at(i)); i++)
        if (asb_streq(backend->name, name))
            break;
    return backend;
}

const asb_backend *asb_backend_built_in(void)
{
    return &asb_backend_native;
}

static bool is_installed(const char *program)
{
    char path[PATH_MAX];
    return asb_find_program(program, NULL, path) == 0;
}

static const asb_backend *automatic_choice(const asb_policy *policy)
{
    if (policy->level == ASB_LEVEL_NONE)
        return &asb_backend_subprocess;
    if (policy->level == ASB_LEVEL_HARDENED && !policy->image && !policy->runtime)
        return &asb_backend_native;
    if (!is_installed("docker") && is_installed("podman"))
        return &asb_backend_podman;
    return &asb_backend_docker;
}

int asb_backend_choose(const asb_policy *policy, const asb_backend **ret, asb_error *err)
{
    /* A target of `chaos` or `latency` may say "warm", which is native wherever else it is used. */
    const char *name = asb_streq(policy->backend, "warm") ? "native" : policy->backend;
    const asb_backend *backend =
        asb_streq(name, "auto") ? automatic_choice(policy) : asb_backend_find(name);
    if (!backend)
        return asb_usage(
            err, "use auto, native, landlock, docker, podman, gvisor, microvm or kubernetes",
            "unknown back end '%s'", name);
    if (policy->level == ASB_LEVEL_NONE && !asb_backend_has(backend, ASB_BACKEND_NO_WALLS))
        return asb_usage(err, "name another profile, or drop --backend",
                         "profile '%s' applies no protection, so it cannot run on %s",
                         policy->profile, name);
    *ret = backend;
    return 0;
}

bool asb_backend_may_fall_back(const asb_policy *policy, const asb_backend *first)
{
    /* These name the host's own programs, which an image would silently replace. */
    if (policy->python || policy->rootfs || policy->tools.count > 0)
        return false;
    return asb_streq(policy->backend, "auto") && asb_backend_has(first, ASB_BACKEND_BUILT_IN);
}

const asb_backend *asb_backend_fallback(const asb_policy *policy)
{
    const asb_backend *const engines[] = { &asb_backend_docker, &asb_backend_podman };
    for (size_t i = 0; i < ASB_COUNT(engines); i++)
        if (engines[i]->probe(policy, NULL) == 0)
            return engines[i];
    return NULL;
}
