/* Applying a language to one job: its commands, and its code as the tools must get it. */
#include <inttypes.h>

#include "sandbox/language/language.h"

#define BLANKS " \t\r\n"
#define STACK_MAX ASB_GIB /* the JVM refuses more */

bool asb_language_split(const char *text, asb_strv *words)
{
    char quote = 0;
    for (text += strspn(text, BLANKS); *text; text += strspn(text, BLANKS)) {
        asb_buf word = { 0 };
        for (; *text && (quote || !strchr(BLANKS, *text)); text++) {
            if (quote && *text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                asb_buf_add(&word, text, 1);
        }
        asb_strv_take(words, asb_buf_take(&word));
    }
    return !quote;
}

const char *asb_language_next_placeholder(const char *text, size_t *ret_length)
{
    for (const char *at = text; (at = strchr(at, '{')); at++) {
        const size_t letters = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_");
        if (letters > 0 && at[1 + letters] == '}' && (at == text || at[-1] != '$')) {
            *ret_length = letters + 2;
            return at;
        }
    }
    return NULL;
}

/* Three quarters, since a runtime needs some of each limit for itself. */
static bool add_share(asb_buf *word, uint64_t limit, uint64_t unit)
{
    asb_buf_printf(word, "%" PRIu64, ASB_MAX(limit / 4 * 3 / unit, 1));
    return limit > 0;
}

static bool add_text(asb_buf *word, const char *text)
{
    asb_buf_add_str(word, text ? text : "");
    return text != NULL;
}

/* False when the placeholder has no value. */
static bool add_value(asb_buf *word, const char *placeholder, const asb_language_values *values)
{
    const asb_policy *policy = values->policy;
    if (asb_skip_prefix(placeholder, "{source}"))
        return add_text(word, values->source);
    if (asb_skip_prefix(placeholder, "{program}"))
        return add_text(word, values->program);
    if (asb_skip_prefix(placeholder, "{support}"))
        return add_text(word, values->support);
    if (asb_skip_prefix(placeholder, "{cache}"))
        return add_text(word, values->cache);
    if (asb_skip_prefix(placeholder, "{heap_mib}"))
        return add_share(word, policy->memory_bytes, ASB_MIB);
    if (asb_skip_prefix(placeholder, "{stack_kib}"))
        return add_share(word, ASB_MIN(policy->stack_bytes, STACK_MAX), ASB_KIB);
    return false;
}

static void expand_word(const char *text, const asb_language_values *values, asb_strv *out)
{
    ASB_AUTO_BUF asb_buf word = { 0 };
    size_t length;
    for (const char *at; (at = asb_language_next_placeholder(text, &length)); text = at + length) {
        asb_buf_add(&word, text, (size_t)(at - text));
        if (!add_value(&word, at, values))
            return;
    }
    asb_buf_add_str(&word, text);
    asb_strv_take(out, asb_buf_take(&word));
}

void asb_language_expand(const asb_strv *words, const asb_language_values *values, asb_strv *out)
{
    const char *flags = values->policy->compile_flags;
    for (size_t i = 0; i < words->count; i++) {
        if (asb_streq(words->items[i], "{flags}"))
            asb_language_split(flags ? flags : "", out);
        else
            expand_word(words->items[i], values, out);
    }
}

/* On the code's first line where it can be, so that line numbers in errors stay right. */
static void add_preamble(const asb_language *language, const char *text, const char *end,
                         asb_buf *out)
{
    const char *unless = language->preamble_unless;
    if (!language->preamble ||
        (unless && memmem(text, (size_t)(end - text), unless, strlen(unless))))
        return;
    asb_buf_add_str(out, language->preamble);
    asb_buf_add_str(out, text[strspn(text, " \t")] == '#' ? "\n" : " ");
}

void asb_language_add_source(const asb_language *language, const asb_buf *code, asb_buf *out)
{
    const char *text = asb_buf_str(code);
    const char *end = text + code->size;
    if ((language->plain_lines || language->preamble) && asb_skip_prefix(text, "\xef\xbb\xbf"))
        text += 3;
    add_preamble(language, text, end, out);

    /* A script whose first line ends in CRLF was saved that way. A later CR alone may be meant. */
    const char *first = memchr(text, '\n', (size_t)(end - text));
    const bool crlf = language->plain_lines && first && first > text && first[-1] == '\r';
    for (const char *cr; crlf && (cr = memmem(text, (size_t)(end - text), "\r\n", 2));
         text = cr + 1)
        asb_buf_add(out, text, (size_t)(cr - text));
    asb_buf_add(out, text, (size_t)(end - text));
}

const char *asb_language_runtime(const asb_language *language)
{
    const char *first = language->run.items[0];
    size_t length;
    return asb_language_next_placeholder(first, &length) ? NULL : first;
}

int asb_language_missing(const asb_language *language, const char *tool, asb_error *err)
{
    if (!language->package)
        return asb_fail(err, -ENOENT, "install it under /usr, or give an --image that has it",
                        "%s needs '%s', which the sandbox lacks", language->name, tool);
    int r = asb_fail(err, -ENOENT, NULL, "%s needs '%s', which the sandbox lacks (package: %s)",
                     language->name, tool, language->package);
    asb_error_hint(err, "on Debian or Ubuntu run `apt-get install %s`, or give an --image with it",
                   language->package);
    return r;
}
