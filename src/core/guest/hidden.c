/* Finding the memory that is in no process's own count, with no allocation. */
#include "core/guest/hidden.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "core/guest/kernel.h"
#include "core/guest/processes.h"
#include "core/guest/sockets.h"

enum { PIPE_PAGES = 16, FEW_DESCRIPTORS = 16 };

static guest_inodes pipes, sockets, segments;
static int diag_fd = -1;

static const uint64_t routine_period_ns = 50 * ASB_MS;

static struct {
    uint64_t socket_bytes;       /* what one socket can hold */
    uint64_t descriptors, bytes; /* at the last census of pipes and sockets, and what those held */
    uint64_t due_ns, routine_ns; /* for the next: if there are many descriptors, and in any case */
} known;

/* A figure's last reading, and the part of its last rise that has found no match. */
typedef struct {
    uint64_t last, unmatched;
} series;

static struct {
    series host, touched;
    uint64_t bytes; /* the most of the host's shared memory that can be in our segments */
} shared;

typedef struct {
    const guest *g;
    uint64_t count;
} tally;

static int count_one(void *userdata, int fds_fd, const char *name, unsigned char type)
{
    (void)fds_fd, (void)name, (void)type;
    ((tally *)userdata)->count++;
    return 0;
}

static void count_descriptors(void *userdata, const guest_process *process)
{
    tally *sum = userdata;
    char path[32];
    struct stat info;
    snprintf(path, sizeof path, "%d/fd", process->living_thread);
    /* From Linux 6.2 on, the folder's size is the number. */
    if (fstatat(sum->g->proc_fd, path, &info, 0) == 0 && info.st_size > 0)
        sum->count += (uint64_t)info.st_size;
    else
        guest_process_each_descriptor(sum->g, process, count_one, sum);
}

/* To see into a pipe we would have to open it, which its users could notice. It counts as full. */
static int sort_descriptor(void *userdata, int fds_fd, const char *name, unsigned char type)
{
    (void)userdata, (void)type;
    uint32_t mode;
    uint64_t inode;
    if (kernel_peek(fds_fd, name, &mode, &inode) < 0)
        return 0;
    if (S_ISFIFO(mode))
        guest_inodes_add(&pipes, inode, PIPE_PAGES * (uint64_t)sysconf(_SC_PAGESIZE));
    else if (S_ISSOCK(mode))
        guest_inodes_add(&sockets, inode, known.socket_bytes);
    return 0;
}

static void sort_descriptors(void *userdata, const guest_process *process)
{
    guest_process_each_descriptor(userdata, process, sort_descriptor, NULL);
}

static void take_census(const guest *g, uint64_t descriptors)
{
    const uint64_t before = asb_now_ns();
    guest_inodes_clear(&pipes);
    guest_inodes_clear(&sockets);
    guest_processes_each(g, NULL, sort_descriptors, (void *)g);
    const uint64_t after = asb_now_ns();
    known.descriptors = descriptors;
    known.due_ns = after + 9 * (after - before);
    known.routine_ns = ASB_MAX(known.due_ns, after + routine_period_ns);
}

/* Where the kernel cannot say, each socket counts as full too. */
static uint64_t add_up_census(void)
{
    uint64_t socket_bytes = sockets.bytes;
    if (socket_bytes > 0 && !sockets.overflowed)
        guest_sockets_measure(diag_fd, &sockets, known.socket_bytes, &socket_bytes);
    known.bytes = pipes.bytes + socket_bytes;
    return known.bytes;
}

static uint64_t find_buffers(const guest *g, uint64_t room)
{
    tally open = { g, 0 };
    guest_processes_each(g, NULL, count_descriptors, &open);
    /* Few descriptors hold little, unless one is a listener with a long queue. */
    if (ASB_MAX(open.count * known.socket_bytes, known.bytes) <= room / 4 &&
        asb_now_ns() < known.routine_ns)
        return 0;
    /* The last census will do while little has changed, but nobody is killed on its word. */
    if (asb_now_ns() < known.due_ns && open.count <= known.descriptors + FEW_DESCRIPTORS) {
        const uint64_t bytes = add_up_census();
        if (bytes <= room)
            return bytes;
    }
    take_census(g, open.count);
    return add_up_census();
}

/* START-END rw-s OFFSET DEVICE INODE NAME */
static void count_mapping(char *line)
{
    char *at = line;
    const uint64_t start = strtoull(at, &at, 16);
    if (*at != '-')
        return;
    const uint64_t end = strtoull(at + 1, &at, 16);
    if (strlen(at) < 6 || at[4] != 's')
        return;
    const uint64_t offset = strtoull(at + 5, &at, 16);
    if (*at != ' ')
        return;
    at = strchr(at + 1, ' '); /* past the device */
    if (!at)
        return;
    const uint64_t inode = strtoull(at, &at, 10);
    const char *name = at + strspn(at, " ");
    if (asb_streq(name, "/dev/zero (deleted)") || asb_skip_prefix(name, "[anon_shmem:"))
        guest_inodes_add(&segments, inode, offset + end - start);
}

static void count_mappings(void *userdata, const guest_process *process)
{
    const guest *g = userdata;
    static char text[(64 << 10) + 1]; /* with room for a page, each read gives whole lines */
    snprintf(text, sizeof text, "%d/maps", process->living_thread);
    ASB_AUTO_CLOSE int fd = openat(g->proc_fd, text, O_RDONLY | O_CLOEXEC);
    while (fd >= 0) {
        const ssize_t size = read(fd, text, sizeof text - 1);
        if (size <= 0)
            break;
        text[size] = '\0';
        for (char *rest = text; rest;)
            count_mapping(strsep(&rest, "\n"));
    }
}

/* All of the host's, tmpfs included, or `otherwise`. /proc/meminfo is covered, so cannot tell. */
static uint64_t host_shared_bytes(uint64_t otherwise)
{
    struct sysinfo host;
    if (sysinfo(&host) < 0)
        return otherwise;
    return (uint64_t)host.sharedram * host.mem_unit;
}

static uint64_t rise(series *figure, uint64_t now)
{
    const uint64_t before = ASB_TAKE(figure->last, now);
    return now - ASB_MIN(now, before);
}

/* The two are not read at one instant, so a rise may also find its match at the next look. */
static void follow_shared(uint64_t host, uint64_t touched)
{
    const uint64_t fallen = shared.host.last - ASB_MIN(shared.host.last, host);
    const uint64_t grown = rise(&shared.host, host), faulted = rise(&shared.touched, touched);
    /* What is freed while the sandbox is busy filling pages is more likely a neighbour's. */
    if (faulted + shared.touched.unmatched < ASB_MIB)
        shared.bytes -= ASB_MIN(shared.bytes, fallen);
    const uint64_t theirs = grown + shared.host.unmatched,
                   ours = faulted + shared.touched.unmatched;
    const uint64_t matched = ASB_MIN(theirs, ours);
    shared.host.unmatched = ASB_MIN(grown, theirs - matched);
    shared.touched.unmatched = ASB_MIN(faulted, ours - matched);
    shared.bytes += matched;
}

/*
 * The kernel does not tell us how much of a segment exists. It is no more than the segment's size,
 * and it grows only when the host's shared memory does while the sandbox touches new pages. So a
 * segment that is only reserved is free.
 */
static uint64_t find_shared(const guest *g, uint64_t file_bytes, uint64_t touched, uint64_t room)
{
    const uint64_t host = host_shared_bytes(touched);
    follow_shared(host - ASB_MIN(host, file_bytes), touched);
    if (shared.bytes <= room / 4)
        return 0;
    guest_inodes_clear(&segments);
    guest_processes_each(g, NULL, count_mappings, (void *)g);
    shared.bytes = ASB_MIN(shared.bytes, segments.bytes);
    return shared.bytes;
}

void guest_hidden_init(void)
{
    shared.host.last = host_shared_bytes(0);
    diag_fd = guest_sockets_connect();
    known.socket_bytes = guest_socket_capacity();
    known.routine_ns = asb_now_ns() + routine_period_ns;
}

void guest_hidden_forget(uint64_t touched_bytes)
{
    shared.bytes = known.bytes = known.due_ns = 0;
    shared.host.unmatched = 0;
    shared.touched = (series){ .last = touched_bytes };
}

guest_hidden guest_hidden_find(const guest *g, uint64_t file_bytes, uint64_t touched_bytes,
                               uint64_t room)
{
    const uint64_t shared_bytes = find_shared(g, file_bytes, touched_bytes, room);
    return (guest_hidden){ find_buffers(g, room), shared_bytes };
}
