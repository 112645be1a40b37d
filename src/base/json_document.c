/*
 * Turns JSON text into values. See json_document.h.
 *
 * jsmn finds where each value starts and ends. It sets no bounds and leaves the punctuation and the
 * spelling of values unchecked, so the text is measured before it and its tokens are checked after.
 */
#include "base/json_document.h"

#include <limits.h>

#define JSMN_STATIC
#define JSMN_PARENT_LINKS /* without them, each comma searches back through every token */
#include <jsmn.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

/* The offset of the quote that ends the string which opens at `at`, or `size`. */
static size_t string_end(const char *text, size_t size, size_t at)
{
    for (at++; at < size && text[at] != '"'; at++)
        at += text[at] == '\\';
    return ASB_MIN(at, size);
}

typedef struct {
    size_t values, keys; /* no fewer than there are */
    size_t deepest, open;
    size_t end; /* of what is worth parsing: no later than the outermost closing bracket */
} measures;

/* Each value but the outermost follows a comma or is the first in its brackets. */
static measures measure(const char *text, size_t size)
{
    measures m = { .values = 1, .end = size };
    bool in_word = false;
    for (size_t at = 0; at < m.end; at++) {
        const char c = text[at];
        const bool opens = c == '"' || c == '[' || c == '{';
        if (opens && in_word) {
            /* Not JSON. jsmn would take it as part of the word, and then see what we do not. */
            m.end = at;
        } else if (c == '"') {
            at = string_end(text, size, at);
        } else if (c == ',') {
            m.values++;
        } else if (c == ':') {
            m.keys++;
        } else if (c == '[' || c == '{') {
            const bool empty = at + 1 < size && (text[at + 1] == ']' || text[at + 1] == '}');
            m.values += !empty;
            m.open++;
            m.deepest = ASB_MAX(m.deepest, m.open);
        } else if ((c == ']' || c == '}') && m.open > 1) {
            m.open--;
        } else if (c == ']' || c == '}') {
            m.open = 0;
            m.end = at + 1;
        }
        in_word = !opens && !strchr(SPACES ",:]}", c);
    }
    m.keys = ASB_MIN(m.keys, m.values);
    return m;
}

bool asb_json_is_unfinished(const char *text, size_t size)
{
    return measure(text, size).open > 0;
}

typedef struct {
    const char *text; /* with a NUL after it */
    size_t at;
    const jsmntok_t *tokens;
    size_t token_count, taken;
    asb_value *values; /* one for each token */
    char *strings;     /* where the next decoded string goes */
    const char *problem;
} reader;

static bool stop(reader *r, const char *problem)
{
    r->problem = problem;
    return false;
}

static void skip_spaces(reader *r)
{
    r->at += strspn(r->text + r->at, SPACES);
}

static bool take(reader *r, char mark)
{
    skip_spaces(r);
    if (r->text[r->at] != mark)
        return false;
    r->at++;
    return true;
}

static char *put_utf8(char *out, uint32_t point)
{
    static const uint8_t first_byte[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(first_byte[more] | point >> (6 * more));
    while (more-- > 0)
        *out++ = (char)(0x80 | (point >> (6 * more) & 0x3f));
    return out;
}

/* `escape` is a \uXXXX, whose digits jsmn has checked. */
static uint32_t code_unit(const char *escape)
{
    const char digits[] = { escape[2], escape[3], escape[4], escape[5], '\0' };
    return (uint32_t)strtoul(digits, NULL, 16);
}

static void decode_escape(reader *r, asb_value *value)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *escape = r->text + r->at;
    if (escape[1] != 'u') {
        *r->strings++ = meanings[strcspn(letters, (const char[]){ escape[1], '\0' })];
        r->at += 2;
        return;
    }
    uint32_t point = code_unit(escape);
    r->at += 6;
    const uint32_t following = asb_skip_prefix(escape + 6, "\\u") ? code_unit(escape + 6) : 0;
    if ((point & 0xfc00) == 0xd800 && (following & 0xfc00) == 0xdc00) {
        point = 0x10000 + ((point & 0x3ff) << 10) + (following & 0x3ff);
        r->at += 6;
    } else if ((point & 0xf800) == 0xd800) {
        point = 0xfffd;
        value->inexact = true;
    }
    r->strings = put_utf8(r->strings, point);
}

/* The decoded string and its NUL never take more room than the string and its quotes did. */
static bool read_string(reader *r, size_t end, asb_value *value)
{
    value->type = ASB_VALUE_STRING;
    value->string = r->strings;
    r->at++;
    while (r->at < end) {
        const unsigned char c = (unsigned char)r->text[r->at];
        if (c == '\\') {
            decode_escape(r, value);
            continue;
        }
        if (c < ' ')
            return stop(r, "a control character in a string must be escaped");
        size_t length = c < 0x80 ? 1 : asb_utf8_length(r->text + r->at, end - r->at);
        if (length == 0)
            return stop(r, "the text is not UTF-8");
        while (length-- > 0)
            *r->strings++ = r->text[r->at++];
    }
    value->string_size = (size_t)(r->strings - value->string);
    *r->strings++ = '\0';
    r->at++;
    return true;
}

/* The length of the JSON number at `text`, or 0. */
static size_t number_length(const char *text)
{
    const char *at = text + (*text == '-');
    size_t digits = *at == '0' ? 1 : strspn(at, DIGITS);
    at += digits;
    if (digits > 0 && *at == '.') {
        digits = strspn(at + 1, DIGITS);
        at += 1 + digits;
    }
    if (digits > 0 && (*at == 'e' || *at == 'E')) {
        at += 1 + (at[1] == '+' || at[1] == '-');
        digits = strspn(at, DIGITS);
        at += digits;
    }
    return digits > 0 ? (size_t)(at - text) : 0;
}

static bool jansson_holds(const char *number, size_t size)
{
    enum { ALWAYS_FITS = 18 };
    if (size <= ALWAYS_FITS && !memchr(number, 'e', size) && !memchr(number, 'E', size))
        return true;
    json_auto_t *held = json_loadb(number, size, JSON_DECODE_ANY, NULL);
    return held != NULL;
}

static bool read_word(reader *r, size_t end, asb_value *value)
{
    static const struct {
        const char *word;
        asb_value_type type;
    } words[] = {
        { "null", ASB_VALUE_NULL },       { "false", ASB_VALUE_FALSE },
        { "true", ASB_VALUE_TRUE },       { "NaN", ASB_VALUE_NUMBER },
        { "Infinity", ASB_VALUE_NUMBER }, { "-Infinity", ASB_VALUE_NUMBER },
    };
    const size_t size = end - r->at;
    if (size > 0 && number_length(value->raw) == size) {
        value->type = ASB_VALUE_NUMBER;
        value->inexact = !jansson_holds(value->raw, size);
        r->at = end;
        return true;
    }
    for (size_t i = 0; i < ASB_COUNT(words); i++) {
        if (strlen(words[i].word) == size && asb_skip_prefix(value->raw, words[i].word)) {
            value->type = words[i].type;
            value->inexact = value->type == ASB_VALUE_NUMBER;
            r->at = end;
            return true;
        }
    }
    return stop(r, "expected a value");
}

static bool read_value(reader *r, asb_value *parent);

/* NOLINTNEXTLINE(misc-no-recursion): measure() has bounded the depth */
static bool read_container(reader *r, bool is_object, asb_value *value)
{
    const char closer = is_object ? '}' : ']';
    value->type = is_object ? ASB_VALUE_OBJECT : ASB_VALUE_ARRAY;
    r->at++;
    while (!take(r, closer)) {
        if (value->count > 0 && !take(r, ','))
            return stop(r, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
        skip_spaces(r);
        if (is_object && r->text[r->at] != '"')
            return stop(r, "expected a key in double quotes");
        if (is_object && !read_value(r, value))
            return false;
        if (is_object && !take(r, ':'))
            return stop(r, "expected ':'");
        if (!read_value(r, value))
            return false;
        value->count++;
    }
    return true;
}

/* Reads the next token, which must stand next in the text. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool read_value(reader *r, asb_value *parent)
{
    skip_spaces(r);
    const size_t start = r->at, index = r->taken;
    const bool quoted = r->text[start] == '"';
    if (index == r->token_count || (size_t)r->tokens[index].start != start + quoted)
        return stop(r, quoted ? "a string has no end, or a wrong escape" : "expected a value");
    const jsmntok_t *token = &r->tokens[r->taken++];
    asb_value *value = &r->values[index];
    *value = (asb_value){ .raw = r->text + start };

    bool valid;
    if (quoted)
        valid = read_string(r, (size_t)token->end, value);
    else if (token->type == JSMN_PRIMITIVE)
        valid = read_word(r, (size_t)token->end, value);
    else if (token->type == JSMN_STRING)
        valid = stop(r, "expected a value");
    else
        valid = read_container(r, token->type == JSMN_OBJECT, value);
    value->raw_size = r->at - start;
    value->extent = (uint32_t)(r->taken - index);
    if (parent)
        parent->inexact |= value->inexact;
    return valid;
}

static int read_tokens(reader *r, size_t size, asb_error *err)
{
    if (read_value(r, NULL)) {
        skip_spaces(r);
        if (r->at == size)
            return 0;
        r->problem = "there is more after the end of the value";
    }
    if (r->at == size)
        r->problem = "the text ends too early";
    return asb_usage(err, NULL, "not valid JSON at byte %zu: %s", r->at + 1, r->problem);
}

static int check_bounds(const measures *m, size_t size, size_t most_values, asb_error *err)
{
    if (size > INT_MAX)
        return asb_error_of(err, ASB_ERROR_USAGE, -E2BIG, false, NULL, "over 2 GiB of JSON");
    if (m->values > most_values)
        return asb_error_of(err, ASB_ERROR_USAGE, -E2BIG, false,
                            "split it, or send bulk as a string", "more than %zu JSON values",
                            most_values);
    if (m->deepest > ASB_JSON_DEPTH_MAX)
        return asb_error_of(err, ASB_ERROR_USAGE, -ELOOP, false, NULL,
                            "JSON nested more than %d deep", ASB_JSON_DEPTH_MAX);
    return 0;
}

int asb_document_parse(const char *text, size_t size, size_t most_values, asb_document *ret,
                       asb_error *err)
{
    const size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    text += mark;
    size -= mark;
    const measures m = measure(text, size);
    int r = check_bounds(&m, size, most_values, err);
    if (r < 0)
        return r;

    const size_t room = m.values + m.keys + 1;
    ASB_AUTO_FREE jsmntok_t *tokens = calloc(room, sizeof *tokens);
    ASB_AUTO_DOCUMENT asb_document document = {
        .root = calloc(room, sizeof *document.root),
        .text = malloc(2 * (size + 1)), /* the copy, then the decoded strings */
    };
    if (!tokens || !document.root || !document.text)
        return asb_no_memory(err);
    memcpy(document.text, text, size);
    document.text[size] = '\0';

    /* Where jsmn gives up, its tokens end, and read_tokens() says what it expected there. */
    jsmn_parser parser;
    jsmn_init(&parser);
    (void)jsmn_parse(&parser, document.text, m.end, tokens, (unsigned)room);
    reader state = {
        .text = document.text,
        .tokens = tokens,
        .token_count = parser.toknext,
        .values = document.root,
        .strings = document.text + size + 1,
    };
    r = read_tokens(&state, size, err);
    if (r < 0)
        return r;
    *ret = ASB_TAKE(document, (asb_document){ 0 });
    return 0;
}

void asb_document_free(asb_document *document)
{
    free(ASB_TAKE(document->root, NULL));
    free(ASB_TAKE(document->text, NULL));
}

int asb_document_parse_member(const char *text, size_t size, const char *key, asb_document *ret)
{
    size_t depth = 0, value_at = 0;
    bool after_key = false;
    for (size_t at = 0; at < size; at++) {
        const char c = text[at];
        if (c == '"') {
            const size_t start = at + 1;
            at = string_end(text, size, at);
            after_key = at - start == strlen(key) && memcmp(text + start, key, at - start) == 0;
        } else if (depth == 1 && c == ':' && after_key) {
            value_at = at + 1;
        } else if (depth == 1 && (c == ',' || c == '}') && value_at > 0) {
            return asb_document_parse(text + value_at, at - value_at, ASB_JSON_VALUES_MAX, ret,
                                      NULL);
        } else if (c == '[' || c == '{') {
            depth++;
        } else if (c == ']' || c == '}') {
            depth--;
        }
    }
    return -ENOENT;
}
