/* Condenses the standard error of docker, podman, runsc, kubectl and QEMU. */
#include "backend/complaint.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/io.h"

enum { PIPE_SIZE = 64 << 10, TAIL_SIZE = 160 };

static bool is_chatter(const char *line)
{
    static const char *const patterns[] = {
        "",
        "WARNING*",
        "Warning: *",
        "Trying to pull*",
        "Emulate Docker CLI*",
        "See '* --help'*",
        "Run '* --help' *",
        "qemu-*: warning: *",
        "time=*",                                /* Podman's log */
        "[IWE][0-9][0-9][0-9][0-9] [0-9][0-9]:*" /* kubectl's and runsc's */
    };
    for (size_t i = 0; i < ASB_COUNT(patterns); i++)
        if (fnmatch(patterns[i], line, 0) == 0)
            return true;
    return false;
}

static void add_line(asb_buf *joined, const char *line)
{
    if (joined->size > 0) {
        const bool has_punctuation = strchr(":;,.?!", joined->data[joined->size - 1]);
        asb_buf_add_str(joined, has_punctuation ? " " : "; ");
    }
    asb_buf_add_str(joined, line);
}

static char *trim(char *line)
{
    line += strspn(line, " \t");
    for (size_t length = strlen(line); length > 0 && strchr(" \t", line[length - 1]); length--)
        line[length - 1] = '\0';
    return line;
}

static void join_lines(char *errors, asb_buf *joined)
{
    for (char *line; (line = strsep(&errors, "\r\n"));) {
        line = trim(line);
        /* The stacks that follow a panic would crowd its reason out. */
        if (fnmatch("goroutine [0-9]*:", line, 0) == 0)
            return;
        if (!is_chatter(line))
            add_line(joined, line);
    }
}

static bool is_inside_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static void shorten(const char *text, asb_complaint *ret)
{
    static const char gap[] = " ... ";
    const size_t length = strlen(text);
    if (length < sizeof ret->text) {
        memcpy(ret->text, text, length + 1);
        return;
    }
    size_t head = sizeof ret->text - sizeof gap - TAIL_SIZE;
    while (head > 0 && is_inside_character(text[head]))
        head--;
    const char *tail = text + length - TAIL_SIZE;
    while (is_inside_character(*tail))
        tail++;
    snprintf(ret->text, sizeof ret->text, "%.*s%s%s", (int)head, text, gap, tail);
}

asb_complaint asb_complaint_in(const char *errors)
{
    static const char *const prefixes[] = { "docker: ", "ERROR: ", "Error: ",
                                            "Error response from daemon: " };
    ASB_AUTO_FREE char *copy = strdup(errors);
    ASB_AUTO_BUF asb_buf joined = { 0 };
    join_lines(copy, &joined);

    const char *text = copy && !joined.failed ? asb_buf_str(&joined) : errors;
    for (size_t i = 0; i < ASB_COUNT(prefixes); i++)
        text = asb_skip_prefix(text, prefixes[i]) ?: text;
    asb_complaint complaint;
    shorten(text, &complaint);
    return complaint;
}

asb_complaint asb_complaint_from(int pipe_fd)
{
    ASB_AUTO_BUF asb_buf errors = { 0 };
    char *room = asb_buf_reserve(&errors, PIPE_SIZE);
    if (room && asb_set_nonblocking(pipe_fd) == 0) {
        const ssize_t got = read(pipe_fd, room, PIPE_SIZE);
        asb_buf_commit(&errors, got > 0 ? (size_t)got : 0);
    }
    return asb_complaint_in(asb_buf_str(&errors));
}
