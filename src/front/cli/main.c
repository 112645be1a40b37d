/* The command line's entry point: picks the command. */
#include <fcntl.h>
#include <stdio.h>

#include "core/plan/cgroup.h"
#include "core/policy/value.h"
#include "front/cli/cli.h"

typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
    bool opens_sandboxes;
    const char *summary;
} command;

static const command commands[] = {
    { "run", asb_cmd_run, true, "Run code or a command in a sandbox" },
    { "shell", asb_cmd_shell, true, "Work in a sandbox that shares the current folder" },
    { "box", asb_cmd_box, true, "Keep a sandbox open under a name, and run commands in it" },
    { "batch", asb_cmd_batch, true, "Run a file of jobs, each in a clean sandbox" },
    { "grade", asb_cmd_grade, true, "Score a model's samples on a benchmark, as pass@k" },
    { "serve", asb_cmd_serve, true, "Offer sandboxes over HTTP, with a web page" },
    { "mcp", asb_cmd_mcp, true, "Offer a sandbox to a model as an MCP server" },
    { "image", asb_cmd_image, true, "Pull, list and remove images and snapshots" },
    { "demo", asb_cmd_demo, true, "Show a program and five attacks under each profile" },
    { "chaos", asb_cmd_chaos, true, "Measure which attacks a sandbox stops" },
    { "latency", asb_cmd_latency, true, "Measure how long a sandbox takes to start" },
    { "profiles", asb_cmd_profiles, true,
      "List each profile's limits and what enforces them here" },
    { "doctor", asb_cmd_doctor, true, "Check this host and name the fix for what it lacks" },
    { "export", asb_cmd_export, false,
      "Print a profile for Docker, Compose, Kubernetes or seccomp" },
    { "cleanup", asb_cmd_cleanup, false, "Remove what killed runs left behind" },
};

static void print_help(FILE *to)
{
    fputs("Usage: agent-sandbox COMMAND [flags]\n\n"
          "Run code that nobody has read under a named hardening profile.\n\nCommands:\n",
          to);
    for (size_t i = 0; i < ASB_COUNT(commands); i++)
        fprintf(to, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nTry: agent-sandbox run --code 'print(2 + 2)'\n"
          "'agent-sandbox COMMAND --help' lists a command's flags.\n",
          to);
}

static int dispatch(int argc, char **argv)
{
    asb_nearest search = { argv[0] };
    for (const command *known = commands; known < commands + ASB_COUNT(commands); known++) {
        asb_nearest_offer(&search, known->name);
        if (!asb_streq(known->name, argv[0]))
            continue;
        /* On cgroup v2 this frees the caller's cgroup to hold the sandboxes' own. */
        if (known->opens_sandboxes) {
            asb_cgroup_step_aside();
            atexit(asb_cgroup_step_back);
        }
        return known->run(argc, argv);
    }

    asb_error err;
    int r = asb_usage(&err, "'agent-sandbox --help' lists the commands", "unknown command '%s'",
                      argv[0]);
    if (asb_nearest_is_close(&search))
        asb_error_hint(&err, "did you mean '%s'?", search.best);
    return asb_cli_exit(r, &err);
}

/* Otherwise the first descriptor that we open would be taken for a standard stream. */
static void open_closed_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) /* NOLINT: to be inherited */
            _exit(125);
}

int main(int argc, char **argv)
{
    open_closed_streams();
    if (argc < 2) {
        print_help(stderr);
        return 2;
    }

    int status = 0;
    bool help =
        asb_streq(argv[1], "help") || asb_streq(argv[1], "--help") || asb_streq(argv[1], "-h");
    if (help && argc > 2)
        status = dispatch(2, (char *[]){ argv[2], "--help", NULL });
    else if (help)
        print_help(stdout);
    else if (asb_streq(argv[1], "--version"))
        printf("agent-sandbox %s\n", asb_version());
    else
        status = dispatch(argc - 1, argv + 1);

    if (fflush(stdout) != 0 && status == 0) {
        asb_cli_say("error", "cannot write the output: %s", strerror(errno));
        return 1;
    }
    return status;
}
