/* The command line's messages on stderr. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <termios.h>

#include "base/text.h"
#include "front/cli/cli.h"

/* Under --tty the terminal is raw, and a newline alone would not return to the margin. */
static const char *line_end(void)
{
    struct termios mode;
    return tcgetattr(STDERR_FILENO, &mode) == 0 && !(mode.c_oflag & OPOST) ? "\r\n" : "\n";
}

void asb_cli_say(const char *label, const char *format, ...)
{
    char raw[1024];
    char safe[2 * sizeof raw];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    fprintf(stderr, "agent-sandbox: %s%s%s%s", label ? label : "", label ? ": " : "",
            asb_escape(safe, sizeof safe, raw, strlen(raw)), line_end());
}

void asb_cli_error(const asb_error *err)
{
    asb_cli_say("error", "%s", err->message);
    if (*err->hint)
        asb_cli_say("hint", "%s", err->hint);
}

int asb_cli_exit(int r, const asb_error *err)
{
    if (r >= 0)
        return 0;
    asb_cli_error(err);
    return err->kind == ASB_ERROR_USAGE ? 2 : 1;
}

void asb_cli_notice(void *userdata, const char *text)
{
    enum { REMEMBERED = 64 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static asb_strv said;
    (void)userdata;

    pthread_mutex_lock(&lock);
    if (!asb_strv_contains(&said, text)) {
        asb_cli_say(NULL, "%s", text);
        if (said.count < REMEMBERED)
            asb_strv_add(&said, text);
    }
    pthread_mutex_unlock(&lock);
}
