/* A run whose sandbox becomes a snapshot. */
#include "core/policy/reach.h"
#include "provision/run.h"
#include "provision/snapshots/reading.h"
#include "provision/snapshots/snapshot.h"
#include "provision/store/store.h"
#include "sandbox/handle.h"

typedef struct {
    const asb_backend *backend;
    const char *name;
    unsigned flags;
} saving;

/* The sandbox is not a one-shot one, whose files would be gone when its command has ended. */
static int run_and_keep(const saving *save, const asb_policy *policy, const asb_job *job,
                        asb_result **ret, asb_error *err)
{
    const asb_open_options options = { .cancel_fd = job->cancel_fd };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    asb_error failure;

    int r = asb_provision_open(policy, save->backend, &options, &sandbox, err);
    if (r == 0)
        r = asb_process_run(sandbox, job, ret, err);
    if (r < 0)
        return r;
    if ((*ret)->status != ASB_STATUS_OK)
        asb_strv_printf(&(*ret)->hints, "The snapshot '%s' was not saved: that takes exit code 0.",
                        save->name);
    else if (asb_snapshot_take(sandbox, save->name, save->flags, job->cancel_fd, &failure) < 0)
        asb_result_set_error(*ret, &failure);
    return 0;
}

static int run_step(void *userdata, const asb_policy *policy, const asb_job *job, asb_result **ret,
                    asb_error *err)
{
    const bool is_compiler = !job->executable;
    if (is_compiler)
        return asb_run_fresh(policy, job, NULL, ret, err);
    return run_and_keep(userdata, policy, job, ret, err);
}

int asb_run_and_save(const asb_policy *policy, const asb_job *job, const char *name, unsigned flags,
                     asb_result **ret, asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    saving save = { .name = name, .flags = flags };

    /* Under `auto`, the back end is one that could start from the snapshot. */
    asb_policy later = *policy;
    later.snapshot = (char *)name;
    int r = asb_provision_choose(&later, &save.backend, err);
    if (r == 0)
        r = asb_reading_check_backend(save.backend, "honour --save", err);
    if (r == 0)
        r = asb_snapshot_check_name(name, flags, err);
    if (r == 0)
        r = asb_store_open(&store, err);
    if (r == 0)
        r = asb_policy_refuse_reach(policy, "the store", store.path, err);
    if (r < 0)
        return r;
    const asb_run_options options = { .step = run_step, .userdata = &save };
    return asb_run_with(policy, job, &options, ret, err);
}
