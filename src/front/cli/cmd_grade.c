/* agent-sandbox grade: a benchmark's problems and a model's samples in, pass@k out. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "core/policy/reach.h"
#include "front/cli/batching.h"
#include "front/grade/check.h"
#include "front/grade/score.h"

typedef struct {
    asb_cli_batch batch;
    const char *problems, *ks, *preload;
    bool json, cold, fresh;
} request;

ASB_DEFINE_AUTO(asb_runner, asb_runner_free)

static int check_request(const request *req, const asb_cli *cli, asb_error *err)
{
    if (cli->operands.count == 0)
        return asb_usage(err, "name a file, or - for standard input", "SAMPLES is missing");
    if (!req->problems)
        return asb_usage(err, "name the benchmark's file, such as HumanEval.jsonl.gz",
                         "--problems is missing");
    if (req->batch.out && asb_streq(req->batch.out, "-"))
        return asb_usage(err, "name a file", "standard output is for the score, not for --out");
    const char *slower = req->fresh ? "fresh" : req->cold ? "cold" : NULL;
    if (req->preload && slower)
        return asb_usage(err, "pass one of them", "--preload has no effect with --%s", slower);
    return asb_cli_batch_check(&req->batch, cli, err);
}

static int read_file(const request *req, const asb_cli *cli, const char *path, asb_record_fn *take,
                     asb_set *set, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = asb_cli_batch_open(cli, "the input", path, err);
    if (fd < 0)
        return fd;
    struct stat in, out;
    if (req->batch.out && stat(req->batch.out, &out) == 0 && fstat(fd, &in) == 0 &&
        S_ISREG(in.st_mode) && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        return asb_usage(err, "name another --out", "'%s' is an input file", req->batch.out);
    return asb_records_read(fd, asb_streq(path, "-") ? "standard input" : path, take, set, err);
}

static void warn_of_gaps(const request *req, const asb_score *score)
{
    const asb_set *set = score->set;
    size_t without = 0;
    for (size_t i = 0; i < set->count; i++)
        without += set->problems[i].samples == 0;
    if (without > 0)
        asb_cli_say("warning", "the score leaves out the problems that have no sample: %zu of %zu",
                    without, set->count);
    const asb_problem *scarcest = asb_score_scarcest(score);
    for (size_t i = 0; req->ks && i < score->k_count; i++)
        if (score->ks[i] > scarcest->samples)
            asb_cli_say("warning",
                        "pass@%" PRIu64 " needs that many samples of each problem, and %.100s has "
                        "%" PRIu64,
                        score->ks[i], scarcest->id_json, scarcest->samples);
}

static int grade_all(request *req, asb_examiner *examiner, asb_score *score, asb_error *err)
{
    asb_set *set = examiner->set;
    ASB_AUTO_CLOSE int jobs_fd = asb_memfd("samples", set->jobs.data, set->jobs.size);
    if (jobs_fd < 0)
        return asb_fail_errno(err, jobs_fd, "cannot hold the samples");
    if (lseek(jobs_fd, 0, SEEK_SET) < 0)
        return asb_fail_errno(err, -errno, "cannot hold the samples");
    asb_buf_free(&set->jobs);

    ASB_AUTO(asb_runner_freep) asb_runner *runner = NULL;
    int r = asb_runner_new(set->policy, req->preload,
                           (req->cold ? ASB_RUNNER_COLD : 0) | (req->fresh ? ASB_RUNNER_FRESH : 0),
                           &runner, err);
    if (r < 0)
        return r;
    examiner->runner = runner;
    asb_batch_options options = {
        .jobs_fd = jobs_fd,
        .jobs_name = "the samples",
        .policy = set->policy,
        .run = asb_check_sample,
        .userdata = examiner,
        .tally = asb_score_add,
        .tally_userdata = score,
        .rerun_edited = true,
        .cancel_fd = asb_cli_catch_signals(),
    };
    if (options.cancel_fd < 0)
        return asb_fail_errno(err, options.cancel_fd, "cannot catch signals");
    return asb_cli_batch_run(&req->batch, &options, err);
}

static int report(const request *req, const asb_examiner *examiner, const asb_score *score,
                  asb_error *err)
{
    ASB_AUTO_FREE char *text = req->json ? asb_score_to_json(score) : asb_score_to_text(score);
    if (!text)
        return asb_no_memory(err);
    if (puts(text) < 0 || fflush(stdout) != 0)
        return asb_fail_errno(err, -errno, "cannot write the score");
    const uint64_t errors = score->by_verdict[ASB_VERDICT_ERROR];
    if (errors == 0)
        return 0;
    return asb_fail(err, -EIO, examiner->first_error.hint,
                    "the score leaves out %" PRIu64 " sample%s that could not be graded; first, %s",
                    errors, errors == 1 ? "" : "s", examiner->first_error.message);
}

static int grade(request *req, const asb_cli *cli, asb_error *err)
{
    ASB_AUTO(asb_set_free) asb_set set = { .policy = cli->policy };
    asb_score score = { .set = &set };
    asb_examiner examiner = { .set = &set };
    int r = check_request(req, cli, err);
    if (r == 0)
        r = asb_score_set_ks(&score, req->ks ? req->ks : "1,10,100", err);
    if (r == 0)
        r = read_file(req, cli, req->problems, asb_set_add_problem, &set, err);
    if (r == 0)
        r = read_file(req, cli, cli->operands.items[0], asb_set_add_sample, &set, err);
    if (r < 0)
        return r;
    warn_of_gaps(req, &score);
    req->batch.discard = !req->batch.out;
    r = grade_all(req, &examiner, &score, err);
    if (r < 0)
        return r;
    return report(req, &examiner, &score, err);
}

int asb_cmd_grade(int argc, char **argv)
{
    request req = { 0 };
    asb_cli_batch *batch = &req.batch;
    const asb_flag flags[] = {
        { "problems", ASB_FLAG_TEXT, &req.problems, "FILE", "The benchmark, with its tests" },
        { "k", ASB_FLAG_TEXT, &req.ks, "K,...", "Report pass@ these (1,10,100, as samples allow)" },
        { "json", ASB_FLAG_SWITCH, &req.json, NULL, "Print the score as JSON" },
        { "out", ASB_FLAG_TEXT, &batch->out, "FILE", "Write each sample's result here" },
        { "resume", ASB_FLAG_SWITCH, &batch->resume, NULL, "Grade only what --out lacks" },
        { "force", ASB_FLAG_SWITCH, &batch->force, NULL, "Replace --out if it exists" },
        { "jobs", ASB_FLAG_NUMBER, &batch->workers, "N", "Grade this many at once (the CPUs)", 1,
          ASB_CLI_WORKERS_MAX },
        { "cold", ASB_FLAG_SWITCH, &req.cold, NULL, "Start Python anew for each sample" },
        { "fresh", ASB_FLAG_SWITCH, &req.fresh, NULL, "Build every sample's sandbox anew" },
        { "preload", ASB_FLAG_TEXT, &req.preload, "MODULES", "Import these trusted modules once" },
        { "quiet", ASB_FLAG_SWITCH, &batch->quiet, NULL, "Show no progress bar" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "grade SAMPLES --problems FILE [flags]",
        .about = "Grade a model's samples against HumanEval's or MBXP's problems, and print "
                 "pass@k.\nEach file is JSON Lines or a JSON array, and may be gzip.",
        .flags = flags,
        .max_operands = 1,
        .profile = "judge",
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0)
        r = grade(&req, &cli, &err);
    const int code = asb_cli_exit(r, &err);
    if (r < 0 && err.kind == ASB_ERROR_CANCELLED)
        asb_cli_reraise();
    return code;
}
