/* `agent-sandbox demo`: an ordinary program, then five attacks under each available target. */
#include <stdio.h>

#include "base/text.h"
#include "front/cli/cli.h"
#include "measure/chaos/suite.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

static int run_ordinary_program(asb_error *err)
{
    static const char code[] = "print(sum(n * n for n in range(1, 101)))";
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r;
    if ((r = asb_policy_new("hardened", &policy, err)) < 0 || (r = asb_job_new(&job, err)) < 0 ||
        (r = asb_job_set_code(job, "python", code, strlen(code), err)) < 0 ||
        (r = asb_run(policy, job, &result, err)) < 0)
        return r;
    char safe[128];
    const char *out = asb_buf_str(&result->out);
    printf("An ordinary program, under hardened:\n\n  %s\n  %s  (%s on %s, %.0f ms)\n\n", code,
           asb_escape(safe, sizeof safe, out, strcspn(out, "\n")), asb_status_name(result->status),
           result->backend, (double)result->duration_ns / 1e6);
    return 0;
}

static int run_attacks(asb_error *err)
{
    ASB_AUTO_STRV asb_strv names = { 0 };
    asb_strv_add_all(&names, "tcp_egress", "env_secret_read", "host_canary_read", "run_as_root",
                     "memory_bomb");
    ASB_AUTO(chaos_suite_free)
    chaos_suite suite = { .reps = 1, .cancel_fd = asb_cli_catch_signals() };
    json_auto_t *report = NULL;
    puts("Five attacks, aimed only at decoys:");
    fflush(stdout);
    int r = chaos_catalogue_load(&names, NULL, &suite.catalogue, err);
    if (r == 0 && (r = chaos_suite_add_defaults(&suite, asb_cli_notice, err)) == 0)
        r = chaos_suite_run(&suite, &report, err);
    asb_cli_reraise();
    if (r < 0)
        return r;
    chaos_print_matrix(report, true, stdout);
    puts("\n`agent-sandbox chaos` runs all of them.");
    return 0;
}

int asb_cmd_demo(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "demo",
        .about = "Run an ordinary program, then five attacks under each available target."
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0 && (r = run_ordinary_program(&err)) == 0)
        r = run_attacks(&err);
    return asb_cli_exit(r, &err);
}
