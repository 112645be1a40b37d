/* Any bytes as the answer of a server in a sandbox, which `serve` passes on to its client. */
#include <assert.h>

/* The server is no part of the library, so the code under test comes in whole. */
#include "front/serve/http/relay.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
    uint64_t size;
    MHD_ContentReaderCallback read;
    void *userdata;
    MHD_ContentReaderFreeCallback release;
} response;

/* These stand in for libmicrohttpd, and for the calls that use it. */
static struct MHD_Response *make_response(uint64_t size, size_t block_size,
                                          MHD_ContentReaderCallback read, void *userdata,
                                          MHD_ContentReaderFreeCallback release)
{
    (void)block_size;
    response = (__typeof__(response)){ size, read, userdata, release };
    return (struct MHD_Response *)&response;
}

const char *asb_request_header(const asb_request *request, const char *name)
{
    (void)request;
    return asb_streq(name, "Upgrade") ? "websocket" : NULL;
}

void asb_request_each_header(const asb_request *request, asb_header_visit *visit, void *userdata)
{
    (void)request;
    visit(userdata, "Accept", "*/*");
}

/* The sandbox must not add a line to the answer, nor say where the answer ends. */
void asb_reply_header(asb_request *request, const char *name, const char *value)
{
    (void)request;
    assert(*name && !strpbrk(name, "\r\n: \t") && !strpbrk(value, "\r\n"));
    assert(strcasecmp(name, "Content-Length") != 0 && strcasecmp(name, "Transfer-Encoding") != 0);
}

void asb_reply_problem(asb_request *request, unsigned status, const char *format, ...)
{
    (void)format;
    request->status = status;
}

void asb_reply_no_memory(asb_request *request)
{
    request->status = MHD_HTTP_INTERNAL_SERVER_ERROR;
}

void asb_reply_switched(asb_request *request, asb_tunnel *tunnel)
{
    request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    close(tunnel->server_fd);
    asb_buf_free(&tunnel->to_client);
    free(tunnel);
}

static void read_answer(size_t most_bytes)
{
    char block[7];
    uint64_t total = 0;

    for (ssize_t got; (got = response.read(response.userdata, total, block, sizeof block)) > 0;)
        total += (uint64_t)got;
    assert(total <= response.size && total <= most_bytes);
    response.release(response.userdata);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const asb_libmhd mhd = { .create_response_from_callback = make_response };
    asb_request request = { .method = "GET", .target = "/", .gone_fd = -1, .mhd = &mhd };
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0)
        abort();
    send(pair[1], data, size, MSG_DONTWAIT);
    shutdown(pair[1], SHUT_WR);
    asb_reply_relayed(&request, pair[0], "host", "Token");
    assert(request.status == MHD_HTTP_SWITCHING_PROTOCOLS ||
           (request.status >= 200 && request.status <= 999));
    if (request.response)
        read_answer(size);
    close(pair[1]);
    return 0;
}
