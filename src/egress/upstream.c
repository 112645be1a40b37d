/* The operator's own HTTP proxy. Its URL may hold a password, so no message repeats it. */
#include "egress/upstream.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "egress/http.h"
#include "egress/ranges.h"

enum { DEFAULT_PORT = 80 };

/* The name of the first of these variables that has a value, or NULL. */
static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return *names;
    }
    return NULL;
}

static char *encode_credentials(asb_span user_info)
{
    ASB_AUTO_BUF asb_buf plain = { 0 };
    asb_buf encoded = { 0 };

    for (size_t i = 0; i < user_info.len; i++) {
        const char *at = user_info.at + i;
        char c = *at;
        if (c == '%' && i + 2 < user_info.len && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            c = (char)strtoul((const char[]){ at[1], at[2], '\0' }, NULL, 16);
            i += 2;
        }
        asb_buf_add(&plain, &c, 1);
    }
    if (!memchr(user_info.at, ':', user_info.len))
        asb_buf_add_str(&plain, ":");
    if (plain.failed)
        return NULL;
    asb_buf_add_base64(&encoded, plain.data, plain.size);
    return asb_buf_take(&encoded);
}

static int load_one(const char *variable, asb_upstream *ret, asb_error *err)
{
    const char *value = variable ? getenv(variable) : NULL;
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_url url;

    if (!value)
        return 0;
    asb_buf_printf(&text, "%s%s", strstr(value, "://") ? "" : "http://", value);
    if (text.failed)
        return asb_no_memory(err);
    if (asb_url_parse(asb_span_of(text.data), &url) < 0 || !asb_span_is(url.scheme, "http"))
        return asb_usage(err, "set it to http://[USER:PASSWORD@]HOST:PORT, or unset it",
                         "cannot use the upstream proxy in '%s'", variable);

    ret->endpoint = url.endpoint;
    if (ret->endpoint.port == 0)
        ret->endpoint.port = DEFAULT_PORT;
    if (url.user_info.len > 0) {
        ret->credentials = encode_credentials(url.user_info);
        if (!ret->credentials)
            return asb_no_memory(err);
    }
    return 0;
}

int asb_upstreams_load(asb_upstreams *upstreams, asb_error *err)
{
    static const char *const plain[] = { "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY",
                                         NULL };
    static const char *const tunnel[] = { "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                          NULL };
    static const char *const exceptions[] = { "no_proxy", "NO_PROXY", NULL };

    const char *variable = first_set(exceptions);
    const char *no_proxy = variable ? getenv(variable) : NULL;
    upstreams->no_proxy = strdup(no_proxy ? no_proxy : "");
    if (!upstreams->no_proxy)
        return asb_no_memory(err);

    int r = load_one(first_set(plain), &upstreams->plain, err);
    return r < 0 ? r : load_one(first_set(tunnel), &upstreams->tunnel, err);
}

void asb_upstreams_clear(asb_upstreams *upstreams)
{
    free(upstreams->plain.credentials);
    free(upstreams->tunnel.credentials);
    free(upstreams->no_proxy);
    *upstreams = (asb_upstreams){ 0 };
}

/* An entry is *, a domain with all below it, an address or a network, with an optional port. */
static bool exempts(asb_span entry, const asb_endpoint *target)
{
    asb_endpoint exempt;

    if (asb_span_is(entry, "*"))
        return true;
    while (entry.len > 0 && (entry.at[0] == '*' || entry.at[0] == '.'))
        entry = (asb_span){ entry.at + 1, entry.len - 1 };

    asb_span bits = entry;
    asb_span name = asb_span_cut(&bits, '/');
    if (asb_endpoint_parse(name.at, name.len, &exempt) < 0 ||
        (exempt.port != 0 && exempt.port != target->port))
        return false;
    if (bits.len > 0)
        return isdigit((unsigned char)bits.at[0]) &&
               asb_range_contains(&exempt.host, (unsigned)strtoul(bits.at, NULL, 10),
                                  &target->host);
    return asb_host_equal(&target->host, &exempt.host) ||
           asb_host_is_below(&target->host, &exempt.host);
}

const asb_upstream *asb_upstream_for(const asb_upstreams *upstreams, const asb_endpoint *target,
                                     bool tunnel)
{
    const asb_upstream *upstream = tunnel ? &upstreams->tunnel : &upstreams->plain;

    /* To the proxy, a loopback address would mean a different machine: its own. */
    if (upstream->endpoint.port == 0 || asb_host_is_loopback(&target->host))
        return NULL;
    for (asb_span rest = asb_span_of(upstreams->no_proxy); rest.len > 0;)
        if (exempts(asb_span_trim(asb_span_cut(&rest, ',')), target))
            return NULL;
    return upstream;
}
