/* Takes connections and requests from libmicrohttpd, within their bounds. */
#include "front/serve/http/http.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "front/serve/lock.h"
#include "front/serve/tasks.h"

enum {
    IDLE_MS = 75000,          /* between two requests on one connection */
    BODY_MS = 60000,          /* for a whole body to arrive */
    STALL_MS = 60000,         /* for a client to take any of its answer */
    LINGER_MS = 2000,         /* for a refused client to finish sending */
    BODIES_HELD = 8,          /* all bodies together, as a multiple of the largest */
    SPOOLS_HELD = 4,          /* the same for those on disk */
    SURPLUS_CONNECTIONS = 64, /* accepted past the bound, only to be told so */
    THREAD_STACK = 2 << 20,   /* the JSON parser recurses 2048 deep */
};

typedef struct client {
    LIST_ENTRY(client) link;
    asb_http *http;
    int fd, gone_fd;
    bool surplus;
    uint64_t deadline_ns; /* under the server's lock */

    /* Its current request. */
    asb_request request;
    char *target;
    uint64_t reserved_bytes, spool_bytes;
    bool body_unread, answering;

    /* Once it has switched protocols. The tunnel then belongs to its thread. */
    struct MHD_UpgradeResponseHandle *upgrade;
    asb_tunnel *tunnel;
    int plain_fd; /* `fd`, or under TLS a socket that libmicrohttpd encrypts */
} client;

struct asb_http {
    asb_http_options options;
    asb_libmhd mhd;
    struct MHD_Daemon *daemon;
    int give_up_fd;

    pthread_mutex_t lock;
    LIST_HEAD(, client) clients;
    asb_http_load load;
    bool stopping;
    asb_tasks tunnels;
};

static void set_deadline(asb_http *http, client *peer, int64_t timeout_ms)
{
    ASB_LOCK(&http->lock);
    peer->deadline_ns = asb_deadline_ns(timeout_ms);
}

/* An epoll descriptor turns "the peer hung up" into "readable", which is what cancels a job. */
static int watch_for_leaving(const asb_http *http, int socket_fd)
{
    struct epoll_event hang_up = { .events = EPOLLRDHUP }, give_up = { .events = EPOLLIN };
    ASB_AUTO_CLOSE int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0 || epoll_ctl(fd, EPOLL_CTL_ADD, socket_fd, &hang_up) < 0 ||
        epoll_ctl(fd, EPOLL_CTL_ADD, http->give_up_fd, &give_up) < 0)
        return -1;
    return ASB_TAKE(fd, -1);
}

/* NULL, with the socket shut, when there are no means to look after it. */
static client *add_client(asb_http *http, int fd)
{
    const int on = 1, stall_ms = STALL_MS;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &stall_ms, sizeof stall_ms);
    ASB_AUTO_CLOSE int gone_fd = watch_for_leaving(http, fd);
    client *peer = gone_fd >= 0 ? calloc(1, sizeof *peer) : NULL;
    if (!peer) {
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    peer->http = http;
    peer->fd = fd;
    peer->gone_fd = ASB_TAKE(gone_fd, -1);
    peer->deadline_ns = asb_deadline_ns((int64_t)http->options.header_timeout_ms);

    ASB_LOCK(&http->lock);
    peer->surplus = http->load.connections >= http->options.max_connections;
    http->load.connections += !peer->surplus;
    LIST_INSERT_HEAD(&http->clients, peer, link);
    return peer;
}

static void remove_client(asb_http *http, client *peer)
{
    ASB_LOCK(&http->lock);
    http->load.connections -= !peer->surplus;
    LIST_REMOVE(peer, link);
    close(peer->gone_fd);
    free(peer->target);
    free(peer);
}

static void on_connection(void *userdata, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    asb_http *http = userdata;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const union MHD_ConnectionInfo *info =
            http->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
        *context = add_client(http, info->connect_fd);
    } else if (*context) {
        remove_client(http, *context);
    }
}

/* Starts the clock for the headers. What it returns becomes the request's context. */
static void *on_request_line(void *userdata, const char *target, struct MHD_Connection *connection)
{
    asb_http *http = userdata;
    client *peer = http->mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
                       ->socket_context;
    if (peer) {
        free(ASB_TAKE(peer->target, strdup(target)));
        const uint64_t deadline_ns = asb_deadline_ns((int64_t)http->options.header_timeout_ms);
        ASB_LOCK(&http->lock);
        peer->deadline_ns = ASB_MIN(peer->deadline_ns, deadline_ns);
    }
    return peer;
}

static bool take_body_memory(asb_http *http, client *peer, uint64_t size)
{
    const uint64_t more = size > peer->reserved_bytes ? size - peer->reserved_bytes : 0;
    ASB_LOCK(&http->lock);
    if (http->load.body_bytes + more > BODIES_HELD * http->options.max_body_bytes)
        return false;
    http->load.body_bytes += more;
    peer->reserved_bytes += more;
    return true;
}

bool asb_http_reserve_memory(asb_http *http, asb_request *request, uint64_t size)
{
    client *peer = (client *)(void *)((char *)request - offsetof(client, request));
    if (take_body_memory(http, peer, size))
        return true;
    asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                      "the server holds too many large bodies; try again shortly");
    return false;
}

static void reserve_spool(asb_http *http, client *peer, uint64_t size)
{
    const uint64_t most = http->options.max_spool_bytes;
    const uint64_t more = size > peer->spool_bytes ? size - peer->spool_bytes : 0;
    ASB_LOCK(&http->lock);
    if (size > most) {
        asb_reply_problem(&peer->request, 413,
                          "the upload is larger than the server's --max-upload, %s",
                          asb_format_size(most).text);
    } else if (http->load.spool_bytes + more > SPOOLS_HELD * most) {
        asb_reply_problem(&peer->request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the server holds too many large uploads; try again shortly");
    } else {
        http->load.spool_bytes += more;
        peer->spool_bytes += more;
    }
}

/* Makes room for a body of `size` bytes in all, or answers why there is none. */
static bool reserve_body(asb_http *http, client *peer, uint64_t size)
{
    if (peer->spool_bytes > 0 || (size > http->options.max_body_bytes && peer->request.may_spool))
        reserve_spool(http, peer, size);
    else if (size > http->options.max_body_bytes)
        asb_reply_problem(&peer->request, 413,
                          "the body is larger than the server's --max-body, %s",
                          asb_format_size(http->options.max_body_bytes).text);
    else
        asb_http_reserve_memory(http, &peer->request, size);
    return !peer->request.status;
}

static enum MHD_Result send_answer(asb_http *http, client *peer)
{
    asb_request *request = &peer->request;
    http->options.answered(http->options.userdata, request->status);
    if (!request->response)
        return MHD_NO;
    return http->mhd.queue_response(request->connection, request->status, request->response);
}

/* A recent libmicrohttpd refuses this itself. An older one gives us the path up to the NUL. */
static bool has_nul_in_path(const char *target)
{
    return memmem(target, strcspn(target, "?"), "%00", strlen("%00"));
}

static enum MHD_Result take_headers(asb_http *http, client *peer)
{
    asb_request *request = &peer->request;
    set_deadline(http, peer, BODY_MS);
    http->options.admit(http->options.userdata, request);
    if (has_nul_in_path(request->target) && !request->status)
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "the path holds a NUL, as %%00");
    if (!request->status && reserve_body(http, peer, asb_request_announced_size(request)))
        return MHD_YES;
    peer->body_unread = asb_request_announces_body(request);
    return send_answer(http, peer);
}

/* Each --max-body of it has the time that a whole body has. */
static void spool_body(asb_http *http, client *peer, const char *data, size_t size)
{
    asb_request *request = &peer->request;
    const uint64_t step = http->options.max_body_bytes;
    if (request->spool.size / step != (request->spool.size + size) / step)
        set_deadline(http, peer, BODY_MS);
    asb_error error;
    int r = asb_spool_add(&request->spool, request->body.data, request->body.size, &error);
    if (r == 0)
        r = asb_spool_add(&request->spool, data, size, &error);
    if (r < 0)
        asb_reply_error(request, MHD_HTTP_INSUFFICIENT_STORAGE, &error);
    else if (request->body.failed)
        asb_reply_no_memory(request);
    asb_buf_free(&request->body);
}

/* No answer can be sent in the middle of a chunked body, so the rest of a refused one is dropped.
 */
static void take_body(asb_http *http, client *peer, const char *data, size_t size)
{
    asb_request *request = &peer->request;
    if (request->status)
        return;
    if (!reserve_body(http, peer, request->body.size + request->spool.size + size)) {
        asb_buf_free(&request->body);
        set_deadline(http, peer, LINGER_MS);
    } else if (peer->spool_bytes > 0) {
        spool_body(http, peer, data, size);
    } else {
        asb_buf_add(&request->body, data, size);
    }
}

static void begin_answering(asb_http *http, client *peer)
{
    ASB_LOCK(&http->lock);
    peer->deadline_ns = ASB_NEVER;
    peer->answering = true;
    http->load.answering++;
}

static void release_body(asb_http *http, client *peer)
{
    asb_buf_free(&peer->request.body);
    asb_spool_free(&peer->request.spool);
    ASB_LOCK(&http->lock);
    http->load.spool_bytes -= ASB_TAKE(peer->spool_bytes, 0);
    http->load.body_bytes -= ASB_TAKE(peer->reserved_bytes, 0);
}

/* Called once with the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **context)
{
    (void)version;
    asb_http *http = userdata;
    client *peer = *context;
    if (!peer || !peer->target)
        return MHD_NO;
    asb_request *request = &peer->request;
    if (!request->method) {
        *request = (asb_request){ .method = method,
                                  .path = path,
                                  .target = peer->target,
                                  .gone_fd = peer->gone_fd,
                                  .surplus = peer->surplus,
                                  .connection = connection,
                                  .mhd = &http->mhd };
        return take_headers(http, peer);
    }
    if (*size) {
        take_body(http, peer, data, ASB_TAKE(*size, 0));
        return MHD_YES;
    }
    begin_answering(http, peer);
    if (request->body.failed)
        asb_reply_no_memory(request);
    asb_error error;
    if (!request->status && request->spool.used && asb_spool_map(&request->spool, &error) < 0)
        asb_reply_error(request, MHD_HTTP_INTERNAL_SERVER_ERROR, &error);
    if (!request->status)
        http->options.handle(http->options.userdata, request);
    if (request->body_copied)
        asb_buf_free(&request->body);
    else
        release_body(http, peer);
    return send_answer(http, peer);
}

/* The client may be freed as soon as this has returned. */
static void close_tunnel(client *peer)
{
    asb_tunnel_free(ASB_TAKE(peer->tunnel, NULL));
    peer->http->mhd.upgrade_action(peer->upgrade, MHD_UPGRADE_ACTION_CLOSE);
}

static void run_tunnel(void *userdata)
{
    client *peer = userdata;
    asb_tunnel_carry(peer->tunnel, peer->plain_fd, peer->gone_fd);
    close_tunnel(peer);
}

static bool start_tunnel(asb_http *http, client *peer)
{
    ASB_LOCK(&http->lock);
    return !http->stopping && asb_tasks_start(&http->tunnels, run_tunnel, peer) == 0;
}

/* A tunnel needs a thread of its own, because the connection's goes on to do the TLS. */
static void on_switched(void *userdata, struct MHD_Connection *connection, void *context,
                        const char *early, size_t early_size, MHD_socket plain_fd,
                        struct MHD_UpgradeResponseHandle *upgrade)
{
    (void)userdata;
    (void)connection;
    client *peer = context;
    peer->upgrade = upgrade;
    peer->plain_fd = plain_fd;
    peer->tunnel = ASB_TAKE(peer->request.tunnel, NULL);
    if (early_size > 0)
        asb_buf_add(&peer->tunnel->to_server, early, early_size);
    if (!start_tunnel(peer->http, peer))
        close_tunnel(peer);
}

void asb_reply_switched(asb_request *request, asb_tunnel *tunnel)
{
    request->tunnel = tunnel;
    request->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    request->response = request->mhd->create_response_for_upgrade(on_switched, NULL);
}

/* Closing a socket that has unread input resets it, and the client would lose its answer. */
static void linger(int fd)
{
    const uint64_t deadline_ns = asb_deadline_ns(LINGER_MS);
    struct pollfd input = { .fd = fd, .events = POLLIN };
    char dropped[16384];
    shutdown(fd, SHUT_WR);
    while (asb_now_ns() < deadline_ns && poll(&input, 1, asb_timeout_ms(deadline_ns)) > 0)
        if (recv(fd, dropped, sizeof dropped, MSG_DONTWAIT) <= 0)
            break;
}

static void on_request_end(void *userdata, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode how)
{
    (void)connection;
    asb_http *http = userdata;
    client *peer = ASB_TAKE(*context, NULL);
    if (!peer)
        return;
    release_body(http, peer);
    asb_tunnel_free(peer->request.tunnel);
    if (peer->request.response)
        http->mhd.destroy_response(peer->request.response);
    const uint64_t download_bytes = peer->request.download_bytes;
    peer->request = (asb_request){ 0 };
    if (ASB_TAKE(peer->body_unread, false) && how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(peer->fd);

    ASB_LOCK(&http->lock);
    http->load.download_bytes -= download_bytes;
    http->load.answering -= ASB_TAKE(peer->answering, false);
    peer->deadline_ns = peer->upgrade ? ASB_NEVER : asb_deadline_ns(IDLE_MS);
}

static struct MHD_Daemon *start_daemon(asb_http *http, int listen_fd)
{
    const asb_http_options *options = &http->options;
    const struct MHD_OptionItem tls[] = {
        { MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->tls_cert },
        { MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->tls_key },
        { MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
        { MHD_OPTION_END, 0, NULL },
    };
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | MHD_ALLOW_UPGRADE | (options->tls_cert ? MHD_USE_TLS : 0);
    /* clang-format off */
    return http->mhd.start_daemon(
        flags, 0, NULL, NULL, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, listen_fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)options->max_connections + SURPLUS_CONNECTIONS,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, http,
        MHD_OPTION_ARRAY, options->tls_cert ? tls : &tls[ASB_COUNT(tls) - 1],
        MHD_OPTION_END);
    /* clang-format on */
}

ASB_DEFINE_AUTO(asb_http, asb_http_stop)

int asb_http_start(int listen_fd, const asb_http_options *options, asb_http **ret, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = listen_fd;
    ASB_AUTO(asb_http_stopp) asb_http *http = malloc(sizeof *http);
    if (!http)
        return asb_no_memory(err);
    *http = (asb_http){ .options = *options,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .tunnels = ASB_TASKS_INIT,
                        .give_up_fd = eventfd(0, EFD_CLOEXEC) };
    if (http->give_up_fd < 0)
        return asb_fail_errno(err, -errno, "cannot start the HTTP server");
    int status = asb_libmhd_load(&http->mhd, err);
    if (status < 0)
        return status;
    /* Handlers may ask for the load as soon as the daemon runs. */
    *ret = http;
    http->daemon = start_daemon(http, ASB_TAKE(fd, -1));
    if (!http->daemon) {
        *ret = NULL;
        const char *hint = "--tls-cert and --tls-key must be a matching pair in PEM form, and the "
                           "key must have no passphrase";
        return asb_fail(err, -EIO, options->tls_cert ? hint : NULL, "cannot start the HTTP server");
    }
    ASB_TAKE(http, NULL);
    return 0;
}

/* libmicrohttpd's own timeout restarts with every byte, so a client that trickles never meets it.
 */
void asb_http_tick(asb_http *http)
{
    const uint64_t now_ns = asb_now_ns();
    client *peer;
    ASB_LOCK(&http->lock);
    LIST_FOREACH(peer, &http->clients, link)
    if (peer->deadline_ns <= now_ns)
        shutdown(peer->fd, SHUT_RDWR);
}

asb_http_load asb_http_get_load(asb_http *http)
{
    ASB_LOCK(&http->lock);
    return http->load;
}

bool asb_http_reserve_download(asb_http *http, asb_request *request, uint64_t size)
{
    const uint64_t most = BODIES_HELD * http->options.max_body_bytes;
    size = ASB_MIN(size, most);
    ASB_LOCK(&http->lock);
    if (http->load.download_bytes - request->download_bytes + size > most) {
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the server is sending too many large files; try again shortly");
        return false;
    }
    http->load.download_bytes += size - request->download_bytes;
    request->download_bytes = size;
    return true;
}

void asb_http_give_up(asb_http *http)
{
    eventfd_write(http->give_up_fd, 1);
}

/* Stopping the daemon frees what a tunnel's thread uses. */
static void end_tunnels(asb_http *http)
{
    pthread_mutex_lock(&http->lock);
    http->stopping = true;
    pthread_mutex_unlock(&http->lock);
    asb_tasks_wait(&http->tunnels);
}

void asb_http_stop(asb_http *http)
{
    if (!http)
        return;
    if (http->daemon) {
        asb_http_give_up(http);
        end_tunnels(http);
        http->mhd.stop_daemon(http->daemon);
    }
    asb_closep(&http->give_up_fd);
    free(http);
}
