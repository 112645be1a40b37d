/* Drives libcurl through one request at a time, in a way that can be cancelled. */
#include "front/batch/remote/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "base/clock.h"

enum {
    CONNECT_TIMEOUT_S = 5,
    SILENCE_S = 20,     /* after which a worker whose node has vanished counts as lost */
    CHECK_MS = 3000,    /* how long a job waits before, and between, checks on its worker */
    ANSWER_S = 10,      /* for what a working server answers at once */
    REBALANCE_S = 5,    /* a connection's life, so that new workers get their share */
    REPLY_MAX = 1 << 30 /* above any result that the built-in profiles allow */
};

static size_t keep_body(char *data, size_t size, size_t count, void *userdata)
{
    asb_buf *body = userdata;
    size *= count;
    if (size > REPLY_MAX - body->size)
        return 0;
    asb_buf_add(body, data, size);
    return body->failed ? 0 : size;
}

static bool has_sent(const asb_connection *connection)
{
    long size = 0;
    connection->curl->easy_getinfo(connection->easy, CURLINFO_REQUEST_SIZE, &size);
    return size > 0;
}

static int prepare_socket(void *userdata, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    /* libcurl is about to repeat a request whose connection died, and that run would go uncounted.
     */
    if (has_sent(userdata))
        return CURL_SOCKOPT_ERROR;
    /* Keep-alive probes alone would not notice a peer that vanished with our data unacknowledged.
     */
    const unsigned timeout_ms = SILENCE_S * 1000;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
    return CURL_SOCKOPT_OK;
}

asb_connection *asb_connection_new(const asb_libcurl *curl, struct curl_slist *headers)
{
    asb_connection *connection = malloc(sizeof *connection);
    CURL *easy = connection ? asb_libcurl_new_client(curl, CONNECT_TIMEOUT_S) : NULL;
    if (!easy) {
        free(connection);
        return NULL;
    }
    *connection = (asb_connection){ .curl = curl, .easy = easy };
    curl->easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_body);
    curl->easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl->easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, SILENCE_S / 4L);
    curl->easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, SILENCE_S / 4L);
    curl->easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, prepare_socket);
    curl->easy_setopt(easy, CURLOPT_SOCKOPTDATA, connection);
#if CURL_AT_LEAST_VERSION(7, 80, 0)
    curl->easy_setopt(easy, CURLOPT_MAXLIFETIME_CONN, (long)REBALANCE_S);
#endif
    return connection;
}

void asb_connection_reset(asb_connection *connection)
{
    if (connection->multi)
        connection->curl->multi_cleanup(ASB_TAKE(connection->multi, NULL));
}

void asb_connection_free(asb_connection *connection)
{
    asb_connection_reset(connection);
    connection->curl->easy_cleanup(connection->easy);
    free(connection);
}

static int transfer(asb_connection *connection, bool is_job, int cancel_fd, CURLcode *ret_code)
{
    const asb_libcurl *curl = connection->curl;
    uint64_t check_ns = is_job && connection->is_frozen ? asb_deadline_ns(CHECK_MS) : ASB_NEVER;
    for (bool frozen = false;;) {
        int count;
        if (curl->multi_perform(connection->multi, &count) != CURLM_OK)
            return -ENOMEM;
        const CURLMsg *done = curl->multi_info_read(connection->multi, &count);
        if (done) {
            *ret_code = done->data.result;
            return 0;
        }
        /* Only after one more look, since the answer may have come during the check. */
        if (frozen) {
            *ret_code = CURLE_OPERATION_TIMEDOUT;
            return 0;
        }
        if (asb_now_ns() >= check_ns) {
            frozen = connection->is_frozen(connection->userdata);
            check_ns = asb_deadline_ns(CHECK_MS);
        }
        struct curl_waitfd cancel = { .fd = cancel_fd, .events = CURL_WAIT_POLLIN };
        if (curl->multi_poll(connection->multi, &cancel, cancel_fd >= 0, 1000, NULL) != CURLM_OK)
            return -ENOMEM;
        if (cancel.revents)
            return -ECANCELED;
    }
}

static void describe(const asb_connection *connection, CURLcode code, asb_reply *reply)
{
    const asb_libcurl *curl = connection->curl;
    reply->sent = has_sent(connection);
    reply->timed_out = code == CURLE_OPERATION_TIMEDOUT;
    if (code != CURLE_OK) {
        if (code == CURLE_ABORTED_BY_CALLBACK)
            snprintf(reply->failure, sizeof reply->failure, "the connection was lost");
        else if (!reply->failure[0])
            snprintf(reply->failure, sizeof reply->failure, "%s", curl->easy_strerror(code));
        return;
    }
    curl->easy_getinfo(connection->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->retry_after_ms = asb_libcurl_retry_after_ms(curl, connection->easy);
}

int asb_connection_ask(asb_connection *connection, const char *url, const char *body, int cancel_fd,
                       asb_reply *reply)
{
    const asb_libcurl *curl = connection->curl;
    CURL *easy = connection->easy;
    asb_buf_free(&reply->body);
    *reply = (asb_reply){ 0 };
    if (curl->easy_setopt(easy, CURLOPT_URL, url) != CURLE_OK)
        return -ENOMEM;
    if (body)
        curl->easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    else
        curl->easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    /* A job may rightly take hours. Anything else is answered at once. */
    curl->easy_setopt(easy, CURLOPT_TIMEOUT, body ? 0L : (long)ANSWER_S);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, &reply->body);

    if (!connection->multi)
        connection->multi = curl->multi_init();
    if (!connection->multi || curl->multi_add_handle(connection->multi, easy) != CURLM_OK)
        return -ENOMEM;
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, reply->failure);
    CURLcode code = CURLE_OK;
    int r = transfer(connection, body != NULL, cancel_fd, &code);
    if (r == 0)
        describe(connection, code, reply);
    curl->multi_remove_handle(connection->multi, easy);
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, NULL);
    return reply->body.failed ? -ENOMEM : r;
}
