/* Decides which worker gets a job, and what to do when the answer is not a result. */
#include "front/batch/remote/remote.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "base/json_document.h"
#include "base/strv.h"
#include "front/batch/remote/connection.h"

enum {
    RUNS_MAX = 4,      /* of one job, so that a job which kills its worker spares the fleet */
    QUICK_RETRIES = 3, /* before Retry-After applies: the next worker may have room */
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 2000,
    DEFAULT_PATIENCE_MS = 60000,
};

#define BLANKS " \t\r\n"

struct asb_remote {
    asb_libcurl curl;
    asb_strv urls; /* without a final slash */
    struct curl_slist *headers;
    int cancel_fd;
    unsigned patience_ms;
    _Atomic uint64_t heard_ns; /* when any worker last showed that it is in service */
    atomic_size_t next_worker;
    pthread_mutex_t idle_lock;
    asb_connection *idle;
};

/* One thread's use of a connection, for as many requests as its job takes. */
typedef struct {
    asb_remote *remote;
    asb_connection *connection;
    asb_reply reply;
    unsigned pauses;
} errand;

static int errand_begin(errand *self, asb_remote *remote, asb_error *err)
{
    pthread_mutex_lock(&remote->idle_lock);
    asb_connection *connection = remote->idle;
    if (connection)
        remote->idle = connection->next;
    pthread_mutex_unlock(&remote->idle_lock);

    if (!connection) {
        connection = asb_connection_new(&remote->curl, remote->headers);
        if (!connection)
            return asb_no_memory(err);
        connection->worker = remote->next_worker++ % remote->urls.count;
    }
    *self = (errand){ .remote = remote, .connection = connection };
    return 0;
}

static void errand_end(errand *self)
{
    asb_buf_free(&self->reply.body);
    if (!self->connection)
        return;
    pthread_mutex_lock(&self->remote->idle_lock);
    self->connection->next = self->remote->idle;
    self->remote->idle = self->connection;
    pthread_mutex_unlock(&self->remote->idle_lock);
}

static const char *worker_url(const errand *self)
{
    return self->remote->urls.items[self->connection->worker];
}

static int ask(errand *self, const char *path, const char *body, asb_error *err)
{
    ASB_AUTO_BUF asb_buf url = { 0 };
    asb_buf_printf(&url, "%s%s", worker_url(self), path);
    int r = url.failed ? -ENOMEM
                       : asb_connection_ask(self->connection, url.data, body,
                                            self->remote->cancel_fd, &self->reply);
    if (r < 0)
        return r == -ECANCELED ? asb_cancelled(err) : asb_no_memory(err);
    if (self->reply.status == 200 || self->reply.status == 429)
        self->remote->heard_ns = asb_now_ns();
    return 0;
}

static json_t *parse_reply(const errand *self)
{
    const asb_buf *body = &self->reply.body;
    return asb_json_load(asb_buf_str(body), body->size);
}

/* Fails with `what`, followed by the last reply in the worker's own words. */
static int blame(const errand *self, int code, const char *what, const char *hint, asb_error *err)
{
    if (!self->reply.status)
        return asb_fail(err, code, hint, "%s: %s: %s", what, worker_url(self), self->reply.failure);
    json_auto_t *body = parse_reply(self);
    const char *words = json_string_value(json_object_get(body, "error"));
    return asb_fail(err, code, hint, "%s: %s answered %ld%s%s", what, worker_url(self),
                    self->reply.status, words ? ": " : "", words ? words : "");
}

/* An answer that no other worker, and no other job, would improve on. */
static int blame_setup(const errand *self, asb_error *err)
{
    if (self->reply.status == 401)
        return blame(self, -EACCES, "the token was refused", "use the workers' own token", err);
    return blame(self, -EPROTO, "no worker there",
                 "--remote takes the address that `agent-sandbox serve` listens on", err);
}

static bool is_passing(long status)
{
    return status == 0 || status == 408 || status == 429 || status >= 500;
}

static void next_worker(errand *self)
{
    asb_connection_reset(self->connection);
    self->connection->worker = (self->connection->worker + 1) % self->remote->urls.count;
}

/* Waits longer each time, and unevenly, so that refused clients do not return together. */
static int back_off(errand *self, asb_error *err)
{
    uint64_t ms = (uint64_t)FIRST_PAUSE_MS << ASB_MIN(self->pauses, 8U);
    ms = ASB_MIN(ms, LONGEST_PAUSE_MS);
    if (self->pauses++ >= QUICK_RETRIES)
        ms = ASB_MAX(ms, self->reply.retry_after_ms);
    ms += asb_now_ns() / 1000 % (ms / 2);

    struct pollfd cancel = { .fd = self->remote->cancel_fd, .events = POLLIN };
    return poll(&cancel, 1, (int)ms) > 0 ? asb_cancelled(err) : 0;
}

/* Asks each address once, until a worker shows that it is there and takes our token. */
static int find_worker(errand *self, asb_error *err)
{
    for (size_t left = self->remote->urls.count;; next_worker(self)) {
        int r = ask(self, "/v1/profiles", NULL, err);
        if (r < 0 || self->reply.status == 429)
            return r;
        json_auto_t *body = self->reply.status == 200 ? parse_reply(self) : NULL;
        if (json_object_get(body, "profiles"))
            return 0;
        if (!is_passing(self->reply.status))
            return blame_setup(self, err);
        if (--left == 0)
            return blame(self, -EHOSTUNREACH, "cannot reach a worker",
                         "check the address, and that the workers are ready", err);
    }
}

/* After a job went unanswered: waits until the fleet is in service, or patience runs out. */
static int await_fleet(errand *self, asb_error *err)
{
    const uint64_t began_ns = asb_now_ns();
    for (;;) {
        int r = back_off(self, err);
        if (r < 0)
            return r;
        next_worker(self);
        r = find_worker(self, err);
        uint64_t heard_ns = self->remote->heard_ns;
        uint64_t last_ns = ASB_MAX(heard_ns, began_ns);
        if (r != -EHOSTUNREACH || asb_now_ns() - last_ns >= self->remote->patience_ms * ASB_MS)
            return r;
    }
}

/*
 * A stopped process's kernel still takes connections and data, so only a request shows it. Any
 * answer will do, and so will a refused connection: a worker that drains still finishes its jobs.
 */
static bool is_frozen(void *userdata)
{
    const errand *waiting = userdata;
    asb_remote *remote = waiting->remote;
    errand check = { remote, asb_connection_new(&remote->curl, remote->headers) };
    if (!check.connection)
        return false;
    check.connection->worker = waiting->connection->worker;
    const bool silent = ask(&check, "/healthz", NULL, NULL) == 0 && check.reply.timed_out;
    asb_buf_free(&check.reply.body);
    asb_connection_free(check.connection);
    return silent;
}

static int run(errand *self, const char *job, json_t **ret_result, asb_error *err)
{
    self->connection->is_frozen = is_frozen;
    self->connection->userdata = self;
    for (unsigned runs = 0;;) {
        int r = ask(self, "/v1/run", job, err);
        if (r < 0)
            return r;
        const long status = self->reply.status;
        if (status == 400 || status == 413 || status == 422)
            return blame(self, -EINVAL, "the job was refused", NULL, err);
        if (status != 200 && !is_passing(status))
            return blame_setup(self, err);
        if (self->reply.sent && status != 429 && status != 503)
            runs++;

        /* An `error` is the worker's fault and not the program's, so another may do better. */
        json_auto_t *result = status == 200 ? parse_reply(self) : NULL;
        const char *outcome = json_string_value(json_object_get(result, "status"));
        if (outcome && (!asb_streq(outcome, "error") || runs == RUNS_MAX)) {
            *ret_result = ASB_TAKE(result, NULL);
            return 0;
        }

        asb_error last;
        blame(self, -EINVAL, "the job got no result in four runs", NULL, &last);
        r = status == 429 ? back_off(self, err) : await_fleet(self, err);
        if (r < 0)
            return r;
        if (runs == RUNS_MAX)
            return asb_error_copy(err, &last);
        if (status == 429)
            next_worker(self);
    }
}

int asb_remote_run(asb_remote *remote, const char *job, json_t **ret_result, asb_error *err)
{
    ASB_AUTO(errand_end) errand self = { 0 };
    int r = errand_begin(&self, remote, err);
    return r < 0 ? r : run(&self, job, ret_result, err);
}

static int parse_urls(const char *list, asb_strv *urls, asb_error *err)
{
    ASB_AUTO_FREE char *copy = strdup(list);
    for (char *rest = copy, *url; (url = strsep(&rest, ","));) {
        url += strspn(url, BLANKS);
        for (size_t end = strlen(url); end && strchr(BLANKS "/", url[end - 1]);)
            url[--end] = '\0';
        /* The address appears in results and messages, so it must hold no password. */
        if (strchr(url, '@'))
            return asb_usage(err, "pass the token with --token-file",
                             "--remote takes no user name or password");
        const char *host = asb_skip_prefix(url, "http://") ?: asb_skip_prefix(url, "https://");
        if (!host || strpbrk(host, BLANKS "?#"))
            return asb_usage(err, "write it as http://HOST:PORT or https://HOST",
                             "'%s' is not a worker's address", url);
        asb_strv_add(urls, url);
    }
    return !copy || urls->failed ? asb_no_memory(err) : 0;
}

static int read_token(const char *path, asb_buf *header, asb_error *err)
{
    ASB_AUTO_BUF asb_buf file = { 0 };
    int r = path ? asb_read_file(AT_FDCWD, path, 4096, &file) : 0;
    if (r < 0)
        return asb_usage_errno(err, r, "cannot read the token file '%s'", path);

    const char *token = path ? asb_buf_str(&file) : secure_getenv("AGENT_SANDBOX_TOKEN") ?: "";
    token = asb_skip_prefix(token, "\xef\xbb\xbf") ?: token;
    token += strspn(token, BLANKS);
    size_t length = 0;
    while (token[length] > ' ' && token[length] < 0x7f)
        length++;
    if (!*token)
        return asb_usage(err, "pass --token-file FILE, or set AGENT_SANDBOX_TOKEN",
                         "there is no token for the workers");
    if (token[length + strspn(token + length, BLANKS)])
        return asb_usage(err, NULL, "the token is not one word of printable ASCII");
    asb_buf_printf(header, "Authorization: Bearer %.*s", (int)length, token);
    return header->failed ? asb_no_memory(err) : 0;
}

static int configure(asb_remote *remote, const asb_remote_options *options, asb_error *err)
{
    ASB_AUTO_BUF asb_buf authorization = { 0 };
    int r = parse_urls(options->urls, &remote->urls, err);
    if (r == 0)
        r = read_token(options->token_file, &authorization, err);
    if (r == 0)
        r = asb_libcurl_load(&remote->curl, err);
    if (r < 0)
        return r;
    remote->headers = remote->curl.slist_append(NULL, "Content-Type: application/json");
    if (!remote->headers || !remote->curl.slist_append(remote->headers, authorization.data))
        return asb_no_memory(err);

    ASB_AUTO(errand_end) errand self = { 0 };
    r = errand_begin(&self, remote, err);
    return r < 0 ? r : find_worker(&self, err);
}

int asb_remote_open(const asb_remote_options *options, asb_remote **ret, asb_error *err)
{
    asb_remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return asb_no_memory(err);
    remote->cancel_fd = options->cancel_fd;
    remote->patience_ms = options->patience_ms ?: DEFAULT_PATIENCE_MS;
    pthread_mutex_init(&remote->idle_lock, NULL);

    int r = configure(remote, options, err);
    if (r < 0)
        asb_remote_free(remote);
    else
        *ret = remote;
    return r;
}

void asb_remote_free(asb_remote *remote)
{
    if (!remote)
        return;
    while (remote->idle)
        asb_connection_free(ASB_TAKE(remote->idle, remote->idle->next));
    if (remote->headers)
        remote->curl.slist_free_all(remote->headers);
    pthread_mutex_destroy(&remote->idle_lock);
    asb_strv_free(&remote->urls);
    free(remote);
}
