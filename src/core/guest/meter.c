/* Reading what the sandbox uses. */
#include "core/guest/meter.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/path.h"
#include "core/guest/hidden.h"

enum { DEPTH_MAX = 32, FILES_MAX = 200000 };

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
    if (cgroup->fds[file] < 0)
        return 0;
    const ssize_t size = pread(cgroup->fds[file], text, sizeof text - 1, 0);
    if (size <= 0)
        return 0;
    text[size] = '\0';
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

typedef struct {
    const guest *g;
    uint64_t ran_ns, queued_ns;
} schedule;

/* The first two fields of schedstat are the time on a CPU and the time on a run queue. */
static int add_thread_schedule(void *userdata, int tasks_fd, const char *thread, unsigned char type)
{
    (void)type;
    schedule *sum = userdata;
    char path[40], text[96];
    snprintf(path, sizeof path, "%s/schedstat", thread);
    if (asb_read_text(tasks_fd, path, text, sizeof text) <= 0)
        return 0;
    char *rest;
    sum->ran_ns += strtoull(text, &rest, 10);
    sum->queued_ns += strtoull(rest, NULL, 10);
    return 0;
}

static void add_schedule(void *userdata, const guest_process *process)
{
    schedule *sum = userdata;
    guest_process_each_thread(sum->g, process, add_thread_schedule, sum);
}

uint64_t guest_meter_queued_ns(const guest *g, const guest_tree *tree, uint64_t cpu_ns)
{
    schedule sum = { .g = g };
    guest_processes_each(g, tree, add_schedule, &sum);
    if (sum.ran_ns < ASB_MS || cpu_ns <= sum.ran_ns)
        return sum.queued_ns;
    /* Threads that have ended leave no record. They are taken to have fared as the rest did. */
    return sum.queued_ns / (sum.ran_ns / ASB_MS) * (cpu_ns / ASB_MS);
}

/* gVisor's tmpfs, and one with no size, report no use. */
static bool counts_its_files(int fd)
{
    struct statfs info;
    if (fstatfs(fd, &info) < 0 || info.f_type != TMPFS_MAGIC)
        return false;
    return info.f_blocks > 0 && info.f_files > info.f_ffree;
}

static uint64_t tmpfs_bytes(int fd)
{
    struct statfs info;
    if (fd < 0 || fstatfs(fd, &info) < 0 || info.f_type != TMPFS_MAGIC)
        return 0;
    return (info.f_blocks - info.f_bfree) * (uint64_t)info.f_bsize;
}

/* The folder that holds what is written to the working directory, and nothing that lies beneath. */
static int workspace_fd(const guest *g)
{
    return g->host.storage_fd > 0 ? g->host.storage_fd : g->work_fd;
}

uint64_t guest_meter_file_bytes(const guest *g)
{
    if (g->scratch) /* then these are the host's, and shared */
        return 0;
    const uint64_t others =
        tmpfs_bytes(g->tmp_fd) + tmpfs_bytes(g->shm_fd) + tmpfs_bytes(g->code_fd);
    if (guest_does(g, ASB_SETUP_WATCH_STORAGE)) /* the host's too, even if it is a tmpfs */
        return others;
    return tmpfs_bytes(workspace_fd(g)) + others;
}

typedef struct {
    const guest *g;
    guest_shares shares;
} share_sum;

/* Between vfork and exec, a child's memory is its parent's. */
static bool borrows_memory(const guest_process *process)
{
    if (process->resident_bytes == 0)
        return false;
    return syscall(SYS_kcmp, process->living_thread, process->parent, KCMP_VM, 0, 0) == 0;
}

/* Pages that processes share after a fork count once, and those of libraries not at all. */
static void add_share(void *userdata, const guest_process *process)
{
    share_sum *sum = userdata;
    char path[40], text[2048];
    if (borrows_memory(process))
        return;
    snprintf(path, sizeof path, "%d/smaps_rollup", process->living_thread);
    if (asb_read_text(sum->g->proc_fd, path, text, sizeof text) > 0 && strstr(text, "Pss_Anon")) {
        sum->shares.private_bytes += asb_keyed_number(text, "Pss_Anon:") * ASB_KIB;
        sum->shares.private_bytes += asb_keyed_number(text, "SwapPss:") * ASB_KIB;
        sum->shares.shared_bytes += asb_keyed_number(text, "Pss_Shmem:") * ASB_KIB;
        return;
    }
    /* Either it hides its mappings and counts in full, or it has exited since it was listed. */
    guest_process again;
    if (guest_process_read(sum->g, process->pid, &again))
        sum->shares.private_bytes += again.resident_bytes;
}

guest_shares guest_meter_shares(const guest *g, const guest_tree *tree)
{
    share_sum sum = { .g = g };
    guest_processes_each(g, tree, add_share, &sum);
    return sum.shares;
}

/* Every page that the sandbox has ever touched, as many times as it did so afresh. */
static uint64_t touched_bytes(const guest_usage *usage)
{
    struct rusage reaped = { 0 };
    getrusage(RUSAGE_CHILDREN, &reaped);
    return (usage->faults + (uint64_t)(reaped.ru_minflt + reaped.ru_majflt)) *
           (uint64_t)sysconf(_SC_PAGESIZE);
}

void guest_meter_forget(const guest *g)
{
    if (guest_does(g, ASB_SETUP_WATCH_HIDDEN))
        guest_hidden_forget(touched_bytes(&(guest_usage){ 0 }));
}

guest_memory_use guest_meter_memory(const guest *g, const guest_usage *usage)
{
    const uint64_t files = guest_meter_file_bytes(g);
    const uint64_t seen = usage->resident_bytes + files;
    const uint64_t limit = g->setup.memory_bytes;
    guest_hidden hidden = { 0 };
    if (guest_does(g, ASB_SETUP_WATCH_HIDDEN))
        hidden = guest_hidden_find(g, files, touched_bytes(usage), limit - ASB_MIN(seen, limit));
    const uint64_t rough = seen + hidden.buffer_bytes + hidden.shared_bytes;
    if (rough <= limit)
        return (guest_memory_use){ seen + hidden.buffer_bytes, hidden.buffer_bytes, files };
    const guest_shares sum = guest_meter_shares(g, NULL);
    /* Shared pages that are mapped are in both figures. */
    const uint64_t shared = ASB_MAX(sum.shared_bytes, files + hidden.shared_bytes);
    const uint64_t bytes = sum.private_bytes + shared + hidden.buffer_bytes;
    return (guest_memory_use){ bytes, hidden.buffer_bytes, files };
}

static bool is_full(int fd)
{
    struct statfs info;
    if (fd < 0 || fstatfs(fd, &info) < 0)
        return false;
    const bool out_of_blocks = info.f_blocks > 0 && info.f_bavail == 0;
    const bool out_of_inodes = info.f_files > 0 && info.f_ffree == 0;
    return out_of_blocks || out_of_inodes;
}

uint32_t guest_meter_full_disks(const guest *g)
{
    uint32_t full = 0;
    if (g->setup.workspace_bytes == 0)
        return 0;
    if (is_full(g->work_fd) || is_full(workspace_fd(g)))
        full |= ASB_HIT_WORKSPACE;
    if (is_full(g->tmp_fd) || is_full(g->shm_fd))
        full |= ASB_HIT_TMP;
    return full;
}

typedef struct {
    dev_t device;
    uint64_t bytes, size_sought, files;
    uint64_t changed_since_ns;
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
        s->found |= guest_timespec_ns(info.st_ctim) >= s->changed_since_ns;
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

bool guest_meter_file_at_limit(const guest *g, uint64_t since_ns)
{
    survey s = { .size_sought = g->setup.fsize_bytes, .changed_since_ns = since_ns };
    const int folders[] = { workspace_fd(g), g->tmp_fd };
    for (size_t i = 0; i < ASB_COUNT(folders) && s.size_sought > 0; i++) {
        uint64_t used = tmpfs_bytes(folders[i]);
        const bool is_on_disk = i == 0 && !counts_its_files(folders[i]);
        if (used >= s.size_sought || is_on_disk)
            survey_folder(&s, folders[i], ".");
    }
    return s.found;
}
