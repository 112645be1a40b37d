/* Turning arbitrary bytes and numbers into text that is safe to show. */
#include "base/text.h"

#include <stdio.h>
#include <sys/random.h>

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t asb_utf8_length(const void *data, size_t size)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const uint8_t *at = data;
    if (size == 0 || at[0] < 0x80)
        return size > 0;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > size)
        return 0;
    uint32_t point = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static size_t valid_prefix(const char *data, size_t size)
{
    size_t at = 0, length;
    while (at < size && (length = asb_utf8_length(data + at, size - at)) > 0)
        at += length;
    return at;
}

bool asb_utf8_valid(const void *data, size_t size)
{
    return valid_prefix(data, size) == size;
}

void asb_buf_add_utf8(asb_buf *buf, const void *data, size_t size)
{
    const char *bytes = data;
    for (size_t at = 0; at < size; at++) {
        size_t valid = valid_prefix(bytes + at, size - at);
        asb_buf_add(buf, bytes + at, valid);
        at += valid;
        if (at < size)
            asb_buf_add_str(buf, "\xef\xbf\xbd");
    }
}

char *asb_escape(char *out, size_t out_size, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t used = 0;
    for (size_t at = 0; at < size && used + 5 <= out_size;) {
        size_t length = asb_utf8_length(bytes + at, size - at);
        bool c1_control = length == 2 && bytes[at] == 0xc2 && bytes[at + 1] < 0xa0;
        if (length == 0 || bytes[at] < 0x20 || bytes[at] == 0x7f || c1_control) {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", bytes[at++]);
            continue;
        }
        memcpy(out + used, bytes + at, length);
        used += length;
        at += length;
    }
    out[used] = '\0';
    return out;
}

void asb_buf_add_shell_word(asb_buf *buf, const char *word)
{
    bool plain = *word != '\0';
    for (const char *at = word; *at && plain; at++)
        plain = strchr(base64_digits, *at) || strchr("-_.,:=@%", *at);
    if (plain) {
        asb_buf_add_str(buf, word);
        return;
    }
    asb_buf_add_str(buf, "'");
    for (; *word; word++) {
        if (*word == '\'')
            asb_buf_add_str(buf, "'\\''");
        else
            asb_buf_add(buf, word, 1);
    }
    asb_buf_add_str(buf, "'");
}

void asb_buf_add_base64(asb_buf *buf, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t length = (size + 2) / 3 * 4;
    char *out = asb_buf_reserve(buf, length);
    if (!out)
        return;
    for (size_t at = 0; at < size; at += 3) {
        size_t have = ASB_MIN(size - at, (size_t)3);
        uint32_t group = 0;
        for (size_t i = 0; i < have; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *out++ = (char)(i <= have ? base64_digits[group >> (18 - 6 * i) & 63] : '=');
    }
    asb_buf_commit(buf, length);
}

int asb_buf_decode_base64(asb_buf *buf, const char *text, size_t size)
{
    char *out = asb_buf_reserve(buf, size);
    if (!out)
        return -ENOMEM;
    size_t used = 0;
    uint32_t group = 0;
    unsigned bits = 0;
    bool padded = false;
    for (size_t at = 0; at < size; at++) {
        if (text[at] && strchr(" \t\r\n=", text[at])) {
            padded |= text[at] == '=';
            continue;
        }
        const char *digit = text[at] ? strchr(base64_digits, text[at]) : NULL;
        if (!digit || padded) {
            bits = 6;
            break;
        }
        group = group << 6 | (uint32_t)(digit - base64_digits);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            out[used++] = (char)(group >> bits);
        }
    }
    asb_buf_commit(buf, bits == 6 ? 0 : used); /* one digit alone encodes nothing */
    return bits == 6 ? -EINVAL : 0;
}

char *asb_hex(char *out, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i++) {
        out[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    out[2 * size] = '\0';
    return out;
}

int asb_random_hex(char *out, size_t out_size)
{
    uint8_t bytes[32];
    char digits[2 * sizeof bytes + 1];
    if (getrandom(bytes, sizeof bytes, 0) != (ssize_t)sizeof bytes)
        return asb_errno();
    size_t length = ASB_MIN(out_size, sizeof digits) - 1;
    memcpy(out, asb_hex(digits, bytes, sizeof bytes), length);
    out[length] = '\0';
    return 0;
}

asb_size_text asb_format_size(uint64_t bytes)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024 && unit + 1 < ASB_COUNT(units); unit++)
        value /= 1024;
    asb_size_text out;
    snprintf(out.text, sizeof out.text, "%.4g %s", value, units[unit]);
    return out;
}
