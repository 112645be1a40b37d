/* Both ends of a request to a holder. */
#include "sandbox/named/request.h"

#include <endian.h>
#include <stdio.h>
#include <sys/socket.h>

#include "sandbox/named/peer.h"

enum { PATIENCE_MS = 10000, REQUEST_MAX = 1 << 16 };

asb_holder asb_holder_named(const char *name)
{
    asb_holder holder = { 0 };
    snprintf(holder.name, sizeof holder.name, "%s", name);
    return holder;
}

/* Not asb_write_all() and asb_read_exact(), which raise SIGPIPE and wait past the patience. */
static int send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t sent = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return asb_errno();
        done += (size_t)ASB_MAX(sent, 0);
    }
    return 0;
}

static int receive_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = recv(fd, (char *)data + done, size - done, 0);
        if (got == 0)
            return -EPIPE;
        if (got < 0 && errno != EINTR)
            return asb_errno();
        done += (size_t)ASB_MAX(got, 0);
    }
    return 0;
}

static int send_message(int fd, const asb_buf *head, const asb_buf *rest)
{
    if (head->failed || head->size + rest->size > UINT32_MAX)
        return -ENOMEM;
    const uint32_t size = htobe32((uint32_t)(head->size + rest->size));
    int r = send_all(fd, &size, sizeof size);
    if (r == 0)
        r = send_all(fd, head->data, head->size);
    if (r == 0)
        r = send_all(fd, rest->data, rest->size);
    return r;
}

static int receive_message(int fd, size_t max_size, asb_buf *message)
{
    uint32_t size;
    int r = receive_all(fd, &size, sizeof size);
    if (r < 0)
        return r;
    size = be32toh(size);
    if (size > max_size)
        return -EMSGSIZE;
    char *room = asb_buf_reserve(message, size);
    if (!room)
        return -ENOMEM;
    r = receive_all(fd, room, size);
    if (r == 0)
        asb_buf_commit(message, size);
    return r;
}

static int send_request(int fd, const asb_holder *holder, const asb_request *request)
{
    ASB_AUTO_BUF asb_buf message = { 0 };
    asb_put_str(&message, ASB_VERSION);
    asb_put_str(&message, holder->id);
    asb_put_u32(&message, request->verb);
    asb_put_str(&message, request->text);
    asb_put_u64(&message, request->number);
    return send_message(fd, &message, &(asb_buf){ 0 });
}

/* Takes the verdict off the front of an answer. */
static int take_verdict(asb_buf *answer, asb_error *err)
{
    asb_reader in = asb_answer_reader(answer);
    const uint32_t code = asb_get_u32(&in);
    const uint32_t kind = asb_get_u32(&in);
    const char *message = asb_get_str(&in);
    const char *hint = asb_get_str(&in);
    if (in.failed || code > ASB_ERRNO_MAX || kind > ASB_ERROR_CLOSED)
        return asb_fail(err, -EBADMSG, NULL, "the sandbox's holder gave a malformed answer");
    if (code > 0)
        return asb_error_of(err, kind, -(int)code, false, hint, "%s", message);
    asb_buf_drop(answer, answer->size - in.left);
    return 0;
}

static int explain_silence(const asb_holder *holder, int code, asb_error *err)
{
    if (code == -EAGAIN)
        return asb_fail(err, -ETIMEDOUT, NULL, "the holder of the sandbox '%s' does not answer",
                        holder->name);
    if (code == -ENOMEM)
        return asb_no_memory(err);
    return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL, "the sandbox '%s' has ended",
                        holder->name);
}

int asb_holder_call(const asb_holder *holder, const asb_request *request, asb_buf *answer,
                    asb_error *err)
{
    ASB_AUTO_BUF asb_buf unwanted = { 0 };
    if (!answer)
        answer = &unwanted;
    if (request->text && strlen(request->text) >= PATH_MAX)
        return asb_usage(err, NULL, "the name '%.64s...' is too long", request->text);

    ASB_AUTO_CLOSE int fd = asb_place_connect(holder->name, PATIENCE_MS, err);
    if (fd == -ENOENT && *holder->id)
        return explain_silence(holder, fd, err);
    if (fd < 0)
        return fd;
    /* These take as long as there are files to read. */
    if (request->verb >= ASB_ASK_SNAPSHOT)
        asb_peer_set_patience(fd, 0);
    int r = send_request(fd, holder, request);
    if (r == 0)
        r = receive_message(fd, UINT32_MAX, answer);
    if (r < 0)
        return explain_silence(holder, r, err);
    r = take_verdict(answer, err);
    if (r < 0)
        return r;
    asb_peer_set_patience(fd, 0);
    return ASB_TAKE(fd, -1);
}

int asb_holder_ask(const asb_holder *holder, const asb_request *request, asb_buf *answer,
                   asb_error *err)
{
    ASB_AUTO_CLOSE int fd = asb_holder_call(holder, request, answer, err);
    return ASB_MIN(fd, 0);
}

int asb_holder_close(const asb_holder *holder, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = asb_holder_call(holder, &(asb_request){ ASB_ASK_CLOSE }, NULL, err);
    if (fd < 0)
        return fd;
    receive_all(fd, &(char){ 0 }, 1);
    return 0;
}

int asb_request_receive(int fd, const char *id, asb_buf *storage, asb_request *ret, asb_error *err)
{
    asb_peer_set_patience(fd, PATIENCE_MS);
    int r = receive_message(fd, REQUEST_MAX, storage);
    if (r < 0)
        return asb_fail_errno(err, r, "the holder cannot read the request");

    asb_reader in = asb_answer_reader(storage);
    const char *release = asb_get_str(&in);
    const char *wanted_id = asb_get_str(&in);
    ret->verb = asb_get_u32(&in);
    ret->text = asb_get_str(&in);
    ret->number = asb_get_u64(&in);
    if (in.failed)
        return asb_fail(err, -EBADMSG, NULL, "the holder cannot read the request");
    if (*wanted_id && !asb_streq(wanted_id, id))
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL,
                            "the sandbox has ended, and another has its name");
    if (ret->verb > ASB_ASK_CLOSE && !asb_streq(release, ASB_VERSION))
        return asb_fail(err, -EPROTO, "close it, and open it again",
                        "the sandbox was opened by release " ASB_VERSION ", and this is %.32s",
                        release);
    return 0;
}

int asb_request_answer(int fd, const asb_error *failure, const asb_buf *answer)
{
    asb_error none = { 0 };
    if (answer->failed)
        (void)asb_no_memory(&none);
    if (!failure)
        failure = &none;

    ASB_AUTO_BUF asb_buf verdict = { 0 };
    asb_put_u32(&verdict, (uint32_t)-failure->code);
    asb_put_u32(&verdict, failure->kind);
    asb_put_str(&verdict, failure->message);
    asb_put_str(&verdict, failure->hint);
    return send_message(fd, &verdict, answer);
}
