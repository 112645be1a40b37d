/* Where audit entries go. Each entry leaves in one system call, so runs cannot interleave. */
#include "sandbox/audit/sink.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/io.h"

enum { LOCK_WAIT_MS = 1000, WRITE_WAIT_MS = 10000 };

static const struct sockaddr_un journald_address = { AF_UNIX, "/run/systemd/journal/socket" };
static const struct sockaddr_un syslog_address = { AF_UNIX, "/dev/log" };

/* syslog(3) reports no failure and keeps global state, so we speak to the socket ourselves. */
static int connect_sink(const asb_sink *sink)
{
    const struct sockaddr_un *address =
        sink->kind == ASB_SINK_JOURNALD ? &journald_address : &syslog_address;
    const struct timeval patience = { .tv_sec = WRITE_WAIT_MS / 1000 };

    if (setsockopt(sink->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return asb_errno();
    return asb_checked(connect(sink->fd, (const struct sockaddr *)address, sizeof *address));
}

bool asb_sink_is_file(const char *name)
{
    return !asb_streq(name, "journald") && !asb_streq(name, "syslog");
}

int asb_sink_open(const char *name, asb_sink *ret, asb_error *err)
{
    asb_sink sink = { .kind = asb_sink_is_file(name)      ? ASB_SINK_FILE
                              : asb_streq(name, "syslog") ? ASB_SINK_SYSLOG
                                                          : ASB_SINK_JOURNALD };
    const int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_NONBLOCK;

    /* The log holds code and output, so it is the caller's alone. */
    int r = sink.fd =
        asb_checked(sink.kind == ASB_SINK_FILE ? open(name, flags | O_CLOEXEC, 0600)
                                               : socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (r >= 0 && sink.kind != ASB_SINK_FILE)
        r = connect_sink(&sink);
    if (r < 0) {
        asb_closep(&sink.fd);
        return asb_refuse(
            err, r,
            sink.kind == ASB_SINK_FILE
                ? "give --audit-log a file that you can write, in a folder that exists"
                : "start that service, or give --audit-log a file",
            "cannot open the audit log '%s': %s", name, strerror(-r));
    }
    *ret = sink;
    return 0;
}

/* Whoever can read the file can hold its lock, so the wait has a bound. */
static bool lock_file(int fd)
{
    uint64_t deadline_ns = asb_deadline_ns(LOCK_WAIT_MS);

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || asb_now_ns() >= deadline_ns)
            return false;
        poll(NULL, 0, 1);
    }
    return true;
}

/* The log may be a pipe, whose reader must be able neither to kill the host nor to hang it. */
static int write_quietly(int fd, const asb_buf *line, size_t *ret_written)
{
    sigset_t broken_pipe;
    sigset_t saved;
    int r = 0;

    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &saved);
    for (*ret_written = 0; r == 0 && *ret_written < line->size;) {
        ssize_t written = write(fd, line->data + *ret_written, line->size - *ret_written);
        if (written >= 0)
            *ret_written += (size_t)written;
        else if (errno != EAGAIN && errno != EINTR)
            r = asb_errno();
        else if (poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, WRITE_WAIT_MS) == 0)
            r = -ETIMEDOUT;
    }
    if (r == -EPIPE)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return r;
}

/* O_APPEND keeps entries apart on a local disk. The lock does so on NFS and in a pipe. */
static int append(asb_sink *sink, const asb_buf *line)
{
    bool locked = lock_file(sink->fd);
    off_t start = lseek(sink->fd, 0, SEEK_END);
    size_t written;

    int r = write_quietly(sink->fd, line, &written);
    if (r == 0)
        sink->torn = false;
    else if (written > 0 && !(locked && start >= 0 && ftruncate(sink->fd, start) == 0))
        sink->torn = true;
    if (locked)
        flock(sink->fd, LOCK_UN);
    return r;
}

static int send_datagram(const asb_sink *sink, const asb_buf *entry)
{
    int r = asb_checked(TEMP_FAILURE_RETRY(send(sink->fd, entry->data, entry->size, MSG_NOSIGNAL)));
    if (sink->kind != ASB_SINK_JOURNALD || (r != -EMSGSIZE && r != -ENOBUFS))
        return ASB_MIN(r, 0);

    /* The journal takes a large entry as a sealed file in an empty message. */
    ASB_AUTO_CLOSE int file_fd = asb_memfd("audit", entry->data, entry->size);
    return file_fd < 0 ? file_fd : asb_send_fds(sink->fd, "", 0, &file_fd, 1);
}

int asb_sink_write(asb_sink *sink, const char *event, const char *run_id, const char *json)
{
    ASB_AUTO_BUF asb_buf entry = { 0 };

    if (sink->kind == ASB_SINK_FILE)
        asb_buf_printf(&entry, "%s%s\n", sink->torn ? "\n" : "", json);
    else if (sink->kind == ASB_SINK_SYSLOG)
        asb_buf_printf(&entry, "<%d>agent-sandbox[%d]: %s", LOG_AUTHPRIV | LOG_INFO, getpid(),
                       json);
    else
        asb_buf_printf(&entry,
                       "PRIORITY=%d\nSYSLOG_IDENTIFIER=agent-sandbox\nAGENT_SANDBOX_EVENT=%s\n"
                       "AGENT_SANDBOX_RUN=%s\nMESSAGE=%s\n",
                       LOG_INFO, event, run_id, json);
    if (entry.failed)
        return -ENOMEM;
    if (sink->kind == ASB_SINK_FILE)
        return append(sink, &entry);

    int r = send_datagram(sink, &entry);
    /* The daemon may have been restarted. */
    if ((r == -ECONNREFUSED || r == -ENOTCONN) && connect_sink(sink) == 0)
        r = send_datagram(sink, &entry);
    return r;
}
