/* Whether a program's output is the expected answer. White space is ASCII's, in any locale. */
#include "runner/compare.h"

typedef struct {
    const char *at, *end;
} span;

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static span without_trailing_space(span text)
{
    while (text.end > text.at && is_space(text.end[-1]))
        text.end--;
    return text;
}

static void skip_space(span *text)
{
    while (text->at < text->end && is_space(*text->at))
        text->at++;
}

static span take_line(span *text)
{
    const char *newline = memchr(text->at, '\n', (size_t)(text->end - text->at));
    span line = { text->at, newline ? newline : text->end };
    text->at = newline ? newline + 1 : text->end;
    return without_trailing_space(line);
}

static span take_token(span *text)
{
    span token = { text->at, text->at };
    while (token.end < text->end && !is_space(*token.end))
        token.end++;
    text->at = token.end;
    skip_space(text);
    return token;
}

static bool same(span a, span b)
{
    return a.end - a.at == b.end - b.at && memcmp(a.at, b.at, (size_t)(a.end - a.at)) == 0;
}

static bool same_pieces(span a, span b, span (*take)(span *))
{
    skip_space(&a);
    skip_space(&b);
    while (a.at < a.end || b.at < b.end)
        if (!same(take(&a), take(&b)))
            return false;
    return true;
}

bool asb_output_matches(asb_compare how, const asb_buf *output, const asb_buf *expected)
{
    span a = { asb_buf_str(output), asb_buf_str(output) + output->size };
    span b = { asb_buf_str(expected), asb_buf_str(expected) + expected->size };
    if (how == ASB_COMPARE_EXACT)
        return same(a, b);
    return same_pieces(a, b, how == ASB_COMPARE_TRIM ? take_line : take_token);
}
