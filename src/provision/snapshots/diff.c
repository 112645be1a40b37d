/*
 * A review as a patch. The host's git makes it, in a sandbox that sees only the review's copies of
 * the changed files, and so none of the project's settings.
 */
#include <stdio.h>

#include "base/path.h"
#include "provision/snapshots/remote.h"
#include "provision/snapshots/review.h"
#include "sandbox/handle.h"
#include "sandbox/result.h"

enum { DIFF_TIMEOUT_MS = 10 * 60 * 1000, NOT_FOUND = 127 };

/* By way of trees, whose diff has the plain a/ and b/ that `git diff --no-index` lacks. A changed
 * .gitattributes may neither convert a file nor pass text off as binary. */
static const char script[] =
    "export GIT_DIR=/work/git GIT_CONFIG_NOSYSTEM=1\n"
    "git init -q --bare --template=\n"
    "mkdir git/info empty\n"
    "echo '* -text -ident -filter !diff !eol !working-tree-encoding' > git/info/attributes\n"
    "tree() (\n"
    "    cd /sides/$1 2> /dev/null || cd empty\n"
    "    export GIT_INDEX_FILE=/work/$1.index\n"
    "    git -c core.protectNTFS=false -c core.compression=1 --work-tree=. add -A -f\n"
    "    git -c core.protectNTFS=false write-tree\n"
    ")\n"
    "old=$(tree old)\n"
    "new=$(tree new)\n"
    "git diff-tree -r -p -M --binary $old $new\n";

static int make_policy(char *folder, asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;

    int r = asb_policy_new("hardened", &policy, err);
    if (r == 0)
        r = asb_policy_set(policy, "backend", "native", err);
    if (r == 0)
        r = asb_policy_add_mount(policy, &(asb_mount){ .source = folder, .target = "/sides" }, err);
    if (r < 0)
        return r;
    policy->timeout_ms = DIFF_TIMEOUT_MS;
    policy->cpu_time_ms = 0;
    policy->memory_bytes = 4 * ASB_GIB;
    policy->workspace_bytes = 2 * ASB_GIB;
    policy->fsize_bytes = policy->output_bytes = ASB_GIB;
    *ret = ASB_TAKE(policy, NULL);
    return 0;
}

static int run_git(char *folder, asb_buf *patch, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;

    int r = make_policy(folder, &policy, err);
    if (r == 0)
        r = asb_job_new(&job, err);
    if (r == 0)
        r = asb_job_set_argv(job, (const char *[]){ "sh", "-ec", script, NULL }, err);
    if (r == 0)
        r = asb_run(policy, job, &result, err);
    if (r < 0)
        return r;
    if (result->status == ASB_STATUS_EXITED && result->exit_code == NOT_FOUND)
        return asb_fail(err, -ENOENT, "install git", "cannot make a diff: the host has no git");
    if (result->status != ASB_STATUS_OK || result->output_truncated)
        return asb_fail(err, -EIO, "go by the list of changes", "cannot make a diff (%s): %.300s",
                        result->output_truncated ? "too long" : asb_status_name(result->status),
                        result->error ? result->error : asb_buf_str(&result->errors));
    *patch = ASB_TAKE(result->out, (asb_buf){ 0 });
    return 0;
}

static int make_patch(const asb_review *review, asb_buf *patch, asb_error *err)
{
    char within[PATH_MAX], folder[PATH_MAX];

    if (review->count == 0)
        return 0;
    const asb_mount *first = review->items[0].mount;
    const asb_mount *last = review->items[review->count - 1].mount;
    if (first != last)
        return asb_usage(err, "name one, since a patch is for one folder",
                         "both '%s' and '%s' have changes", first->target, last->target);
    int r = asb_review_copy_path(review, first, "", "", within);
    if (r == 0)
        r = asb_path_format(folder, "%s/%.*s", review->staging.path, (int)strcspn(within, "/"),
                            within);
    if (r == 0)
        r = asb_mkdir_all(folder, 0755);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot use '%s'", review->staging.path);
    return run_git(folder, patch, err);
}

int asb_sandbox_diff(asb_sandbox *sandbox, const char *mount, char **ret_text, size_t *ret_size,
                     asb_error *err)
{
    ASB_AUTO_REVIEW asb_review review = ASB_REVIEW_FOR(ASB_REVIEW_DIFF);
    ASB_AUTO_BUF asb_buf patch = { 0 };

    if (sandbox->holder)
        return asb_remote_diff(sandbox->holder, mount, ret_text, ret_size, err);
    review.only = mount;
    int r = asb_review_begin(&review, sandbox, err);
    if (r < 0)
        return r;
    asb_reading_end(&review.reading); /* git needs only the copies */
    r = make_patch(&review, &patch, err);
    if (r < 0)
        return r;
    const size_t size = patch.size;
    char *text = asb_buf_take(&patch);
    if (!text)
        return asb_no_memory(err);
    *ret_text = text;
    *ret_size = size;
    return 0;
}
