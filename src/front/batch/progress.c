/* What a batch tells its operator on standard error: a bar on a terminal, and a summary. */
#include "front/batch/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/buf.h"
#include "base/clock.h"

enum { BAR_WIDTH = 20 };

static double seconds_taken(const asb_progress *progress)
{
    return (double)(asb_now_ns() - progress->start_ns + 1) / (double)ASB_SECOND;
}

static double jobs_a_second(const asb_progress *progress)
{
    return (double)(progress->finished - progress->earlier) / seconds_taken(progress);
}

static void add_statuses(asb_buf *text, const asb_progress *progress)
{
    const char *separator = ": ";
    for (size_t status = 0; status < ASB_COUNT(progress->by_status); status++) {
        if (progress->by_status[status] == 0)
            continue;
        asb_buf_printf(text, "%s%" PRIu64 " %s", separator, progress->by_status[status],
                       asb_status_name((asb_status)status));
        separator = ", ";
    }
}

void asb_progress_add_verdicts(asb_buf *text, const uint64_t by_verdict[ASB_VERDICT_ERROR + 1])
{
    const char *separator = ": ";
    for (asb_verdict verdict = ASB_VERDICT_PASSED; verdict <= ASB_VERDICT_ERROR; verdict++) {
        if (by_verdict[verdict] == 0)
            continue;
        asb_buf_printf(text, "%s%" PRIu64 " %s", separator, by_verdict[verdict],
                       asb_verdict_name(verdict));
        separator = ", ";
    }
}

/* Progress is by bytes, so that no pass over the file has to count its jobs first. */
static void add_bar(asb_buf *text, const asb_progress *progress)
{
    uint64_t done = ASB_MIN(progress->finished_bytes, progress->total_bytes);
    uint64_t filled = done * BAR_WIDTH / progress->total_bytes;
    asb_buf_add_str(text, "[");
    for (uint64_t i = 0; i < BAR_WIDTH; i++)
        asb_buf_add_str(text, i < filled ? "#" : "-");
    asb_buf_printf(text, "] %3" PRIu64 "%% ", done * 100 / progress->total_bytes);
    if (done <= progress->earlier_bytes)
        return;
    double pace = seconds_taken(progress) / (double)(done - progress->earlier_bytes);
    uint64_t left = (uint64_t)(pace * (double)(progress->total_bytes - done));
    asb_buf_printf(text, "%" PRIu64 ":%02" PRIu64 " left, ", left / 60, left % 60);
}

void asb_progress_draw(asb_progress *progress)
{
    if (!progress->show_bar)
        return;
    ASB_AUTO_BUF asb_buf text = { 0 };
    if (progress->total_bytes > 0)
        add_bar(&text, progress);
    asb_buf_printf(&text, "%.0f/s, %" PRIu64 " done", jobs_a_second(progress), progress->finished);
    if (progress->by_verdict[ASB_VERDICT_NONE] == 0)
        asb_progress_add_verdicts(&text, progress->by_verdict);
    else
        add_statuses(&text, progress);

    /* A line that wraps cannot be redrawn. */
    struct winsize size = { 0 };
    int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    fprintf(stderr, "\r%.*s\033[K", columns - 1, asb_buf_str(&text));
    progress->bar_shown = true;
}

void asb_progress_erase(asb_progress *progress)
{
    if (ASB_TAKE(progress->bar_shown, false))
        fputs("\r\033[K", stderr);
}

void asb_progress_summarise(asb_progress *progress)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text, "%" PRIu64 " job%s", progress->finished,
                   progress->finished == 1 ? "" : "s");
    add_statuses(&text, progress);
    const uint64_t graded = progress->finished - progress->by_verdict[ASB_VERDICT_NONE];
    if (graded > 0)
        asb_buf_printf(&text, "; %" PRIu64 " of %" PRIu64 " passed",
                       progress->by_verdict[ASB_VERDICT_PASSED], graded);
    asb_buf_printf(&text, " (%.2f s, %.1f a second", seconds_taken(progress),
                   jobs_a_second(progress));
    if (progress->warm > 0)
        asb_buf_printf(&text, ", %" PRIu64 " warm", progress->warm);
    if (progress->earlier > 0)
        asb_buf_printf(&text, ", %" PRIu64 " done earlier", progress->earlier);
    asb_progress_erase(progress);
    fprintf(stderr, "%s)\n", asb_buf_str(&text));
}
