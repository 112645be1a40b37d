/* agent-sandbox mcp: an MCP server on standard input and output. */
#include "front/cli/cli.h"
#include "front/mcp/server.h"

static int serve(const asb_policy *policy, asb_error *err)
{
    int r = asb_policy_check(policy, err);
    if (r < 0)
        return r;
    int stop_fd = asb_cli_catch_signals();
    if (stop_fd < 0)
        return asb_fail_errno(err, stop_fd, "cannot catch signals");
    if (isatty(STDIN_FILENO))
        asb_cli_say("note", "waiting for an MCP client's messages on standard input; Ctrl-D ends");
    return asb_mcp_serve(policy, STDIN_FILENO, STDOUT_FILENO, stop_fd, err);
}

int asb_cmd_mcp(int argc, char **argv)
{
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "mcp [flags]",
        .about = "Give a model one sandbox, as an MCP server on standard input and output.\n"
                 "The model cannot loosen the policy that these flags set.",
        .profile = "agent",
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0)
        r = serve(cli.policy, &err);
    asb_cli_reraise();
    return asb_cli_exit(r, &err);
}
