/* Finding the memory that is in no process's own count, with no allocation. */
#include "guest/hidden.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "guest/processes.h"
#include "guest/sockets.h"

enum { PIPE_PAGES = 16, FEW_DESCRIPTORS = 16 };

static guest_inodes pipes, sockets, segments;

static struct {
    uint64_t socket_bytes;        /* what one socket can hold */
    uint64_t others_shared_bytes; /* the host's shared memory, when none of it was hidden by us */
    uint64_t descriptors, due_ns; /* at the last census of pipes and sockets, and for the next */
} known;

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
    struct stat info;
    if (fstatat(fds_fd, name, &info, 0) < 0)
        return 0;
    if (S_ISFIFO(info.st_mode))
        guest_inodes_add(&pipes, info.st_ino, PIPE_PAGES * (uint64_t)sysconf(_SC_PAGESIZE));
    else if (S_ISSOCK(info.st_mode))
        guest_inodes_add(&sockets, info.st_ino, known.socket_bytes);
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
}

/* Where the kernel cannot say, each socket counts as full too. */
static uint64_t add_up_census(void)
{
    uint64_t socket_bytes = sockets.bytes;
    if (socket_bytes > 0 && !sockets.overflowed)
        guest_sockets_measure(&sockets, known.socket_bytes, &socket_bytes);
    return pipes.bytes + socket_bytes;
}

static uint64_t find_buffers(const guest *g, uint64_t room)
{
    tally open = { g, 0 };
    guest_processes_each(g, NULL, count_descriptors, &open);
    if (open.count * known.socket_bytes <= room / 4)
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
    const uint64_t start = strtoull(at, &at, 16), end = *at ? strtoull(at + 1, &at, 16) : 0;
    if (strlen(at) < 6 || at[4] != 's')
        return;
    const uint64_t offset = strtoull(at + 5, &at, 16);
    at = *at ? strchr(at + 1, ' ') : NULL;
    const uint64_t inode = at ? strtoull(at, &at, 10) : 0;
    const char *name = at ? at + strspn(at, " ") : "";
    if (asb_streq(name, "/dev/zero (deleted)") || asb_skip_prefix(name, "[anon_shmem:"))
        guest_inodes_add(&segments, inode, offset + end - start);
}

static void count_mappings(void *userdata, const guest_process *process)
{
    const guest *g = userdata;
    static char text[(64 << 10) + 1]; /* with room for a page, each read gives whole lines */
    snprintf(text, sizeof text, "%d/maps", process->living_thread);
    ASB_AUTO_CLOSE int fd = openat(g->proc_fd, text, O_RDONLY | O_CLOEXEC);
    for (ssize_t size; fd >= 0 && (size = read(fd, text, sizeof text - 1)) > 0;) {
        text[size] = '\0';
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
            count_mapping(line);
    }
}

/* All of the host's, tmpfs included. Where it cannot be read, it bounds nothing. */
static uint64_t host_shared_bytes(const guest *g)
{
    char text[2048];
    if (asb_read_text(g->proc_fd, "meminfo", text, sizeof text) <= 0 || !strstr(text, "\nShmem:"))
        return UINT64_MAX;
    return asb_keyed_number(text, "Shmem:") * ASB_KIB;
}

/*
 * The kernel does not tell us how much of a segment exists. It is no more than the segment's size,
 * and no more than the host's shared memory has grown by, so one that is only reserved is free.
 */
static uint64_t find_shared(const guest *g, uint64_t file_bytes, uint64_t room)
{
    const uint64_t host = host_shared_bytes(g), beside_files = host - ASB_MIN(host, file_bytes);
    known.others_shared_bytes = ASB_MIN(known.others_shared_bytes, beside_files);
    const uint64_t growth = beside_files - known.others_shared_bytes;
    if (growth <= room / 4)
        return 0;
    guest_inodes_clear(&segments);
    guest_processes_each(g, NULL, count_mappings, (void *)g);
    if (segments.bytes == 0 && host != UINT64_MAX)
        known.others_shared_bytes = beside_files;
    return ASB_MIN(growth, segments.bytes);
}

void guest_hidden_init(const guest *g)
{
    const uint64_t host = host_shared_bytes(g);
    known.others_shared_bytes = host == UINT64_MAX ? 0 : host;
    known.socket_bytes = guest_socket_capacity();
}

guest_hidden guest_hidden_find(const guest *g, uint64_t file_bytes, uint64_t room)
{
    return (guest_hidden){ find_buffers(g, room), find_shared(g, file_bytes, room) };
}
