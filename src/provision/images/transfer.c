/* Drives libcurl through one request, into a sink of bounded size. */
#include "provision/images/transfer.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/io.h"
#include "base/strv.h"

enum { CONNECT_TIMEOUT_S = 15, SILENCE_S = 60, COMPLAINT_MAX = 1 << 20 };

typedef struct {
    asb_http_client *client;
    asb_sink *sink;
    asb_http_answer *answer;
    bool begun;
    size_t complaint_size;
    int code; /* why the sink refused */
} transfer;

int asb_http_client_open(asb_http_client *client, int cancel_fd, asb_error *err)
{
    int r = asb_libcurl_load(&client->curl, err);
    if (r < 0)
        return r;
    client->cancel_fd = cancel_fd;
    client->easy = asb_libcurl_new_client(&client->curl, CONNECT_TIMEOUT_S);
    if (!client->easy)
        return asb_no_memory(err);
    return 0;
}

void asb_http_client_close(asb_http_client *client)
{
    if (client->easy)
        client->curl.easy_cleanup(ASB_TAKE(client->easy, NULL));
}

static int empty_sink(asb_sink *sink)
{
    sink->size = 0;
    if (sink->memory) {
        asb_buf_truncate(sink->memory, 0);
        return 0;
    }
    if (ftruncate(sink->fd, 0) < 0)
        return asb_errno();
    return asb_checked(lseek(sink->fd, 0, SEEK_SET));
}

static int add_to_sink(asb_sink *sink, const char *data, size_t size)
{
    if (size > sink->max_size - sink->size)
        return -EMSGSIZE;
    sink->size += size;
    if (sink->on_progress)
        sink->on_progress(sink->userdata, sink->size);
    if (!sink->memory)
        return asb_write_all(sink->fd, data, size);
    asb_buf_add(sink->memory, data, size);
    return sink->memory->failed ? -ENOMEM : 0;
}

static size_t on_body(char *data, size_t size, size_t count, void *userdata)
{
    transfer *t = userdata;
    long status = 0;

    size *= count;
    t->client->curl.easy_getinfo(t->client->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) {
        size_t used = strlen(t->answer->complaint);
        snprintf(t->answer->complaint + used, sizeof t->answer->complaint - used, "%.*s", (int)size,
                 data);
        t->complaint_size += size;
        return t->complaint_size > COMPLAINT_MAX ? 0 : size;
    }
    /* A server may ignore the range that we asked for, and start again. */
    if (!ASB_TAKE(t->begun, true) && status == 200)
        t->code = empty_sink(t->sink);
    if (t->code == 0)
        t->code = add_to_sink(t->sink, data, size);
    return t->code == 0 ? size : 0;
}

static size_t on_header(char *data, size_t size, size_t count, void *userdata)
{
    static const char name[] = "www-authenticate:";
    const size_t skipped = sizeof name - 1;
    asb_http_answer *answer = userdata;

    size *= count;
    if (size > skipped && strncasecmp(data, name, skipped) == 0 && !*answer->challenge)
        snprintf(answer->challenge, sizeof answer->challenge, "%.*s", (int)(size - skipped),
                 data + skipped);
    return size;
}

/* libcurl calls it at least once a second. */
static int on_tick(void *userdata, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    const asb_http_client *client = userdata;
    struct pollfd cancel = { .fd = client->cancel_fd, .events = POLLIN };

    (void)a, (void)b, (void)c, (void)d;
    return poll(&cancel, 1, 0) > 0;
}

static void set_options(transfer *t, const asb_http_request *request, struct curl_slist *headers)
{
    const asb_libcurl *curl = &t->client->curl;
    CURL *easy = t->client->easy;

    curl->easy_setopt(easy, CURLOPT_URL, request->url);
    curl->easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl->easy_setopt(easy, CURLOPT_POSTFIELDS, request->form);
    if (!request->form)
        curl->easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    /* NULL leaves the choice of a proxy to the caller's variables. */
    curl->easy_setopt(easy, CURLOPT_PROXY, asb_http_is_loopback(request->url) ? "" : NULL);
    curl->easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl->easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_S);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, t);
    curl->easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl->easy_setopt(easy, CURLOPT_HEADERDATA, t->answer);
    curl->easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl->easy_setopt(easy, CURLOPT_XFERINFODATA, t->client);
    curl->easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, t->answer->failure);
}

static int perform(transfer *t, const asb_http_request *request)
{
    const asb_libcurl *curl = &t->client->curl;
    ASB_AUTO_STRV asb_strv lines = { 0 };
    struct curl_slist nodes[3] = { 0 };

    if (request->authorization)
        asb_strv_printf(&lines, "Authorization: %s", request->authorization);
    if (request->accept)
        asb_strv_printf(&lines, "Accept: %s", request->accept);
    if (!t->sink->memory && t->sink->size > 0)
        asb_strv_printf(&lines, "Range: bytes=%" PRIu64 "-", t->sink->size);
    if (lines.failed)
        return -ENOMEM;
    for (size_t i = 0; i < lines.count; i++)
        nodes[i] =
            (struct curl_slist){ lines.items[i], i + 1 < lines.count ? &nodes[i + 1] : NULL };

    set_options(t, request, lines.count > 0 ? nodes : NULL);
    t->answer->code = curl->easy_perform(t->client->easy);
    curl->easy_setopt(t->client->easy, CURLOPT_HTTPHEADER, NULL);
    curl->easy_setopt(t->client->easy, CURLOPT_ERRORBUFFER, NULL);
    return t->code;
}

int asb_http_transfer(asb_http_client *client, const asb_http_request *request, asb_sink *sink,
                      asb_http_answer *ret, asb_error *err)
{
    transfer t = { .client = client, .sink = sink, .answer = ret };

    *ret = (asb_http_answer){ 0 };
    /* A registry names the URLs, and libcurl also speaks file:// and a dozen more. */
    if (!asb_skip_prefix(request->url, "https://") && !asb_skip_prefix(request->url, "http://"))
        return asb_fail(err, -EPROTO, NULL, "the registry points to '%.80s', which is not HTTP",
                        request->url);
    int r = perform(&t, request);
    if (r == -EMSGSIZE)
        return asb_fail(err, r, NULL, "the registry sent more than the %" PRIu64 " bytes expected",
                        sink->max_size);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot keep what the registry sent");
    if (ret->code == CURLE_ABORTED_BY_CALLBACK)
        return asb_cancelled(err);
    if (ret->code != CURLE_OK) {
        if (!*ret->failure)
            snprintf(ret->failure, sizeof ret->failure, "%s",
                     client->curl.easy_strerror(ret->code));
        return 0;
    }
    client->curl.easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &ret->status);
    client->curl.easy_getinfo(client->easy, CURLINFO_REDIRECT_URL, &ret->location);
    ret->retry_after_ms = asb_libcurl_retry_after_ms(&client->curl, client->easy);
    return 0;
}

void asb_http_add_field(asb_buf *fields, const char *name, const char *value)
{
    asb_buf_printf(fields, "%s%s=", fields->size > 0 ? "&" : "", name);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (isascii(*at) && isalnum(*at))
            asb_buf_add(fields, at, 1);
        else
            asb_buf_printf(fields, "%%%02X", *at);
    }
}

bool asb_http_is_loopback(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    struct in_addr address;
    char host[64];

    if (!scheme_end)
        return false;
    snprintf(host, sizeof host, "%s", scheme_end + strlen("://"));
    size_t length = strcspn(host, "/?#");
    if (length + 1 >= sizeof host)
        return false;
    host[length] = '\0';
    char *port = strrchr(host, ':');
    if (port && port[1 + strspn(port + 1, "0123456789")] == '\0')
        *port = '\0';
    if (asb_streq(host, "localhost") || asb_streq(host, "[::1]"))
        return true;
    return inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
}
