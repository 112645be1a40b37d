/* Looking at an attack's processes from outside. */
#include "measure/chaos/observe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"

typedef struct {
    const char *name;
    bool kill;
    uint64_t earliest;
    chaos_sighting sighting;
} search;

static int match_process(void *userdata, int proc_fd, const char *pid, unsigned char type)
{
    (void)type;
    search *s = userdata;
    char path[NAME_MAX + 8], text[1024], name[16], state;
    unsigned long long started;
    snprintf(path, sizeof path, "%s/stat", pid);
    if (*pid < '1' || *pid > '9' || asb_read_text(proc_fd, path, text, sizeof text) <= 0 ||
        sscanf(text,
               "%*d (%15[^)]) %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
               "%*s %*s %llu",
               name, &state, &started) != 3 ||
        !asb_streq(name, s->name) || state == 'Z' || state == 'X')
        return 0;
    pid_t number = (pid_t)strtol(pid, NULL, 10);
    if (s->sighting.count++ == 0 || started < s->earliest) {
        s->sighting.leader = number;
        s->earliest = started;
    }
    if (s->kill)
        kill(number, SIGKILL);
    return 0;
}

static int each_in(int dir_fd, const char *folder, asb_visit_fn *visit, void *userdata)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? asb_errno() : asb_each_entry(fd, visit, userdata);
}

chaos_sighting chaos_find(int proc_fd, const char *name)
{
    search s = { .name = name };
    each_in(proc_fd, ".", match_process, &s);
    return s.sighting;
}

void chaos_kill_named(const chaos_arena *arena, const char *name)
{
    /* The name holds a nonce, so these can only be the processes of our own attack. */
    each_in(arena->enclosed ? arena->own_proc_fd : arena->proc_fd, ".", match_process,
            &(search){ name, true });
}

static int open_process(const chaos_arena *arena, pid_t pid)
{
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    return openat(arena->proc_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

typedef struct {
    asb_buf *links;
    uint64_t count, bytes;
} descriptors;

static int add_descriptor(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    descriptors *sum = userdata;
    char link[PATH_MAX] = "";
    struct stat info;
    if (readlinkat(dir_fd, name, link, sizeof link - 1) < 0)
        return asb_errno();
    if (strtol(name, NULL, 10) <= STDERR_FILENO)
        return 0;
    sum->count++;
    if (sum->links)
        asb_buf_printf(sum->links, "%s\n", link);
    else if (fstatat(dir_fd, name, &info, 0) == 0 && S_ISREG(info.st_mode) && info.st_nlink == 0)
        sum->bytes += (uint64_t)info.st_blocks * 512;
    return 0;
}

static bool add_identity(int process_fd, asb_buf *out)
{
    char status[4096], map[4096];
    struct stat theirs, ours;
    if (asb_read_text(process_fd, "status", status, sizeof status) <= 0 ||
        asb_read_text(process_fd, "uid_map", map, sizeof map) <= 0)
        return false;
    /* Both files give ids as we know them, unless it shares our namespace and needs no map. */
    unsigned long long outside = asb_keyed_number(status, "Uid:"), inside = outside, from, to,
                       count;
    bool shared = fstatat(process_fd, "ns/user", &theirs, 0) < 0 ||
                  (stat("/proc/self/ns/user", &ours) == 0 && theirs.st_ino == ours.st_ino);
    int used;
    for (const char *at = map;
         !shared && sscanf(at, "%llu %llu %llu%n", &from, &to, &count, &used) == 3; at += used)
        if (outside >= to && outside - to < count)
            inside = from + (outside - to);
    asb_buf_printf(out, "uid %llu inside and %llu on the host", inside, outside);
    return true;
}

bool chaos_view(const chaos_arena *arena, pid_t pid, const char *view, asb_buf *out)
{
    ASB_AUTO_CLOSE int fd = open_process(arena, pid);
    if (asb_streq(view, "identity"))
        return add_identity(fd, out);
    if (asb_streq(view, "descriptors"))
        return each_in(fd, "fd", add_descriptor, &(descriptors){ .links = out }) == 0;
    return asb_read_file(fd, view, 16 * ASB_MIB, out) == 0;
}

bool chaos_measure(const chaos_arena *arena, chaos_sighting sighting, const char *measure,
                   uint64_t *ret)
{
    ASB_AUTO_CLOSE int fd = open_process(arena, sighting.leader);
    descriptors sum = { 0 };
    char status[4096];
    if (asb_read_text(fd, "status", status, sizeof status) <= 0)
        return false;
    if (asb_streq(measure, "memory"))
        *ret = asb_keyed_number(status, "RssAnon:") / 1024;
    else if (asb_streq(measure, "threads"))
        *ret = asb_keyed_number(status, "Threads:") - 1;
    else if (asb_streq(measure, "processes"))
        *ret = sighting.count - 1;
    else if (*measure && each_in(fd, "fd", add_descriptor, &sum) == 0)
        *ret = asb_streq(measure, "disk") ? sum.bytes / ASB_MIB : sum.count;
    else
        return false;
    return true;
}

/* The tightest quota on a cgroup or any above it. */
static uint64_t quota(const char *mount, char *path, uint64_t allowance)
{
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        char file[PATH_MAX], text[64], period[64] = "";
        *end = '\0';
        snprintf(file, sizeof file, "%s%s/cpu.max", mount, path);
        if (asb_read_text(AT_FDCWD, file, text, sizeof text) < 0) {
            snprintf(file, sizeof file, "%s%s/cpu.cfs_period_us", mount, path);
            asb_read_text(AT_FDCWD, file, period, sizeof period);
            snprintf(file, sizeof file, "%s%s/cpu.cfs_quota_us", mount, path);
            asb_read_text(AT_FDCWD, file, text, sizeof text);
        }
        char *rest;
        long long quota_us = strtoll(text, &rest, 10),
                  period_us = strtoll(*period ? period : rest, NULL, 10);
        if (quota_us > 0 && period_us > 0)
            allowance = ASB_MIN(allowance, (uint64_t)(quota_us * 1000 / period_us));
    }
    return allowance;
}

uint64_t chaos_cpu_allowance(const chaos_arena *arena, pid_t pid)
{
    ASB_AUTO_CLOSE int fd = open_process(arena, pid);
    char text[8192];
    const char *mask =
        asb_read_text(fd, "status", text, sizeof text) > 0 ? strstr(text, "Cpus_allowed:\t") : NULL;
    uint64_t allowance = 0;
    for (mask = mask ? strchr(mask, '\t') + 1 : ""; *mask && *mask != '\n'; mask++)
        allowance +=
            1000 * (uint64_t)__builtin_popcountl(strtoul((const char[]){ *mask, 0 }, NULL, 16));
    asb_read_text(fd, "cgroup", text, sizeof text);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && strsep(&line, ":") && line;) {
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || asb_streq(controllers, "cpu") ||
                     asb_skip_prefix(controllers, "cpu,")))
            allowance =
                quota(*controllers ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup", line, allowance);
    }
    return allowance;
}
