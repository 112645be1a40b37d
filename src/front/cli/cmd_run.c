/* `agent-sandbox run`: one job from flags, its output as it comes, and how it ended. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/policy/reach.h"
#include "core/policy/value.h"
#include "front/cli/cli.h"
#include "front/cli/terminal.h"
#include "provision/failure.h"
#include "provision/snapshots/snapshot.h"
#include "sandbox/language/language.h"
#include "sandbox/result.h"
#include "sandbox/save.h"

#define EXIT_NOT_THE_PROGRAM 125
#define CODE_MAX (256 * ASB_MIB)

typedef struct {
    const char *code, *file, *language, *input, *cwd, *out_dir, *save;
    asb_strv files_in, files_out;
    bool interactive, tty, json, quiet, force;
} options;

/* What has gone to the caller's streams. */
typedef struct {
    bool one_screen; /* both go to one place, so they share a line */
    bool mid_line, wrote_stderr;
    uint64_t limit_bytes;
    int failure;
} console;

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

/* Unlike asb_write_all() it gives up on Ctrl-C, which must work while the reader is stuck. */
static int write_stream(int fd, const char *data, size_t size)
{
    while (size > 0 && !asb_cli_interrupted()) {
        ssize_t written = write(fd, data, size);
        if (written >= 0) {
            data += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return asb_errno();
        }
    }
    return 0;
}

static void on_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    console *screen = userdata;
    if (size == 0)
        return;
    if (stream == ASB_STDERR || screen->one_screen)
        screen->mid_line = ((const char *)data)[size - 1] != '\n';
    screen->wrote_stderr |= stream == ASB_STDERR;

    int r = write_stream(stream == ASB_STDERR ? STDERR_FILENO : STDOUT_FILENO, data, size);
    if (r < 0) {
        screen->failure = r;
        asb_cli_interrupt(SIGPIPE);
    }
}

static void start_line(console *screen)
{
    if (ASB_TAKE(screen->mid_line, false))
        fputc('\n', stderr);
}

/* At once, and under --quiet too: a program that has gone silent looks hung. */
static void on_drop(void *userdata, asb_stream stream)
{
    console *screen = userdata;
    start_line(screen);
    asb_cli_say("warning",
                "%s has reached %s, so the rest is dropped; --output-limit none shows all",
                stream == ASB_STDERR ? "stderr" : "stdout",
                asb_format_quantity(ASB_UNIT_BYTES, screen->limit_bytes).text);
}

static int attach_terminal(asb_job *job, const asb_cli *cli, const options *o, asb_error *err)
{
    bool at_keyboard = feeds_stdin(o) && !o->json && isatty(STDIN_FILENO);
    bool has_default_end =
        cli->policy->timeout_ms > 0 && !asb_strv_get_env(&cli->settings, "timeout");
    if (at_keyboard && !o->quiet && has_default_end)
        asb_cli_say(NULL, "this session ends after %s; --timeout makes it longer",
                    asb_format_quantity(ASB_UNIT_MS, cli->policy->timeout_ms).text);
    const char *kind = getenv("TERM");
    int r = 0;
    if (!asb_strv_get_env(&cli->policy->env, "TERM"))
        r = asb_job_set_env(job, "TERM", kind ? kind : "xterm", err);
    return r < 0 ? r : asb_terminal_attach(job, at_keyboard, err);
}

static int execute(const asb_cli *cli, const options *o, console *screen, asb_result **ret,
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
    if (!o->json)
        asb_job_on_output(job, on_output, screen);
    job->stream_capped = true;
    cli->policy->exits_after_run = true;
    job->on_drop = on_drop;
    screen->limit_bytes = cli->policy->output_bytes;
    job->cancel_fd = asb_cli_catch_signals();
    if (job->cancel_fd < 0)
        return asb_fail_errno(err, job->cancel_fd, "cannot watch for Ctrl-C");

    r = o->tty ? attach_terminal(job, cli, o, err) : 0;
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

static void print_last_line(const asb_result *result)
{
    static const char *const labels[ASB_STATUS_ERROR + 1] = {
        [ASB_STATUS_SIGNALED] = " SIGNALED",
        [ASB_STATUS_TIMED_OUT] = " TIMED_OUT",
        [ASB_STATUS_OUT_OF_MEMORY] = " OUT_OF_MEMORY",
        [ASB_STATUS_COMPILE_ERROR] = " COMPILE_ERROR",
        [ASB_STATUS_ERROR] = " ERROR",
    };
    const char *label = labels[result->status];
    fprintf(stderr, "[%s/%s] exit=%d %.2fs%s%s\n", result->backend, result->profile,
            result->exit_code, (double)result->duration_ns / 1e9, label ? label : "",
            result->output_truncated ? " OUTPUT_TRUNCATED" : "");
}

static void print_notes(const asb_result *result, const options *o, console *screen)
{
    /* A compiler's words, or why the command could not start, were never streamed. */
    if (!o->json && !screen->wrote_stderr)
        on_output(screen, ASB_STDERR, result->errors.data, result->errors.size);
    for (size_t i = 0; i < result->file_count && !o->json; i++) {
        if (!result->files[i].missing)
            continue;
        start_line(screen);
        asb_cli_say("warning", "no file '%s': %s", result->files[i].name, result->files[i].missing);
    }
    bool chatty = !o->quiet && !o->json;
    if (!chatty && !result->error)
        return;

    start_line(screen);
    if (result->error)
        asb_cli_say("error", "%s", result->error);
    for (size_t i = 0; i < result->hints.count; i++)
        asb_cli_say("hint", "%s", result->hints.items[i]);
    if (chatty && result->backend)
        print_last_line(result);
}

static int report(const asb_result *result, const options *o, console *screen)
{
    print_notes(result, o, screen);
    if (!o->json)
        return result->exit_code;
    ASB_AUTO_FREE char *line = asb_result_to_json(result);
    if (line && puts(line) >= 0 && fflush(stdout) == 0)
        return result->exit_code;
    asb_cli_say("error", "cannot write the result: %s", strerror(errno));
    return EXIT_NOT_THE_PROGRAM;
}

static bool streams_are_joined(void)
{
    struct stat out;
    struct stat errors;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}

static int run(const asb_cli *cli, const options *o, int r, asb_error *err)
{
    console screen = { .one_screen = streams_are_joined() };
    ASB_AUTO_RESULT asb_result *result = NULL;
    if (r == 0 && o->tty && !o->json)
        cli->policy->output_bytes = 0; /* a terminal gets everything, so nothing is cut */
    if (r == 0)
        r = execute(cli, o, &screen, &result, err);
    if (r == 0)
        r = save_files(result, cli->policy, o, err);

    /* A reader that went away ends us quietly, like any filter; a full disk is an error. */
    bool unwritable = screen.failure < 0 && screen.failure != -EPIPE;
    if (unwritable)
        r = asb_fail_errno(err, screen.failure, "cannot write the program's output");
    int interruption = unwritable ? 0 : asb_cli_interrupted();
    if (interruption && !o->json)
        asb_cli_reraise();

    if (!result)
        result = asb_result_of_failure(cli->policy, NULL, err);
    else if (r < 0)
        asb_result_set_error(result, err);
    if (!result) {
        asb_cli_error(err);
        return EXIT_NOT_THE_PROGRAM;
    }
    if (interruption && r < 0)
        result->exit_code = 128 + interruption;
    int status = report(result, o, &screen);
    if (interruption)
        asb_cli_reraise();
    return status;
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
