/*
 * Seeing whether a job has used the network or IPC namespace. Neither can be put back as it was
 * (ports in TIME_WAIT, counters, the next System V id), so any use ends the slot.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "core/launcher/mount.h"
#include "core/slot/slot.h"

/* Far longer than an RCU grace period. */
enum { SOCKETS_PATIENCE_MS = 2000 };

typedef enum {
    NETWORK,
    NETWORK_FIRST_LINE, /* the other lines are the whole host's */
    NEXT_ID,            /* we write 0, and the kernel puts back -1 when it makes an object */
} trace_kind;

static const struct {
    const char *path;
    trace_kind kind;
} files[SLOT_TRACES_MAX] = {
    /* Connections, TIME_WAIT, TCP metrics and learnt routes all take a packet on the loopback. */
    { "self/net/dev", NETWORK },
    /* A packet with no route is only counted. */
    { "self/net/snmp", NETWORK },
    { "self/net/snmp6", NETWORK },
    /* A flow label can linger after its socket. */
    { "self/net/ip6_flowlabel", NETWORK },
    /* A Unix socket that was sent through itself outlives its process, with its name and data. */
    { "self/net/sockstat", NETWORK_FIRST_LINE },
    { "sys/kernel/shm_next_id", NEXT_ID },
    { "sys/kernel/sem_next_id", NEXT_ID },
    { "sys/kernel/msg_next_id", NEXT_ID },
};

static int add_file(asb_buf *out, int fd, trace_kind kind)
{
    enum { ROOM = 16 << 10 };
    char *room = asb_buf_reserve(out, ROOM);
    if (!room)
        return -ENOMEM;
    size_t size = 0;
    ssize_t got;
    do {
        got = pread(fd, room + size, ROOM - size, (off_t)size);
        if (got < 0)
            return asb_errno();
        size += (size_t)got;
    } while (got > 0 && kind == NETWORK); /* the first read of a table may stop after its heading */
    const char *line_end = memchr(room, '\n', size);
    if (kind == NETWORK_FIRST_LINE && line_end)
        size = (size_t)(line_end - room);
    asb_buf_commit(out, size);
    return 0;
}

static int read_all(const slot_traces *traces, asb_buf *out)
{
    asb_buf_truncate(out, 0);
    for (size_t i = 0; i < ASB_COUNT(files); i++) {
        if (traces->fds[i] < 0)
            continue;
        int r = add_file(out, traces->fds[i], files[i].kind);
        if (r < 0)
            return r;
    }
    /* The size of the mqueue file system's root grows with each POSIX queue. */
    struct stat queues = { 0 };
    if (traces->queues_fd >= 0 && fstat(traces->queues_fd, &queues) < 0)
        return asb_errno();
    asb_buf_add(out, &queues.st_size, sizeof queues.st_size);
    return out->failed ? -ENOMEM : 0;
}

static int open_file(int proc_fd, const char *path, trace_kind kind)
{
    if (kind != NEXT_ID)
        return asb_checked(openat(proc_fd, path, O_RDONLY | O_CLOEXEC));
    ASB_AUTO_CLOSE int fd = openat(proc_fd, path, O_RDWR | O_CLOEXEC);
    if (fd < 0 || pwrite(fd, "0", 1, 0) < 0)
        return asb_errno();
    return ASB_TAKE(fd, -1);
}

/* ENOENT and ENODEV mean that the kernel was built without IPv6, or without that kind of IPC. */
int slot_traces_open(slot_traces *traces, int proc_fd, bool own_network)
{
    for (size_t i = 0; i < ASB_COUNT(files); i++) {
        traces->fds[i] = -ENOENT;
        if (own_network || files[i].kind == NEXT_ID)
            traces->fds[i] = open_file(proc_fd, files[i].path, files[i].kind);
        if (traces->fds[i] < 0 && traces->fds[i] != -ENOENT)
            return traces->fds[i];
    }
    traces->queues_fd = mount_new("mqueue", (const char *[]){ NULL }, MOUNT_HARMLESS);
    if (traces->queues_fd < 0 && traces->queues_fd != -ENODEV)
        return traces->queues_fd;
    return read_all(traces, &traces->first);
}

bool slot_traces_unchanged(slot_traces *traces)
{
    if (read_all(traces, &traces->latest) < 0)
        return false;
    if (traces->latest.size != traces->first.size)
        return false;
    return memcmp(traces->latest.data, traces->first.data, traces->first.size) == 0;
}

uint64_t slot_traces_count_sockets(void)
{
    char text[64];
    if (asb_read_text(AT_FDCWD, "/proc/self/net/sockstat", text, sizeof text) < 0)
        return 0;
    return asb_keyed_number(text, "sockets: used");
}

/*
 * A netlink socket, which getaddrinfo() and if_nameindex() use, is counted for an RCU grace period
 * after close(). If the first reading included one, its going would end a clean slot, or hide a
 * socket that a job left. A count that stays up is of sockets that a module's own process holds.
 */
void slot_traces_await_sockets(uint64_t most)
{
    const uint64_t deadline_ns = asb_deadline_ns(SOCKETS_PATIENCE_MS);
    while (slot_traces_count_sockets() > most && asb_now_ns() < deadline_ns)
        poll(NULL, 0, 1);
}
