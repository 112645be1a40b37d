/* `agent-sandbox cleanup`: asks each back end to remove what killed runs left behind. */
#include <stdio.h>

#include "backend/backend.h"
#include "base/text.h"
#include "front/cli/cli.h"
#include "measure/chaos/scratch.h"
#include "sandbox/named/place.h"

static void print_removed(void *userdata, const char *what)
{
    char safe[1024];
    (void)userdata;
    printf("removed %s\n", asb_escape(safe, sizeof safe, what, strlen(what)));
}

/* The flags are checked as the settings of the same names are. */
static int check_flags(const char *session, const char *backend, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = asb_policy_new(NULL, &policy, err);
    if (r == 0 && session)
        r = asb_policy_set(policy, "session", session, err);
    if (r == 0 && backend)
        r = asb_policy_set(policy, "backend", backend, err);
    return r;
}

int asb_cmd_cleanup(int argc, char **argv)
{
    asb_sweep sweep = { .removed = print_removed };
    const char *only = NULL;
    const asb_flag flags[] = {
        { "session", ASB_FLAG_TEXT, &sweep.session, "NAME", "Remove what carries this label" },
        { "backend", ASB_FLAG_TEXT, &only, "NAME", "Ask this back end only" },
        { 0 },
    };
    ASB_AUTO_CLI asb_cli cli = {
        .usage = "cleanup [--session NAME] [--backend NAME]",
        .about = "Remove the cgroups, folders, containers and Pods of runs whose owner has gone.",
        .flags = flags,
    };
    asb_error err;
    int r = asb_cli_parse(&cli, argc, argv, &err);
    if (r == 0)
        r = check_flags(sweep.session, only, &err);
    if (r != 0)
        return asb_cli_exit(r, &err);

    int removed = 0;
    if (!sweep.session && !only) {
        removed += asb_place_sweep(&sweep);
        removed += chaos_scratch_sweep(&sweep);
    }
    const bool named = only && !asb_streq(only, "auto");
    bool failed = false, skipped = false;
    const asb_backend *backend;
    for (size_t i = 0; (backend = asb_backend_at(i)); i++) {
        if (!backend->cleanup || (named && !asb_streq(only, backend->name)))
            continue;
        r = backend->cleanup(&sweep, &err);
        /* Many hosts have an engine's client and no engine, so that alone is no failure. */
        if (r == -ENOTCONN && !named) {
            asb_cli_say(NULL, "%s was not searched: %s", backend->name, err.message);
            skipped = true;
            continue;
        }
        if (r < 0)
            asb_cli_error(&err);
        failed |= r < 0;
        removed += ASB_MAX(r, 0);
    }
    if (removed == 0 && !failed)
        puts(skipped ? "nothing to remove from the rest" : "nothing to remove");
    return failed;
}
