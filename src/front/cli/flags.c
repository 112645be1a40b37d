/* Parsing a command's own flags and the policy flags, and printing them for --help. */
#include <stdio.h>

#include "core/policy/settings.h"
#include "front/cli/cli.h"
#include "sandbox/language/language.h"

typedef struct {
    asb_cli *cli;
    const char *command;
    char **next;
    char name[64];
    const char *attached; /* the VALUE of --flag=VALUE */
} parser;

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

static const asb_flag *find_flag(const asb_cli *cli, const char *name)
{
    for (const asb_flag *flag = cli->flags; flag && flag->name; flag++)
        if (asb_streq(flag->name, name))
            return flag;
    return NULL;
}

static void print_flag(const char *name, const char *value_name, const char *help)
{
    enum { HELP_COLUMN = 27 };
    int used = printf("  %s%s%s%s", name[1] || value_name ? "--" : "-", name, value_name ? " " : "",
                      value_name ? value_name : "");
    printf("%*s%s\n", ASB_MAX(2, HELP_COLUMN - used), "", help ? help : "");
}

static void print_help(const asb_cli *cli)
{
    printf("Usage: agent-sandbox %s\n\n%s\n\nFlags:\n", cli->usage, cli->about);
    for (const asb_flag *flag = cli->flags; flag && flag->name; flag++)
        print_flag(flag->name, flag->value_name, flag->help);
    print_flag("help", NULL, "Show this text");
    if (!cli->profile)
        return;

    printf("\nPolicy flags, which override the profile (%s unless one is named):\n", cli->profile);
    print_flag("profile", "NAME|FILE",
               "hardened, agent, judge, coding, docker-baseline, subprocess, or a file");
    for (const asb_setting *setting = asb_settings; setting->name; setting++)
        if (!find_flag(cli, setting->name))
            print_flag(setting->name, setting->value_name, setting->help);
    puts("\nS is seconds. A SIZE reads as 128m, 1.5GiB or bytes. 'none' lifts a resource limit.");
}

static int take_value(parser *p, const char **ret, asb_error *err)
{
    if (!p->attached && !*p->next)
        return asb_usage(err, NULL, "--%s needs a value", p->name);
    *ret = p->attached ? p->attached : *p->next++;
    return 0;
}

static int set_flag(parser *p, const asb_flag *flag, asb_error *err)
{
    char label[sizeof p->name + 2];
    snprintf(label, sizeof label, "--%s", p->name);
    if (flag->type == ASB_FLAG_SWITCH)
        return asb_parse_switch(label, p->attached ? p->attached : "true", flag->target, err);
    if (flag->type == ASB_FLAG_WORDS && !p->attached && *p->next && is_flag(*p->next))
        return asb_usage(err, NULL, "%s needs a value", label);

    const char *value;
    int r = take_value(p, &value, err);
    if (r < 0)
        return r;
    if (flag->type == ASB_FLAG_TEXT) {
        *(const char **)flag->target = value;
        return 0;
    }
    if (flag->type == ASB_FLAG_LIST || flag->type == ASB_FLAG_WORDS) {
        asb_strv *list = flag->target;
        asb_strv_add(list, value);
        while (flag->type == ASB_FLAG_WORDS && *p->next && !is_flag(*p->next))
            asb_strv_add(list, *p->next++);
        return list->failed ? asb_no_memory(err) : 0;
    }
    asb_range range = { ASB_UNIT_COUNT, flag->min, flag->max };
    if (flag->type != ASB_FLAG_NUMBER)
        range.unit = flag->type == ASB_FLAG_SIZE ? ASB_UNIT_BYTES : ASB_UNIT_MS;
    return asb_parse_quantity(label, value, range, flag->target, err);
}

/* Settings wait in a list, because --profile may come after them. */
static int note_setting(parser *p, const asb_setting *setting, asb_error *err)
{
    const char *value = "true";
    int r = setting->type != ASB_SETTING_SWITCH || p->attached ? take_value(p, &value, err) : 0;
    if (r == 0)
        asb_strv_printf(&p->cli->settings, "%s=%s", setting->name, value);
    return p->cli->settings.failed ? asb_no_memory(err) : r;
}

static int unknown_flag(const parser *p, const char *word, asb_error *err)
{
    asb_nearest search = { p->name };
    for (const asb_flag *flag = p->cli->flags; flag && flag->name; flag++)
        if (flag->name[1])
            asb_nearest_offer(&search, flag->name);
    if (p->cli->profile)
        asb_nearest_offer(&search, "profile");
    for (const asb_setting *setting = asb_settings; p->cli->profile && setting->name; setting++)
        asb_nearest_offer(&search, setting->name);

    int length = (int)strcspn(word, "="); /* the value may be a secret */
    int r = asb_nearest_is_close(&search)
                ? asb_usage(err, NULL, "unknown flag '%.*s'; the nearest is --%s", length, word,
                            search.best)
                : asb_usage(err, NULL, "unknown flag '%.*s'", length, word);
    asb_error_hint(err, "'agent-sandbox %s --help' lists the flags", p->command);
    return r;
}

static int parse_flag(parser *p, const char *word, asb_error *err)
{
    bool is_long = word[1] == '-';
    const char *name = word + 1 + is_long;
    size_t length = strcspn(name, "=");
    snprintf(p->name, sizeof p->name, "%.*s", (int)length, name);
    p->attached = name[length] ? name + length + 1 : NULL;
    if (length == 0 || (!is_long && length > 1))
        return unknown_flag(p, word, err);

    const asb_flag *flag = find_flag(p->cli, p->name);
    if (flag)
        return set_flag(p, flag, err);
    if (p->cli->profile && asb_streq(p->name, "profile"))
        return take_value(p, &p->cli->profile, err);
    const asb_setting *setting = p->cli->profile ? asb_setting_find(p->name) : NULL;
    return setting ? note_setting(p, setting, err) : unknown_flag(p, word, err);
}

static int add_operand(parser *p, const char *word, asb_error *err)
{
    if (p->cli->operands.count < p->cli->max_operands) {
        asb_strv_add(&p->cli->operands, word);
        return p->cli->operands.failed ? asb_no_memory(err) : 0;
    }
    if (p->cli->takes_command)
        return asb_usage(err, NULL, "unexpected argument '%s'; %s", word,
                         find_flag(p->cli, "file")
                             ? "a script goes after --file, a command after --"
                             : "a command goes after --");
    int r = asb_usage(err, NULL, "unexpected argument '%s'", word);
    asb_error_hint(err, "see 'agent-sandbox %s --help'", p->command);
    return r;
}

int asb_cli_parse(asb_cli *cli, int argc, char **argv, asb_error *err)
{
    parser p = { .cli = cli, .command = argv[0], .next = argv + 1 };
    bool flags_ended = false;
    int first_failure = 0;
    /* It goes on after a failure, because a later flag such as --json says how to report that. */
    while (p.next < argv + argc && !cli->command) {
        const char *word = *p.next++;
        asb_error *report = first_failure < 0 ? NULL : err;
        int r = 0;
        if (flags_ended || !is_flag(word)) {
            r = add_operand(&p, word, report);
        } else if (asb_streq(word, "--")) {
            flags_ended = true;
            cli->command = cli->takes_command ? p.next : NULL;
        } else if (first_failure == 0 && (asb_streq(word, "--help") || asb_streq(word, "-h"))) {
            print_help(cli);
            return ASB_CLI_HELPED;
        } else {
            r = parse_flag(&p, word, report);
        }
        first_failure = first_failure < 0 ? first_failure : r;
    }
    if (first_failure < 0 || !cli->profile)
        return first_failure;
    return asb_cli_policy(cli, cli->profile, &cli->policy, err);
}

int asb_cli_policy(const asb_cli *cli, const char *profile, asb_policy **ret, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = asb_policy_new(profile, &policy, err);
    for (size_t i = 0; i < cli->settings.count && r == 0; i++) {
        const char *entry = cli->settings.items[i];
        size_t length = strcspn(entry, "=");
        ASB_AUTO_FREE char *name = strndup(entry, length);
        r = name ? asb_policy_set(policy, name, entry + length + 1, err) : asb_no_memory(err);
    }
    if (r == 0)
        r = asb_policy_check(policy, err);
    if (r == 0 && policy->output_bytes == 0 && !cli->streams)
        r = asb_usage(err, "give a size, such as 64m",
                      "--output-limit none is only for `run`, which streams output and keeps none");
    /* Now, or a mistake in a language's file would fail every job of a batch or a server. */
    ASB_AUTO_LANGUAGES asb_languages languages = { 0 };
    if (r == 0 && policy->language_files.count > 0)
        r = asb_languages_load(policy, &languages, err);
    if (r < 0)
        return r;
    asb_policy_on_notice(policy, asb_cli_notice, NULL);
    *ret = ASB_TAKE(policy, NULL);
    return 0;
}

void asb_cli_free(asb_cli *cli)
{
    asb_strv_free(&cli->operands);
    asb_strv_free(&cli->settings);
    asb_policy_free(ASB_TAKE(cli->policy, NULL));
}
