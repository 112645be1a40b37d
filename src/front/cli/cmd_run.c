/* `agent-sandbox run`: one job from flags, its output as it comes, and how it ended. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/policy/reach.h"
#include "core/policy/value.h"
#include "front/cli/cli.h"
#include "front/cli/console.h"
#include "front/cli/terminal.h"
#include "provision/snapshots/snapshot.h"
#include "sandbox/language/language.h"
#include "sandbox/result.h"
#include "sandbox/save.h"

#define CODE_MAX (256 * ASB_MIB)

typedef struct {
    const char *code, *file, *language, *input, *cwd, *out_dir, *save;
    asb_strv files_in, files_out;
    bool interactive, tty, json, quiet, force;
} options;

static void options_free(options *o)
{
    asb_strv_free(&o->files_in);
    asb_strv_free(&o->files_out);
}

static bool is_dash(const char *value)
{
    return value && asb_streq(value, "-");
}

static int set_script(asb_job *job, const asb_policy *policy, const options *o, asb_error *err)
{
    ASB_AUTO_BUF asb_buf code = { 0 };
    int r = is_dash(o->file) ? asb_read_all(STDIN_FILENO, CODE_MAX, &code)
                             : asb_read_file(AT_FDCWD, o->file, CODE_MAX, &code);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot read --file '%s'", o->file);

    ASB_AUTO_LANGUAGES asb_languages table = { 0 };
    r = asb_languages_load(policy, &table, err);
    if (r < 0)
        return r;
    const asb_language *implied = asb_language_of_file(&table, o->file);
    const asb_language *declared = asb_language_of_shebang(&table, asb_buf_str(&code));
    /* Most bash scripts are named .sh. */
    const asb_language *guess =
        declared && (!implied || asb_streq(implied->name, "sh")) ? declared : implied;
    const char *language = o->language || !guess ? o->language : guess->name;
    r = asb_job_set_code(job, language, code.data, code.size, err);

    /* It keeps its name, unless a compiler or an interpreter would take that for something else. */
    const char *name = basename(o->file);
    if (r == 0 && implied && asb_streq(guess->name, job->language) && *name != '-' &&
        !(job->code_name = strdup(name)))
        return asb_no_memory(err);
    return r;
}

static int set_program(asb_job *job, const asb_policy *policy, const options *o, char **command,
                       asb_error *err)
{
    bool has_command = command && *command;
    int sources = (o->code != NULL) + (o->file != NULL) + has_command;
    if (sources == 0)
        return asb_usage(err, "for example: agent-sandbox run --code 'print(2 + 2)'",
                         "nothing to run: give --code TEXT, --file PATH or -- COMMAND");
    if (sources > 1)
        return asb_usage(err, "to pass arguments: --file-in script.py -- python3 script.py ARGS",
                         "give only one of --code, --file and -- COMMAND");
    if (has_command && o->language)
        return asb_usage(err, NULL, "--language goes with --code or --file, not with a command");
    if (has_command)
        return asb_job_set_argv(job, (const char *const *)command, err);
    if (o->code)
        return asb_job_set_code(job, o->language, o->code, strlen(o->code), err);
    return set_script(job, policy, o, err);
}

static bool feeds_stdin(const options *o)
{
    return o->interactive || is_dash(o->input) || (o->tty && !o->input && !is_dash(o->file));
}

static int set_input(asb_job *job, const options *o, asb_error *err)
{
    if (o->input && !is_dash(o->input)) {
        if (o->interactive)
            return asb_usage(err, NULL, "give only one of -i and --stdin TEXT");
        return asb_job_set_stdin(job, o->input, strlen(o->input), err);
    }
    struct stat info;
    if (feeds_stdin(o))
        asb_job_set_stdin_fd(job, STDIN_FILENO);
    else if (!is_dash(o->file) && fstat(STDIN_FILENO, &info) == 0 && S_ISREG(info.st_mode) &&
             lseek(STDIN_FILENO, 0, SEEK_CUR) == 0 && info.st_size > 0)
        asb_cli_say("warning", "standard input is a file, but -i is missing, so the program reads "
                               "an empty input");
    return 0;
}

/* LOCAL[:REL], where either may hold colons: the longest LOCAL that exists wins. */
static int add_file_in(asb_job *job, const char *spec, asb_error *err)
{
    ASB_AUTO_FREE char *local = strdup(spec);
    if (!local)
        return asb_no_memory(err);
    const char *name = NULL;
    char *colon;
    while (access(local, F_OK) < 0 && (colon = strrchr(local, ':'))) {
        *colon = '\0';
        name = spec + (colon - local) + 1;
    }
    return asb_job_add_path(job, local, name, err);
}

static const char *out_folder(const options *o)
{
    return o->out_dir || o->json ? o->out_dir : "sandbox-out";
}

/* Before the run, so that its files are not lost to a folder that cannot take them. */
static int check_out_folder(const char *folder, asb_error *err)
{
    char path[PATH_MAX];
    int r = *folder ? asb_path_format(path, "%s%s/", *folder == '/' ? "" : "./", folder) : -ENOENT;
    for (char *slash; r == 0 && (slash = strrchr(path, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (access(path, W_OK | X_OK) == 0)
            return 0;
        r = errno == ENOENT ? 0 : asb_errno();
    }
    r = asb_usage_errno(err, r < 0 ? r : -ENOENT, "cannot write files to '%s'", folder);
    asb_error_hint(err, "name another folder with --out-dir");
    return r;
}

static int check_links(const asb_policy *policy, const options *o, asb_error *err)
{
    int r =
        o->file && !is_dash(o->file) ? asb_policy_refuse_links(policy, "--file", o->file, err) : 0;
    if (r == 0 && o->files_out.count > 0 && out_folder(o))
        r = asb_policy_refuse_links(policy, "--out-dir", out_folder(o), err);
    return r;
}

static int fill_job(asb_job *job, const asb_policy *policy, const options *o, char **command,
                    asb_error *err)
{
    if (is_dash(o->file) && (o->interactive || is_dash(o->input)))
        return asb_usage(err, "put the code in a file, or pass it with --code",
                         "standard input cannot be both the code and the program's input");
    int r = set_program(job, policy, o, command, err);
    if (r == 0 && o->cwd)
        r = asb_job_set_cwd(job, o->cwd, err);
    for (size_t i = 0; i < o->files_in.count && r == 0; i++)
        r = add_file_in(job, o->files_in.items[i], err);
    for (size_t i = 0; i < o->files_out.count && r == 0; i++)
        r = asb_job_add_file_out(job, o->files_out.items[i], err);
    if (r == 0 && o->files_out.count > 0 && out_folder(o))
        r = check_out_folder(out_folder(o), err);
    return r < 0 ? r : set_input(job, o, err);
}

static int attach_terminal(asb_job *job, const asb_cli *cli, const options *o, asb_error *err)
{
    bool at_keyboard = feeds_stdin(o) && !o->json && isatty(STDIN_FILENO);
    bool has_default_end =
        cli->policy->timeout_ms > 0 && !asb_strv_get_env(&cli->settings, "timeout");
    if (at_keyboard && !o->quiet && has_default_end)
        asb_cli_say(NULL, "this session ends after %s; --timeout makes it longer",
                    asb_format_quantity(ASB_UNIT_MS, cli->policy->timeout_ms).text);
    return asb_terminal_attach(job, cli->policy, at_keyboard, err);
}

static int execute(const asb_cli *cli, const options *o, asb_console *screen, asb_result **ret,
                   asb_error *err)
{
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = check_links(cli->policy, o, err);
    if (r == 0 && (r = asb_job_new(&job, err)) == 0)
        r = fill_job(job, cli->policy, o, cli->command, err);
    if (r < 0)
        return r;
    if (o->force && !o->save)
        return asb_usage(err, NULL, "--force goes with --save");
    if (o->json && cli->policy->output_bytes == 0)
        return asb_usage(err, "give a size, or leave out --json",
                         "--json keeps the output, so --output-limit cannot be none");
    job->stream_capped = true;
    screen->limit_bytes = cli->policy->output_bytes;

    r = asb_console_attach(screen, job, err);
    if (r == 0 && o->tty)
        r = attach_terminal(job, cli, o, err);
    if (r == 0 && o->save)
        r = asb_run_and_save(cli->policy, job, o->save, o->force ? ASB_SNAPSHOT_REPLACE : 0, ret,
                             err);
    else if (r == 0)
        r = asb_run(cli->policy, job, ret, err);
    asb_terminal_restore();
    return r;
}

static int save_files(const asb_result *result, const asb_policy *policy, const options *o,
                      asb_error *err)
{
    bool any = result->folder_count > 0;
    for (size_t i = 0; i < result->file_count; i++)
        any |= !result->files[i].missing;
    if (!any || !out_folder(o))
        return 0;
    return asb_result_save_under(result, policy, out_folder(o), err);
}

static int run(const asb_cli *cli, const options *o, int r, asb_error *err)
{
    asb_console screen = { .json = o->json, .quiet = o->quiet };
    ASB_AUTO_RESULT asb_result *result = NULL;
    if (r == 0 && o->tty && !o->json)
        cli->policy->output_bytes = 0; /* a terminal gets everything, so nothing is cut */
    if (r == 0)
        r = execute(cli, o, &screen, &result, err);
    if (r == 0)
        r = save_files(result, cli->policy, o, err);
    return asb_console_conclude(&screen, cli->policy, &result, r, err);
}

int asb_cmd_run(int argc, char **argv)
{
    ASB_AUTO(options_free) options o = { 0 };
    /* clang-format off */
    const asb_flag flags[] = {
        { "code", ASB_FLAG_TEXT, &o.code, "TEXT", "Run this source code" },
        { "file", ASB_FLAG_TEXT, &o.file, "PATH|-", "Run this source file, or standard input" },
        { "language", ASB_FLAG_TEXT, &o.language, "NAME",
          "Such as python, node, cpp, java, go or rust; else by extension" },
        { "stdin", ASB_FLAG_TEXT, &o.input, "TEXT|-", "The program's input; empty unless given" },
        { "i", ASB_FLAG_SWITCH, &o.interactive, NULL, "Pass standard input on, as --stdin - does" },
        { "tty", ASB_FLAG_SWITCH, &o.tty, NULL, "Run on a terminal of its own, and pass keys on" },
        { "cwd", ASB_FLAG_TEXT, &o.cwd, "REL", "Start in this folder of the working directory" },
        { "file-in", ASB_FLAG_LIST, &o.files_in, "LOCAL[:REL]",
          "Copy in a file or folder (repeatable)" },
        { "file-out", ASB_FLAG_LIST, &o.files_out, "REL|GLOB",
          "Bring back a file, folder or glob (repeatable)" },
        { "out-dir", ASB_FLAG_TEXT, &o.out_dir, "DIR",
          "Where those go; without --json, ./sandbox-out" },
        { "save", ASB_FLAG_TEXT, &o.save, "NAME",
          "Keep its files as a snapshot, if the program exits 0" },
        { "force", ASB_FLAG_SWITCH, &o.force, NULL, "Let --save replace a snapshot" },
        { "json", ASB_FLAG_SWITCH, &o.json, NULL, "Print the whole result as JSON" },
        { "quiet", ASB_FLAG_SWITCH, &o.quiet, NULL, "Drop the hints and the last line" },
        { 0 },
    };
    /* clang-format on */
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "run (--code TEXT | --file PATH|- | -- COMMAND...) [flags]",
        .about = "Run a program in a fresh sandbox. Exits with the program's code, 128+N after "
                 "signal N,\n124 after a timeout, and 125 when the fault is not the program's.",
        .flags = flags,
        .takes_command = true,
        .streams = true,
        .profile = "hardened",
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    return r == ASB_CLI_HELPED ? 0 : run(&cli, &o, r, &err);
}
