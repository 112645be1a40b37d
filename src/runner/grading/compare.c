/* Whether a program's output is the expected answer. White space is ASCII's, in any locale. */
#include "runner/grading/compare.h"

#include <locale.h>
#include <math.h>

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

/* Only decimal notation: strtod() would also take "nan", "inf" and "0x10". */
static bool read_number(span token, locale_t c_locale, double *ret)
{
    size_t size = (size_t)(token.end - token.at);
    if (size == 0 || strspn(token.at, "0123456789+-.eE") != size)
        return false;
    char *end;
    *ret = strtod_l(token.at, &end, c_locale);
    return end == token.end && isfinite(*ret);
}

static bool near(span got, span expected, double tolerance)
{
    /* The host's locale may have a decimal comma. This one is static, so it cannot fail. */
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double a, b;
    bool numbers = read_number(got, c_locale, &a) && read_number(expected, c_locale, &b);
    freelocale(c_locale);
    return numbers && fabs(a - b) <= tolerance * ASB_MAX(1.0, fabs(b));
}

bool asb_output_matches(asb_compare how, double tolerance, const asb_buf *output,
                        const asb_buf *expected)
{
    span a = { asb_buf_str(output), asb_buf_str(output) + output->size };
    span b = { asb_buf_str(expected), asb_buf_str(expected) + expected->size };
    if (how == ASB_COMPARE_EXACT)
        return same(a, b);

    span (*take)(span *) = how == ASB_COMPARE_TRIM ? take_line : take_token;
    skip_space(&a);
    skip_space(&b);
    while (a.at < a.end || b.at < b.end) {
        span got = take(&a), wanted = take(&b);
        if (!same(got, wanted) && !(how == ASB_COMPARE_FLOAT && near(got, wanted, tolerance)))
            return false;
    }
    return true;
}
