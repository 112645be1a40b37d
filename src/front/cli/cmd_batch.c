/* agent-sandbox batch: JSON Lines in, one result line for each job out. */
#include "agent_sandbox/runner.h"
#include "front/batch/fleet.h"
#include "front/batch/local.h"
#include "front/cli/batching.h"

enum { REMOTE_WORKERS = 16 };

typedef struct {
    asb_cli_batch batch;
    const char *preload, *remote, *token_file;
    const char *profile; /* NULL unless --profile was given */
    bool cold, fresh;
} request;

static int check_request(const request *req, const asb_cli *cli, asb_error *err)
{
    if (cli->operands.count == 0)
        return asb_usage(err, "name a file, or - for standard input", "JOBS.jsonl is missing");
    const char *slower = req->fresh ? "fresh" : req->cold ? "cold" : NULL;
    if (req->preload && slower)
        return asb_usage(err, "pass one of them", "--preload has no effect with --%s", slower);
    if (req->remote && (req->preload || slower))
        return asb_usage(err, "give it to `agent-sandbox serve` on the workers",
                         "--%s cannot be used with --remote", slower ? slower : "preload");
    if (req->token_file && !req->remote)
        return asb_usage(err, NULL, "--token-file has no effect without --remote");
    return asb_cli_batch_check(&req->batch, cli, err);
}

static int load_profile(void *cli, const char *name, asb_policy **ret, asb_error *err)
{
    return asb_cli_policy(cli, name, ret, err);
}

static int run_remotely(const request *req, const asb_cli *cli, asb_batch_options *options,
                        asb_error *err)
{
    if ((options->cancel_fd = asb_cli_catch_signals()) < 0)
        return asb_fail_errno(err, options->cancel_fd, "cannot catch signals");
    asb_remote_options remote = { req->remote, req->token_file, options->cancel_fd };
    asb_fleet *fleet;
    int r = asb_fleet_open(&remote, req->profile, &cli->settings, &fleet, err);
    if (r < 0)
        return r;
    options->run = asb_fleet_run;
    options->userdata = fleet;
    r = asb_cli_batch_run(&req->batch, options, err);
    asb_fleet_free(fleet);
    return r;
}

static int run_locally(const request *req, asb_cli *cli, asb_batch_options *options, asb_error *err)
{
    asb_local_options here = {
        .policy = cli->policy,
        .preload = req->preload,
        .runner_flags = (req->cold ? ASB_RUNNER_COLD : 0) | (req->fresh ? ASB_RUNNER_FRESH : 0),
        .named_profile = req->profile,
        .load_profile = load_profile,
        .userdata = cli,
    };
    asb_local *local;
    int r = asb_local_open(&here, &local, err);
    if (r < 0)
        return r;
    options->run = asb_local_run;
    options->userdata = local;
    /* Only now: until the template is ready there is nothing to lose, and Ctrl-C simply kills. */
    r = options->cancel_fd = asb_cli_catch_signals();
    if (r < 0)
        r = asb_fail_errno(err, r, "cannot catch signals");
    else
        r = asb_cli_batch_run(&req->batch, options, err);
    asb_local_free(local);
    return r;
}

static int run(request *req, asb_cli *cli, asb_error *err)
{
    int r = check_request(req, cli, err);
    if (r < 0)
        return r;
    const char *path = cli->operands.items[0];
    ASB_AUTO_CLOSE int jobs_fd = asb_cli_batch_open(cli, "the jobs file", path, err);
    if (jobs_fd < 0)
        return jobs_fd;
    if (req->batch.workers == 0 && req->remote)
        req->batch.workers = REMOTE_WORKERS;

    asb_batch_options options = {
        .jobs_fd = jobs_fd,
        .jobs_name = asb_streq(path, "-") ? "standard input" : path,
        .policy = cli->policy,
    };
    return req->remote ? run_remotely(req, cli, &options, err)
                       : run_locally(req, cli, &options, err);
}

int asb_cmd_batch(int argc, char **argv)
{
    request req = { 0 };
    const asb_flag flags[] = {
        { "out", ASB_FLAG_TEXT, &req.batch.out, "FILE", "Write the results here, not to stdout" },
        { "resume", ASB_FLAG_SWITCH, &req.batch.resume, NULL,
          "Run only the jobs that --out lacks" },
        { "force", ASB_FLAG_SWITCH, &req.batch.force, NULL, "Replace --out if it exists" },
        { "jobs", ASB_FLAG_NUMBER, &req.batch.workers, "N",
          "Run this many at once (default: the CPUs, or 16 with --remote)", 1,
          ASB_CLI_WORKERS_MAX },
        { "cold", ASB_FLAG_SWITCH, &req.cold, NULL, "Start Python anew for each job" },
        { "fresh", ASB_FLAG_SWITCH, &req.fresh, NULL, "Build every job's sandbox anew" },
        { "preload", ASB_FLAG_TEXT, &req.preload, "MODULES",
          "Import these trusted modules once, such as numpy,pandas" },
        { "remote", ASB_FLAG_TEXT, &req.remote, "URL,...", "Run the jobs on `serve` workers" },
        { "token-file", ASB_FLAG_TEXT, &req.token_file, "FILE",
          "The workers' token (default: $AGENT_SANDBOX_TOKEN)" },
        { "quiet", ASB_FLAG_SWITCH, &req.batch.quiet, NULL, "Show no progress bar and no summary" },
        { 0 },
    };
    static const char default_profile[] = "hardened";
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "batch JOBS.jsonl|- [flags]",
        .about = "Run each line's job in a clean sandbox, and write one result line for each.",
        .flags = flags,
        .max_operands = 1,
        .profile = default_profile,
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r != 0)
        return asb_cli_exit(r, &err);

    req.profile = cli.profile == default_profile ? NULL : cli.profile;
    r = run(&req, &cli, &err);
    if (r >= 0)
        return r;
    int code = asb_cli_exit(r, &err);
    if (err.kind == ASB_ERROR_CANCELLED)
        asb_cli_reraise();
    return code;
}
