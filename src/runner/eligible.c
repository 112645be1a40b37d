/*
 * Which policies and which jobs may start warm.
 *
 * Python runs .pth files and `sitecustomize` as it starts. After a cold start they are confined
 * like the job, but in a template they are not, so it must find none that a job could have written
 * or that the operator has not vouched for.
 */
#include "runner/eligible.h"

#include <stdio.h>

#include "base/path.h"

/* The working directory is HOME, so its dot files include a site-packages and a folder on PATH. */
static bool is_searched(const asb_policy *policy, const char *target)
{
    static const char *const system[] = { "/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64" };
    static const char *const variables[] = { "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE",
                                             "HOME",       "PATH",       "LD_LIBRARY_PATH" };
    for (size_t i = 0; i < ASB_COUNT(system); i++)
        if (asb_path_within(target, system[i]))
            return true;
    for (size_t i = 0; i < ASB_COUNT(variables); i++)
        if (asb_strv_get_env(&policy->env, variables[i]))
            return true;
    const char *name = asb_path_within(target, policy->workdir);
    return name ? *name == '\0' || *name == '.' : asb_path_within(policy->workdir, target) != NULL;
}

/* The setting that brings in code for Python's start, or NULL. */
static const char *foreign_code(const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (is_searched(policy, policy->mounts[i].target))
            return "--mount";
    return policy->rootfs               ? "--rootfs"
           : policy->requirements       ? "--requirements"
           : policy->packages.count > 0 ? "--with"
                                        : NULL;
}

int asb_policy_may_start_warm(const asb_policy *policy, bool preloading, asb_error *why)
{
    const asb_backend *backend;
    int r = asb_backend_choose(policy, &backend, why);
    if (r < 0)
        return r;
    if (!asb_streq(backend->name, "native"))
        return asb_fail(why, -ENOTSUP, NULL, "only the native back end has warm starts, not %s",
                        backend->name);
    if (policy->level != ASB_LEVEL_HARDENED || policy->off != 0)
        return asb_fail(why, -ENOTSUP, NULL, "warm starts need a hardened profile");
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable)
            return asb_fail(why, -ENOTSUP, NULL,
                            "through a writable mount, a job could change what a template runs");
    const char *setting = preloading ? NULL : foreign_code(policy);
    if (setting)
        return asb_fail(why, -ENOTSUP, NULL,
                        "a template would run code from %s unconfined; --preload allows that",
                        setting);
    return 0;
}

/* Whether a file in the working directory would have been imported in place of a loaded module. */
static bool shadows_module(const asb_template *template, const char *name)
{
    char module[NAME_MAX + 1];
    snprintf(module, sizeof module, "%.*s", (int)strcspn(name, "./"), name);
    const char *rest = name + strlen(module);
    bool importable = *rest != '.' || strstr(rest, ".py") || strstr(rest, ".so");
    return importable && asb_template_has_module(template, module);
}

bool asb_job_may_start_warm(const asb_template *template, const asb_policy *policy,
                            const asb_job *job)
{
    if (!job->language || !asb_streq(job->language, "python") || job->tty || job->cwd ||
        job->env.count > 0 || (job->code_name && !asb_streq(job->code_name, ASB_TEMPLATE_SCRIPT)))
        return false;
    for (size_t i = 0; i < job->file_count; i++) {
        const char *name = job->files[i].name;
        if (!name || *name == '.' || asb_streq(name, ASB_TEMPLATE_SCRIPT) ||
            shadows_module(template, name))
            return false;
    }
    for (size_t i = 0; i < policy->mount_count; i++) {
        const char *name = asb_path_within(policy->mounts[i].target, policy->workdir);
        if (name && shadows_module(template, name))
            return false;
    }
    return true;
}
