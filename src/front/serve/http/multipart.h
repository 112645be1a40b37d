/* Reads a multipart/form-data body (RFC 7578) in place. It does no I/O and allocates nothing. */
#pragma once

#include <limits.h>

#include "base/util.h"

typedef struct {
    const char *at, *end;
    char delimiter[80]; /* CRLF, two dashes and a boundary of at most 70 bytes */
} asb_multipart;

typedef struct {
    char name[64], filename[PATH_MAX]; /* "" when it has none */
    const char *data;
    size_t size;
} asb_part;

/* -EINVAL when the Content-Type has no boundary, or the body does not hold it. */
int asb_multipart_open(const char *content_type, const char *body, size_t size, asb_multipart *ret);

/* 1 with the next part, 0 after the last, or -EINVAL. */
int asb_multipart_next(asb_multipart *form, asb_part *ret);
