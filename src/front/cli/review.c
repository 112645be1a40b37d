/* The question at the end of `shell --review`. */
#include "front/cli/review.h"

#include <ctype.h>
#include <fcntl.h>
#include <termios.h>

#include "base/text.h"
#include "front/cli/changes.h"
#include "front/cli/cli.h"

typedef enum { YES, NO, DIFF, UNCLEAR, NOBODY } answer;

static answer ask(int terminal_fd)
{
    char line[256];

    if (asb_cli_interrupted())
        return NOBODY;
    /* Neither keys that were meant for the program, nor the terminal's replies to it, may answer.
     */
    tcflush(terminal_fd, TCIFLUSH);
    dprintf(terminal_fd, "Apply these changes? [y]es, [n]o, [d]iff: ");
    const ssize_t got = read(terminal_fd, line, sizeof line - 1);
    if (got <= 0)
        return NOBODY;
    line[got] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    if (strcasecmp(line, "y") == 0 || strcasecmp(line, "yes") == 0)
        return YES;
    if (strcasecmp(line, "n") == 0 || strcasecmp(line, "no") == 0)
        return NO;
    return tolower((unsigned char)*line) == 'd' ? DIFF : UNCLEAR;
}

static answer converse(asb_sandbox *sandbox, const char *mount)
{
    ASB_AUTO_CLOSE int terminal_fd = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal_fd < 0 && isatty(STDIN_FILENO))
        terminal_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (terminal_fd < 0)
        return NOBODY;
    for (;;) {
        asb_error err;
        const answer given = ask(terminal_fd);
        if (given == DIFF && asb_changes_print_diff(sandbox, mount, stderr, &err) < 0)
            asb_cli_error(&err);
        if (given != DIFF && given != UNCLEAR)
            return given;
    }
}

static int keep(asb_sandbox *sandbox, asb_error *err)
{
    char name[] = "review-00000000";

    int r = asb_random_hex(name + strlen("review-"), sizeof name - strlen("review-"));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name a snapshot");
    r = asb_sandbox_snapshot(sandbox, name, 0, err);
    if (r == 0)
        asb_cli_say("warning",
                    "the changes were not applied; `agent-sandbox shell --review --snapshot %s` "
                    "goes on from them",
                    name);
    return r;
}

/* After another failure, which is the one that is returned. */
static void keep_or_say(asb_sandbox *sandbox)
{
    asb_error err;
    if (keep(sandbox, &err) < 0)
        asb_cli_say("error", "the changes that were not applied are lost: %s", err.message);
}

int asb_review_with_user(asb_sandbox *sandbox, const char *mount, asb_error *err)
{
    asb_change *changes;
    size_t count;

    int r = asb_sandbox_changes(sandbox, &changes, &count, err);
    if (r < 0) {
        keep_or_say(sandbox);
        return r;
    }
    /* The program may have left the terminal writing invisibly. */
    if (isatty(STDERR_FILENO))
        fputs("\033[m\033(B\017", stderr);
    asb_cli_say(NULL, "%zu change%s", count, count == 1 ? "" : "s");
    asb_changes_print(stderr, changes, count);
    asb_changes_free(changes, count);
    if (count == 0)
        return 0;

    const answer given = converse(sandbox, mount);
    if (given == NOBODY)
        return keep(sandbox, err);
    if (given == YES)
        r = asb_changes_apply(sandbox, 0, NULL, err);
    if (r < 0)
        keep_or_say(sandbox);
    else
        asb_cli_say(NULL, given == YES ? "applied" : "discarded");
    return r;
}
