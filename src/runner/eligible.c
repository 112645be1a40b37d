/*
 * Which policies and which jobs may run in a slot, and which may start warm there. The plan has
 * the last word on what can be reset (core/plan/slot.c).
 */
#include "runner/eligible.h"

#include <stdio.h>

#include "base/path.h"
#include "provision/provision.h"
#include "runner/warm/template.h"

/* Below these, the template's own fork might not fit within what the last job was given. */
#define LEAST_MEMORY_BYTES (16 * ASB_MIB)
enum { LEAST_PIDS = 2, LEAST_NOFILE = 16 };

static bool is_below(uint64_t limit, uint64_t least)
{
    return limit > 0 && limit < least;
}

static const char *obstacle(const asb_policy *policy)
{
    if (policy->level != ASB_LEVEL_HARDENED)
        return "slots need a hardened profile";
    if (policy->allow_syscalls.count > 0)
        return "through --allow-syscall, a job could leave state that no reset knows of";
    if (policy->audit_log)
        return "--audit-log records a sandbox for each job";
    if (policy->publish.count > 0)
        return "--publish opens a port for one job";
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable)
            return "through a writable mount, a job could change what the next one finds";
    if (is_below(policy->memory_bytes, LEAST_MEMORY_BYTES) || is_below(policy->pids, LEAST_PIDS) ||
        is_below(policy->nofile, LEAST_NOFILE))
        return "the limits leave no room for a template";
    return NULL;
}

int asb_policy_may_use_slots(const asb_policy *policy, asb_error *why)
{
    const asb_backend *backend;
    int r = asb_provision_choose(policy, &backend, why);
    if (r < 0)
        return r;
    if (!asb_backend_has(backend, ASB_BACKEND_CAN_RESET))
        return asb_fail(why, -ENOTSUP, NULL, "only the native back end has warm starts, not %s",
                        backend->name);
    const char *reason = obstacle(policy);
    return reason ? asb_fail(why, -ENOTSUP, NULL, "%s", reason) : 0;
}

int asb_policy_may_start_warm(const asb_policy *policy, asb_error *why)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_path_within(policy->workdir, policy->mounts[i].target))
            return asb_fail(why, -ENOTSUP, NULL, "a mount covers the working directory");
    return 0;
}

/* Whether the dynamic linker, the C library, Python or a common .pth file reads it at the start. */
static bool is_read_at_start(const char *entry)
{
    static const char *const prefixes[] = {
        "PYTHON",    "_PYTHON", "__PYVENV", "LD_",      "GLIBC_",      "MALLOC_",
        "MIMALLOC_", "LC_",     "LANG",     "LOCPATH=", "GCONV_",      "TZ",
        "HOME=",     "PATH=",   "OPENSSL",  "COV",      "SETUPTOOLS_", "VIRTUAL_ENV=",
    };
    for (size_t i = 0; i < ASB_COUNT(prefixes); i++)
        if (asb_skip_prefix(entry, prefixes[i]))
            return true;
    return false;
}

bool asb_is_built_in_python(const asb_policy *policy, const char *language)
{
    static const char *const names[] = { "python", "python3", "py" };
    for (size_t i = 0; i < ASB_COUNT(names) && language; i++)
        if (asb_streq(language, names[i]))
            return policy->language_files.count == 0; /* one of them could redefine it */
    return false;
}

bool asb_job_may_start_warm(const asb_policy *policy, const asb_job *job, bool preloading)
{
    if (!asb_is_built_in_python(policy, job->language) || job->argv.count > 0 ||
        asb_job_executable(job))
        return false;
    if (job->code_name && !asb_streq(job->code_name, ASB_TEMPLATE_SCRIPT))
        return false;
    /* A relative entry is resolved as Python starts. */
    if (job->cwd && asb_strv_get_env(&policy->env, "PYTHONPATH"))
        return false;
    /* There is no telling which variables a preloaded module has read. */
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];
        if ((preloading || is_read_at_start(entry)) && !asb_strv_contains(&policy->env, entry))
            return false;
    }
    /* The working directory is HOME, so its dot files include a site-packages. */
    for (size_t i = 0; i < job->file_count; i++) {
        const char *name = job->files[i].name;
        if (!name || *name == '.' || *name == '/' || asb_streq(name, ASB_TEMPLATE_SCRIPT))
            return false;
    }
    return true;
}

static bool shadows_module(const char *modules, const char *name)
{
    char needle[NAME_MAX + 3];
    const size_t length = strcspn(name, "./");
    snprintf(needle, sizeof needle, ",%.*s,", (int)ASB_MIN(length, (size_t)NAME_MAX), name);
    const char *rest = name + length;
    const bool importable = *rest != '.' || strstr(rest, ".py") || strstr(rest, ".so");
    return importable &&
           (strstr(modules, needle) || strstr(",sitecustomize,usercustomize,", needle));
}

bool asb_job_shadows_module(const asb_policy *policy, const asb_job *job, const char *modules)
{
    for (size_t i = 0; i < job->file_count; i++)
        if (shadows_module(modules, job->files[i].name))
            return true;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const char *name = asb_path_within(policy->mounts[i].target, policy->workdir);
        if (name && shadows_module(modules, name))
            return true;
    }
    return false;
}
