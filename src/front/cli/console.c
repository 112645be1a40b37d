/* Showing one program's output as it comes, and how it ended. */
#include "front/cli/console.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/policy/value.h"
#include "front/cli/cli.h"
#include "provision/failure.h"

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
    asb_console *screen = userdata;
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

static void start_line(asb_console *screen)
{
    if (ASB_TAKE(screen->mid_line, false))
        fputc('\n', stderr);
}

/* At once, and under --quiet too: a program that has gone silent looks hung. */
static void on_drop(void *userdata, asb_stream stream)
{
    asb_console *screen = userdata;
    start_line(screen);
    asb_cli_say("warning",
                "%s has reached %s, so the rest is dropped; --output-limit none shows all",
                stream == ASB_STDERR ? "stderr" : "stdout",
                asb_format_quantity(ASB_UNIT_BYTES, screen->limit_bytes).text);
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

static void print_notes(const asb_result *result, asb_console *screen)
{
    /* A compiler's words, or why the command could not start, were never streamed. */
    if (!screen->json && !screen->wrote_stderr)
        on_output(screen, ASB_STDERR, result->errors.data, result->errors.size);
    for (size_t i = 0; i < result->file_count && !screen->json; i++) {
        if (!result->files[i].missing)
            continue;
        start_line(screen);
        asb_cli_say("warning", "no file '%s': %s", result->files[i].name, result->files[i].missing);
    }
    bool chatty = !screen->quiet && !screen->json;
    if (!chatty && !result->error)
        return;

    start_line(screen);
    if (result->error)
        asb_cli_say("error", "%s", result->error);
    for (size_t i = 0; i < result->hints.count; i++)
        asb_cli_say("hint", "%s", result->hints.items[i]);
    if (chatty && result->backend && !screen->no_last_line)
        print_last_line(result);
}

static int report(const asb_result *result, asb_console *screen)
{
    print_notes(result, screen);
    if (!screen->json)
        return result->exit_code;
    ASB_AUTO_FREE char *line = asb_result_to_json(result);
    if (line && puts(line) >= 0 && fflush(stdout) == 0)
        return result->exit_code;
    asb_cli_say("error", "cannot write the result: %s", strerror(errno));
    return ASB_EXIT_NOT_THE_PROGRAM;
}

static bool streams_are_joined(void)
{
    struct stat out;
    struct stat errors;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}

int asb_console_attach(asb_console *screen, asb_job *job, asb_error *err)
{
    screen->one_screen = streams_are_joined();
    if (!screen->json)
        asb_job_on_output(job, on_output, screen);
    job->on_drop = on_drop;
    job->cancel_fd = asb_cli_catch_signals();
    if (job->cancel_fd < 0)
        return asb_fail_errno(err, job->cancel_fd, "cannot watch for Ctrl-C");
    return 0;
}

int asb_console_conclude(asb_console *screen, const asb_policy *policy, asb_result **outcome, int r,
                         asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = ASB_TAKE(*outcome, NULL);

    /* A reader that went away ends us quietly, like any filter; a full disk is an error. */
    bool unwritable = screen->failure < 0 && screen->failure != -EPIPE;
    if (unwritable)
        r = asb_fail_errno(err, screen->failure, "cannot write the program's output");
    int interruption = unwritable ? 0 : asb_cli_interrupted();
    if (interruption && !screen->json)
        asb_cli_reraise();

    if (!result)
        result = asb_result_of_failure(policy, NULL, err);
    else if (r < 0)
        asb_result_set_error(result, err);
    if (!result) {
        asb_cli_error(err);
        return ASB_EXIT_NOT_THE_PROGRAM;
    }
    if (interruption && r < 0)
        result->exit_code = 128 + interruption;
    int status = report(result, screen);
    if (interruption)
        asb_cli_reraise();
    return status;
}
