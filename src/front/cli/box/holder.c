/* A holder's answers to its clients, each of which has a thread. */
#include "front/cli/box/holder.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "core/policy/json.h"
#include "egress/thread.h"
#include "provision/snapshots/remote.h"
#include "provision/snapshots/snapshot.h"
#include "sandbox/handle.h"
#include "sandbox/named/description.h"
#include "sandbox/named/peer.h"
#include "sandbox/named/relay.h"

enum { PAUSE_MS = 20 };

typedef struct {
    const char *name;
    asb_sandbox *sandbox;
    int ended_fd; /* readable once the sandbox has ended */
    pthread_mutex_t lock;
    pthread_cond_t client_left;
    size_t client_count;
} holder;

typedef struct {
    holder *holder;
    int fd;
} visit;

static json_int_t seconds_left(asb_session *session)
{
    pthread_mutex_lock(&session->lock);
    const uint64_t ends_ns = session->ends_ns - session->slack_ns;
    pthread_mutex_unlock(&session->lock);
    const uint64_t now = asb_now_ns();
    return ends_ns > now ? (json_int_t)((ends_ns - now) / ASB_SECOND) : 0;
}

static int summarise(const holder *h, asb_buf *answer, asb_error *err)
{
    asb_sandbox *sandbox = h->sandbox;
    json_auto_t *summary = json_pack("{ss so ss so si sI sI}", "name", h->name, "profile",
                                     asb_json_text(sandbox->policy->profile), "backend",
                                     sandbox->order.spec->backend->name, "workdir",
                                     asb_json_text(asb_sandbox_workdir(sandbox)), "pid", getpid(),
                                     "opened", (json_int_t)(sandbox->opened_ns / ASB_SECOND),
                                     "seconds_left", seconds_left(&sandbox->session));
    ASB_AUTO_FREE char *text = asb_json_dump(summary);
    if (!text)
        return asb_no_memory(err);
    asb_buf_add_str(answer, text);
    return 0;
}

static void report_network(asb_sandbox *sandbox, asb_buf *answer)
{
    asb_result result = { 0 };
    asb_sandbox_report_network(sandbox, &result);
    asb_put_u32(answer, result.hits);
    asb_put_strv(answer, &result.hints);
    asb_strv_free(&result.hints);
}

static int review(asb_sandbox *sandbox, const asb_request *request, asb_buf *answer, asb_error *err)
{
    asb_change *changes = NULL;
    size_t count = 0;
    int r = request->verb == ASB_ASK_APPLY
                ? asb_sandbox_apply(sandbox, (unsigned)request->number, &changes, &count, err)
                : asb_sandbox_changes(sandbox, &changes, &count, err);
    asb_changes_write(answer, changes, count);
    asb_changes_free(changes, count);
    return r;
}

static int diff(asb_sandbox *sandbox, const char *mount, asb_buf *answer, asb_error *err)
{
    int r = asb_sandbox_diff(sandbox, *mount ? mount : NULL, &answer->data, &answer->size, err);
    answer->capacity = answer->size;
    return r;
}

static int perform(const visit *v, const asb_request *request, asb_buf *answer, asb_error *err)
{
    asb_sandbox *sandbox = v->holder->sandbox;

    switch (request->verb) {
    case ASB_ASK_SUMMARY:
        return summarise(v->holder, answer, err);
    case ASB_ASK_CLOSE:
        /* This copy is never closed, so the client sees the end when the process has gone. */
        fcntl(v->fd, F_DUPFD_CLOEXEC, 0);
        asb_sandbox_kill(sandbox);
        return 0;
    case ASB_ASK_ATTACH:
        asb_description_write(answer, sandbox->order.id, sandbox->order.spec, &sandbox->link);
        return 0;
    case ASB_ASK_LIFETIME:
        return asb_sandbox_set_lifetime(sandbox, (double)request->number / 1000, err);
    case ASB_ASK_NETWORK:
        report_network(sandbox, answer);
        return 0;
    case ASB_ASK_SNAPSHOT:
        /* The client says no more, so its socket is readable only if it has given up. */
        return asb_snapshot_take(sandbox, request->text, (unsigned)request->number, v->fd, err);
    case ASB_ASK_CHANGES:
    case ASB_ASK_APPLY:
        return review(sandbox, request, answer, err);
    case ASB_ASK_DIFF:
        return diff(sandbox, request->text, answer, err);
    default:
        return asb_fail(err, -ENOTSUP, NULL, "the sandbox's holder does not know this request");
    }
}

static void answer_client(const visit *v)
{
    asb_sandbox *sandbox = v->holder->sandbox;
    ASB_AUTO_BUF asb_buf storage = { 0 };
    ASB_AUTO_BUF asb_buf answer = { 0 };
    asb_request request = { 0 };
    asb_error err;

    int r = asb_request_receive(v->fd, sandbox->order.id, &storage, &request, &err);
    if (r == 0)
        r = perform(v, &request, &answer, &err);
    if (r < 0) {
        asb_request_answer(v->fd, &err, &(asb_buf){ 0 });
        return;
    }
    if (asb_request_answer(v->fd, NULL, &answer) == 0 && request.verb == ASB_ASK_ATTACH)
        asb_relay_client(sandbox, v->fd, v->holder->ended_fd);
}

static void *serve_client(void *argument)
{
    ASB_AUTO_FREE visit *v = argument;
    holder *h = v->holder;

    answer_client(v);
    close(v->fd);
    pthread_mutex_lock(&h->lock);
    h->client_count--;
    pthread_cond_signal(&h->client_left);
    pthread_mutex_unlock(&h->lock);
    return NULL;
}

/* A stranger is dropped before a byte is read or written, and costs no thread. */
static int admit(holder *h, int listen_fd)
{
    ASB_AUTO_CLOSE int fd = asb_checked(accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC));
    if (fd < 0)
        return fd;
    if (!asb_peer_is_us(fd))
        return 0;
    visit *v = malloc(sizeof *v);
    if (!v)
        return -ENOMEM;
    *v = (visit){ h, fd };

    pthread_t thread;
    pthread_mutex_lock(&h->lock);
    const int r = asb_thread_start(&thread, serve_client, v);
    h->client_count += r == 0;
    pthread_mutex_unlock(&h->lock);
    if (r < 0) {
        free(v);
        return r;
    }
    fd = -1;
    pthread_detach(thread);
    return 0;
}

static void *await_end(void *argument)
{
    holder *h = argument;
    asb_session *session = &h->sandbox->session;

    pthread_mutex_lock(&session->lock);
    while (!session->ended)
        asb_session_wait(session, &session->changed, ASB_NEVER);
    pthread_mutex_unlock(&session->lock);
    eventfd_write(h->ended_fd, 1);
    return NULL;
}

static void accept_clients(holder *h, int listen_fd, int stop_fd)
{
    enum { STOP, ENDED, LISTEN };
    struct pollfd fds[] = { [STOP] = { stop_fd, POLLIN, 0 },
                            [ENDED] = { h->ended_fd, POLLIN, 0 },
                            [LISTEN] = { listen_fd, POLLIN, 0 } };

    while (!fds[STOP].revents && !fds[ENDED].revents) {
        if (poll(fds, ASB_COUNT(fds), -1) <= 0 || !fds[LISTEN].revents)
            continue;
        /* Short of descriptors or memory, it pauses, and clients wait in the queue. */
        if (admit(h, listen_fd) < 0)
            poll(fds, LISTEN, PAUSE_MS);
    }
}

void asb_holder_serve(const char *name, asb_sandbox *sandbox, int listen_fd, int stop_fd)
{
    ASB_AUTO_CLOSE int ended_fd = eventfd(0, EFD_CLOEXEC);
    holder h = { name, sandbox, ended_fd, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
    pthread_t watcher;

    if (ended_fd < 0 || asb_thread_start(&watcher, await_end, &h) < 0)
        return;
    accept_clients(&h, listen_fd, stop_fd);
    shutdown(listen_fd, SHUT_RDWR);
    asb_sandbox_kill(sandbox);
    pthread_join(watcher, NULL);

    pthread_mutex_lock(&h.lock);
    while (h.client_count > 0)
        pthread_cond_wait(&h.client_left, &h.lock);
    pthread_mutex_unlock(&h.lock);
}
