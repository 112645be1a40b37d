/*
 * Reads the server name out of a TLS ClientHello (RFC 8446 4.1.2, RFC 6066 3). Anything that a
 * server might read differently from us, such as a second name, is malformed.
 */
#include "egress/tls.h"

#include <string.h>

enum {
    RECORD_FIRST_TYPE = 20,
    RECORD_HANDSHAKE = 22,
    RECORD_LAST_TYPE = 24,
    CLIENT_HELLO = 1,
    SERVER_NAME_EXTENSION = 0,
    HOST_NAME = 0,
    VERSION_SIZE = 2,
    RANDOM_SIZE = 32,
};

typedef struct {
    const uint8_t *at;
    size_t left;
} cursor;

static bool skip(cursor *in, size_t len)
{
    if (len > in->left)
        return false;
    *in = (cursor){ in->at + len, in->left - len };
    return true;
}

static bool take_number(cursor *in, size_t width, size_t *ret)
{
    if (width > in->left)
        return false;
    *ret = 0;
    for (size_t i = 0; i < width; i++)
        *ret = *ret << 8 | in->at[i];
    return skip(in, width);
}

/* A vector is a length of width bytes, then that many bytes. */
static bool take_vector(cursor *in, size_t width, cursor *ret)
{
    size_t len;
    if (!take_number(in, width, &len))
        return false;
    *ret = (cursor){ in->at, len };
    return skip(in, len);
}

static bool read_only_name(cursor extension, asb_host *ret)
{
    cursor list;
    cursor name;
    size_t type;

    return take_vector(&extension, 2, &list) && extension.left == 0 &&
           take_number(&list, 1, &type) && type == HOST_NAME && take_vector(&list, 2, &name) &&
           list.left == 0 && asb_host_parse((const char *)name.at, name.left, ret) == 0;
}

static asb_tls_hello read_hello_body(cursor in, asb_host *ret_name)
{
    cursor session;
    cursor ciphers;
    cursor compression;
    cursor extensions;

    if (!skip(&in, VERSION_SIZE + RANDOM_SIZE) || !take_vector(&in, 1, &session) ||
        !take_vector(&in, 2, &ciphers) || !take_vector(&in, 1, &compression))
        return ASB_TLS_MALFORMED;
    if (in.left == 0)
        return ASB_TLS_UNNAMED;
    if (!take_vector(&in, 2, &extensions) || in.left != 0)
        return ASB_TLS_MALFORMED;

    asb_tls_hello found = ASB_TLS_UNNAMED;
    while (extensions.left > 0) {
        size_t type;
        cursor extension;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return ASB_TLS_MALFORMED;
        if (type != SERVER_NAME_EXTENSION)
            continue;
        if (found == ASB_TLS_NAMED || !read_only_name(extension, ret_name))
            return ASB_TLS_MALFORMED;
        found = ASB_TLS_NAMED;
    }
    return found;
}

asb_tls_hello asb_tls_read_hello(const uint8_t *data, size_t len, asb_host *ret_name)
{
    if (len > 0 && (data[0] < RECORD_FIRST_TYPE || data[0] > RECORD_LAST_TYPE))
        return ASB_TLS_OTHER;

    uint8_t joined[ASB_TLS_HELLO_MAX];
    size_t joined_len = 0;
    cursor in = { data, len };
    for (;;) {
        size_t type;
        cursor record;
        cursor body;

        if (!take_number(&in, 1, &type))
            return ASB_TLS_INCOMPLETE;
        /* Some servers skip a leading alert, which would hide the hello behind it. */
        if (type != RECORD_HANDSHAKE)
            return ASB_TLS_MALFORMED;
        if (!skip(&in, VERSION_SIZE) || !take_vector(&in, 2, &record))
            return ASB_TLS_INCOMPLETE;
        if (record.left == 0 || record.left > sizeof joined - joined_len)
            return ASB_TLS_MALFORMED;
        memcpy(joined + joined_len, record.at, record.left);
        joined_len += record.left;

        if (joined[0] != CLIENT_HELLO)
            return ASB_TLS_MALFORMED;
        cursor message = { joined + 1, joined_len - 1 };
        if (take_vector(&message, 3, &body))
            return message.left == 0 ? read_hello_body(body, ret_name) : ASB_TLS_MALFORMED;
    }
}
