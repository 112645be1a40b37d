/* Checks the Host, the Origin and the token. */
#include "front/serve/access.h"

#include <strings.h>

#include "base/sha256.h"
#include "base/text.h"

bool asb_secret_matches(const char *shown, const char *secret)
{
    if (!shown)
        return false;
    char a[ASB_SHA256_HEX], b[ASB_SHA256_HEX];
    asb_sha256_hex(a, shown, strlen(shown));
    asb_sha256_hex(b, secret, strlen(secret));
    unsigned difference = 0;
    for (size_t i = 0; i < sizeof a; i++)
        difference |= (unsigned)(a[i] ^ b[i]);
    return difference == 0;
}

bool asb_access_host_allowed(const asb_serve_config *config, const char *host)
{
    /* On a network the server cannot know its names, and the token alone guards it. */
    if (!config->address.loopback && config->server_names.count == 0)
        return true;
    asb_endpoint asked;
    if (!host || asb_endpoint_parse(host, strlen(host), &asked) < 0)
        return false;
    for (size_t i = 0; i < config->server_names.count; i++) {
        const char *text = config->server_names.items[i];
        asb_host name;
        if (asb_host_parse(text, strlen(text), &name) == 0 && asb_host_equal(&asked.host, &name))
            return true;
    }
    return asb_host_is_loopback(&asked.host) ||
           asb_host_equal(&asked.host, &config->address.endpoint.host) ||
           (!config->address.loopback && asked.host.kind != ASB_HOST_NAME);
}

bool asb_access_origin_allowed(const char *origin, const char *host)
{
    if (!origin)
        return true;
    /* Either scheme, because a proxy in front may be the one that speaks TLS. */
    const char *authority =
        asb_skip_prefix(origin, "http://") ?: asb_skip_prefix(origin, "https://");
    return authority && host && strcasecmp(authority, host) == 0;
}

static const char *after_scheme(const char *authorization, const char *scheme)
{
    const size_t length = strlen(scheme);
    if (!authorization || strncasecmp(authorization, scheme, length) != 0)
        return NULL;
    return authorization + length + strspn(authorization + length, " ");
}

/* For clients that can be given nothing but a URL: http://user:TOKEN@host/. */
static bool is_basic_password(const char *credentials, const char *token)
{
    ASB_AUTO_BUF asb_buf decoded = { 0 };
    if (!credentials || asb_buf_decode_base64(&decoded, credentials, strlen(credentials)) < 0)
        return false;
    const char *colon = strchr(asb_buf_str(&decoded), ':');
    return colon && asb_secret_matches(colon + 1, token);
}

bool asb_access_has_token(const asb_request *request, const char *token)
{
    const char *authorization = asb_request_header(request, "Authorization");
    return asb_secret_matches(after_scheme(authorization, "Bearer "), token) ||
           asb_secret_matches(asb_request_header(request, "X-API-Key"), token) ||
           is_basic_password(after_scheme(authorization, "Basic "), token);
}
