/*
 * The client of the OCI distribution protocol.
 *
 * The login goes to the registry, or to the token service that the registry names, and the token
 * to the registry alone: never to a host that a redirect leads to, and never in the clear beyond
 * this machine.
 */
#include "provision/images/registry.h"

#include <poll.h>
#include <stdio.h>

#include "provision/images/credentials.h"
#include "provision/store/store.h"

#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "        \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"

enum { TRIES_MAX = 5, FIRST_PAUSE_MS = 250, REDIRECTS_MAX = 10, TOKEN_MAX = 1 << 20 };

struct asb_registry {
    const asb_reference *reference;
    asb_http_client client;
    char origin[320]; /* https://HOST/ */
    bool answered;    /* so its scheme is settled */
    asb_credentials login;
    bool login_read;
    asb_buf authorization;
};

static void set_origin(asb_registry *registry, const char *scheme)
{
    const char *host = registry->reference->host;
    snprintf(registry->origin, sizeof registry->origin, "%s://%s%s/", scheme,
             asb_streq(host, ASB_DEFAULT_REGISTRY) ? "registry-1." : "", host);
}

int asb_registry_new(const asb_reference *reference, int cancel_fd, asb_registry **ret,
                     asb_error *err)
{
    asb_registry *registry = calloc(1, sizeof *registry);
    if (!registry)
        return asb_no_memory(err);
    registry->reference = reference;
    set_origin(registry, "https");
    int r = asb_http_client_open(&registry->client, cancel_fd, err);
    if (r < 0) {
        asb_registry_free(registry);
        return r;
    }
    *ret = registry;
    return 0;
}

void asb_registry_free(asb_registry *registry)
{
    asb_http_client_close(&registry->client);
    asb_credentials_free(&registry->login);
    asb_buf_free(&registry->authorization);
    free(registry);
}

static bool is_redirect(const asb_http_answer *answer)
{
    return answer->status >= 300 && answer->status < 400 && answer->location;
}

/* `trusted` is the start of the URLs that may see the request's Authorization header. */
static int follow(asb_registry *registry, asb_http_request request, const char *trusted,
                  asb_sink *sink, asb_http_answer *ret, asb_error *err)
{
    const char *authorization = request.authorization;
    ASB_AUTO_FREE char *url = NULL;

    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        const bool is_trusted = asb_skip_prefix(request.url, trusted);
        request.authorization = is_trusted ? authorization : NULL;
        int r = asb_http_transfer(&registry->client, &request, sink, ret, err);
        if (!is_trusted)
            ret->challenge[0] = '\0'; /* or that host could say where the login goes */
        if (r < 0 || !is_redirect(ret) || request.form)
            return r;
        /* A manifest that is asked for by its tag has no digest to be checked against. */
        if (!asb_skip_prefix(ret->location, "https://") && !asb_http_is_loopback(registry->origin))
            return asb_fail(err, -EPROTO, NULL, "%s redirects to a URL without TLS",
                            registry->reference->host);
        free(url);
        request.url = url = strdup(ret->location);
        if (!url)
            return asb_no_memory(err);
    }
    return asb_fail(err, -ELOOP, NULL, "%s redirects without end", registry->reference->host);
}

static bool may_pass(const asb_http_answer *answer)
{
    switch (answer->code) {
    case CURLE_OK:
        return answer->status == 408 || answer->status == 429 || answer->status >= 500;
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

static int persist(asb_registry *registry, const asb_http_request *request, const char *trusted,
                   asb_sink *sink, asb_http_answer *ret, asb_error *err)
{
    struct pollfd cancel = { .fd = registry->client.cancel_fd, .events = POLLIN };
    uint64_t pause_ms = FIRST_PAUSE_MS;

    for (int tries = 1;; tries++, pause_ms *= 2) {
        int r = follow(registry, *request, trusted, sink, ret, err);
        if (r < 0 || !may_pass(ret) || tries == TRIES_MAX)
            return r;
        if (poll(&cancel, 1, (int)ASB_MAX(pause_ms, ret->retry_after_ms)) > 0)
            return asb_cancelled(err);
    }
}

static int explain(const asb_registry *registry, const asb_http_answer *answer, asb_error *err)
{
    const asb_reference *reference = registry->reference;
    json_auto_t *body = json_loads(answer->complaint, 0, NULL);
    const char *said =
        asb_record_text(json_array_get(json_object_get(body, "errors"), 0), "message");

    if (answer->status == 0)
        return asb_fail(err, -EHOSTUNREACH,
                        "check the name and the network; SSL_CERT_FILE names a private authority",
                        "cannot pull %s: %s", reference->name, answer->failure);
    if (answer->status == 404)
        return asb_fail(err, -ENOENT, "check its name and tag", "%s has no image %s",
                        reference->host, reference->name);
    int r = asb_fail(err, -EPROTO, NULL, "cannot pull %s: the registry answered %ld%s%.200s",
                     reference->name, answer->status, *said ? ", " : "", said);
    if (answer->status == 401 || answer->status == 403)
        asb_error_hint(err, "check the name, and if the image is private run `docker login %s`",
                       reference->host);
    return r;
}

/* The value of one parameter of `Bearer realm="...",service="..."`, or "". */
static void challenge_value(const char *challenge, const char *name, char *out, size_t out_size)
{
    const char *at = challenge + strcspn(challenge, " ");

    *out = '\0';
    for (at += strspn(at, " ,"); strchr(at, '='); at += strspn(at, " ,")) {
        const size_t name_length = strcspn(at, "=");
        const bool wanted = name_length == strlen(name) && strncasecmp(at, name, name_length) == 0;
        at += name_length + 1;
        const bool quoted = *at == '"';
        at += quoted;
        const size_t length = strcspn(at, quoted ? "\"" : ", \r\n");
        if (wanted)
            snprintf(out, out_size, "%.*s", (int)length, at);
        at += length;
        at += *at == '"';
    }
}

static int keep_token(asb_registry *registry, const asb_buf *body, asb_error *err)
{
    json_auto_t *answer = json_loads(asb_buf_str(body), 0, NULL);
    const char *token = asb_record_text(answer, "token");

    if (!*token)
        token = asb_record_text(answer, "access_token");
    if (!*token || strpbrk(token, "\r\n"))
        return asb_fail(err, -EPROTO, NULL, "the token service of %s gave no token",
                        registry->reference->host);
    asb_buf_printf(&registry->authorization, "Bearer %s", token);
    return 0;
}

static void describe_token(const asb_registry *registry, const char *challenge, asb_buf *fields)
{
    char text[PATH_MAX + 32];

    snprintf(text, sizeof text, "repository:%s:pull", registry->reference->path);
    asb_http_add_field(fields, "scope", text);
    challenge_value(challenge, "service", text, sizeof text);
    if (*text)
        asb_http_add_field(fields, "service", text);
    if (registry->login.refresh_token.size > 0) {
        asb_http_add_field(fields, "grant_type", "refresh_token");
        asb_http_add_field(fields, "client_id", "agent-sandbox");
        asb_http_add_field(fields, "refresh_token", registry->login.refresh_token.data);
    }
}

static int fetch_token(asb_registry *registry, const char *challenge, asb_error *err)
{
    ASB_AUTO_BUF asb_buf fields = { 0 }, url = { 0 }, basic = { 0 }, body = { 0 };
    asb_sink sink = { .memory = &body, .max_size = TOKEN_MAX };
    asb_http_request request = { 0 };
    asb_http_answer answer;
    char realm[1024];

    challenge_value(challenge, "realm", realm, sizeof realm);
    const bool stays_here = asb_http_is_loopback(realm) && asb_http_is_loopback(registry->origin);
    if (!asb_skip_prefix(realm, "https://") && !stays_here)
        return asb_fail(err, -EPROTO, NULL, "%s names a token service without TLS: '%s'",
                        registry->reference->host, realm);
    describe_token(registry, challenge, &fields);
    asb_buf_add_str(&url, realm);
    if (registry->login.refresh_token.size > 0) {
        request.form = fields.data;
    } else {
        asb_buf_printf(&url, "%s%s", strchr(realm, '?') ? "&" : "?", asb_buf_str(&fields));
        if (registry->login.basic.size > 0)
            asb_buf_printf(&basic, "Basic %s", registry->login.basic.data);
    }
    if (fields.failed || url.failed || basic.failed)
        return asb_no_memory(err);
    request.url = url.data;
    request.authorization = basic.data;

    int r = persist(registry, &request, url.data, &sink, &answer, err);
    if (r < 0)
        return r;
    if (answer.status != 200)
        return explain(registry, &answer, err);
    return keep_token(registry, &body, err);
}

/* Answers a 401, which also comes when a token has expired. */
static int log_in(asb_registry *registry, const char *challenge, asb_error *err)
{
    int r = 0;

    if (!ASB_TAKE(registry->login_read, true))
        r = asb_credentials_find(registry->reference->host, &registry->login, err);
    if (r < 0)
        return r;
    asb_buf_free(&registry->authorization);
    challenge += strspn(challenge, " \t");
    if (strncasecmp(challenge, "Bearer ", strlen("Bearer ")) == 0)
        r = fetch_token(registry, challenge, err);
    else if (registry->login.basic.size > 0)
        asb_buf_printf(&registry->authorization, "Basic %s", registry->login.basic.data);
    if (r == 0 && registry->authorization.failed)
        return asb_no_memory(err);
    return r;
}

static int ask(asb_registry *registry, const char *kind, const char *id, asb_sink *sink,
               asb_http_answer *ret, asb_error *err)
{
    char url[PATH_MAX + 1024];
    const asb_http_request request = {
        .url = url,
        .authorization = registry->authorization.data,
        .accept = asb_streq(kind, "manifests") ? MANIFEST_TYPES : NULL,
    };

    snprintf(url, sizeof url, "%sv2/%s/%s/%s", registry->origin, registry->reference->path, kind,
             id);
    return persist(registry, &request, registry->origin, sink, ret, err);
}

int asb_registry_get(asb_registry *registry, const char *kind, const char *id, asb_sink *sink,
                     asb_error *err)
{
    asb_http_answer answer;

    int r = ask(registry, kind, id, sink, &answer, err);
    /* As with Docker, a registry on this machine may do without TLS. */
    if (r == 0 && !ASB_TAKE(registry->answered, true) && answer.code == CURLE_SSL_CONNECT_ERROR &&
        asb_http_is_loopback(registry->origin)) {
        set_origin(registry, "http");
        r = ask(registry, kind, id, sink, &answer, err);
    }
    if (r == 0 && answer.status == 401 && *answer.challenge) {
        r = log_in(registry, answer.challenge, err);
        if (r == 0)
            r = ask(registry, kind, id, sink, &answer, err);
    }
    if (r == 0 && answer.status != 200 && answer.status != 206)
        return explain(registry, &answer, err);
    return r;
}
