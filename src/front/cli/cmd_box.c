/* `agent-sandbox box`: named sandboxes, which stay open between commands. */
#include <stdio.h>

#include "agent_sandbox/named.h"
#include "base/text.h"
#include "core/policy/json.h"
#include "core/policy/value.h"
#include "front/cli/box/copy.h"
#include "front/cli/box/holder.h"
#include "front/cli/changes.h"
#include "front/cli/cli.h"
#include "front/cli/console.h"
#include "front/cli/terminal.h"
#include "sandbox/named/request.h"

/* Every operand that a verb takes is needed. */
static int parse(asb_cli *cli, int argc, char **argv, asb_error *err)
{
    int r = asb_cli_parse(cli, argc, argv, err);
    if (r != 0 || cli->operands.count == cli->max_operands)
        return r;
    r = asb_usage(err, NULL, "too few arguments");
    asb_error_hint(err, "usage: agent-sandbox %s", cli->usage);
    return r;
}

static int parse_and_attach(asb_cli *cli, int argc, char **argv, asb_sandbox **ret, asb_error *err)
{
    int r = parse(cli, argc, argv, err);
    if (r != 0)
        return r;
    return asb_sandbox_attach(cli->operands.items[0], ret, err);
}

static int box_open(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box open NAME [flags]",
        .about = "Open a sandbox that lasts until `box close NAME`, or for its --lifetime.",
        .max_operands = 1,
        .profile = "hardened",
    };
    asb_error err;
    int r = parse(&cli, argc, argv, &err);
    if (r == 0)
        r = asb_holder_launch(cli.operands.items[0], cli.policy, &err);
    return asb_cli_exit(r, &err);
}

typedef struct {
    const char *cwd, *timeout;
    asb_strv env;
    bool interactive, tty;
    asb_console console;
} exec_options;

static int set_timeout(asb_job *job, const char *text, asb_error *err)
{
    uint64_t timeout_ms = 0;
    if (asb_streq(text, "none"))
        return asb_job_set_timeout(job, ASB_NO_TIMEOUT, err);
    int r = asb_parse_quantity("--timeout", text, (asb_range){ ASB_UNIT_MS, 1 }, &timeout_ms, err);
    if (r < 0)
        return r;
    return asb_job_set_timeout(job, (double)timeout_ms / 1000, err);
}

static int set_variable(asb_job *job, const char *entry, asb_error *err)
{
    const char *equals = strchrnul(entry, '=');
    ASB_AUTO_FREE char *name = strndup(entry, (size_t)(equals - entry));
    if (!name)
        return asb_no_memory(err);
    const char *value = *equals ? equals + 1 : getenv(name);
    if (!value)
        return asb_usage(err, "set it, or write NAME=VALUE", "--env %s: it is not set here", name);
    return asb_job_set_env(job, name, value, err);
}

static int fill_job(asb_job *job, const exec_options *o, char **command, asb_error *err)
{
    if (!command || !*command)
        return asb_usage(err, "for example: agent-sandbox box exec NAME -- ls -l",
                         "nothing to run: give -- COMMAND");
    int r = asb_job_set_argv(job, (const char *const *)command, err);
    if (r == 0 && o->cwd)
        r = asb_job_set_cwd(job, o->cwd, err);
    if (r == 0 && o->timeout)
        r = set_timeout(job, o->timeout, err);
    for (size_t i = 0; i < o->env.count && r == 0; i++)
        r = set_variable(job, o->env.items[i], err);
    if (o->interactive || o->tty)
        asb_job_set_stdin_fd(job, STDIN_FILENO);
    return r;
}

static int execute(asb_sandbox *sandbox, exec_options *o, char **command, asb_result **ret,
                   asb_error *err)
{
    const bool at_keyboard = o->tty && !o->console.json && isatty(STDIN_FILENO);
    ASB_AUTO_JOB asb_job *job = NULL;

    int r = asb_job_new(&job, err);
    if (r == 0)
        r = fill_job(job, o, command, err);
    if (r == 0 && at_keyboard && !o->timeout)
        r = asb_job_set_timeout(job, ASB_NO_TIMEOUT, err);
    if (r == 0)
        r = asb_console_attach(&o->console, job, err);
    if (r == 0 && o->tty)
        r = asb_terminal_attach(job, asb_sandbox_policy(sandbox), at_keyboard, err);
    if (r == 0)
        r = asb_sandbox_exec(sandbox, job, ret, err);
    asb_terminal_restore();
    /* Streamed output is never cut, so advice about the limit on what is kept would mislead. */
    if (r == 0 && !o->console.json && (*ret)->hits == ASB_HIT_OUTPUT)
        asb_strv_free(&(*ret)->hints);
    return r;
}

static int box_exec(int argc, char **argv)
{
    exec_options o = { .console.no_last_line = true };
    /* clang-format off */
    const asb_flag flags[] = {
        { "i", ASB_FLAG_SWITCH, &o.interactive, NULL, "Pass standard input on" },
        { "tty", ASB_FLAG_SWITCH, &o.tty, NULL, "Run on a terminal of its own, and pass keys on" },
        { "cwd", ASB_FLAG_TEXT, &o.cwd, "PATH", "Start in this folder" },
        { "env", ASB_FLAG_LIST, &o.env, "NAME[=VALUE]", "Set a variable (repeatable)" },
        { "timeout", ASB_FLAG_TEXT, &o.timeout, "S|none", "In place of the sandbox's own" },
        { "json", ASB_FLAG_SWITCH, &o.console.json, NULL, "Print the whole result as JSON" },
        { "quiet", ASB_FLAG_SWITCH, &o.console.quiet, NULL, "Drop the hints" },
        { 0 },
    };
    /* clang-format on */
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box exec NAME [flags] -- COMMAND...",
        .about = "Run a command in a named sandbox. Exits as `run` does.",
        .flags = flags,
        .max_operands = 1,
        .takes_command = true,
    };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    ASB_AUTO_RESULT asb_result *result = NULL;
    asb_error err;

    int r = parse_and_attach(&cli, argc, argv, &sandbox, &err);
    if (r == 0)
        r = execute(sandbox, &o, cli.command, &result, &err);
    asb_strv_free(&o.env);
    if (r == ASB_CLI_HELPED)
        return 0;
    return asb_console_conclude(&o.console, NULL, &result, r, &err);
}

/* As with scp, a colon before any slash names a sandbox: ./a:b is the host's. */
static int attach_side(const char *operand, asb_sandbox **ret, const char **ret_path,
                       asb_error *err)
{
    const size_t length = strcspn(operand, ":/");
    *ret_path = operand;
    if (!*operand)
        return asb_usage(err, NULL, "a path cannot be empty");
    if (operand[length] != ':')
        return 0;
    *ret_path = operand[length + 1] ? operand + length + 1 : ".";
    ASB_AUTO_FREE char *name = strndup(operand, length);
    if (!name)
        return asb_no_memory(err);
    return asb_sandbox_attach(name, ret, err);
}

static int copy(const char *source, const char *destination, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *from = NULL;
    ASB_AUTO_SANDBOX asb_sandbox *to = NULL;
    const char *from_path, *to_path;

    int r = attach_side(source, &from, &from_path, err);
    if (r == 0)
        r = attach_side(destination, &to, &to_path, err);
    if (r < 0)
        return r;
    if (from && to)
        return asb_box_copy_across(from, from_path, to, to_path, err);
    if (from)
        return asb_box_copy_out(from, from_path, to_path, err);
    if (to)
        return asb_box_copy_in(to, from_path, to_path, err);
    return asb_usage(err, "write one of them as NAME:PATH", "neither path is in a sandbox");
}

static int box_cp(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box cp SRC DEST",
        .about = "Copy a file or a folder. Either path may be NAME:PATH, in a named sandbox.",
        .max_operands = 2,
    };
    asb_error err;
    int r = parse(&cli, argc, argv, &err);
    if (r == 0)
        r = copy(cli.operands.items[0], cli.operands.items[1], &err);
    return asb_cli_exit(r, &err);
}

static json_t *gather_summaries(void)
{
    ASB_AUTO_STRV asb_strv names = { 0 };
    json_t *all = json_array();

    asb_place_list(&names);
    for (size_t i = 0; i < names.count; i++) {
        const asb_holder holder = asb_holder_named(names.items[i]);
        ASB_AUTO_BUF asb_buf answer = { 0 };
        asb_error err;
        int r = asb_holder_ask(&holder, &(asb_request){ ASB_ASK_SUMMARY }, &answer, &err);
        if (r == 0)
            json_array_append_new(all, json_loads(asb_buf_str(&answer), 0, NULL));
        else if (r != -ENOENT && err.kind != ASB_ERROR_CLOSED)
            asb_cli_say("warning", "%s", err.message);
    }
    return all;
}

static void print_table(const json_t *all)
{
    printf("%-20s %-16s %-10s %-8s %s\n", "NAME", "PROFILE", "BACKEND", "PID", "ENDS IN");
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *name, *profile, *backend;
        int pid, left;
        char safe[256];
        if (json_unpack(json_array_get(all, i), "{ss ss ss si si}", "name", &name, "profile",
                        &profile, "backend", &backend, "pid", &pid, "seconds_left", &left) == 0)
            printf("%-20s %-16s %-10s %-8d %d:%02d:%02d\n", name,
                   asb_escape(safe, sizeof safe, profile, strlen(profile)), backend, pid,
                   left / 3600, left / 60 % 60, left % 60);
    }
}

static int box_list(int argc, char **argv)
{
    bool json = false;
    const asb_flag flags[] = { { "json", ASB_FLAG_SWITCH, &json, NULL, "Print a JSON array" },
                               { 0 } };
    ASB_AUTO_CLI asb_cli cli = { .usage = "box list [--json]",
                                 .about = "List your named sandboxes.",
                                 .flags = flags };
    asb_error err;
    int r = parse(&cli, argc, argv, &err);
    if (r != 0)
        return asb_cli_exit(r, &err);

    json_auto_t *all = gather_summaries();
    ASB_AUTO_FREE char *text = asb_json_dump(all);
    if (!text)
        return asb_cli_exit(asb_no_memory(&err), &err);
    if (json)
        puts(text);
    else
        print_table(all);
    return 0;
}

static int list_changes(asb_sandbox *sandbox, asb_error *err)
{
    asb_change *changes;
    size_t count;
    int r = asb_sandbox_changes(sandbox, &changes, &count, err);
    if (r < 0)
        return r;
    asb_changes_print(stdout, changes, count);
    asb_changes_free(changes, count);
    return 0;
}

static int box_diff(int argc, char **argv)
{
    const char *mount = NULL;
    bool names = false;
    const asb_flag flags[] = {
        { "mount", ASB_FLAG_TEXT, &mount, "INSIDE", "The mount, when several have changes" },
        { "names", ASB_FLAG_SWITCH, &names, NULL, "List every mount's changed paths instead" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box diff NAME [flags]",
        .about = "Print the changes in an :overlay mount, as a patch that `git apply` takes.",
        .flags = flags,
        .max_operands = 1,
    };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    asb_error err;
    int r = parse_and_attach(&cli, argc, argv, &sandbox, &err);
    if (r == 0 && names)
        r = list_changes(sandbox, &err);
    else if (r == 0)
        r = asb_changes_print_diff(sandbox, mount, stdout, &err);
    return asb_cli_exit(r, &err);
}

static int box_apply(int argc, char **argv)
{
    bool everything = false;
    const asb_flag flags[] = {
        { "everything", ASB_FLAG_SWITCH, &everything, NULL,
          "Also what the host would later run, such as git hooks" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box apply NAME [--everything]",
        .about = "Write the changes in the :overlay mounts to the host's folders, and list them.",
        .flags = flags,
        .max_operands = 1,
    };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    asb_error err;
    int r = parse_and_attach(&cli, argc, argv, &sandbox, &err);
    if (r == 0)
        r = asb_changes_apply(sandbox, everything ? ASB_APPLY_EVERYTHING : 0, stdout, &err);
    return asb_cli_exit(r, &err);
}

static int box_snapshot(int argc, char **argv)
{
    bool force = false;
    const asb_flag flags[] = {
        { "force", ASB_FLAG_SWITCH, &force, NULL, "Replace a snapshot of that name" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box snapshot NAME SNAPSHOT [--force]",
        .about = "Keep a named sandbox's files, for --snapshot to start from.",
        .flags = flags,
        .max_operands = 2,
    };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    asb_error err;
    int r = parse_and_attach(&cli, argc, argv, &sandbox, &err);
    if (r == 0)
        r = asb_sandbox_snapshot(sandbox, cli.operands.items[1], force ? ASB_SNAPSHOT_REPLACE : 0,
                                 &err);
    return asb_cli_exit(r, &err);
}

static int box_close(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "box close NAME",
        .about = "End a named sandbox, and wait until nothing of it is left.",
        .max_operands = 1,
    };
    asb_error err;
    int r = parse(&cli, argc, argv, &err);
    if (r != 0)
        return asb_cli_exit(r, &err);
    const asb_holder holder = asb_holder_named(cli.operands.items[0]);
    return asb_cli_exit(asb_holder_close(&holder, &err), &err);
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} verbs[] = {
    { "open", box_open, "Open a sandbox under a name" },
    { "exec", box_exec, "Run a command in it" },
    { "cp", box_cp, "Copy a file or a folder in or out" },
    { "list", box_list, "List those that are open" },
    { "diff", box_diff, "Print the changes in its :overlay mount" },
    { "apply", box_apply, "Write those changes to the host" },
    { "snapshot", box_snapshot, "Keep its files as a snapshot" },
    { "close", box_close, "End it" },
};

static void print_help(FILE *to)
{
    fputs("Usage: agent-sandbox box COMMAND [NAME] [flags]\n\n"
          "Keep a sandbox open under a name, and drive it from a script.\n\nCommands:\n",
          to);
    for (size_t i = 0; i < ASB_COUNT(verbs); i++)
        fprintf(to, "  %-10s%s\n", verbs[i].name, verbs[i].summary);
    fputs("\nFlags:\n  --help    Show this text, or after a command, that command's flags\n", to);
}

int asb_cmd_box(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return 2;
    }
    if (asb_streq(argv[1], "--help") || asb_streq(argv[1], "-h")) {
        print_help(stdout);
        return 0;
    }
    for (size_t i = 0; i < ASB_COUNT(verbs); i++) {
        if (!asb_streq(verbs[i].name, argv[1]))
            continue;
        char whole[32]; /* for hints that name its --help */
        snprintf(whole, sizeof whole, "box %s", verbs[i].name);
        argv[1] = whole;
        return verbs[i].run(argc - 1, argv + 1);
    }
    asb_error err;
    return asb_cli_exit(asb_usage(&err, "'agent-sandbox box --help' lists the commands",
                                  "unknown command 'box %s'", argv[1]),
                        &err);
}
