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

#include "base/json_document.h"
#include "front/mcp/answers.h"
#include "front/mcp/revision.h"
#include "front/mcp/tools.h"
#include "provision/packages/packages.h"

#define MESSAGE_MAX (32 * ASB_MIB)
enum { WAITING_MAX = 256, VALUES_MAX = 20000, READ_SIZE = 65536 };

typedef struct {
    json_t *message;
    char *id_json; /* NULL when the answer is to carry none */
    asb_mcp_answers *answers;
} rpc_request;

typedef struct tool_call {
    TAILQ_ENTRY(tool_call) link;
    rpc_request request;
    const asb_mcp_tool *tool;
    bool cancelled;
} tool_call;

typedef struct {
    asb_mcp_session session; /* the worker's alone */
    const asb_policy *policy;
    const char *revision; /* the reading thread's alone */
    int idle_fd;          /* readable once the worker has returned */
    asb_mcp_output output;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    TAILQ_HEAD(, tool_call) calls; /* the first is running, or about to */
    size_t call_count;
    bool input_ended;
} mcp_server;

static void refuse(const rpc_request *request, int code, const char *message)
{
    asb_mcp_answers_add(request->answers, request->id_json, "error", asb_mcp_error(code, message));
}

/* Takes `result`. */
static void respond(const rpc_request *request, json_t *result)
{
    if (result)
        asb_mcp_answers_add(request->answers, request->id_json, "result",
                            asb_mcp_dress_result(request->message, result));
    else
        refuse(request, ASB_RPC_INTERNAL, "out of memory");
}

static void release_request(rpc_request *request)
{
    json_decref(request->message);
    free(request->id_json);
    if (request->answers)
        asb_mcp_answers_release(request->answers);
}

static json_t *parameter(const rpc_request *request, const char *name)
{
    return json_object_get(json_object_get(request->message, "params"), name);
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
                                                    parameter(&call->request, "arguments"));
            if (!__atomic_load_n(&call->cancelled, __ATOMIC_RELAXED))
                respond(&call->request, ASB_TAKE(result, NULL));
            pthread_mutex_lock(&server->lock);
        }
        TAILQ_REMOVE(&server->calls, call, link);
        server->call_count--;
        pthread_mutex_unlock(&server->lock);
        release_request(&call->request); /* which writes, and so may block */
        free(call);
        pthread_mutex_lock(&server->lock);
    }
    pthread_mutex_unlock(&server->lock);
    eventfd_write(server->idle_fd, 1);
    return NULL;
}

/* Cancels the call with this id or, for NULL, every call. */
static void cancel_calls(mcp_server *server, const char *id_json)
{
    tool_call *call;
    pthread_mutex_lock(&server->lock);
    TAILQ_FOREACH(call, &server->calls, link)
    {
        if (id_json && !asb_streq(id_json, call->request.id_json))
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

/* Takes the request, unless it refuses it. */
static void queue_call(mcp_server *server, rpc_request *request)
{
    const asb_mcp_tool *tool = asb_mcp_find_tool(json_string_value(parameter(request, "name")));
    if (!tool) {
        refuse(request, ASB_RPC_INVALID_PARAMS, "unknown tool; see tools/list");
        return;
    }
    pthread_mutex_lock(&server->lock);
    tool_call *call = server->call_count < WAITING_MAX ? malloc(sizeof *call) : NULL;
    if (call) {
        *call = (tool_call){ .request = ASB_TAKE(*request, (rpc_request){ 0 }), .tool = tool };
        TAILQ_INSERT_TAIL(&server->calls, call, link);
        server->call_count++;
        pthread_cond_signal(&server->changed);
    }
    pthread_mutex_unlock(&server->lock);
    if (!call)
        refuse(request, ASB_RPC_INTERNAL, "too many calls are waiting; try again later");
}

static void answer(mcp_server *server, rpc_request *request, const char *method)
{
    json_t *error = asb_mcp_check_revision(request->message);
    if (error)
        asb_mcp_answers_add(request->answers, request->id_json, "error", error);
    else if (asb_streq(method, "tools/call"))
        queue_call(server, request);
    else if (asb_streq(method, "tools/list"))
        respond(request, json_pack("{so}", "tools", asb_mcp_list_tools(server->policy)));
    else if (asb_streq(method, "initialize") || asb_streq(method, "server/discover"))
        respond(request, asb_mcp_introduce(request->message, asb_mcp_instructions(server->policy)));
    else if (asb_streq(method, "ping"))
        respond(request, json_object());
    else
        refuse(request, ASB_RPC_NO_METHOD, "method not found");
}

/* One spelling for each id, so that a cancellation finds its call. NULL for what is no id. */
static char *spell_id(const asb_value *id)
{
    if (!asb_value_is(id, ASB_VALUE_STRING) && !asb_value_is(id, ASB_VALUE_NUMBER))
        return NULL;
    if (id->type == ASB_VALUE_NUMBER || id->inexact)
        return asb_value_dump(id);
    json_auto_t *string = asb_value_to_json(id);
    return json_dumps(string, JSON_ENCODE_ANY);
}

/* For what is not a request that can be read. `id` may be NULL, or any value. */
static void refuse_message(mcp_server *server, asb_mcp_answers *answers, const asb_value *id,
                           int code, const char *message)
{
    ASB_AUTO_FREE char *id_json = spell_id(id);
    const char *unknown = asb_mcp_sends_null_id(server->revision) ? "null" : NULL;
    asb_mcp_answers_add(answers, id_json ? id_json : unknown, "error",
                        asb_mcp_error(code, message));
}

static void take_notification(mcp_server *server, const asb_value *message, const char *method)
{
    const asb_value *params = asb_value_member(message, "params");
    ASB_AUTO_FREE char *target = spell_id(asb_value_member(params, "requestId"));
    if (target && asb_streq(method, "notifications/cancelled"))
        cancel_calls(server, target);
}

static void take_message(mcp_server *server, const asb_value *message, asb_mcp_answers *answers)
{
    const char *method = asb_value_text(asb_value_member(message, "method"));
    const asb_value *id = asb_value_find(message, "id");
    asb_mcp_answers_hold(answers);
    ASB_AUTO(release_request)
    rpc_request request = { asb_value_to_json(message), spell_id(id), answers };
    server->revision = asb_mcp_revision_after(request.message, server->revision);

    if (method && !id)
        take_notification(server, message, method);
    else if (method && request.id_json)
        answer(server, &request, method);
    else if (!asb_value_find(message, "result") && !asb_value_find(message, "error"))
        refuse_message(
            server, answers, id, ASB_RPC_INVALID_REQUEST,
            "a request is one object with a method, and an id that is a string or a number");
}

/* The client waits for an answer with its id, so that much is read even of too large a message. */
static void refuse_large(mcp_server *server, asb_mcp_answers *answers, const asb_buf *text,
                         const char *message)
{
    ASB_AUTO_DOCUMENT asb_document id = { 0 };
    asb_document_parse_member(asb_buf_str(text), text->size, "id", &id);
    refuse_message(server, answers, id.root, ASB_RPC_INVALID_REQUEST, message);
}

static void take_line(mcp_server *server, const asb_buf *text, bool too_long)
{
    ASB_AUTO_DOCUMENT asb_document document = { 0 };
    asb_error error = { .message = "a message may be at most 32 MiB" };
    int r = -E2BIG;
    if (!too_long)
        r = asb_document_parse(text->data, text->size, VALUES_MAX, &document, &error);
    const asb_value *root = document.root;
    const bool is_list = asb_value_is(root, ASB_VALUE_ARRAY) && root->count > 0;
    const bool is_batch =
        is_list && root->count <= WAITING_MAX && asb_mcp_takes_batches(server->revision);
    asb_mcp_answers *answers = asb_mcp_answers_new(&server->output, is_batch);
    if (!answers)
        return;

    if (r == -E2BIG || r == -ELOOP) {
        refuse_large(server, answers, text, error.message);
    } else if (r < 0) {
        refuse_message(server, answers, NULL, ASB_RPC_PARSE, error.message);
    } else if (is_batch) {
        ASB_VALUE_FOREACH(message, root)
            take_message(server, message, answers);
    } else if (is_list) {
        refuse_message(server, answers, NULL, ASB_RPC_INVALID_REQUEST,
                       "a batch needs revision 2025-03-26, and holds at most 256 messages");
    } else {
        take_message(server, root, answers);
    }
    asb_mcp_answers_release(answers);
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
    const bool too_long = line->too_long || line->text.failed;
    if (too_long || start < line->text.size)
        take_line(server, &line->text, too_long);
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
    struct pollfd fds[] = { { in_fd, POLLIN },
                            { stop_fd, POLLIN },
                            { server->output.fd, 0 },
                            { server->idle_fd, POLLIN } };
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
        .idle_fd = idle_fd,
        .output = { out_fd, PTHREAD_MUTEX_INITIALIZER },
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
