/*
 * A delegated systemd scope for this process's sandboxes. Its name comes from the process's id and
 * start time, so every thread finds the same one and the library remembers nothing. A holder
 * process holds it open until the host process ends; systemd then removes all that is in it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/library.h"
#include "base/path.h"
#include "core/plan/cgroup.h"
#include "core/plan/cgroup_tree.h"
#include "core/plan/link.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER SYSTEMD, "/org/freedesktop/systemd1", SYSTEMD ".Manager"

enum { NAME_SIZE = 80, PATIENCE_MS = 30000 };

/* The part of libsystemd's sd-bus that we use. It is loaded on demand, and need not exist. */
typedef struct {
    void *bus;
    int (*create)(void **ret);
    int (*set_address)(void *bus, const char *address);
    int (*start)(void *bus);
    int (*get_fd)(void *bus);
    void *(*close_unref)(void *bus);
    int (*path_encode)(const char *prefix, const char *name, char **ret);
    int (*call_method)(void *bus, const char *service, const char *object, const char *interface,
                       const char *method, void *error, void **reply, const char *types, ...);
    int (*get_property_string)(void *bus, const char *service, const char *object,
                               const char *interface, const char *name, void *error, char **ret);
} manager;

static void manager_close(manager *m)
{
    if (m->bus)
        m->close_unref(m->bus);
}

static bool load_sd_bus(manager *m)
{
    const asb_symbol symbols[] = {
        { "sd_bus_new", &m->create },
        { "sd_bus_set_address", &m->set_address },
        { "sd_bus_start", &m->start },
        { "sd_bus_get_fd", &m->get_fd },
        { "sd_bus_close_unref", &m->close_unref },
        { "sd_bus_path_encode", &m->path_encode },
        { "sd_bus_call_method", &m->call_method },
        { "sd_bus_get_property_string", &m->get_property_string },
    };
    return asb_library_load("libsystemd.so.0", symbols, ASB_COUNT(symbols), NULL, NULL) == 0;
}

/* Root talks to the system's manager, and a user to the one that their login started. */
static int manager_open(manager *m)
{
    const char *runtime = geteuid() == 0 ? "/run" : getenv("XDG_RUNTIME_DIR");
    char address[PATH_MAX];
    if (!runtime || *runtime != '/' || strpbrk(runtime, ",;%") ||
        asb_path_format(address, "unix:path=%s/systemd/private", runtime) < 0 ||
        access(strchr(address, '/'), W_OK) < 0 || !load_sd_bus(m))
        return -ENOENT;
    int r = m->create(&m->bus);
    if (r < 0)
        return r;
    r = m->set_address(m->bus, address);
    if (r < 0)
        return r;
    r = m->start(m->bus);
    if (r < 0)
        return r;
    /* A manager outside our PID namespace would take our process ids to mean other processes. */
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(m->get_fd(m->bus), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.pid == 0)
        return -EREMOTE;
    return 0;
}

static int scope_name(char ret_name[NAME_SIZE])
{
    enum { FIELDS_FROM_NAME_TO_START_TIME = 20 };
    char stat[1024];
    int r = asb_read_text(AT_FDCWD, "/proc/self/stat", stat, sizeof stat);
    if (r < 0)
        return r;
    const char *field = strrchr(stat, ')');
    for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START_TIME; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return -EBADMSG;
    snprintf(ret_name, NAME_SIZE, "agent-sandbox-%d-%llu.scope", (int)getpid(),
             strtoull(field, NULL, 10));
    return 0;
}

/* -ENOENT when there is no such scope, as after a failed start, and -EAGAIN while it starts. */
static int scope_folder(manager *m, const char *name, char ret_path[PATH_MAX])
{
    ASB_AUTO_FREE char *object = NULL;
    ASB_AUTO_FREE char *cgroup = NULL;
    /* Asking for a property would make the manager look for a unit file of this name. */
    int r = m->call_method(m->bus, MANAGER, "GetUnit", NULL, NULL, "s", name);
    if (r < 0)
        return r;
    r = m->path_encode("/org/freedesktop/systemd1/unit", name, &object);
    if (r < 0)
        return r;
    r = m->get_property_string(m->bus, SYSTEMD, object, SYSTEMD ".Scope", "ControlGroup", NULL,
                               &cgroup);
    if (r < 0)
        return r;
    if (!*cgroup)
        return -EAGAIN;
    return asb_path_format(ret_path, ASB_CGROUP_MOUNT "%s", cgroup);
}

/* Starts the scope around a new holder, unless another thread gets there first. */
static int start_scope(manager *m, const char *name)
{
    asb_link link = { .stream_fd = -1, .child = { 0, -1 } };
    uint32_t holder = 0;
    int r = asb_link_spawn_guest(&link, "scope-holder", NULL);
    if (r >= 0)
        r = asb_read_exact(link.stream_fd, &holder, sizeof holder);
    if (r >= 0)
        r = m->call_method(m->bus, MANAGER, "StartTransientUnit", NULL, NULL, "ssa(sv)a(sa(sv))",
                           name, "fail", 4, "Description", "s", "Sandboxes of one process",
                           "Delegate", "b", 1, "CollectMode", "s", "inactive-or-failed", "PIDs",
                           "au", 1, holder, 0);
    if (r >= 0)
        r = asb_checked(send(link.stream_fd, "", 1, MSG_NOSIGNAL));
    asb_closep(&link.stream_fd);
    asb_child_finish(&link.child, PATIENCE_MS);
    if (r >= 0 || r == -EEXIST)
        return 0;
    return r;
}

/* Empties the scope into its leaf. -EAGAIN until systemd has put the holder there. */
static int settle_holder(const char *path)
{
    char text[64];
    ASB_AUTO_CLOSE int dir_fd = asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (dir_fd < 0)
        return dir_fd;
    const int length = asb_read_text(dir_fd, "cgroup.procs", text, sizeof text);
    if (length < 0)
        return length;
    if (length > 0)
        return asb_cgroup_move_to_leaf(dir_fd, (pid_t)asb_keyed_number(text, ""));
    if (faccessat(dir_fd, ASB_CGROUP_LEAF, F_OK, 0) < 0)
        return -EAGAIN;
    return 0;
}

int asb_scope_open(char ret_path[PATH_MAX])
{
    ASB_AUTO(manager_close) manager m = { 0 };
    char name[NAME_SIZE];
    int r = manager_open(&m);
    if (r < 0)
        return r;
    r = scope_name(name);
    if (r < 0)
        return r;
    r = scope_folder(&m, name, ret_path);
    if (r < 0 && r != -EAGAIN) {
        r = start_scope(&m, name);
        if (r == 0)
            r = scope_folder(&m, name, ret_path);
    }
    /* The manager answers the request at once, and does the work a moment later. */
    for (uint64_t deadline_ns = asb_deadline_ns(PATIENCE_MS);; usleep(500)) {
        if (r == 0)
            r = settle_holder(ret_path);
        if (r != -EAGAIN || asb_now_ns() > deadline_ns)
            return r;
        r = scope_folder(&m, name, ret_path);
    }
}

bool asb_scope_is_ours(const char *path)
{
    char name[NAME_SIZE];
    return scope_name(name) == 0 && asb_streq(strrchr(path, '/') + 1, name);
}

int asb_scope_attach(pid_t pid)
{
    ASB_AUTO(manager_close) manager m = { 0 };
    char name[NAME_SIZE];
    int r = manager_open(&m);
    if (r < 0)
        return r;
    r = scope_name(name);
    if (r < 0)
        return r;
    r = m.call_method(m.bus, MANAGER, "AttachProcessesToUnit", NULL, NULL, "ssau", name,
                      "/" ASB_CGROUP_LEAF, 1, (uint32_t)pid);
    return ASB_MIN(r, 0);
}
