/*
 * Runs pip in a sandbox of its own. Installing runs strangers' code, so that sandbox gets none of
 * the caller's mounts, variables or gateways, and only regular files come back from it.
 */
#include <stdio.h>

#include "base/embed.h"
#include "provision/packages/packages.h"
#include "sandbox/sandbox.h"

enum { EXPLANATION_MAX = 300 };

static int copy_text(const char *from, char **to)
{
    if (!from)
        return 0;
    free(*to);
    *to = strdup(from);
    return *to ? 0 : -ENOMEM;
}

/* The same boundary as the run, so that compiled packages fit. */
static const asb_backend *backend_for(const asb_package_request *request)
{
    /* Such a one can give it no private loopback, and native has the same interpreter. */
    if (asb_backend_has(request->backend, ASB_BACKEND_HOST_PATHS))
        return asb_backend_find("native");
    return request->backend;
}

/* And the same interpreter. */
static int inherit(const asb_package_request *request, asb_policy *to, asb_error *err)
{
    const asb_policy *from = request->policy;
    const char *backend = backend_for(request)->name;

    to->best_effort = from->best_effort;
    asb_policy_on_notice(to, from->notice, from->notice_userdata);
    if (copy_text(backend, &to->backend) < 0 || copy_text(from->python, &to->python) < 0 ||
        copy_text(from->rootfs, &to->rootfs) < 0 || copy_text(from->image, &to->image) < 0 ||
        copy_text(from->runtime, &to->runtime) < 0 || copy_text(from->kernel, &to->kernel) < 0 ||
        copy_text(from->cgroup_parent, &to->cgroup_parent) < 0 ||
        copy_text(from->session, &to->session) < 0 ||
        copy_text(from->audit_log, &to->audit_log) < 0)
        return asb_no_memory(err);
    return 0;
}

static int make_policy(const asb_package_request *request, asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;

    int r = asb_policy_new("agent", &policy, err);
    if (r < 0)
        return r;
    /* The workspace is memory, and holds each package twice: as it came, and unpacked. */
    policy->workspace_bytes = ASB_MAX(3 * ASB_GIB, request->policy->workspace_bytes);
    policy->fsize_bytes = policy->workspace_bytes;
    policy->memory_bytes = policy->workspace_bytes + ASB_GIB;
    policy->timeout_ms = 20 * 60 * 1000;
    r = inherit(request, policy, err);
    if (r == 0)
        *ret = ASB_TAKE(policy, NULL);
    return r;
}

static int make_job(const asb_package_request *request, asb_job *job, asb_error *err)
{
    const asb_embedded *script = asb_embedded_find("src/provision/packages/install.py");
    const asb_strv *names = &request->policy->packages;
    ASB_AUTO_BUF asb_buf list = { 0 };

    for (size_t i = 0; i < names->count; i++)
        asb_buf_printf(&list, "%s\n", names->items[i]);
    asb_job_set_cancel_fd(job, request->cancel_fd);
    /* A build could read the file. */
    if (asb_packages_has_credentials(request->requirements.data, request->requirements.size))
        asb_strv_set_env(&job->env, "PIP_ONLY_BINARY", ":all:");

    int r = list.failed ? asb_no_memory(err)
                        : asb_job_set_code(job, "python", script->data, script->size, err);
    if (r == 0)
        r = asb_job_set_stdin(job, asb_buf_str(&list), list.size, err);
    if (r == 0)
        r = asb_job_add_file(job, "requirements.txt", asb_buf_str(&request->requirements),
                             request->requirements.size, 0644, err);
    return r;
}

/* pip's own verdict is its last ERROR line; failing that, the last thing it said. */
static int explain(const asb_result *result, asb_error *err)
{
    const char *text = asb_buf_str(&result->errors);
    size_t size = strlen(text);
    const char *line = NULL;

    while (size > 0 && text[size - 1] == '\n')
        size--;
    for (const char *at = text; (at = strcasestr(at, "error: ")); at++)
        if (at == text || at[-1] == '\n')
            line = at + strlen("error: ");
    if (!line) {
        line = memrchr(text, '\n', size);
        line = line ? line + 1 : text;
    }
    if (result->error || !*line)
        line = result->error ? result->error : asb_status_name(result->status);

    int r = asb_fail(err, -ENOPKG, "check the names and versions, and PIP_INDEX_URL if it is set",
                     "cannot install the packages: %.*s",
                     (int)ASB_MIN(strcspn(line, "\n"), (size_t)EXPLANATION_MAX), line);
    if (result->hits & ASB_HIT_NETWORK)
        asb_error_hint(err, "%s The installer takes such hosts from AGENT_SANDBOX_INDEX_HOSTS.",
                       result->hints.count > 0 ? result->hints.items[0] : "");
    else if (result->hits & (ASB_HIT_MEMORY | ASB_HIT_WORKSPACE | ASB_HIT_FSIZE))
        asb_error_hint(err, "the installer ran out of room; a --workspace above 3g gives it more");
    else if (result->hints.count > 0 && result->hits == 0)
        asb_error_hint(err, "%s", result->hints.items[0]);
    return r;
}

/* Takes `policy`. It asks for no packages, so pip's variables are all that its spec needs. */
static int open_installer(const asb_package_request *request, asb_policy *policy, asb_sandbox **ret,
                          asb_error *err)
{
    const asb_backend *backend = backend_for(request);
    const asb_open_options options = { .cancel_fd = request->cancel_fd };
    ASB_AUTO_SPEC const asb_spec *spec = NULL;

    asb_packages_configure_pip(policy, backend);
    int r = asb_spec_new(backend, policy, &spec, err);
    if (r < 0)
        return r;
    if (spec->policy->env.failed)
        return asb_no_memory(err);
    return asb_sandbox_open_spec(spec, &options, ret, err);
}

int asb_packages_install(const asb_package_request *request, const char *folder, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;

    int r = make_policy(request, &policy, err);
    if (r == 0)
        r = asb_job_new(&job, err);
    if (r == 0)
        r = make_job(request, job, err);
    if (r == 0)
        r = asb_packages_allow_index(policy, job, err);
    if (r < 0)
        return r;

    asb_policy_notify(request->policy, "installing packages; later runs take them from the cache");
    r = open_installer(request, ASB_TAKE(policy, NULL), &sandbox, err);
    if (r == 0)
        r = asb_sandbox_exec(sandbox, job, &result, err);
    if (r < 0)
        return r;
    if (result->status != ASB_STATUS_OK)
        return explain(result, err);
    return asb_sandbox_download(sandbox, "site", folder, err);
}
