/*
 * The syntax of a profile file. inih finds the sections, comments and keys. It cuts lines at 200
 * bytes, and only a global variable changes that, so each value is taken from the whole line.
 */
#include "core/policy/ini_file.h"

#include <ini.h>
#include <stdio.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from a web page */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ENTRIES_MAX 4096

typedef struct {
    const char *path;
    char *rest;
    char *line; /* the one that inih is looking at */
    unsigned number;
    char section[64]; /* of the first entry */
    asb_ini *ini;
    asb_error *err;
    int failure;
} parser;

static char *trim(char *text)
{
    for (;;) {
        text += strspn(text, BLANKS);
        if (!asb_skip_prefix(text, NO_BREAK_SPACE))
            break;
        text += 2;
    }
    for (size_t end = strlen(text); end > 0; text[end] = '\0') {
        if (strchr(BLANKS, text[end - 1]))
            end--;
        else if (end >= 2 && asb_streq(text + end - 2, NO_BREAK_SPACE))
            end -= 2;
        else
            break;
    }
    return text;
}

/* Trimming also keeps inih from reading an indented line as part of the value before it. */
static char *next_line(char *out, int out_size, void *userdata)
{
    parser *p = userdata;
    if (!*p->rest || p->failure < 0)
        return NULL;
    char *start = p->rest;
    char *end = start + strcspn(start, "\r\n");
    p->rest = end;
    if (*p->rest == '\r')
        p->rest++;
    if (*p->rest == '\n')
        p->rest++;
    *end = '\0';
    if (asb_skip_prefix(start, BYTE_ORDER_MARK))
        start += strlen(BYTE_ORDER_MARK);
    p->line = trim(start);
    p->number++;
    snprintf(out, (size_t)out_size, "%.*s\n", out_size - 3, p->line);
    return out;
}

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

/* Removes a trailing comment, and quotes that enclose the whole value. */
static char *bare_value(char *value)
{
    value = trim(value);
    char *closing = NULL;
    if (*value == '"' || *value == '\'')
        closing = strchr(value + 1, *value);
    if (closing) {
        const char *after = closing + 1 + strspn(closing + 1, BLANKS);
        if (!*after || starts_comment(after)) {
            *closing = '\0';
            return value + 1;
        }
    }
    char *at = value;
    while (*at && !(starts_comment(at) && (at == value || strchr(BLANKS, at[-1]))))
        at++;
    *at = '\0';
    return trim(value);
}

static char *canonical_key(char *key)
{
    key = trim(key);
    key += strspn(key, "-");
    for (char *at = key; *at; at++) {
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
        else if (*at == '_')
            *at = '-';
    }
    return key;
}

static int add_entry(parser *p, const char *section)
{
    if (p->ini->count == 0)
        snprintf(p->section, sizeof p->section, "%s", section);
    if (!asb_streq(p->section, section))
        return asb_usage(p->err, "a file holds one profile; remove the section headings",
                         "%s:%u: [%s] is a second section", p->path, p->number, section);
    if (p->ini->count == ENTRIES_MAX)
        return asb_usage(p->err, NULL, "%s:%u: too many settings", p->path, p->number);

    asb_ini_entry *entries = reallocarray(p->ini->entries, p->ini->count + 1, sizeof *entries);
    if (!entries)
        return asb_no_memory(p->err);
    p->ini->entries = entries;
    char *value = p->line;
    char *key = strsep(&value, "=:");
    asb_ini_entry *entry = &entries[p->ini->count++];
    *entry = (asb_ini_entry){
        .key = strdup(canonical_key(key)),
        .value = strdup(value ? bare_value(value) : ""),
        .line = p->number,
    };
    if (!entry->key || !entry->value)
        return asb_no_memory(p->err);
    return 0;
}

static int on_entry(void *userdata, const char *section, const char *key, const char *clipped_value)
{
    (void)key;
    (void)clipped_value;
    parser *p = userdata;
    p->failure = add_entry(p, section);
    return p->failure == 0;
}

int asb_ini_parse(const char *path, const char *text, size_t size, asb_ini *ini, asb_error *err)
{
    if (memchr(text, '\0', size))
        return asb_usage(err, "save it as UTF-8", "%s is UTF-16, or is not text", path);
    ASB_AUTO_FREE char *copy = strndup(text, size);
    if (!copy)
        return asb_no_memory(err);

    parser p = { .path = path, .rest = copy, .ini = ini, .err = err };
    int bad_line = ini_parse_stream(next_line, &p, on_entry, &p);
    if (p.failure < 0)
        return p.failure;
    if (bad_line < 0)
        return asb_no_memory(err);
    if (bad_line > 0) /* not quoted, because it may hold a secret */
        return asb_usage(err, "write one setting on each line, such as: memory = 256m",
                         "%s:%d: this line is not 'key = value'", path, bad_line);
    return 0;
}

void asb_ini_free(asb_ini *ini)
{
    for (size_t i = 0; i < ini->count; i++) {
        free(ini->entries[i].key);
        free(ini->entries[i].value);
    }
    free(ini->entries);
    *ini = (asb_ini){ 0 };
}
