/*
 * The allow-list proxy. The order is the protection: the name is checked before it is resolved,
 * so a refused name reaches no resolver; then its addresses are checked; then we connect to one
 * of those very addresses, so a second answer from DNS has nothing to change.
 */
#include "egress/proxy.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "egress/dial.h"
#include "egress/relay.h"
#include "egress/tls.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443, MESSAGE_SIZE = 1024 };

static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";

typedef struct {
    char target[ASB_ENDPOINT_TEXT_SIZE];
    char address[ASB_ENDPOINT_TEXT_SIZE];
    char reason[MESSAGE_SIZE];
    asb_egress_decision decision;
} verdict;

static void start_verdict(const asb_connection *c, verdict *v)
{
    v->decision = (asb_egress_decision){
        .target = asb_endpoint_format(&c->request.endpoint, 0, v->target),
    };
}

#define SET_REASON(v, ...)                                                                         \
    (snprintf((v)->reason, sizeof(v)->reason, __VA_ARGS__), (v)->decision.reason = (v)->reason)

static int check_name(asb_connection *c, verdict *v)
{
    const asb_endpoint *target = &c->request.endpoint;
    char rule[ASB_ENDPOINT_TEXT_SIZE];

    if (asb_rules_allow(&c->routes->rules, target))
        return 0;
    asb_endpoint_format(target, target->port == HTTP_PORT ? HTTP_PORT : HTTPS_PORT, rule);
    SET_REASON(v, "no rule allows %s; it needs --allow-host %s", v->target, rule);
    asb_connection_refuse(c, 403, &v->decision);
    return -EACCES;
}

/* The answer to these is the request as it arrived, with the operator's password in it. */
static int check_method(asb_connection *c, verdict *v, const asb_upstream *upstream)
{
    if (!upstream || !upstream->credentials || !asb_http_is_echo_method(c->request.method))
        return 0;
    SET_REASON(v, "TRACE and TRACK could show the upstream proxy's credentials");
    asb_connection_refuse(c, 403, &v->decision);
    return -EACCES;
}

/* Drop the addresses that may not be reached. Only the operator's log learns what they were. */
static int check_addresses(asb_connection *c, verdict *v, asb_addresses *addresses)
{
    const char *range = asb_rules_filter(&c->routes->rules, addresses);

    if (!range)
        return 0;
    v->decision.address = asb_endpoint_format(&addresses->items[0], 0, v->address);
    SET_REASON(v,
               "%s resolves to a special address (%s); it needs --allow-host for that address too",
               v->target, range);
    asb_connection_refuse(c, 403, &v->decision);
    return -EACCES;
}

/* The rules allowed it and the network failed, which is no limit of ours. */
static int fail(asb_connection *c, verdict *v, const char *step, const char *cause)
{
    SET_REASON(v, "cannot %s %s: %s", step, v->target, cause);
    if (asb_connection_allow(c, v->decision) == 0)
        asb_connection_answer(c, 502, v->reason);
    return -EHOSTUNREACH;
}

static int connect_directly(asb_connection *c, verdict *v)
{
    asb_addresses addresses;

    const char *problem = asb_resolve(c, &c->request.endpoint, &addresses);
    if (problem)
        return fail(c, v, "resolve", problem);
    int r = check_addresses(c, v, &addresses);
    if (r < 0)
        return r;
    r = asb_dial(c, &addresses);
    if (r < 0)
        return fail(c, v, "connect to", strerror(-r));
    v->decision.address = asb_endpoint_format(&addresses.items[r], 0, v->address);
    return asb_connection_allow(c, v->decision);
}

/*
 * The operator's proxy gets the name, since its own rules go by name. Networks that have one
 * often resolve no outside names, so a failed look-up is left for it to repeat.
 */
static int connect_upstream(asb_connection *c, verdict *v, const asb_upstream *upstream)
{
    asb_addresses addresses;

    if (!asb_resolve(c, &c->request.endpoint, &addresses) && check_addresses(c, v, &addresses) < 0)
        return -EACCES;
    v->decision.upstream = asb_endpoint_format(&upstream->endpoint, 0, v->address);
    int r = asb_dial_trusted(c, &upstream->endpoint);
    if (r < 0)
        return fail(c, v, "reach the upstream proxy for", strerror(-r));
    return asb_connection_allow(c, v->decision);
}

/* Host comes from the target that was checked, whatever the program wrote in that field. */
static int send_request_head(asb_connection *c, const asb_upstream *upstream)
{
    const asb_http_request *request = &c->request;
    bool tunnel = request->form == ASB_HTTP_CONNECT;
    bool rooted = request->path.len > 0 && request->path.at[0] == '/';
    char host[ASB_ENDPOINT_TEXT_SIZE];
    ASB_AUTO_BUF asb_buf head = { 0 };

    asb_endpoint_format(&request->endpoint, tunnel ? 0 : HTTP_PORT, host);
    if (tunnel)
        asb_buf_printf(&head, "CONNECT %s HTTP/1.1\r\n", host);
    else
        asb_buf_printf(&head, "%.*s %s%s%s%.*s HTTP/1.%d\r\n", ASB_SPAN_ARGS(request->method),
                       upstream ? "http://" : "", upstream ? host : "", rooted ? "" : "/",
                       ASB_SPAN_ARGS(request->path), !request->http_1_0);
    asb_buf_printf(&head, "Host: %s\r\n", host);
    if (upstream && upstream->credentials)
        asb_buf_printf(&head, "Proxy-Authorization: Basic %s\r\n", upstream->credentials);
    if (!tunnel) {
        for (const asb_http_field *f = request->fields; f < request->fields + request->field_count;
             f++)
            if (asb_http_is_forwarded_field(f->name))
                asb_buf_printf(&head, "%.*s: %.*s\r\n", ASB_SPAN_ARGS(f->name),
                               ASB_SPAN_ARGS(f->value));
        if (request->has_length)
            asb_buf_printf(&head, "Content-Length: %ju\r\n", (uintmax_t)request->body.left);
        if (request->chunked)
            asb_buf_printf(&head, "Transfer-Encoding: chunked\r\n");
        asb_buf_printf(&head, "Connection: close\r\n");
    }
    asb_buf_printf(&head, "\r\n");
    return asb_connection_send_buf(c, &c->server, &head);
}

/* Fails only for the client's faults: a server that stops reading may have answered already. */
static int send_request_body(asb_connection *c)
{
    asb_span piece;

    do {
        int r = asb_connection_read_body(c, SIZE_MAX, &piece);
        if (r < 0)
            return r;
        r = c->request.chunked ? asb_connection_send_chunk(c, &c->server, piece)
                               : asb_connection_send(c, &c->server, piece);
        if (r < 0)
            break;
    } while (piece.len > 0);
    return 0;
}

/* Read up to the server's final head, past interim ones. Returns its status. */
static int read_response_head(asb_connection *c, asb_span *ret)
{
    for (;;) {
        int r = asb_connection_read_head(c, &c->server, ret);
        if (r < 0)
            return r;
        asb_span rest = *ret;
        int status = asb_http_parse_status(asb_http_take_line(&rest));
        if (status < 0 || status >= 200)
            return status;
    }
}

/* Say that the connection closes, or the client would send its next request into the void. */
static int send_response_head(asb_connection *c, asb_span rest)
{
    ASB_AUTO_BUF asb_buf head = { 0 };

    for (asb_span line; (line = asb_http_take_line(&rest)).len > 0;) {
        asb_span value = line;
        if (!asb_http_is_hop_field(asb_span_cut(&value, ':')))
            asb_buf_printf(&head, "%.*s\r\n", ASB_SPAN_ARGS(line));
    }
    asb_buf_printf(&head, "Connection: close\r\n\r\n");
    return asb_connection_send_buf(c, &c->client, &head);
}

/* Nothing that the client sends after this one request reaches the server. */
static void forward(asb_connection *c, const asb_upstream *upstream)
{
    asb_span head;

    int r = send_request_head(c, upstream);
    if (r == 0 && send_request_body(c) < 0)
        asb_connection_answer(c, 400, "the request's body is malformed or cut short");
    else if (r < 0 || read_response_head(c, &head) < 0)
        asb_connection_answer(c, 502, "the server gave no valid HTTP response");
    else if (send_response_head(c, head) == 0)
        asb_relay_response(c);
}

/* One address often serves many sites, and the server name in TLS chooses among them. */
static int check_server_name(asb_connection *c, asb_span first_bytes)
{
    const asb_endpoint *target = &c->request.endpoint;
    asb_host name;
    verdict v;

    asb_tls_hello hello =
        asb_tls_read_hello((const uint8_t *)first_bytes.at, first_bytes.len, &name);
    if (hello == ASB_TLS_INCOMPLETE)
        return -EAGAIN;
    if (hello == ASB_TLS_UNNAMED || (hello == ASB_TLS_OTHER && target->port != HTTPS_PORT) ||
        (hello == ASB_TLS_NAMED && asb_host_equal(&name, &target->host)))
        return 0;

    start_verdict(c, &v);
    if (hello == ASB_TLS_NAMED)
        SET_REASON(&v, "the TLS server name %s differs from the CONNECT host %s", name.text,
                   v.target);
    else
        SET_REASON(&v, "the tunnel to %s does not begin with a valid TLS hello", v.target);
    c->report(c, &v.decision);
    return -EACCES;
}

static int open_upstream_tunnel(asb_connection *c, const asb_upstream *upstream)
{
    char message[MESSAGE_SIZE] = "the upstream proxy gave no valid answer to CONNECT";
    asb_span head;

    int status = send_request_head(c, upstream);
    if (status == 0)
        status = read_response_head(c, &head);
    if (status / 100 == 2)
        return 0;
    if (status > 0)
        snprintf(message, sizeof message, "the upstream proxy answered %d", status);
    asb_connection_answer(c, 502, message);
    return -ECONNREFUSED;
}

static void tunnel(asb_connection *c, const asb_upstream *upstream)
{
    static const char access_denied_alert[] = { 21, 3, 3, 0, 2, 2, 49 };

    if (upstream && open_upstream_tunnel(c, upstream) < 0)
        return;
    if (!c->by_door && asb_connection_send(c, &c->client, asb_span_of(established)) < 0)
        return;
    if (asb_relay(c, check_server_name) == -EACCES)
        asb_connection_send(c, &c->client,
                            (asb_span){ access_denied_alert, sizeof access_denied_alert });
}

/* Once a rule names 127.0.0.1, clients send that address here, their calls to gateways too. */
static void hand_to_gateway(asb_connection *c, const asb_gateway *gateway)
{
    if (c->request.form == ASB_HTTP_CONNECT) {
        if (asb_connection_send(c, &c->client, asb_span_of(established)) == 0)
            asb_gateway_serve(c, gateway);
    } else if (gateway->kind == ASB_GATEWAY_URL) {
        asb_gateway_call(c, gateway);
    } else if (asb_gateway_connect(c, gateway) == 0) {
        forward(c, NULL);
    } else {
        asb_connection_answer(c, 502, "cannot connect to the gateway");
    }
}

static void decide_and_carry(asb_connection *c)
{
    const asb_endpoint *target = &c->request.endpoint;
    verdict v;

    start_verdict(c, &v);
    if (check_name(c, &v) < 0)
        return;
    bool is_tunnel = c->request.form == ASB_HTTP_CONNECT;
    const asb_upstream *upstream = asb_upstream_for(&c->routes->upstreams, target, is_tunnel);
    if (check_method(c, &v, upstream) < 0 ||
        (upstream ? connect_upstream(c, &v, upstream) : connect_directly(c, &v)) < 0)
        return;
    if (is_tunnel)
        tunnel(c, upstream);
    else
        forward(c, upstream);
}

void asb_proxy_serve(asb_connection *c)
{
    const asb_endpoint *target = &c->request.endpoint;

    if (asb_connection_read_request(c, NULL) < 0)
        return;
    if (c->request.form == ASB_HTTP_ORIGIN) {
        asb_connection_answer(c, 400, "this port is a proxy: send CONNECT or an absolute URL");
        return;
    }
    const asb_gateway *gateway = asb_gateways_find(&c->routes->gateways, target);
    if (gateway)
        hand_to_gateway(c, gateway);
    else
        decide_and_carry(c);
}

void asb_proxy_serve_door(asb_connection *c, const asb_endpoint *target)
{
    c->by_door = true;
    c->request.form = ASB_HTTP_CONNECT;
    c->request.endpoint = *target;
    decide_and_carry(c);
}
