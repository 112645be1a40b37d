/*
 * Runs the unpacker in a native sandbox that can write to the new layer and to nothing else of the
 * host's. So a fault in libarchive, or in the unpacker, reaches no further than that image.
 */
#include "provision/images/unpack.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "core/plan/root.h"
#include "provision/images/bounds.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

#define NEW_LAYER "/layers/new"

enum { UNPACK_TIMEOUT_MS = 2 * 60 * 60 * 1000, NOT_STARTED = 127 };

static int make_policy(asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;

    int r = asb_policy_new("hardened", &policy, err);
    if (r == 0)
        r = asb_policy_set(policy, "backend", "native", err);
    if (r < 0)
        return r;
    policy->timeout_ms = UNPACK_TIMEOUT_MS;
    policy->cpu_time_ms = 0;
    policy->memory_bytes = 2 * ASB_GIB;
    policy->fsize_bytes = ASB_LAYER_BYTES_MAX;
    policy->nofile = 4 * (uint64_t)ASB_IMAGE_LAYERS_MAX;
    *ret = ASB_TAKE(policy, NULL);
    return 0;
}

/* Mounts the new layer and those below it, and names each to the unpacker. */
static int show_layers(asb_policy *policy, asb_job *job, char *folder, const asb_strv *lowers,
                       asb_error *err)
{
    const asb_mount upper = { .source = folder, .target = NEW_LAYER, .writable = true };
    char target[32];

    asb_strv_add_all(&job->argv, "./unpacker", NEW_LAYER);
    int r = asb_policy_add_mount(policy, &upper, err);
    for (size_t i = 0; i < lowers->count && r == 0; i++) {
        snprintf(target, sizeof target, "/layers/%zu", i);
        asb_strv_add(&job->argv, target);
        r = asb_policy_add_mount(policy,
                                 &(asb_mount){ .source = lowers->items[i], .target = target }, err);
    }
    if (r == 0 && job->argv.failed)
        return asb_no_memory(err);
    return r;
}

static int explain(const asb_unpack_request *request, const asb_result *result, asb_error *err)
{
    const char *said = result->error ? result->error : asb_buf_str(&result->errors);

    if (result->status == ASB_STATUS_EXITED && result->exit_code == NOT_STARTED)
        return asb_fail(err, -ELIBACC, "install libarchive (Debian: libarchive13)",
                        "cannot unpack %s: %.300s", request->what, said);
    if (!*said)
        said = asb_status_name(result->status);
    return asb_fail(err, -EBADMSG, NULL, "cannot unpack %s: %.300s", request->what, said);
}

static int run_unpacker(const asb_unpack_request *request, char *folder, asb_result **ret,
                        asb_error *err)
{
    const asb_embedded *program = asb_embedded_find("unpacker");
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;

    int r = make_policy(&policy, err);
    if (r == 0)
        r = asb_job_new(&job, err);
    if (r == 0)
        r = asb_job_add_file(job, "unpacker", program->data, program->size, 0755, err);
    if (r == 0)
        r = show_layers(policy, job, folder, request->lowers, err);
    if (r < 0)
        return r;
    asb_job_set_stdin_fd(job, request->archive_fd);
    asb_job_set_cancel_fd(job, request->cancel_fd);
    return asb_run(policy, job, ret, err);
}

int asb_unpack_layer(const asb_unpack_request *request, const asb_staging *staging,
                     uint64_t *ret_bytes, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = NULL;
    char folder[PATH_MAX];

    int r = asb_path_format(folder, "%s/fs", staging->path);
    if (r == 0)
        r = asb_checked(mkdir(folder, 0755));
    if (r == 0)
        r = asb_checked(chmod(folder, 0755)); /* whatever the caller's umask */
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create '%s/fs'", staging->path);
    r = run_unpacker(request, folder, &result, err);
    if (r < 0)
        return r;
    if (result->status != ASB_STATUS_OK)
        return explain(request, result, err);
    *ret_bytes = asb_keyed_number(asb_buf_str(&result->out), "");
    /* The unpacker makes no socket, FIFO or setuid file, but it has read hostile input. */
    return asb_mount_inspect(folder, true, err);
}
