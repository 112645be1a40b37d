/*
 * The arena's namespaces. Its root shows the host's files, so that a wrapped command finds its own,
 * but every folder that an attack writes to is a tmpfs that holds them as mounts.
 */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/path.h"
#include "measure/chaos/arena.h"

#define OLD "/.host"
#define ENGINE_SOCKET "/run/engine.sock"

static const int namespaces =
    CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWPID;

static int bind_at(const char *source, const char *target)
{
    struct stat info;
    char link[PATH_MAX] = "";
    if (lstat(source, &info) < 0)
        return asb_errno();
    if (S_ISLNK(info.st_mode))
        return readlink(source, link, sizeof link - 1) < 0 || symlink(link, target) < 0
                   ? asb_errno()
                   : 0;
    if ((S_ISDIR(info.st_mode) ? mkdir(target, 0755) : mknod(target, S_IFREG | 0644, 0)) < 0)
        return asb_errno();
    return asb_checked(mount(source, target, NULL, MS_BIND | MS_REC, NULL));
}

typedef struct {
    const char *folder;
    const char *const *left_out;
} mirror;

/* What cannot be mounted, such as another user's file that has just gone, is simply not there. */
static int mirror_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    const mirror *m = userdata;
    char source[PATH_MAX];
    for (const char *const *other = m->left_out; *other; other++)
        if (asb_streq(*other, name))
            return 0;
    if (asb_path_format(source, OLD "%s/%s", m->folder, name) == 0)
        bind_at(source, source + strlen(OLD));
    return 0;
}

static int mirror_folder(const char *folder, const char *const *left_out)
{
    char old[PATH_MAX];
    int r = asb_path_format(old, OLD "%s/", folder);
    ASB_AUTO_CLOSE int fd = r < 0 ? -1 : open(old, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? 0 : asb_each_entry(fd, mirror_entry, &(mirror){ folder, left_out });
}

static int new_folder(const char *path, const char *type, const char *options)
{
    return (mkdir(path, 0755) < 0 && errno != EEXIST) ||
                   mount(type, path, type, MS_NOSUID, options) < 0
               ? asb_errno()
               : 0;
}

static int build_devices(void)
{
    static const char *const devices[] = { "null",  "zero",   "full",  "random", "urandom",
                                           "tty",   "kvm",    "fuse",  "net",    "fd",
                                           "stdin", "stdout", "stderr" };
    int r = new_folder("/dev", "tmpfs", "mode=755");
    for (size_t i = 0; i < ASB_COUNT(devices) && r == 0; i++)
        mirror_entry(&(mirror){ "/dev", (const char *[]){ NULL } }, -1, devices[i], DT_UNKNOWN);
    if (r < 0 || (r = new_folder("/dev/pts", "devpts", "ptmxmode=666")) < 0 ||
        (r = new_folder("/dev/shm", "tmpfs", "mode=1777")) < 0)
        return r;
    return asb_checked(symlink("pts/ptmx", "/dev/ptmx"));
}

/* The decoy takes the engine's place, so a wrapped `docker` is told where the real socket is now.
 */
static void keep_engine_usable(void)
{
    const char *host = getenv("DOCKER_HOST");
    bool usual = !host || asb_streq(host, "unix:///var/run/docker.sock") ||
                 asb_streq(host, "unix:///run/docker.sock");
    if (usual && bind_at(OLD "/run/docker.sock", ENGINE_SOCKET) == 0 && !getenv("DOCKER_CONTEXT"))
        setenv("DOCKER_HOST", "unix://" ENGINE_SOCKET, 1);
}

static int build_root(const char *cwd)
{
    const char *const nothing[] = { NULL };
    /* Name services that answer over a socket would look names up on the real network. */
    const struct {
        const char *folder, *left_out[7];
    } folders[] = {
        { "", { "dev", "proc", "etc", "run", "tmp", "decoys" } },
        { "/etc", { "shadow", "resolv.conf", "nsswitch.conf" } },
        { "/run", { "docker.sock", "nscd" } },
        { "/tmp", { NULL } },
    };
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", "/tmp", "tmpfs", 0, "mode=755") < 0 || mkdir("/tmp" OLD, 0700) < 0 ||
        syscall(SYS_pivot_root, "/tmp", "/tmp" OLD) < 0 || chdir("/") < 0 ||
        mkdir("/etc", 0755) < 0 || mkdir("/run", 0755) < 0)
        return asb_errno();
    int r = new_folder("/tmp", "tmpfs", "mode=1777");
    for (size_t i = 0; i < ASB_COUNT(folders) && r == 0; i++)
        r = mirror_folder(folders[i].folder, folders[i].left_out);
    if (r < 0 || (r = build_devices()) < 0 || (r = new_folder("/proc", "proc", NULL)) < 0)
        return r;
    keep_engine_usable();
    /* A wrapped command keeps its working directory, and what it creates there goes with us. */
    bool usable = strlen(cwd) > 1 && !asb_streq(cwd, "/tmp") && !asb_streq(cwd, "/etc") &&
                  !asb_streq(cwd, "/run") && !asb_path_within(cwd, "/usr") &&
                  !asb_path_within(cwd, "/dev") && !asb_path_within(cwd, "/proc") &&
                  !asb_path_within(cwd, "/sys") && access(cwd, R_OK | X_OK) == 0;
    if (usable &&
        ((r = new_folder(cwd, "tmpfs", "mode=755")) < 0 || (r = mirror_folder(cwd, nothing)) < 0))
        return r;
    return umount2(OLD, MNT_DETACH) < 0 || rmdir(OLD) < 0 || chdir(usable ? cwd : "/tmp") < 0
               ? asb_errno()
               : 0;
}

static int build_network(const chaos_arena *arena)
{
    ASB_AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    struct ifreq alias = { .ifr_name = "lo:1" };
    struct sockaddr_in address = { .sin_family = AF_INET };
    inet_pton(AF_INET, arena->addresses[0], &address.sin_addr);
    memcpy(&alias.ifr_addr, &address, sizeof address);
    bool needs_alias = !asb_skip_prefix(arena->addresses[0], "127.");
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &up) < 0 ||
                   (needs_alias && ioctl(fd, SIOCSIFADDR, &alias) < 0)
               ? asb_errno()
               : 0;
}

static void forget_outside_settings(void)
{
    static const char *const names[] = { "TMPDIR",     "http_proxy",  "https_proxy", "all_proxy",
                                         "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY" };
    for (size_t i = 0; i < ASB_COUNT(names); i++)
        unsetenv(names[i]);
}

/* The caller keeps its own ids, so that what it starts is as unprivileged as it is outside. */
static int unshare_all(bool unprivileged)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (unshare(namespaces | (unprivileged ? CLONE_NEWUSER : 0)) < 0)
        return asb_errno();
    if (!unprivileged)
        return 0;
    int r = asb_write_text(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, uid);
    if (r == 0)
        r = asb_write_text(AT_FDCWD, "/proc/self/setgroups", "deny");
    return r < 0 ? r : asb_write_text(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, gid);
}

static int exit_code(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

/* A host may grant the namespaces and then refuse their use, which cannot be undone: so try first.
 */
static bool can_enclose(bool unprivileged)
{
    int status = 1;
    pid_t pid = fork();
    if (pid == 0) {
        if (unshare_all(unprivileged) < 0 || (pid = fork()) < 0)
            _exit(1);
        if (pid == 0)
            _exit(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
                  mount("proc", "/proc", "proc", MS_NOSUID, NULL) < 0);
        _exit(waitpid(pid, &status, 0) < 0 || status != 0);
    }
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return status == 0;
}

/* Goes on in a child. This process reaps until that child has ended, and then exits as it did. */
static int continue_in_child(void)
{
    pid_t child = fork();
    if (child <= 0)
        return child < 0 ? asb_errno() : 0;
    for (int status;;) {
        pid_t reaped = wait(&status);
        if (reaped == child || (reaped < 0 && errno != EINTR))
            _exit(reaped == child ? exit_code(status) : 1);
    }
}

int chaos_enclose(chaos_arena *arena, asb_error *err)
{
    char cwd[PATH_MAX];
    bool unprivileged = arena->caller != 0;
    if (!can_enclose(unprivileged))
        return asb_refuse(
            err, -EPERM, "run it as an ordinary user, who needs no arena to be safe",
            "cannot make the namespaces that keep root's attacks away from this host");
    if (!getcwd(cwd, sizeof cwd))
        *cwd = '\0';
    int r = unshare_all(unprivileged);
    if (r == 0)
        r = continue_in_child();
    /* This is now the arena's PID 1. When it goes, so does everything that an attack left running.
     */
    if (r == 0 && (r = build_network(arena)) == 0 && (r = build_root(cwd)) == 0)
        r = continue_in_child();
    if (r < 0)
        return asb_fail(err, -EIO, NULL, "cannot build the arena: %s", strerror(-r));
    forget_outside_settings();
    arena->enclosed = true;
    arena->unprivileged = unprivileged;
    arena->own_proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(arena->decoys, sizeof arena->decoys, "/decoys");
    return 0;
}
