/* `agent-sandbox export`: prints a profile in the terms of another tool. */
#include "base/io.h"
#include "front/cli/cli.h"
#include "front/export/export.h"

static int print_export(const asb_cli *cli, asb_error *err)
{
    if (cli->operands.count == 0)
        return asb_usage(err, "name docker, compose, kubernetes or seccomp", "export to what?");

    const char *const *command = (const char *const *)cli->command;
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = asb_export(cli->operands.items[0], cli->policy, command && *command ? command : NULL,
                       &text, err);
    if (r < 0)
        return r;
    r = asb_write_all(STDOUT_FILENO, text.data, text.size);
    return r < 0 ? asb_fail_errno(err, r, "cannot write the export") : 0;
}

int asb_cmd_export(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "export docker|compose|kubernetes|seccomp [flags] [-- ARGV...]",
        .about = "Print a profile as a `docker run` line, a Compose file, a Pod with its "
                 "NetworkPolicy, or a seccomp profile.",
        .max_operands = 1,
        .takes_command = true,
        .profile = "hardened",
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    return asb_cli_exit(r != 0 ? r : print_export(&cli, &err), &err);
}
