/* `agent-sandbox doctor`: tries this host's kernel and engines, and names the fix for each gap. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "backend/backend.h"
#include "core/plan/root_system.h"
#include "core/policy/json.h"
#include "front/cli/cli.h"
#include "front/cli/doctor/doctor.h"
#include "front/cli/trial.h"
#include "sandbox/language/language.h"

static const char *const status_names[] = {
    [ASB_CHECK_OK] = "ok",
    [ASB_CHECK_WEAK] = "weak",
    [ASB_CHECK_ABSENT] = "absent",
    [ASB_CHECK_FAILING] = "failing",
};

void asb_checkup_add(asb_checkup *checkup, const char *name, asb_check_status status,
                     const char *fix, const char *format, ...)
{
    if (checkup->count == ASB_COUNT(checkup->checks))
        return;
    asb_check *check = &checkup->checks[checkup->count++];
    *check = (asb_check){ .name = name, .status = status };
    snprintf(check->fix, sizeof check->fix, "%s", fix ? fix : "");
    va_list args;
    va_start(args, format);
    vsnprintf(check->detail, sizeof check->detail, format, args);
    va_end(args);
}

static void try_hardened(const char *backend, asb_trial *ret)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    *ret = (asb_trial){ 0 };
    if (asb_policy_new("hardened", &policy, &ret->error) == 0 &&
        asb_policy_set(policy, "backend", backend, &ret->error) == 0)
        asb_trial_run(policy, false, ret);
}

static void check_limits(asb_checkup *checkup, const asb_enforced *enforced)
{
    const char *by[] = { enforced->by[ASB_P_MEMORY], enforced->by[ASB_P_PIDS],
                         enforced->by[ASB_P_CPUS] };
    bool cgroups = true;
    for (size_t i = 0; i < ASB_COUNT(by); i++) {
        by[i] = by[i] ? by[i] : "none";
        cgroups &= strstr(by[i], "cgroup") != NULL;
    }
    const char *fix = "for cgroups, start under 'systemd-run --user --scope -p Delegate=yes', or "
                      "pass --cgroup-parent with one that you own";
    asb_checkup_add(checkup, "limits", cgroups ? ASB_CHECK_OK : ASB_CHECK_WEAK,
                    cgroups ? NULL : fix, "memory by %s, processes by %s, CPUs by %s", by[0], by[1],
                    by[2]);
}

static void check_backend(asb_checkup *checkup, const asb_backend *backend, const asb_trial *trial)
{
    bool is_default = asb_backend_has(backend, ASB_BACKEND_BUILT_IN);
    if (!trial->usable)
        asb_checkup_add(checkup, backend->name, is_default ? ASB_CHECK_FAILING : ASB_CHECK_ABSENT,
                        trial->error.hint, "%s", trial->error.message);
    else if (asb_backend_has(backend, ASB_BACKEND_HOST_PATHS))
        asb_checkup_add(checkup, backend->name, ASB_CHECK_WEAK, NULL,
                        "ran a program; weaker than native: with no namespaces a job sees the "
                        "host's paths, can chmod its user's files and has no loopback, and memory "
                        "and disk limits are polled");
    else
        asb_checkup_add(checkup, backend->name, ASB_CHECK_OK, NULL, "%s",
                        trial->ran ? "ran a program under the hardened profile" : "is ready");
}

static bool is_installed(const char *tool)
{
    char path[PATH_MAX];
    return !tool || asb_find_program(tool, ASB_HOST_PATH, path) == 0;
}

static void check_languages(asb_checkup *checkup)
{
    asb_error error;
    ASB_AUTO_LANGUAGES asb_languages table = { 0 };
    if (asb_languages_load(NULL, &table, &error) < 0) {
        asb_checkup_add(checkup, "languages", ASB_CHECK_FAILING, error.hint, "%s", error.message);
        return;
    }
    ASB_AUTO_BUF asb_buf found = { 0 };
    ASB_AUTO_BUF asb_buf fix = { 0 };
    for (const asb_language *l = table.items; l < table.items + table.count; l++) {
        if (is_installed(l->compiler) && is_installed(asb_language_runtime(l)))
            asb_buf_printf(&found, "%s%s", found.size ? ", " : "", l->name);
        else
            asb_buf_printf(&fix, "%s%s (%s)", fix.size ? ", " : "for the others, install ",
                           l->package, l->name);
    }
    asb_checkup_add(checkup, "languages", fix.size ? ASB_CHECK_ABSENT : ASB_CHECK_OK,
                    asb_buf_str(&fix), "the system folders have %s", asb_buf_str(&found));
}

/* Returns whether the default profile runs on the built-in engine. */
static bool examine(asb_checkup *checkup)
{
    asb_trial native;
    try_hardened("native", &native);
    asb_checkup_kernel(checkup, native.usable);
    if (native.usable)
        check_limits(checkup, &native.enforced);
    check_languages(checkup);

    const asb_backend *backend;
    for (size_t i = 0; (backend = asb_backend_at(i)); i++) {
        if (asb_backend_has(backend, ASB_BACKEND_NO_WALLS))
            continue;
        asb_trial trial = native;
        if (!asb_backend_has(backend, ASB_BACKEND_BUILT_IN))
            try_hardened(backend->name, &trial);
        check_backend(checkup, backend, &trial);
    }
    return native.usable;
}

static void print_text(const asb_checkup *checkup, bool fit)
{
    for (const asb_check *c = checkup->checks; c < checkup->checks + checkup->count; c++) {
        printf("%-8s%-18s%s\n", status_names[c->status], c->name, c->detail);
        if (*c->fix)
            printf("%26sfix: %s\n", "", c->fix);
    }
    puts(fit ? "\nThis host runs hardened sandboxes on the built-in engine."
             : "\nThe built-in engine cannot run here. Apply the fixes of the failing lines, or "
               "name a\nworking back end with --backend.");
}

static int print_json(const asb_checkup *checkup, bool fit, asb_error *err)
{
    json_auto_t *checks = json_array();
    for (const asb_check *c = checkup->checks; c < checkup->checks + checkup->count; c++) {
        json_t *entry =
            json_pack("{ss ss so so}", "name", c->name, "status", status_names[c->status], "detail",
                      asb_json_text(c->detail), "fix", asb_json_text(*c->fix ? c->fix : NULL));
        if (json_array_append_new(checks, entry) < 0)
            return asb_no_memory(err);
    }
    json_auto_t *report = json_pack("{si sb sO}", "format", 1, "ok", fit, "checks", checks);
    if (!report)
        return asb_no_memory(err);
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
    return 0;
}

int asb_cmd_doctor(int argc, char **argv)
{
    bool json = false;
    bool fix = false;
    const asb_flag flags[] = {
        { "json", ASB_FLAG_SWITCH, &json, NULL, "Print JSON" },
        { "fix", ASB_FLAG_SWITCH, &fix, NULL,
          "As root, install the launcher and its AppArmor profile" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "doctor [--json | --fix]",
        .about = "Try each kernel feature and engine, and name the fix for what is missing.\n"
                 "Exits 0 when the hardened profile runs on the built-in engine.",
        .flags = flags,
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0 && fix && json)
        r = asb_usage(&err, NULL, "give only one of --json and --fix");
    if (r != 0)
        return asb_cli_exit(r, &err);
    signal(SIGCHLD, SIG_DFL); /* the checks wait for their children */
    if (fix)
        return asb_cli_exit(asb_doctor_fix(&err), &err);

    asb_checkup checkup = { 0 };
    bool fit = examine(&checkup);
    if (json)
        r = print_json(&checkup, fit, &err);
    else
        print_text(&checkup, fit);
    return r < 0 ? asb_cli_exit(r, &err) : !fit;
}
