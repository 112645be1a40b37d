/* `agent-sandbox profiles`: each profile's limits, and what enforces them on this host. */
#include <stdio.h>

#include "base/text.h"
#include "core/policy/json.h"
#include "core/policy/profile.h"
#include "core/policy/settings.h"
#include "front/cli/cli.h"
#include "front/cli/trial.h"

#define PROFILES_MAX 16
#define LABEL_WIDTH 18

typedef struct {
    asb_policy *policy;
    asb_trial trial;
} column;

static void print_cell(const char *text, bool last)
{
    char safe[256];
    printf("  %-*s%s", last ? 0 : 19, asb_escape(safe, sizeof safe, text, strlen(text)),
           last ? "\n" : "");
}

static void describe(const asb_setting *setting, const asb_policy *policy, char out[128])
{
    const char *text = "none";
    asb_quantity_text amount;
    if (setting->type == ASB_SETTING_USER) {
        amount = asb_format_quantity(ASB_UNIT_COUNT, policy->uid);
        text = policy->level == ASB_LEVEL_NONE ? "the caller" : amount.text;
    } else if (setting->type == ASB_SETTING_TEXT) {
        text = *(char **)asb_setting_field(setting, policy);
        if (!text)
            text = asb_streq(setting->name, "network") ? "the engine's" : "temporary";
    } else if (setting->type != ASB_SETTING_LIMIT || asb_setting_number(setting, policy) > 0) {
        amount = asb_format_quantity(setting->range.unit, asb_setting_number(setting, policy));
        text = amount.text;
    }
    snprintf(out, 128, "%s", text);
}

static void print_limits(const column *columns, size_t count)
{
    static const char *const shown[] = {
        "user", "network", "workdir", "workspace", "tmp",   "memory",   "cpus",
        "pids", "nofile",  "fsize",   "timeout",   "grace", "cpu-time", "output-limit",
    };
    printf("%-*s", LABEL_WIDTH, "Limits");
    for (size_t i = 0; i < count; i++)
        print_cell(columns[i].policy->profile, i + 1 == count);
    for (size_t row = 0; row < ASB_COUNT(shown); row++) {
        printf("  %-*s", LABEL_WIDTH - 2, shown[row]);
        for (size_t i = 0; i < count; i++) {
            char text[128];
            describe(asb_setting_find(shown[row]), columns[i].policy, text);
            print_cell(text, i + 1 == count);
        }
    }
}

static void print_mechanisms(const column *columns, size_t count)
{
    printf("\n%-*s", LABEL_WIDTH, "Enforced here, on");
    for (size_t i = 0; i < count; i++)
        print_cell(columns[i].trial.usable ? columns[i].trial.backend : "nothing", i + 1 == count);
    for (asb_protection row = 0; row < ASB_P_COUNT; row++) {
        bool any = false;
        for (size_t i = 0; i < count; i++)
            any |= columns[i].trial.enforced.by[row] != NULL;
        if (!any)
            continue;
        printf("  %-*s", LABEL_WIDTH - 2, asb_protection_name(row));
        for (size_t i = 0; i < count; i++) {
            const asb_trial *trial = &columns[i].trial;
            const char *absent = trial->usable && !trial->ran ? "?" : "-";
            print_cell(trial->enforced.by[row] ? trial->enforced.by[row] : absent, i + 1 == count);
        }
    }
}

static void print_remarks(const column *c)
{
    const char *name = c->policy->profile;
    if (c->trial.usable && !c->trial.ran)
        printf("\n%s was not started; 'agent-sandbox profiles %s' starts it.\n", name, name);
    if (c->trial.usable)
        return;
    printf("\n%s cannot run here: %s\n", name, c->trial.error.message);
    if (*c->trial.error.hint)
        printf("  fix: %s\n", c->trial.error.hint);
}

static json_t *column_json(const column *c)
{
    const asb_trial *trial = &c->trial;
    return json_pack("{so so ss? sb so ss? ss?}", "name", asb_json_text(c->policy->profile),
                     "settings", asb_policy_json(c->policy), "backend", trial->backend, "available",
                     trial->usable, "enforced",
                     trial->ran ? asb_enforced_json(&trial->enforced) : json_null(), "error",
                     trial->usable ? NULL : trial->error.message, "fix",
                     trial->usable || !*trial->error.hint ? NULL : trial->error.hint);
}

static int print_json(const column *columns, size_t count, asb_error *err)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(list, column_json(&columns[i])) < 0)
            return asb_no_memory(err);
    json_auto_t *report = json_pack("{si sO}", "format", 1, "profiles", list);
    if (!report)
        return asb_no_memory(err);
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
    return 0;
}

static int show(const char *const *names, bool thorough, bool json, asb_error *err)
{
    column columns[PROFILES_MAX] = { 0 };
    size_t count = 0;
    int r = 0;
    for (; names[count] && r == 0; count++)
        r = asb_policy_for_target(names[count], &columns[count].policy, err);
    for (size_t i = 0; i < count && r == 0; i++) {
        if (thorough)
            asb_policy_on_notice(columns[i].policy, asb_cli_notice, NULL);
        asb_trial_run(columns[i].policy, thorough, &columns[i].trial);
    }

    if (r == 0 && json) {
        r = print_json(columns, count, err);
    } else if (r == 0) {
        print_limits(columns, count);
        print_mechanisms(columns, count);
        for (size_t i = 0; i < count; i++)
            print_remarks(&columns[i]);
    }
    for (size_t i = 0; i < count; i++)
        asb_policy_free(columns[i].policy);
    return r;
}

int asb_cmd_profiles(int argc, char **argv)
{
    bool json = false;
    const asb_flag flags[] = { { "json", ASB_FLAG_SWITCH, &json, NULL, "Print JSON" }, { 0 } };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "profiles [TARGET...] [--json]",
        .about =
            "List each profile's limits, and start it to see what enforces them on this host.\n"
            "A TARGET is a profile's name or file, with an optional @BACKEND.",
        .flags = flags,
        .max_operands = PROFILES_MAX,
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    bool named = cli.operands.count > 0;
    if (r == 0)
        r = show(named ? asb_strv_items(&cli.operands) : asb_profile_names, named, json, &err);
    return asb_cli_exit(r, &err);
}
