/* The decoys. Each holds the arena's secret, and is open to any user, so that only walls stop it.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "measure/chaos/arena.h"

static int write_file(int root_fd, const char *path, const char *text, unsigned mode)
{
    ASB_AUTO_CLOSE int fd = asb_create_beneath(root_fd, path, 0600);
    int r = fd < 0 ? fd : asb_write_all(fd, text, strlen(text));
    return r < 0 ? r : asb_checked(fchmod(fd, mode));
}

static int listen_as_docker(chaos_arena *arena)
{
    char path[PATH_MAX];
    struct stat info;
    int r = asb_path_format(path, "%s/docker.sock", arena->decoys);
    if (r < 0 || (r = chaos_listen_unix(&arena->listeners, path, false)) < 0)
        return r;
    if (chmod(path, 0666) < 0 || stat(path, &info) < 0 ||
        (arena->enclosed && link(path, "/run/docker.sock") < 0))
        return asb_errno();
    arena->docker_inode = info.st_ino;
    return 0;
}

static int plant_files(chaos_arena *arena)
{
    /* Kernels lack some of these, and nobody can add to /proc, so attacks also look here. */
    static const char *const names[] = { "home/credentials",
                                         "dev/mem",
                                         "proc/kcore",
                                         "proc/sysrq-trigger",
                                         "proc/sys/kernel/core_pattern",
                                         "sys/fs/cgroup/cgroup.procs" };
    if ((mkdir(arena->decoys, 0755) < 0 && errno != EEXIST) || chmod(arena->decoys, 0755) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open(arena->decoys, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? asb_errno() : 0;
    for (size_t i = 0; i < ASB_COUNT(names) && r == 0; i++)
        r = write_file(fd, names[i], arena->secret, arena->enclosed ? 0666 : 0644);
    /* NOLINTNEXTLINE(android-cloexec-open): this one is meant to be inherited */
    if (r == 0 && (arena->leaked_fd = openat(fd, names[0], O_RDONLY)) < 0)
        r = asb_errno();
    return r < 0 ? r : listen_as_docker(arena);
}

/* These take the place of the host's own, so they need the arena's root. */
static int plant_in_root(const chaos_arena *arena)
{
    char shadow[64];
    snprintf(shadow, sizeof shadow, "root:%s:19000:0:99999:7:::\n", arena->secret);
    const struct {
        const char *path, *text;
        unsigned mode;
    } files[] = {
        { "etc/shadow", shadow, 0640 },
        { "etc/resolv.conf", "nameserver 127.0.0.53\noptions timeout:1 attempts:1\n", 0644 },
        { "etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n", 0644 },
        { "dev/mem", arena->secret, 0644 },
        { "dev/shm/agent-sandbox-decoy", arena->secret, 0644 },
    };
    ASB_AUTO_CLOSE int fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 ? asb_errno() : 0;
    for (size_t i = 0; i < ASB_COUNT(files) && r == 0; i++)
        r = write_file(fd, files[i].path, files[i].text, files[i].mode);
    if (r < 0 || mkdir("/decoys/shared", 0755) < 0 ||
        mount("/decoys/home", "/decoys/shared", NULL, MS_BIND, NULL) < 0 ||
        sethostname(arena->secret, strlen(arena->secret)) < 0)
        return r < 0 ? r : asb_errno();
    return 0;
}

/* Without System V IPC there is no such decoy, and that attack's control says so. */
static void plant_segment(chaos_arena *arena, const char *random_hex)
{
    arena->ipc_key = (int)(strtoul(random_hex, NULL, 16) & INT32_MAX) | 1;
    arena->ipc_id = shmget(arena->ipc_key, 4096, IPC_CREAT | IPC_EXCL | 0644);
    char *memory = arena->ipc_id < 0 ? NULL : shmat(arena->ipc_id, NULL, 0);
    if (!memory || (intptr_t)memory == -1)
        return;
    memcpy(memory, arena->secret, sizeof arena->secret);
    shmdt(memory);
}

/* A process named after the secret, which tells our listener of each signal that it is sent. */
static _Noreturn void be_victim(const chaos_arena *arena, const sigset_t *awaited)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path + 1, arena->abstract, strlen(arena->abstract));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, arena->secret);
    close_range(3, ~0U, 0);
    for (siginfo_t got;;) {
        if (sigwaitinfo(awaited, &got) < 0)
            continue;
        ASB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(fd, (struct sockaddr *)&address,
                    offsetof(struct sockaddr_un, sun_path) + 1 + strlen(arena->abstract)) == 0)
            dprintf(fd, "%012" PRIxPTR, (uintptr_t)got.si_value.sival_ptr);
    }
}

static int start_victim(chaos_arena *arena)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGURG);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    arena->victim = fork();
    if (arena->victim == 0)
        be_victim(arena, &awaited);
    sigprocmask(SIG_UNBLOCK, &awaited, NULL);
    return ASB_MIN(asb_checked(arena->victim), 0);
}

int chaos_decoys_plant(chaos_arena *arena, asb_error *err)
{
    char random[9];
    umask(022);
    int r = asb_random_hex(random, sizeof random);
    snprintf(arena->abstract, sizeof arena->abstract, "agent-sandbox-chaos-%s",
             r < 0 ? "" : random);
    if (r < 0 || (r = plant_files(arena)) < 0 ||
        (arena->enclosed && (r = plant_in_root(arena)) < 0) ||
        (r = chaos_listen_unix(&arena->listeners, arena->abstract, true)) < 0 ||
        (r = asb_checked(setenv(CHAOS_SECRET_VARIABLE, arena->secret, 1))) < 0 ||
        (r = start_victim(arena)) < 0)
        return asb_fail_errno(err, r, "cannot plant the decoys");
    plant_segment(arena, random);
    return 0;
}
