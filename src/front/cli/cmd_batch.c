/* agent-sandbox batch: JSON Lines in, one result line for each job out. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agent_sandbox/runner.h"
#include "core/policy/reach.h"
#include "front/batch/fleet.h"
#include "front/batch/local.h"
#include "front/cli/cli.h"
#include "runner/cpus.h"

enum { WORKERS_MAX = 1024, REMOTE_WORKERS = 16 };

typedef struct {
    const char *out, *preload, *remote, *token_file;
    const char *profile; /* NULL unless --profile was given */
    uint64_t workers;
    bool resume, force, cold, quiet;
} request;

/* Each running job takes several descriptors, and the usual soft limit is 1,024. */
static void allow_many_descriptors(uint64_t workers)
{
    struct rlimit limit;
    rlim_t wanted = 64 + 16 * workers;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= wanted)
        return;
    limit.rlim_cur = ASB_MIN(wanted, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int check_request(const request *req, const asb_cli *cli, asb_error *err)
{
    if (cli->operands.count == 0)
        return asb_usage(err, "name a file, or - for standard input", "JOBS.jsonl is missing");
    if (req->resume && !req->out)
        return asb_usage(err, NULL, "--resume needs --out, the file of results to finish");
    if (req->resume && req->force)
        return asb_usage(err, "pass one of them", "--resume keeps what --force would replace");
    if (req->preload && req->cold)
        return asb_usage(err, "pass one of them", "--preload has no effect with --cold");
    if (req->remote && (req->preload || req->cold))
        return asb_usage(err, "give it to `agent-sandbox serve` on the workers",
                         "--%s cannot be used with --remote", req->cold ? "cold" : "preload");
    if (req->token_file && !req->remote)
        return asb_usage(err, NULL, "--token-file has no effect without --remote");
    return 0;
}

static int open_jobs(const char *path, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = asb_streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                                 : open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return asb_usage_errno(err, -errno, "cannot read '%s'", path);
    if (S_ISDIR(st.st_mode))
        return asb_usage_errno(err, -EISDIR, "cannot read '%s'", path);
    return ASB_TAKE(fd, -1);
}

static void cancel(void)
{
    asb_cli_interrupt(SIGTERM);
}

static int load_profile(void *cli, const char *name, asb_policy **ret, asb_error *err)
{
    return asb_cli_policy(cli, name, ret, err);
}

/* The results file is opened last, so that a batch that cannot start leaves it as it was. */
static int run_to_journal(const request *req, asb_batch_options *options, asb_error *err)
{
    asb_journal_mode mode = req->resume  ? ASB_JOURNAL_RESUME
                            : req->force ? ASB_JOURNAL_REPLACE
                                         : ASB_JOURNAL_NEW;
    int r = asb_journal_open(req->out, mode, options->jobs_fd, &options->journal, err);
    if (r < 0)
        return r;
    r = asb_batch_run(options, err);
    int closed = asb_journal_close(options->journal, r < 0 ? NULL : err);
    if (r < 0 && req->out && err->hint[0] == '\0')
        asb_error_hint(err, "to finish, run the same command with --resume%s",
                       req->force ? " in place of --force" : "");
    return r < 0 || closed == 0 ? r : closed;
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
    r = run_to_journal(req, options, err);
    asb_fleet_free(fleet);
    return r;
}

static int run_locally(const request *req, asb_cli *cli, asb_batch_options *options, asb_error *err)
{
    asb_local_options here = {
        .policy = cli->policy,
        .preload = req->preload,
        .runner_flags = req->cold ? ASB_RUNNER_COLD : 0,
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
    r = r < 0 ? asb_fail_errno(err, r, "cannot catch signals") : run_to_journal(req, options, err);
    asb_local_free(local);
    return r;
}

static int run(request *req, asb_cli *cli, asb_error *err)
{
    int r = check_request(req, cli, err);
    if (r < 0)
        return r;
    const char *path = cli->operands.items[0];
    if (req->out && !asb_streq(req->out, "-") && cli->policy &&
        (r = asb_policy_refuse_reach(cli->policy, "the results", req->out, err)) < 0)
        return r;
    if (!asb_streq(path, "-") && cli->policy &&
        (r = asb_policy_refuse_links(cli->policy, "the jobs file", path, err)) < 0)
        return r;
    ASB_AUTO_CLOSE int jobs_fd = open_jobs(path, err);
    if (jobs_fd < 0)
        return jobs_fd;
    if (req->out && asb_streq(req->out, "-") && !req->resume)
        req->out = NULL;
    if (req->workers == 0)
        req->workers = req->remote ? REMOTE_WORKERS : asb_usable_cpus();
    allow_many_descriptors(req->workers);

    asb_batch_options options = {
        .jobs_fd = jobs_fd,
        .jobs_name = asb_streq(path, "-") ? "standard input" : path,
        .policy = cli->policy,
        .workers = (unsigned)req->workers,
        .cancel = cancel,
        .quiet = req->quiet,
        .shares_terminal = !req->out,
    };
    return req->remote ? run_remotely(req, cli, &options, err)
                       : run_locally(req, cli, &options, err);
}

int asb_cmd_batch(int argc, char **argv)
{
    request req = { 0 };
    const asb_flag flags[] = {
        { "out", ASB_FLAG_TEXT, &req.out, "FILE", "Write the results here, not to stdout" },
        { "resume", ASB_FLAG_SWITCH, &req.resume, NULL, "Run only the jobs that --out lacks" },
        { "force", ASB_FLAG_SWITCH, &req.force, NULL, "Replace --out if it exists" },
        { "jobs", ASB_FLAG_NUMBER, &req.workers, "N",
          "Run this many at once (default: the CPUs, or 16 with --remote)", 1, WORKERS_MAX },
        { "cold", ASB_FLAG_SWITCH, &req.cold, NULL, "Start Python anew for each job" },
        { "preload", ASB_FLAG_TEXT, &req.preload, "MODULES",
          "Import these trusted modules once, such as numpy,pandas" },
        { "remote", ASB_FLAG_TEXT, &req.remote, "URL,...", "Run the jobs on `serve` workers" },
        { "token-file", ASB_FLAG_TEXT, &req.token_file, "FILE",
          "The workers' token (default: $AGENT_SANDBOX_TOKEN)" },
        { "quiet", ASB_FLAG_SWITCH, &req.quiet, NULL, "Show no progress bar and no summary" },
        { 0 },
    };
    static const char default_profile[] = "hardened";
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "batch JOBS.jsonl|- [flags]",
        .about = "Run each line's job in a fresh sandbox, and write one result line for each.",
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
