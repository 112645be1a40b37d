/*
 * Reading --gateway and --gateway-header. Either may hold a secret by mistake or by design, so an
 * error names the gateway or the variable and never repeats the value.
 */
#include "egress/gateway.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "base/buf.h"
#include "egress/http.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char address_forms[] =
    "write NAME=HOST:PORT, NAME=unix:/path/to/socket or NAME=https://HOST[:PORT][/PATH]";

/* The variable for the NAME in NAME=REST, or NULL when there is no valid one. */
static char *variable_for(const char *text)
{
    size_t len = strspn(text, WORD_CHARACTERS "-");
    asb_buf name = { 0 };

    if (len == 0 || text[len] != '=')
        return NULL;
    asb_buf_printf(&name, "GATEWAY_%.*s", (int)len, text);
    char *variable = asb_buf_take(&name);
    for (char *c = variable; c && *c; c++) {
        if (*c == '-')
            *c = '_';
        else if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    }
    return variable;
}

static asb_gateway *with_variable(asb_gateways *gateways, const char *variable)
{
    for (size_t i = 0; i < gateways->count; i++)
        if (strcmp(gateways->items[i].variable, variable) == 0)
            return &gateways->items[i];
    return NULL;
}

/* These return NULL, or how to put the address right. A failed allocation leaves inside empty. */
static const char *parse_url(asb_gateway *gateway, const char *address, asb_buf *inside)
{
    asb_url url;

    if (asb_url_parse(asb_span_of(address), &url) < 0)
        return address_forms;
    bool tls = asb_span_is(url.scheme, "https");
    if (!tls && !asb_span_is(url.scheme, "http"))
        return "a URL must be http:// or https://; for another protocol, give HOST:PORT";
    if (url.user_info.len > 0 || strpbrk(address, "?#"))
        return "a URL takes no user, query or fragment; pass credentials with --gateway-header";

    gateway->kind = ASB_GATEWAY_URL;
    gateway->endpoint = url.endpoint;
    if (gateway->endpoint.port == 0)
        gateway->endpoint.port = tls ? 443 : 80;
    gateway->tls = tls;
    asb_span base = url.path;
    while (base.len > 0 && base.at[base.len - 1] == '/')
        base.len--;
    gateway->path = strndup(base.at, base.len);
    if (gateway->path)
        asb_buf_printf(inside, "http://127.0.0.1:%u%.*s", gateway->port, ASB_SPAN_ARGS(url.path));
    return NULL;
}

static const char *parse_address(asb_gateway *gateway, const char *address, asb_buf *inside)
{
    bool is_unix = strncmp(address, "unix:", strlen("unix:")) == 0;

    if (is_unix || address[0] == '/' || address[0] == '.') {
        if (is_unix)
            address += strlen(strncmp(address, "unix:///", 8) == 0 ? "unix://" : "unix:");
        if (address[0] == '\0' || strlen(address) >= sizeof(struct sockaddr_un){ 0 }.sun_path)
            return "a socket's path takes 1 to 107 bytes";
        gateway->kind = ASB_GATEWAY_UNIX;
        gateway->path = strdup(address);
        if (!gateway->path)
            return NULL;
    } else if (strstr(address, "://")) {
        return parse_url(gateway, address, inside);
    } else if (asb_endpoint_parse(address, strlen(address), &gateway->endpoint) < 0 ||
               gateway->endpoint.port == 0) {
        return address_forms;
    }
    asb_buf_printf(inside, "127.0.0.1:%u", gateway->port);
    return NULL;
}

static int copy_variable(const char *name, char **ret)
{
    const char *value = getenv(name);

    if (*ret || !value || !*value)
        return 0;
    *ret = strdup(value);
    return *ret ? 0 : -ENOMEM;
}

/* The curl program reads these variables, but the library leaves that to its caller. */
static int load_curl(asb_gateways *gateways, asb_error *err)
{
    if (copy_variable("CURL_CA_BUNDLE", &gateways->ca_file) < 0 ||
        copy_variable("SSL_CERT_FILE", &gateways->ca_file) < 0 ||
        copy_variable("SSL_CERT_DIR", &gateways->ca_dir) < 0)
        return asb_no_memory(err);
    int r = asb_libcurl_load(&gateways->curl, err);
    gateways->has_curl = r == 0;
    return r;
}

int asb_gateways_add(asb_gateways *gateways, const char *text, asb_error *err)
{
    ASB_AUTO_FREE char *variable = variable_for(text);

    if (!variable)
        return asb_usage(err, address_forms, "no valid name in --gateway");
    if (with_variable(gateways, variable))
        return asb_usage(err, "rename one", "two gateways would share '%s'", variable);
    if (gateways->count == ASB_COUNT(gateways->items))
        return asb_usage(err, "give at most 15 gateways", "no room for '%s'", variable);

    const char *address = strchr(text, '=') + 1;
    asb_gateway *gateway = &gateways->items[gateways->count++];
    gateway->port = (uint16_t)(ASB_PROXY_PORT + gateways->count);
    gateway->variable = ASB_TAKE(variable, NULL);
    gateway->name = strndup(text, (size_t)(address - 1 - text));

    asb_buf inside = { 0 };
    const char *remedy = parse_address(gateway, address, &inside);
    gateway->inside = asb_buf_take(&inside);
    if (!gateway->name || !gateway->inside || (!remedy && !*gateway->inside))
        return asb_no_memory(err);
    if (remedy)
        return asb_usage(err, remedy, "bad address for gateway '%s'", gateway->name);
    return gateway->kind == ASB_GATEWAY_URL && !gateways->has_curl ? load_curl(gateways, err) : 0;
}

static int expand(const char *template, const char *gateway, asb_buf *out, asb_error *err)
{
    for (const char *open; (open = strstr(template, "${"));) {
        size_t len = strspn(open + 2, WORD_CHARACTERS);
        if (len == 0 || open[2 + len] != '}')
            return asb_usage(err, "write ${NAME} for the environment variable NAME",
                             "bad ${...} in the header for gateway '%s'", gateway);
        ASB_AUTO_FREE char *name = strndup(open + 2, len);
        if (!name)
            return asb_no_memory(err);
        const char *value = getenv(name);
        if (!value || !*value)
            return asb_usage(err, "export it before you start agent-sandbox",
                             "--gateway-header needs the unset or empty variable '%s'", name);
        asb_buf_printf(out, "%.*s%s", (int)(open - template), template, value);
        template = open + 2 + len + 1;
    }
    asb_buf_printf(out, "%s", template);
    return 0;
}

static int keep_header(asb_gateway *gateway, asb_span line, asb_error *err)
{
    asb_http_field field;

    if (asb_http_parse_field(line, &field) < 0 || field.value.len == 0)
        return asb_usage(err,
                         "write 'Name: value' on one line; check the variable for a final newline",
                         "bad header for gateway '%s'", gateway->name);
    if (!asb_http_is_forwarded_field(field.name) && !asb_span_is(field.name, "host"))
        return asb_usage(err,
                         "fields that frame the request, such as Content-Length, cannot be set",
                         "bad header for gateway '%s'", gateway->name);

    char **headers = reallocarray(gateway->headers, gateway->header_count + 1, sizeof *headers);
    if (headers) {
        gateway->headers = headers;
        headers[gateway->header_count] = strndup(line.at, line.len);
    }
    if (!headers || !headers[gateway->header_count])
        return asb_no_memory(err);
    gateway->header_count++;
    return 0;
}

int asb_gateways_add_header(asb_gateways *gateways, const char *text, asb_error *err)
{
    ASB_AUTO_FREE char *variable = variable_for(text);
    asb_gateway *gateway = variable ? with_variable(gateways, variable) : NULL;
    ASB_AUTO_BUF asb_buf line = { 0 };

    if (!gateway)
        return asb_usage(err, "write 'NAME=Header: value', with the NAME of a --gateway",
                         "no gateway is named by --gateway-header");
    if (gateway->kind != ASB_GATEWAY_URL)
        return asb_usage(err, "give its address as an http:// or https:// URL",
                         "cannot add a header for gateway '%s'", gateway->name);

    int r = expand(strchr(text, '=') + 1, gateway->name, &line, err);
    if (r < 0)
        return r;
    if (line.failed)
        return asb_no_memory(err);
    return keep_header(gateway, asb_span_of(asb_buf_str(&line)), err);
}

void asb_gateways_clear(asb_gateways *gateways)
{
    for (asb_gateway *g = gateways->items; g < gateways->items + gateways->count; g++) {
        for (size_t i = 0; i < g->header_count; i++)
            free(g->headers[i]);
        free(g->headers);
        free(g->name);
        free(g->variable);
        free(g->inside);
        free(g->path);
    }
    free(gateways->ca_file);
    free(gateways->ca_dir);
    *gateways = (asb_gateways){ 0 };
}

const asb_gateway *asb_gateways_find(const asb_gateways *gateways, const asb_endpoint *inside)
{
    if (strcmp(inside->host.text, "127.0.0.1") != 0)
        return NULL;
    for (size_t i = 0; i < gateways->count; i++)
        if (gateways->items[i].port == inside->port)
            return &gateways->items[i];
    return NULL;
}
