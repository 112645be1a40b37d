/* Reading what the sandbox uses. */
#include "core/guest/meter.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/path.h"
#include "core/guest/hidden.h"

enum { TMPFS = 0x01021994, DEPTH_MAX = 32, FILES_MAX = 200000 };

void guest_meter_open_own(guest_cgroup *cgroup)
{
    static const struct {
        guest_cgroup_file file;
        const char *path;
    } places[] = {
        { GUEST_CG_OOM, "memory.events" },
        { GUEST_CG_OOM, "memory/memory.oom_control" },
        { GUEST_CG_PEAK, "memory.peak" },
        { GUEST_CG_PEAK, "memory/memory.max_usage_in_bytes" },
        { GUEST_CG_PIDS_EVENTS, "pids.events" },
        { GUEST_CG_PIDS_EVENTS, "pids/pids.events" },
        { GUEST_CG_CPU_STAT, "cpu.stat" },
        { GUEST_CG_CPU_NS, "cpuacct/cpuacct.usage" },
    };
    ASB_AUTO_CLOSE int root_fd = open("/sys/fs/cgroup", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < ASB_COUNT(places) && root_fd >= 0; i++)
        if (cgroup->fds[places[i].file] < 0)
            cgroup->fds[places[i].file] = openat(root_fd, places[i].path, O_RDONLY | O_CLOEXEC);
}

static uint64_t read_counter(const guest_cgroup *cgroup, guest_cgroup_file file, const char *key)
{
    char text[512];
    ssize_t size = cgroup->fds[file] < 0 ? 0 : pread(cgroup->fds[file], text, sizeof text - 1, 0);
    text[ASB_MAX(size, 0)] = '\0';
    return asb_keyed_number(text, key);
}

uint64_t guest_meter_oom_kills(const guest_cgroup *cgroup)
{
    return read_counter(cgroup, GUEST_CG_OOM, "oom_kill");
}

uint64_t guest_meter_refused_forks(const guest_cgroup *cgroup)
{
    return read_counter(cgroup, GUEST_CG_PIDS_EVENTS, "max");
}

uint64_t guest_meter_peak_bytes(const guest_cgroup *cgroup)
{
    return read_counter(cgroup, GUEST_CG_PEAK, "");
}

uint64_t guest_meter_cpu_ns(const guest_cgroup *cgroup)
{
    return read_counter(cgroup, GUEST_CG_CPU_NS, "") +
           read_counter(cgroup, GUEST_CG_CPU_STAT, "usage_usec") * 1000;
}

static void add_process(void *userdata, const guest_process *process)
{
    guest_usage *usage = userdata;
    usage->processes++;
    usage->tasks += ASB_MAX(process->threads, 1U);
    usage->busy_tasks += process->threads > 1 ? process->threads : process->runnable;
    usage->cpu_ns += process->cpu_ns;
    usage->faults += process->faults;
    usage->resident_bytes += process->resident_bytes;
    if (!process->dead && process->resident_bytes >= usage->largest.resident_bytes)
        usage->largest = *process;
}

guest_usage guest_meter_processes(const guest *g, const guest_tree *tree)
{
    guest_usage usage = { 0 };
    guest_processes_each(g, tree, add_process, &usage);
    return usage;
}

static uint64_t tmpfs_bytes(int fd)
{
    struct statfs info;
    if (fd < 0 || fstatfs(fd, &info) < 0 || info.f_type != TMPFS)
        return 0;
    return (info.f_blocks - info.f_bfree) * (uint64_t)info.f_bsize;
}

typedef struct {
    const guest *g;
    uint64_t private_bytes, shared_bytes;
} shares;

/* Pages that processes share after a fork count once, and those of libraries not at all. */
static void add_share(void *userdata, const guest_process *process)
{
    shares *sum = userdata;
    char path[40], text[2048];
    /* Between vfork and exec, a child's memory is its parent's. */
    if (syscall(SYS_kcmp, process->living_thread, process->parent, KCMP_VM, 0, 0) == 0 &&
        process->resident_bytes > 0)
        return;
    snprintf(path, sizeof path, "%d/smaps_rollup", process->living_thread);
    if (asb_read_text(sum->g->proc_fd, path, text, sizeof text) <= 0 || !strstr(text, "Pss_Anon")) {
        sum->private_bytes += process->resident_bytes;
        return;
    }
    sum->private_bytes +=
        (asb_keyed_number(text, "Pss_Anon:") + asb_keyed_number(text, "SwapPss:")) * ASB_KIB;
    sum->shared_bytes += asb_keyed_number(text, "Pss_Shmem:") * ASB_KIB;
}

/* Every page that the sandbox has ever touched, as many times as it did so afresh. */
static uint64_t touched_bytes(const guest_usage *usage)
{
    struct rusage reaped = { 0 };
    getrusage(RUSAGE_CHILDREN, &reaped);
    return (usage->faults + (uint64_t)(reaped.ru_minflt + reaped.ru_majflt)) *
           (uint64_t)sysconf(_SC_PAGESIZE);
}

guest_memory_use guest_meter_memory(const guest *g, const guest_usage *usage)
{
    uint64_t files = 0;
    if (!g->scratch) /* otherwise these are the host's, and shared */
        files = tmpfs_bytes(g->work_fd) + tmpfs_bytes(g->tmp_fd) + tmpfs_bytes(g->shm_fd);
    const uint64_t seen = usage->resident_bytes + files, limit = g->setup.memory_bytes;
    guest_hidden hidden = { 0 };
    if (guest_does(g, ASB_SETUP_WATCH_HIDDEN))
        hidden = guest_hidden_find(g, files, touched_bytes(usage), limit - ASB_MIN(seen, limit));
    const uint64_t rough = seen + hidden.buffer_bytes + hidden.shared_bytes;
    if (rough <= limit)
        return (guest_memory_use){ seen + hidden.buffer_bytes, hidden.buffer_bytes };
    shares sum = { g, 0, 0 };
    guest_processes_each(g, NULL, add_share, &sum);
    /* Shared pages that are mapped are in both figures. */
    const uint64_t shared = ASB_MAX(sum.shared_bytes, files + hidden.shared_bytes);
    return (guest_memory_use){ sum.private_bytes + shared + hidden.buffer_bytes,
                               hidden.buffer_bytes };
}

static bool is_full(int fd)
{
    struct statfs info;
    return fd >= 0 && fstatfs(fd, &info) == 0 &&
           ((info.f_blocks > 0 && info.f_bavail == 0) || (info.f_files > 0 && info.f_ffree == 0));
}

uint32_t guest_meter_full_disks(const guest *g)
{
    if (g->setup.workspace_bytes == 0)
        return 0;
    return (is_full(g->work_fd) ? ASB_HIT_WORKSPACE : 0) |
           (is_full(g->tmp_fd) || is_full(g->shm_fd) ? ASB_HIT_TMP : 0);
}

typedef struct {
    dev_t device;
    uint64_t bytes, size_sought, files;
    unsigned depth;
    bool found, incomplete;
} survey;

static void survey_folder(survey *s, int dir_fd, const char *name);

static int survey_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    survey *s = userdata;
    struct stat info = { 0 };
    if (fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        s->incomplete |= errno != ENOENT;
    else if (S_ISDIR(info.st_mode) && info.st_dev == s->device)
        survey_folder(s, dir_fd, name);
    else if (S_ISREG(info.st_mode) && (uint64_t)info.st_size == s->size_sought)
        s->found = true;
    s->incomplete |= ++s->files > FILES_MAX;
    s->bytes += ASB_MAX((uint64_t)info.st_blocks * 512, (uint64_t)512);
    return s->files > FILES_MAX;
}

static void survey_folder(survey *s, int dir_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || s->depth >= DEPTH_MAX) {
        s->incomplete |= fd >= 0 || errno == EACCES;
        return;
    }
    s->device = info.st_dev;
    s->depth++;
    asb_each_entry(fd, survey_entry, s);
    s->depth--;
}

/* Files that have no name left and so are in no folder, but still take space. */
typedef struct {
    const guest *g;
    dev_t device;
    uint64_t bytes;
    ino_t seen[64];
    size_t seen_count;
} nameless;

static int add_if_nameless(void *userdata, int fds_fd, const char *name, unsigned char type)
{
    (void)type;
    nameless *sum = userdata;
    struct stat info;
    if (fstatat(fds_fd, name, &info, 0) < 0 || info.st_nlink > 0 || info.st_dev != sum->device)
        return 0;
    for (size_t i = 0; i < sum->seen_count; i++)
        if (sum->seen[i] == info.st_ino)
            return 0;
    if (sum->seen_count < ASB_COUNT(sum->seen))
        sum->seen[sum->seen_count++] = info.st_ino;
    sum->bytes += (uint64_t)info.st_blocks * 512;
    return 0;
}

static void add_nameless(void *userdata, const guest_process *process)
{
    nameless *sum = userdata;
    guest_process_each_descriptor(sum->g, process, add_if_nameless, sum);
}

guest_disk_use guest_meter_disk(const guest *g)
{
    survey s = { .size_sought = UINT64_MAX };
    survey_folder(&s, g->work_fd, g->scratch ? g->scratch : ".");
    if (s.incomplete) /* what cannot be measured counts as too much */
        return (guest_disk_use){ UINT64_MAX, s.files };
    nameless sum = { .g = g, .device = s.device };
    guest_processes_each(g, NULL, add_nameless, &sum);
    return (guest_disk_use){ s.bytes + sum.bytes, s.files };
}

bool guest_meter_file_at_limit(const guest *g)
{
    survey s = { .size_sought = g->setup.fsize_bytes };
    const int folders[] = { g->work_fd, g->tmp_fd };
    for (size_t i = 0; i < ASB_COUNT(folders) && s.size_sought > 0; i++) {
        uint64_t used = tmpfs_bytes(folders[i]);
        if (used >= s.size_sought || (used == 0 && i == 0))
            survey_folder(&s, folders[i], ".");
    }
    return s.found;
}
