/* Reading the values that flags, profile files and jobs share, the same in every locale. */
#include "core/policy/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"

static const char *const examples[] = {
    [ASB_UNIT_COUNT] = "a whole number",
    [ASB_UNIT_BYTES] = "a size such as 128m, 1.5GiB or 4096",
    [ASB_UNIT_MS] = "a number of seconds, such as 10 or 0.5",
    [ASB_UNIT_MILLICPUS] = "a number of CPUs, such as 2 or 0.5",
};

/* As for Docker, k, m, g and t are powers of 1024 however they are spelled. */
static uint64_t bytes_per(const char *suffix)
{
    static const char prefixes[] = "kmgt";
    if (!*suffix || strcasecmp(suffix, "b") == 0 || strcasecmp(suffix, "bytes") == 0)
        return 1;
    const char *prefix = strchr(prefixes, *suffix | 0x20);
    const char *rest = suffix + 1;
    rest += (*rest | 0x20) == 'i';
    rest += (*rest | 0x20) == 'b';
    if (!prefix || *rest)
        return 0;
    return ASB_KIB << 10 * (prefix - prefixes);
}

/* What one of the written units is worth, or 0 for an unknown suffix. */
static uint64_t scale_of(asb_unit unit, const char *suffix)
{
    static const struct {
        asb_unit unit;
        const char *suffix;
        uint64_t scale;
    } scales[] = {
        { ASB_UNIT_COUNT, "", 1 },     { ASB_UNIT_MILLICPUS, "", 1000 },
        { ASB_UNIT_MS, "", 1000 },     { ASB_UNIT_MS, "ms", 1 },
        { ASB_UNIT_MS, "s", 1000 },    { ASB_UNIT_MS, "m", 60000 },
        { ASB_UNIT_MS, "min", 60000 }, { ASB_UNIT_MS, "h", 3600000 },
    };
    for (size_t i = 0; i < ASB_COUNT(scales); i++)
        if (scales[i].unit == unit && strcasecmp(scales[i].suffix, suffix) == 0)
            return scales[i].scale;
    if (unit == ASB_UNIT_BYTES)
        return bytes_per(suffix);
    return 0;
}

/* Digits, an optional fraction and a suffix. Too large a number gives UINT64_MAX. */
static bool read_quantity(const char *text, asb_unit unit, uint64_t *ret)
{
    static const char digits[] = "0123456789";
    size_t whole_length = strspn(text, digits);
    const char *decimals = text + whole_length + (text[whole_length] == '.');
    size_t decimal_count = strspn(decimals, digits);
    const char *suffix = decimals + decimal_count;
    uint64_t scale = scale_of(unit, suffix + strspn(suffix, " "));
    if (whole_length + decimal_count == 0 || scale == 0)
        return false;

    double fraction = 0;
    while (decimal_count > 0)
        fraction = (fraction + (decimals[--decimal_count] - '0')) / 10;
    if (fraction > 0 && scale == 1 && unit != ASB_UNIT_MS)
        return false;

    uint64_t whole = strtoull(text, NULL, 10);
    if (whole >= UINT64_MAX / scale) {
        *ret = UINT64_MAX;
        return true;
    }
    *ret = whole * scale + (uint64_t)(fraction * (double)scale + 0.5);
    if (*ret == 0 && fraction > 0) /* a tiny limit must not round to none */
        *ret = 1;
    return true;
}

int asb_parse_quantity(const char *name, const char *text, asb_range range, uint64_t *ret,
                       asb_error *err)
{
    uint64_t value;
    uint64_t max = range.max ? range.max : INT64_MAX;
    if (!read_quantity(text, range.unit, &value))
        return asb_usage(err, NULL, "%s must be %s, not '%s'", name, examples[range.unit], text);
    if (value > max)
        return asb_usage(err, NULL, "%s must be at most %s, not '%s'", name,
                         asb_format_quantity(range.unit, max).text, text);
    if (value < range.min && range.min == 1)
        return asb_usage(err, NULL, "%s must be above 0, not '%s'", name, text);
    if (value < range.min) {
        int r = asb_usage(err, NULL, "%s must be at least %s, not '%s'", name,
                          asb_format_quantity(range.unit, range.min).text, text);
        if (range.unit == ASB_UNIT_BYTES && value > 0 && !text[strspn(text, "0123456789")])
            asb_error_hint(err, "a plain number is bytes; for MiB, write %sm", text);
        return r;
    }
    *ret = value;
    return 0;
}

int asb_parse_switch(const char *name, const char *text, bool *ret, asb_error *err)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
    for (size_t i = 0; i < ASB_COUNT(words); i++) {
        if (strcasecmp(words[i], text) == 0) {
            *ret = i % 2;
            return 0;
        }
    }
    return asb_usage(err, NULL, "%s must be true or false, not '%s'", name, text);
}

asb_quantity_text asb_format_quantity(asb_unit unit, uint64_t value)
{
    asb_quantity_text out;
    if (unit == ASB_UNIT_BYTES) {
        snprintf(out.text, sizeof out.text, "%s", asb_format_size(value).text);
    } else if (unit == ASB_UNIT_COUNT) {
        snprintf(out.text, sizeof out.text, "%" PRIu64, value);
    } else {
        int end = snprintf(out.text, sizeof out.text, "%" PRIu64 ".%03u", value / 1000,
                           (unsigned)(value % 1000));
        while (out.text[end - 1] == '0')
            end--;
        end -= out.text[end - 1] == '.';
        snprintf(out.text + end, sizeof out.text - end, "%s", unit == ASB_UNIT_MS ? " s" : "");
    }
    return out;
}

/* Levenshtein's distance, over as much of each word as any name has. */
static size_t edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 40 };
    size_t row[LONGEST + 1];
    size_t width = strnlen(b, LONGEST);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replaced = diagonal + (a[i] != b[j - 1]);
            diagonal = row[j];
            row[j] = ASB_MIN(replaced, ASB_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

void asb_nearest_offer(asb_nearest *search, const char *candidate)
{
    size_t distance = edit_distance(search->word, candidate);
    /* "mem" and "memory-limit" both mean "memory", though many letters differ. */
    size_t shared = ASB_MIN(strlen(search->word), strlen(candidate));
    if (shared >= 3 && strncmp(search->word, candidate, shared) == 0)
        distance = ASB_MIN(distance, 2);
    if (!search->best || distance < search->distance) {
        search->best = candidate;
        search->distance = distance;
    }
}

bool asb_nearest_is_close(const asb_nearest *search)
{
    return search->best && search->distance <= 2 && search->distance < strlen(search->word);
}
