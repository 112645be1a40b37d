/* Reading a JSON Lines file of any length, one line at a time. */
#include "front/batch/lines.h"

#include <poll.h>

enum { READ_SIZE = 64 << 10 };

static bool starts_with(const char *text, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* In these formats every line would be malformed, which one message says better than a million. */
static int check_format(const asb_lines *lines, asb_error *err)
{
    static const char from_array[] = "pipe it in: `jq -c '.[]' FILE | agent-sandbox batch -`";
    static const struct {
        const char *magic, *format, *remedy;
    } formats[] = {
        { "\xff\xfe", "UTF-16", "convert it with `iconv -f UTF-16 -t UTF-8`" },
        { "\xfe\xff", "UTF-16", "convert it with `iconv -f UTF-16 -t UTF-8`" },
        { "\x1f\x8b", "gzip", "pipe it in: `zcat FILE | agent-sandbox batch -`" },
        { "\x28\xb5\x2f\xfd", "Zstandard", "pipe it in: `zstdcat FILE | agent-sandbox batch -`" },
        { "[\n", "a JSON array", from_array },
        { "[\r", "a JSON array", from_array },
        { "[{", "a JSON array", from_array },
        { "PAR1", "Parquet", "write it out with one JSON object on each line" },
    };
    for (size_t i = 0; i < ASB_COUNT(formats); i++)
        if (starts_with(lines->pending.data, lines->pending.size, formats[i].magic))
            return asb_usage(err, formats[i].remedy, "'%s' is %s, not JSON Lines in UTF-8",
                             lines->name, formats[i].format);
    return 0;
}

static int read_more(asb_lines *lines, asb_error *err)
{
    if (lines->start > 0) {
        asb_buf_drop(&lines->pending, lines->start);
        lines->scanned -= lines->start;
        lines->start = 0;
    }
    char *room = asb_buf_reserve(&lines->pending, READ_SIZE);
    if (!room)
        return asb_no_memory(err);

    struct pollfd fds[] = { { lines->fd, POLLIN, 0 }, { lines->cancel_fd, POLLIN, 0 } };
    ssize_t got = poll(fds, ASB_COUNT(fds), -1);
    if (fds[1].revents)
        return asb_cancelled(err);
    if (got >= 0)
        got = read(lines->fd, room, READ_SIZE);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    if (got < 0)
        return asb_fail_errno(err, -errno, "cannot read '%s'", lines->name);
    asb_buf_commit(&lines->pending, (size_t)got);
    lines->ended = got == 0;
    return lines->consumed == 0 ? check_format(lines, err) : 0;
}

/* Takes one line as it stands in the file. Returns 1, or 0 at the end. */
static int take_line(asb_lines *lines, asb_line *line, asb_error *err)
{
    for (*line = (asb_line){ 0 };;) {
        const char *data = asb_buf_str(&lines->pending);
        const char *newline =
            memchr(data + lines->scanned, '\n', lines->pending.size - lines->scanned);
        lines->scanned = newline ? (size_t)(newline + 1 - data) : lines->pending.size;
        line->text = data + lines->start;
        line->size = lines->scanned - lines->start;
        line->terminated = newline;
        line->too_long |= line->size > ASB_LINE_MAX;
        if (newline || lines->ended || line->too_long) {
            lines->consumed += line->size;
            lines->start = lines->scanned;
        }
        if (newline || lines->ended)
            return line->size > 0 || line->too_long;
        int r = read_more(lines, err);
        if (r < 0)
            return r;
    }
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static void trim(asb_line *line)
{
    /* Files that were joined with `cat` have a byte-order mark on later lines too. */
    size_t skip = starts_with(line->text, line->size, "\xef\xbb\xbf") ? 3 : 0;
    while (skip < line->size && is_space(line->text[skip]))
        skip++;
    line->text += skip;
    line->size = line->too_long ? 0 : line->size - skip;
    while (line->size > 0 && is_space(line->text[line->size - 1]))
        line->size--;
}

int asb_lines_next(asb_lines *lines, asb_line *ret, asb_error *err)
{
    asb_line line;
    do {
        int r = take_line(lines, &line, err);
        if (r <= 0)
            return r;
        lines->number++;
        trim(&line);
    } while (line.size == 0 && !line.too_long);
    *ret = line;
    return 1;
}

void asb_lines_free(asb_lines *lines)
{
    asb_buf_free(&lines->pending);
}
