/* `agent-sandbox shell`: a person, an agent or a server at work in the current folder. */
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/path.h"
#include "front/cli/cli.h"
#include "front/cli/console.h"
#include "front/cli/review.h"
#include "front/cli/terminal.h"
#include "provision/project/project.h"
#include "provision/provision.h"

/* Long enough for a sandbox to end once its caller has been killed. */
enum { TEARDOWN_MS = 1000 };
/* How long a signal may go unnoticed under --review. */
enum { SLICE_MS = 200 };

typedef struct {
    bool review, force;
    char folder[PATH_MAX];
    asb_console console;
} options;

static bool holds(const char *folder, const char *home)
{
    char real[PATH_MAX];
    return home && realpath(home, real) && asb_path_within(real, folder);
}

static bool is_a_home(const char *folder)
{
    const struct passwd *account = getpwuid(geteuid());
    const char *user = asb_path_within(folder, "/home");
    return holds(folder, getenv("HOME")) || (account && holds(folder, account->pw_dir)) ||
           asb_streq(folder, "/root") || (user && !strchr(user, '/'));
}

static int choose_folder(options *o, asb_error *err)
{
    if (!getcwd(o->folder, sizeof o->folder))
        return asb_fail_errno(err, -errno, "cannot find the current folder");
    if (asb_streq(o->folder, "/"))
        return asb_usage(err, "start it in a project's folder",
                         "the current folder is /, and sharing it would share the whole host");
    if (is_a_home(o->folder) && !o->force)
        return asb_usage(err, "start it in a project's folder, or add --force if you mean it",
                         "'%s' is or holds a home folder, whose keys the program could read",
                         o->folder);
    return 0;
}

static int check_backend(const asb_policy *policy, asb_error *err)
{
    const asb_backend *backend;
    int r = asb_provision_choose(policy, &backend, err);
    if (r < 0)
        return r;
    if (!asb_backend_has(backend, ASB_BACKEND_TAKES_MOUNTS) ||
        asb_backend_has(backend, ASB_BACKEND_HOST_PATHS | ASB_BACKEND_NO_WALLS))
        return asb_usage(err, "use the native back end",
                         "the %s back end cannot share a folder with parts of it read-only",
                         backend->name);
    return 0;
}

static void lift_limits(const asb_cli *cli)
{
    if (!asb_strv_get_env(&cli->settings, "timeout"))
        cli->policy->timeout_ms = 0;
    if (!asb_strv_get_env(&cli->settings, "cpu-time"))
        cli->policy->cpu_time_ms = 0;
    if (!asb_strv_get_env(&cli->settings, "output-limit"))
        cli->policy->output_bytes = 0;
}

/* Not through the settings' text, in which a colon or a space in the path would mean something. */
static int furnish_policy(const asb_cli *cli, options *o, asb_project *project, asb_error *err)
{
    asb_policy *policy = cli->policy;

    int r = choose_folder(o, err);
    if (r == 0)
        r = check_backend(policy, err);
    if (r < 0)
        return r;
    lift_limits(cli);
    free(ASB_TAKE(policy->workdir, strdup(o->folder)));
    if (!policy->workdir)
        return asb_no_memory(err);
    if (o->review)
        r = asb_policy_add_mount(policy, &(asb_mount){ o->folder, o->folder, .overlay = true },
                                 err);
    else
        r = asb_project_share(project, policy, o->folder, o->folder, err);
    if (r < 0)
        return r;
    return asb_project_attach_home(policy, o->folder, err);
}

static int fill_job(asb_job *job, const asb_cli *cli, options *o, asb_error *err)
{
    static const char *const usual[] = { "sh", "-c",
                                         "command -v bash >/dev/null && exec bash; exec sh", NULL };
    const bool has_command = cli->command && *cli->command;

    int r = asb_job_set_argv(job, has_command ? (const char *const *)cli->command : usual, err);
    if (r == 0)
        r = asb_console_attach(&o->console, job, err);
    if (r < 0)
        return r;
    asb_job_set_stdin_fd(job, STDIN_FILENO);
    job->stream_capped = true;
    o->console.limit_bytes = cli->policy->output_bytes;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return 0;
    if (!has_command && !o->console.quiet)
        asb_cli_say(NULL, "sandboxed in '%s'; %s", o->folder,
                    o->review ? "you review the changes at exit" : "changes are written at once");
    return asb_terminal_attach(job, cli->policy, true, err);
}

/* A signal, as from a terminal that is closed, ends the command and spares its files. */
static int run_sparing_files(asb_sandbox *sandbox, const asb_job *job, asb_result **ret,
                             asb_error *err)
{
    ASB_AUTO_PROCESS asb_process *process = NULL;
    asb_job uncancellable = *job;

    uncancellable.cancel_fd = -1;
    int r = asb_sandbox_bind(sandbox, &uncancellable, err);
    if (r == 0)
        r = asb_sandbox_start(sandbox, &uncancellable, &process, err);
    if (r < 0)
        return r;
    while (!asb_process_poll(process, SLICE_MS))
        if (asb_cli_interrupted())
            asb_process_signal(process, SIGKILL, NULL);
    return asb_process_wait(process, -1, ret, err);
}

/* A one-shot sandbox ends every process with its command, so what is applied is what was shown. */
static int run_and_review(const asb_policy *policy, const asb_job *job, options *o,
                          asb_result **ret, asb_error *err)
{
    const asb_open_options how = { .one_shot = true, .cancel_fd = job->cancel_fd };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;

    int r = asb_provision_open(policy, NULL, &how, &sandbox, err);
    if (r == 0)
        r = run_sparing_files(sandbox, job, ret, err);
    asb_terminal_restore();
    if (r < 0)
        return r;
    if (ASB_TAKE(o->console.mid_line, false))
        fputc('\n', stderr);
    if (!asb_sandbox_alive(sandbox)) {
        asb_cli_say("warning", "the sandbox has ended, and its changes are lost");
        return 0;
    }
    /* It waits for as long as the reviewer takes. */
    r = asb_sandbox_set_lifetime(sandbox, 30 * 24 * 3600, err);
    if (r < 0)
        return r;
    return asb_review_with_user(sandbox, o->folder, err);
}

/* Settles the project if we are killed first, as a client may do to its server. */
static _Noreturn void stand_by(asb_project *project, const asb_policy *policy, int parent_fd)
{
    char word;

    setsid();
    signal(SIGPIPE, SIG_IGN);
    const int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null_fd, STDIN_FILENO);
    dup2(null_fd, STDOUT_FILENO);
    if (TEMP_FAILURE_RETRY(read(parent_fd, &word, 1)) != 1) {
        poll(NULL, 0, TEARDOWN_MS);
        asb_project_settle(project, policy, NULL);
    }
    _exit(0);
}

static int run_and_settle(const asb_policy *policy, const asb_job *job, asb_project *project,
                          asb_result **ret, asb_error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_fail_errno(err, -errno, "cannot create a socket");
    ASB_AUTO_CLOSE int our_fd = pair[0];
    ASB_AUTO_CLOSE int standby_fd = pair[1];
    const pid_t pid = fork();
    if (pid < 0)
        return asb_fail_errno(err, -errno, "cannot start a process");
    if (pid == 0) {
        asb_closep(&our_fd);
        stand_by(project, policy, standby_fd);
    }

    int r = asb_run(policy, job, ret, err);
    asb_terminal_restore();
    asb_error unsettled;
    const int settled = asb_project_settle(project, policy, &unsettled);
    send(our_fd, "", 1, MSG_NOSIGNAL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (settled < 0 && r < 0)
        asb_cli_error(&unsettled);
    else if (settled < 0)
        r = asb_error_copy(err, &unsettled);
    return r;
}

static int execute(const asb_cli *cli, options *o, asb_result **ret, asb_error *err)
{
    ASB_AUTO_PROJECT asb_project project = { 0 };
    ASB_AUTO_JOB asb_job *job = NULL;

    int r = furnish_policy(cli, o, &project, err);
    if (r == 0)
        r = asb_job_new(&job, err);
    if (r == 0)
        r = fill_job(job, cli, o, err);
    if (r == 0 && o->review)
        r = run_and_review(cli->policy, job, o, ret, err);
    else if (r == 0)
        r = run_and_settle(cli->policy, job, &project, ret, err);
    asb_terminal_restore();
    return r;
}

int asb_cmd_shell(int argc, char **argv)
{
    options o = { .console.no_last_line = true };
    /* clang-format off */
    const asb_flag flags[] = {
        { "review", ASB_FLAG_SWITCH, &o.review, NULL,
          "Hold the changes back, show them at exit, and ask" },
        { "force", ASB_FLAG_SWITCH, &o.force, NULL, "Share the current folder even if it is a home" },
        { "quiet", ASB_FLAG_SWITCH, &o.console.quiet, NULL, "Drop the greeting and the hints" },
        { 0 },
    };
    /* clang-format on */
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "shell [--review] [flags] [-- COMMAND...]",
        .about = "Run a shell, an agent or an MCP server in a sandbox that shares the current "
                 "folder,\nwith a home that lasts and no limit on time or output. Exits as `run` "
                 "does.",
        .flags = flags,
        .takes_command = true,
        .streams = true,
        .profile = "coding",
    };
    ASB_AUTO_RESULT asb_result *result = NULL;
    asb_error err;

    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == ASB_CLI_HELPED)
        return 0;
    if (r == 0)
        r = execute(&cli, &o, &result, &err);
    return asb_console_conclude(&o.console, cli.policy, &result, r, &err);
}
