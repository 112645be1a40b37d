/* `agent-sandbox chaos`: which attacks a sandbox stops. */
#include <libgen.h>
#include <stdio.h>

#include "base/path.h"
#include "core/policy/json.h"
#include "front/cli/cli.h"
#include "measure/chaos/ablation.h"
#include "measure/chaos/suite.h"

typedef struct {
    asb_strv profiles, wraps, attacks;
    const char *budget, *expect, *out, *html, *image, *runtime;
    bool force, evidence, list, progress_json;
    chaos_suite suite;
    size_t cells_done;
} options;

static void free_options(options *o)
{
    asb_strv_free(&o->profiles);
    asb_strv_free(&o->wraps);
    asb_strv_free(&o->attacks);
    chaos_suite_free(&o->suite);
}

static void show_progress(void *userdata, const chaos_target *target, const chaos_attack *attack,
                          json_t *cell)
{
    options *o = userdata;
    o->cells_done++;
    if (o->progress_json) {
        json_auto_t *line =
            json_pack("{so ss ss ss}", "target", asb_json_text(target->name), "attack",
                      attack->name, "category", attack->category, "closed_by", attack->closed_by);
        json_object_update(line, cell);
        ASB_AUTO_FREE char *text = asb_json_dump(line);
        printf("%s\n", text ? text : "{}");
        fflush(stdout);
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K[%zu/%zu] %s %s", o->cells_done,
                o->suite.target_count * o->suite.catalogue.count, attack->name,
                chaos_text(cell, "verdict"));
    }
}

static int add_targets(options *o, asb_error *err)
{
    chaos_suite *suite = &o->suite;
    int r = o->profiles.count + o->wraps.count == 0
                ? chaos_suite_add_defaults(suite, asb_cli_notice, err)
                : 0;
    chaos_target target;
    for (size_t i = 0; i < o->profiles.count && r == 0; i++)
        if ((r = chaos_target_from_profile(o->profiles.items[i], &target, err)) == 0)
            r = chaos_suite_add(suite, &target, err);
    for (size_t i = 0; i < o->wraps.count && r == 0; i++)
        if ((r = chaos_target_from_wrap(o->wraps.items[i], &target, err)) == 0)
            r = chaos_suite_add(suite, &target, err);
    bool ablatable = false;
    for (size_t i = 0; i < suite->target_count && r == 0; i++) {
        chaos_target *added = &suite->targets[i];
        ablatable |= chaos_can_ablate(added);
        if (added->kind == CHAOS_ENGINE && o->image)
            r = asb_policy_set(added->policy, "image", o->image, err);
        if (added->kind == CHAOS_ENGINE && o->runtime && r == 0)
            r = asb_policy_set(added->policy, "runtime", o->runtime, err);
    }
    if (r == 0 && suite->ablate && !ablatable)
        return asb_usage(err, "add --profiles hardened@native",
                         "--ablate needs a target on native, docker or podman");
    return r;
}

static int write_reports(const options *o, const json_t *report, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    ASB_AUTO_FREE char *json = json_dumps(report, JSON_INDENT(1));
    asb_buf_printf(&text, "%s\n", json ? json : "");
    int r = !json || text.failed ? asb_no_memory(err)
            : o->out             ? asb_cli_write_out(o->out, text.data, text.size, err)
                                 : 0;
    if (r < 0 || !o->html)
        return r;
    asb_buf_truncate(&text, 0);
    chaos_render_html(report, &text);
    return text.failed ? asb_no_memory(err) : asb_cli_write_out(o->html, text.data, text.size, err);
}

static int check(const json_t *report, const json_t *expected, asb_error *err)
{
    ASB_AUTO_STRV asb_strv regressions = { 0 };
    chaos_compare(expected, report, &regressions);
    fflush(stdout);
    for (size_t i = 0; i < regressions.count; i++)
        asb_cli_say("regression", "%s", regressions.items[i]);
    if (regressions.count > 0 || regressions.failed)
        return asb_fail(err, -EIO, NULL,
                        "cells that the expected report blocks and this one does not: %zu",
                        regressions.count);
    size_t i, errors = 0;
    const json_t *target;
    json_array_foreach(json_object_get(report, "targets"), i, target)
        errors += (size_t)json_integer_value(json_object_get(target, "errors"));
    return errors == 0 ? 0
                       : asb_fail(err, -EIO, "each one's evidence says why",
                                  "cells in which the attack did not run: %zu", errors);
}

/* A report takes the place of a name in a folder, so two paths meet when both of those are one. */
static bool find_place(const char *path, char out[PATH_MAX])
{
    char copy[PATH_MAX], folder[PATH_MAX];
    if (realpath(path, out))
        return true;
    if (asb_path_format(copy, "%s", path) < 0 || !realpath(dirname(copy), folder))
        return false;
    const char *slash = strrchr(path, '/');
    return asb_path_format(out, "%s/%s", folder, slash ? slash + 1 : path) == 0;
}

static int check_reports_differ(const options *o, asb_error *err)
{
    char out[PATH_MAX], html[PATH_MAX];
    if (!o->out || !o->html || !find_place(o->out, out) || !find_place(o->html, html))
        return 0;
    if (!asb_streq(out, html))
        return 0;
    return asb_usage(err, "give each report a name of its own",
                     "--out and --html both name '%s', so one would replace the other", o->html);
}

static int run(options *o, asb_error *err)
{
    chaos_suite *suite = &o->suite;
    json_auto_t *expected = NULL, *report = NULL;
    int r = check_reports_differ(o, err);
    if (r < 0)
        return r;
    r = chaos_catalogue_load(&o->attacks, o->budget, &suite->catalogue, err);
    for (size_t i = 0; r == 0 && o->list && i < suite->catalogue.count; i++)
        printf("%-30s%s\n", suite->catalogue.attacks[i].name, suite->catalogue.attacks[i].tries);
    if (r < 0 || o->list || (o->out && (r = asb_cli_check_out(o->out, o->force, err)) < 0) ||
        (o->html && (r = asb_cli_check_out(o->html, o->force, err)) < 0) ||
        (o->expect && (r = chaos_read_expected(o->expect, &expected, err)) < 0) ||
        (r = add_targets(o, err)) < 0)
        return r;
    if ((suite->cancel_fd = asb_cli_catch_signals()) < 0)
        return asb_fail_errno(err, suite->cancel_fd, "cannot catch signals");
    r = chaos_suite_run(suite, &report, err);
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    asb_cli_reraise();
    if (r < 0)
        return r;
    if (!o->progress_json)
        chaos_print_matrix(report, o->evidence, stdout);
    r = write_reports(o, report, err);
    return r < 0 ? r : check(report, expected, err);
}

int asb_cmd_chaos(int argc, char **argv)
{
    ASB_AUTO(free_options)
    options o = { .suite = { .reps = 3, .on_cell = show_progress, .userdata = &o } };
    const asb_flag flags[] = {
        { "profiles", ASB_FLAG_WORDS, &o.profiles, "TARGET...",
          "PROFILE or PROFILE@BACKEND (default: subprocess, docker-baseline, hardened)" },
        { "wrap", ASB_FLAG_LIST, &o.wraps, "[NAME=]CMD",
          "Score a command that runs the Python program on its input" },
        { "attacks", ASB_FLAG_WORDS, &o.attacks, "NAME...", "Run only these" },
        { "list", ASB_FLAG_SWITCH, &o.list, NULL, "List the attacks, and run none" },
        { "reps", ASB_FLAG_NUMBER, &o.suite.reps, "N", "Runs of each attack (default: 3)", 1,
          1000 },
        { "ablate", ASB_FLAG_SWITCH, &o.suite.ablate, NULL,
          "Run with each protection off, and with each alone" },
        { "budget", ASB_FLAG_TEXT, &o.budget, "LIMITS",
          "Add bombs just above these, such as memory=1g,pids=512" },
        { "image", ASB_FLAG_TEXT, &o.image, "NAME", "The image for targets on an engine" },
        { "runtime", ASB_FLAG_TEXT, &o.runtime, "NAME", "The runtime for targets on an engine" },
        { "expect", ASB_FLAG_TEXT, &o.expect, "FILE",
          "Fail if anything that this report blocked no longer is" },
        { "evidence", ASB_FLAG_SWITCH, &o.evidence, NULL,
          "Print the evidence for blocked attacks too" },
        { "out", ASB_FLAG_TEXT, &o.out, "FILE.json", "Write the report" },
        { "html", ASB_FLAG_TEXT, &o.html, "FILE", "Write the report as one web page" },
        { "force", ASB_FLAG_SWITCH, &o.force, NULL, "Replace those files if they exist" },
        { "progress-json", ASB_FLAG_SWITCH, &o.progress_json, NULL,
          "Print each cell as a line of JSON, and no matrix" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "chaos [flags]",
        .about = "Run real attacks under each target, and show which get through.",
        .flags = flags
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    return asb_cli_exit(r != 0 ? r : run(&o, &err), &err);
}
