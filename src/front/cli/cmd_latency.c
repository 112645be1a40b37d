/* `agent-sandbox latency`: how long each sandbox takes, with statistics that say how sure that is.
 */
#include "front/cli/cli.h"
#include "measure/latency/latency.h"

typedef struct {
    asb_strv profiles, wraps;
    const char *out;
    bool ablate, force;
} options;

static void options_free(options *o)
{
    asb_strv_free(&o->profiles);
    asb_strv_free(&o->wraps);
}

static int add_targets(asb_latency *study, const options *o, asb_error *err)
{
    static const char *const defaults[] = { "subprocess", "docker-baseline", "hardened" };
    int r = 0;
    if (o->profiles.count == 0 && o->wraps.count == 0)
        for (size_t i = 0; i < ASB_COUNT(defaults) && r == 0; i++)
            r = asb_latency_add_profile(study, defaults[i], true,
                                        o->ablate && asb_streq(defaults[i], "hardened"), err);
    else if (o->profiles.count == 0 && o->ablate)
        return asb_usage(err, "add --profiles hardened", "--ablate needs a profile to take apart");

    for (size_t i = 0; i < o->profiles.count && r == 0; i++)
        r = asb_latency_add_profile(study, o->profiles.items[i], false, o->ablate, err);
    for (size_t i = 0; i < o->wraps.count && r == 0; i++)
        r = asb_latency_add_wrap(study, o->wraps.items[i], err);
    return r;
}

static int run(asb_latency *study, const options *o, asb_error *err)
{
    int cancel_fd = asb_cli_catch_signals();
    if (cancel_fd < 0)
        return asb_fail_errno(err, cancel_fd, "cannot watch for Ctrl-C");
    int r = o->out ? asb_cli_check_out(o->out, o->force, err) : 0;
    if (r == 0)
        r = asb_latency_init(study, cancel_fd, err);
    if (r == 0)
        r = add_targets(study, o, err);
    if (r == 0)
        r = asb_latency_measure(study, err);
    if (r < 0)
        return r;

    asb_latency_print(study);
    if (!o->out)
        return 0;
    ASB_AUTO_FREE char *report = asb_latency_to_json(study);
    return report ? asb_cli_write_out(o->out, report, strlen(report), err) : asb_no_memory(err);
}

int asb_cmd_latency(int argc, char **argv)
{
    ASB_AUTO(options_free) options o = { 0 };
    asb_latency study = { .rounds = 100, .notice = asb_cli_notice };
    /* clang-format off */
    const asb_flag flags[] = {
        { "profiles", ASB_FLAG_WORDS, &o.profiles, "TARGET...", "Each is PROFILE or PROFILE@BACKEND" },
        { "wrap", ASB_FLAG_LIST, &o.wraps, "[NAME=]CMD",
          "A command that runs the Python program on its input (repeatable)" },
        { "rounds", ASB_FLAG_NUMBER, &study.rounds, "N", "Samples of each target (100)", 1, 1000000 },
        { "seed", ASB_FLAG_NUMBER, &study.seed, "N", "For the order in each round (0)", 0, UINT32_MAX },
        { "ablate", ASB_FLAG_SWITCH, &o.ablate, NULL, "Price each protection by running without it" },
        { "out", ASB_FLAG_TEXT, &o.out, "FILE.json", "Write the report, with every sample" },
        { "force", ASB_FLAG_SWITCH, &o.force, NULL, "Replace that file if it exists" },
        { 0 },
    };
    /* clang-format on */
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "latency [--profiles TARGET...] [--wrap [NAME=]CMD]... [flags]",
        .about = "Time one line of Python under each target, in shuffled rounds, and compare the "
                 "targets\nin pairs. With none named: subprocess, docker-baseline and hardened.",
        .flags = flags,
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0)
        r = run(&study, &o, &err);
    asb_latency_free(&study);
    asb_cli_reraise();
    return asb_cli_exit(r, &err);
}
