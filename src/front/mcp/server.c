/*
 * The MCP server's message loop. See server.h.
 *
 * The caller's thread reads, so a cancellation or a ping is heard while a tool runs. A second
 * thread runs tool calls in the order they came, since each may depend on the last one's files.
 */
#include "front/mcp/server.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/io.h"
#include "front/mcp/revision.h"
#include "front/mcp/tools.h"
#include "provision/packages/packages.h"

#define MESSAGE_MAX (32 * ASB_MIB)
enum { WAITING_MAX = 256, READ_SIZE = 65536 };

typedef struct tool_call {
    TAILQ_ENTRY(tool_call) link;
    json_t *request;
    const asb_mcp_tool *tool;
    bool cancelled;
} tool_call;

typedef struct {
    asb_mcp_session session; /* the worker's alone */
    const asb_policy *policy;
    int out_fd;
    int idle_fd; /* readable once the worker has returned */
    pthread_mutex_t output;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    TAILQ_HEAD(, tool_call) calls; /* the first is running, or about to */
    size_t call_count;
    bool input_ended;
} mcp_server;

/* Takes `value`. A failed write needs no report: the reading thread sees the closed pipe too. */
static void respond(mcp_server *server, json_t *request, const char *member, json_t *value)
{
    json_t *id = json_object_get(request, "id");
    json_auto_t *response =
        json_pack("{ss sO? so}", "jsonrpc", "2.0", "id",
                  json_is_string(id) || json_is_number(id) ? id : NULL, member, value);
    ASB_AUTO_FREE char *text = json_dumps(response, JSON_COMPACT);
    if (!text)
        return;
    size_t size = strlen(text);
    text[size] = '\n';
    pthread_mutex_lock(&server->output);
    asb_write_all(server->out_fd, text, size + 1);
    pthread_mutex_unlock(&server->output);
}

static void respond_with(mcp_server *server, json_t *request, json_t *result)
{
    if (result)
        respond(server, request, "result", asb_mcp_dress_result(request, result));
    else
        respond(server, request, "error", asb_mcp_error(ASB_RPC_INTERNAL, "out of memory"));
}

static void refuse(mcp_server *server, json_t *request, int code, const char *message)
{
    respond(server, request, "error", asb_mcp_error(code, message));
}

static json_t *parameter(json_t *request, const char *name)
{
    return json_object_get(json_object_get(request, "params"), name);
}

static void *run_calls(void *userdata)
{
    mcp_server *server = userdata;
    pthread_mutex_lock(&server->lock);
    while (!TAILQ_EMPTY(&server->calls) || !server->input_ended) {
        tool_call *call = TAILQ_FIRST(&server->calls);
        if (!call) {
            pthread_cond_wait(&server->changed, &server->lock);
            continue;
        }
        eventfd_t stale;
        eventfd_read(server->session.cancel_fd, &stale);
        if (!call->cancelled) {
            pthread_mutex_unlock(&server->lock);
            json_auto_t *result = asb_mcp_call_tool(&server->session, call->tool,
                                                    parameter(call->request, "arguments"));
            if (!__atomic_load_n(&call->cancelled, __ATOMIC_RELAXED))
                respond_with(server, call->request, ASB_TAKE(result, NULL));
            pthread_mutex_lock(&server->lock);
        }
        TAILQ_REMOVE(&server->calls, call, link);
        server->call_count--;
        json_decref(call->request);
        free(call);
    }
    pthread_mutex_unlock(&server->lock);
    eventfd_write(server->idle_fd, 1);
    return NULL;
}

/* Cancels the call with this id or, for NULL, every call. */
static void cancel_calls(mcp_server *server, const json_t *id)
{
    tool_call *call;
    pthread_mutex_lock(&server->lock);
    TAILQ_FOREACH(call, &server->calls, link)
    {
        if (id && !json_equal(id, json_object_get(call->request, "id")))
            continue;
        __atomic_store_n(&call->cancelled, true, __ATOMIC_RELAXED);
        if (call == TAILQ_FIRST(&server->calls))
            eventfd_write(server->session.cancel_fd, 1);
    }
    pthread_mutex_unlock(&server->lock);
}

static void end_input(mcp_server *server)
{
    pthread_mutex_lock(&server->lock);
    server->input_ended = true;
    pthread_cond_signal(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

static void queue_call(mcp_server *server, json_t *request)
{
    const asb_mcp_tool *tool = asb_mcp_find_tool(json_string_value(parameter(request, "name")));
    if (!tool) {
        refuse(server, request, ASB_RPC_INVALID_PARAMS, "unknown tool; see tools/list");
        return;
    }
    pthread_mutex_lock(&server->lock);
    tool_call *call = server->call_count < WAITING_MAX ? malloc(sizeof *call) : NULL;
    if (call) {
        *call = (tool_call){ .request = json_incref(request), .tool = tool };
        TAILQ_INSERT_TAIL(&server->calls, call, link);
        server->call_count++;
        pthread_cond_signal(&server->changed);
    }
    pthread_mutex_unlock(&server->lock);
    if (!call)
        refuse(server, request, ASB_RPC_INTERNAL, "too many calls are waiting; try again later");
}

static void answer(mcp_server *server, json_t *request, const char *method)
{
    json_t *error = asb_mcp_check_revision(request);
    if (error)
        respond(server, request, "error", error);
    else if (asb_streq(method, "tools/call"))
        queue_call(server, request);
    else if (asb_streq(method, "tools/list"))
        respond_with(server, request,
                     json_pack("{so}", "tools", asb_mcp_list_tools(server->policy)));
    else if (asb_streq(method, "initialize") || asb_streq(method, "server/discover"))
        respond_with(server, request,
                     asb_mcp_introduce(request, asb_mcp_instructions(server->policy)));
    else if (asb_streq(method, "ping"))
        respond_with(server, request, json_object());
    else
        refuse(server, request, ASB_RPC_NO_METHOD, "method not found");
}

static void take_message(mcp_server *server, const char *text, size_t size)
{
    json_error_t fault;
    json_auto_t *message = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id");
    if (!message) {
        refuse(server, NULL, ASB_RPC_PARSE, fault.text);
    } else if (method && !id) {
        json_t *target = parameter(message, "requestId");
        if (target && asb_streq(method, "notifications/cancelled"))
            cancel_calls(server, target);
    } else if (method && (json_is_string(id) || json_is_number(id))) {
        answer(server, message, method);
    } else if (!json_object_get(message, "result") && !json_object_get(message, "error")) {
        refuse(server, message, ASB_RPC_INVALID_REQUEST,
               "a request is one object with a method, and an id that is a string or a number");
    }
}

typedef struct {
    asb_buf text;
    bool too_long; /* the rest of this line is being skipped */
} input_line;

static void end_line(mcp_server *server, input_line *line)
{
    const char *text = asb_buf_str(&line->text);
    size_t start = asb_skip_prefix(text, "\xef\xbb\xbf") ? 3 : 0;
    start += strspn(text + start, " \t\r");
    if (line->too_long || line->text.failed)
        refuse(server, NULL, ASB_RPC_INVALID_REQUEST, "a message may be at most 32 MiB");
    else if (start < line->text.size)
        take_message(server, text + start, line->text.size - start);
    asb_buf_free(&line->text);
    line->too_long = false;
}

/* Returns false at the end of the input. */
static bool read_input(mcp_server *server, int in_fd, input_line *line)
{
    char data[READ_SIZE];
    ssize_t size = read(in_fd, data, sizeof data);
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return true;
    if (size <= 0) {
        end_line(server, line);
        return false;
    }
    for (const char *at = data, *end = data + size; at < end;) {
        const char *newline = memchr(at, '\n', end - at);
        size_t part = (newline ? newline : end) - at;
        line->too_long |= line->text.size + part > MESSAGE_MAX;
        if (!line->too_long)
            asb_buf_add(&line->text, at, part);
        if (newline)
            end_line(server, line);
        at += part + (newline != NULL);
    }
    return true;
}

static void listen_to_client(mcp_server *server, int in_fd, int stop_fd)
{
    input_line line = { 0 };
    /* With no events asked for, the output reports only that nobody reads it any more. */
    struct pollfd fds[] = {
        { in_fd, POLLIN }, { stop_fd, POLLIN }, { server->out_fd, 0 }, { server->idle_fd, POLLIN }
    };
    for (;;) {
        if (poll(fds, ASB_COUNT(fds), -1) < 0) {
            if (errno == EINTR)
                continue;
            break;
        }
        if (fds[1].revents || fds[2].revents || fds[3].revents)
            break;
        if (!read_input(server, in_fd, &line)) {
            fds[0].fd = -1;
            end_input(server);
        }
    }
    asb_buf_free(&line.text);
}

int asb_mcp_serve(const asb_policy *policy, int in_fd, int out_fd, int stop_fd, asb_error *err)
{
    /* The tools' descriptions name the packages before any sandbox opens. */
    int r = asb_packages_check_names(policy, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    ASB_AUTO_CLOSE int idle_fd = eventfd(0, EFD_CLOEXEC);
    if (cancel_fd < 0 || idle_fd < 0)
        return asb_fail_errno(err, -errno, "cannot make an event descriptor");
    mcp_server server = {
        .session = { .policy = policy, .cancel_fd = cancel_fd },
        .policy = policy,
        .out_fd = out_fd,
        .idle_fd = idle_fd,
        .output = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .calls = TAILQ_HEAD_INITIALIZER(server.calls),
    };
    pthread_t worker;
    r = pthread_create(&worker, NULL, run_calls, &server);
    if (r != 0)
        return asb_fail_errno(err, -r, "cannot start a thread");

    listen_to_client(&server, in_fd, stop_fd);
    cancel_calls(&server, NULL);
    end_input(&server);
    pthread_join(worker, NULL);
    asb_mcp_session_close(&server.session);
    return 0;
}
