/* Turning arbitrary bytes and numbers into text that is safe to show. */
#pragma once

#include "base/buf.h"

/* The length of the valid UTF-8 character at `data`, or 0. */
size_t asb_utf8_length(const void *data, size_t size);
bool asb_utf8_valid(const void *data, size_t size);

/* Adds the bytes with U+FFFD in place of each that is not valid UTF-8. */
void asb_buf_add_utf8(asb_buf *buf, const void *data, size_t size);

/* Copies as much as fits, with control characters and broken UTF-8 as \xNN. Returns `out`. */
char *asb_escape(char *out, size_t out_size, const void *data, size_t size);

/* Adds one word that a POSIX shell reads back unchanged. */
void asb_buf_add_shell_word(asb_buf *buf, const char *word);

void asb_buf_add_base64(asb_buf *buf, const void *data, size_t size);

/* Adds the decoded bytes. White space is skipped, padding is optional; else -EINVAL. */
int asb_buf_decode_base64(asb_buf *buf, const char *text, size_t size);

/* Writes 2 * size digits and a NUL. Returns `out`. */
char *asb_hex(char *out, const void *data, size_t size);

/* Fills `out` with out_size - 1 unguessable hex digits and a NUL; out_size is at most 65. */
int asb_random_hex(char *out, size_t out_size);

/* "128 MiB", "1.5 GiB" or "512 bytes". The text lives until the end of the statement. */
typedef struct {
    char text[32];
} asb_size_text;
asb_size_text asb_format_size(uint64_t bytes);
