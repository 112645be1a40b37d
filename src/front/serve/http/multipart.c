/*
 * Splits a form into its parts. libmicrohttpd's own reader hands over pieces with no mark between
 * two parts, and leaves the escapes in file names.
 */
#include "front/serve/http/multipart.h"

#include <stdio.h>
#include <strings.h>

typedef struct {
    const char *at, *end;
} span;

static bool take_word(span *text, const char *word)
{
    const size_t length = strlen(word);
    if ((size_t)(text->end - text->at) < length || strncasecmp(text->at, word, length) != 0)
        return false;
    text->at += length;
    return true;
}

/* Browsers and fetch() escape three characters with '%'; other clients use a backslash. */
static char take_character(span *text, bool quoted)
{
    static const struct {
        const char *escape;
        char meaning;
    } escapes[] = {
        { "%22", '"' }, { "%0A", '\n' }, { "%0D", '\r' }, { "\\\"", '"' }, { "\\\\", '\\' },
    };
    for (size_t i = 0; quoted && i < ASB_COUNT(escapes); i++)
        if (take_word(text, escapes[i].escape))
            return escapes[i].meaning;
    return *text->at++;
}

/* Takes one value, and copies it to `out` unless that is NULL. */
static int take_value(span *text, char *out, size_t out_size)
{
    const bool quoted = take_word(text, "\"");
    size_t length = 0;
    while (text->at < text->end && *text->at != (quoted ? '"' : ';')) {
        const char next = take_character(text, quoted);
        if (next == '\0' || (out && length + 1 >= out_size))
            return -EINVAL;
        if (out)
            out[length++] = next;
    }
    if (out)
        out[length] = '\0';
    return !quoted || take_word(text, "\"") ? 0 : -EINVAL;
}

/* Finds `key` (with its '=') among a header's parameters. `out` is "" when it is not there. */
static int find_parameter(span header, const char *key, char *out, size_t out_size)
{
    out[0] = '\0';
    while (header.at < header.end) {
        if (*header.at++ != ';')
            continue;
        while (take_word(&header, " "))
            continue;
        if (take_word(&header, key))
            return take_value(&header, out, out_size);
        while (header.at < header.end && *header.at != '=' && *header.at != ';')
            header.at++;
        if (take_word(&header, "=") && take_value(&header, NULL, 0) < 0)
            return -EINVAL;
    }
    return 0;
}

static const char *find(span text, const char *wanted)
{
    return memmem(text.at, (size_t)(text.end - text.at), wanted, strlen(wanted));
}

int asb_multipart_open(const char *content_type, const char *body, size_t size, asb_multipart *ret)
{
    char boundary[71];
    const span type = { content_type, content_type + strlen(content_type) };
    if (find_parameter(type, "boundary=", boundary, sizeof boundary) < 0 || !boundary[0])
        return -EINVAL;
    asb_multipart form = { .end = body + size };
    snprintf(form.delimiter, sizeof form.delimiter, "\r\n--%s", boundary);
    /* The first delimiter needs no line break before it. */
    const char *first = find((span){ body, form.end }, form.delimiter + 2);
    if (!first)
        return -EINVAL;
    form.at = first + strlen(form.delimiter + 2);
    *ret = form;
    return 0;
}

/* Takes a part's header lines and the empty line after them. */
static int take_headers(span *text, asb_part *part)
{
    part->name[0] = part->filename[0] = '\0';
    while (!take_word(text, "\r\n")) {
        span line = { text->at, find(*text, "\r\n") };
        if (!line.end)
            return -EINVAL;
        text->at = line.end + 2;
        if (take_word(&line, "Content-Disposition:") &&
            (find_parameter(line, "name=", part->name, sizeof part->name) < 0 ||
             find_parameter(line, "filename=", part->filename, sizeof part->filename) < 0))
            return -EINVAL;
    }
    return 0;
}

int asb_multipart_next(asb_multipart *form, asb_part *ret)
{
    span text = { form->at, form->end };
    if (take_word(&text, "--"))
        return 0;
    if (!take_word(&text, "\r\n") || take_headers(&text, ret) < 0)
        return -EINVAL;
    const char *end = find(text, form->delimiter);
    if (!end)
        return -EINVAL;
    ret->data = text.at;
    ret->size = (size_t)(end - text.at);
    form->at = end + strlen(form->delimiter);
    return 1;
}
