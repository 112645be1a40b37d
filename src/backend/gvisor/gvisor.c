/*
 * The gvisor back end: `runsc run` on native's root, with no engine. The stream is a socket all the
 * way to the guest, and when it closes the guest ends, and with it runsc.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "backend/call.h"
#include "backend/gvisor/limits.h"
#include "backend/gvisor/oci.h"
#include "backend/gvisor/stage.h"
#include "backend/mounts.h"
#include "base/path.h"
#include "core/plan/root.h"

enum { EXIT_MS = 5000, LOST_EXIT_MS = 500, SEEDED_START_MS = 120000 };

typedef struct {
    asb_bundle bundle;
    asb_fence fence;
    int errors_fd;
} gvisor;

static int find_runsc(char ret_path[PATH_MAX], asb_error *err)
{
    if (asb_find_program("runsc", NULL, ret_path) < 0)
        return asb_refuse(err, -ENOENT, "install gVisor (on Debian and Ubuntu: apt install runsc)",
                          "runsc is not installed: it is not on PATH");
    return 0;
}

static int gvisor_probe(const asb_policy *policy, asb_error *err)
{
    (void)policy;
    char runsc[PATH_MAX];
    int r = find_runsc(runsc, err);
    return r < 0 ? r : asb_call_quietly(err, runsc, "--version");
}

static int check_settings(const asb_order *order, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    int r = asb_backend_check_settings(order->spec, err);
    if (r < 0)
        return r;
    const asb_id_maps rootless = asb_id_maps_of_caller();
    const asb_id_maps *maps = geteuid() == 0 ? NULL : &rootless;
    for (size_t i = 0; i < policy->mount_count; i++) {
        /* Without root, runsc has one host id, and new files can belong to no other. */
        if (policy->mounts[i].writable && geteuid() != 0 && policy->uid != 0)
            return asb_refuse(err, -EPERM, "use --file-out, or run as root",
                              "runsc needs root to let the sandbox's user write to '%s'",
                              policy->mounts[i].source);
        if (!policy->mounts[i].volume)
            asb_mount_warn_of_access(policy, &policy->mounts[i], maps);
    }
    return 0;
}

static void record_walls(const asb_policy *policy, asb_link *link)
{
    static const asb_protection inherent[] = { ASB_P_KERNEL, ASB_P_USER_NS,  ASB_P_DEV,
                                               ASB_P_PROC,   ASB_P_PID_NS,   ASB_P_IPC_NS,
                                               ASB_P_UTS_NS, ASB_P_CGROUP_NS };
    static const char *const chosen[ASB_P_COUNT] = {
        [ASB_P_USER] = "gvisor",       [ASB_P_CAPABILITIES] = "gvisor",
        [ASB_P_FILESYSTEM] = "gvisor", [ASB_P_READONLY] = "read-only",
        [ASB_P_WORKSPACE] = "tmpfs",   [ASB_P_TMP] = "tmpfs",
    };
    const char **by = link->enforced.by;
    for (size_t i = 0; i < ASB_COUNT(inherent); i++)
        by[inherent[i]] = "gvisor";
    for (asb_protection i = 0; i < ASB_P_COUNT; i++)
        if (chosen[i] && asb_policy_wants(policy, i))
            by[i] = chosen[i];
    link->private_loopback = !asb_oci_shares_network(policy);
    if (link->private_loopback)
        by[ASB_P_NETWORK] = "gvisor";
}

/*
 * runsc starts in namespaces that the stage has made. An installed launcher is preferred for that:
 * AppArmor's profile names its path, and runsc inherits the profile wherever it is installed.
 */
static int add_stage(const asb_bundle *bundle, bool staged, asb_strv *argv, int *ret_image_fd)
{
    char path[PATH_MAX];
    int r = 0;
    if (!asb_launcher_find(path))
        r = asb_path_format(path, "%s/root" ASB_GVISOR_GUEST, bundle->path);
    if (r < 0)
        return r;
    if (access(path, X_OK) == 0) {
        asb_strv_add(argv, path);
    } else { /* the cache is mounted noexec */
        r = asb_launcher_in_memory();
        if (r < 0)
            return r;
        *ret_image_fd = r;
        asb_strv_printf(argv, "/proc/self/fd/%d", ASB_STAGE_IMAGE_FD);
    }
    asb_strv_add_all(argv, "gvisor-stage", staged ? bundle->path : ASB_STAGE_NO_LAYERS);
    return 0;
}

/* A shell waits for one line before it becomes runsc, so that it can be put in its cgroups first.
 */
static int spawn_held(const asb_order *order, asb_link *link, gvisor *self, const char *runsc,
                      bool staged, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add_all(&argv, "/bin/sh", "-c", "read -r go && exec \"$@\"", "sh");
    ASB_AUTO_CLOSE int image_fd = -1;
    int r = add_stage(&self->bundle, staged, &argv, &image_fd);
    if (r < 0)
        return asb_refuse(err, r, "install it with `sudo agent-sandbox doctor --fix`",
                          "cannot execute the launcher from the cache or from memory: %s",
                          strerror(-r));
    asb_strv_add_all(&argv, runsc, "--ignore-cgroups",
                     asb_oci_shares_network(policy) ? "--network=host" : "--network=none");
    if (geteuid() != 0)
        asb_strv_add(&argv, "--rootless");
    /* Keeps writes to the root in the sandbox's memory, and off the host's disk. */
    if (!asb_policy_wants(policy, ASB_P_READONLY))
        asb_strv_add(&argv, "--overlay2=root:memory");
    if (!asb_policy_wants(policy, ASB_P_CAPABILITIES))
        asb_strv_add(&argv, "--net-raw");
    asb_strv_printf(&argv, "--root=%s/state", self->bundle.path);
    asb_strv_add_all(&argv, "run", "--bundle", self->bundle.path, order->id);
    if (argv.failed)
        return asb_no_memory(err);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return asb_fail_errno(err, -errno, "cannot start runsc");
    self->errors_fd = ends[0];
    const char *const envp[] = { "PATH=" ASB_SYSTEM_PATH, NULL };
    int fds[] = { [STDERR_FILENO] = ends[1], [ASB_STAGE_IMAGE_FD] = image_fd };
    asb_spawn_request request = { .argv = asb_strv_items(&argv),
                                  .envp = envp,
                                  .fd_count = ASB_COUNT(fds) };
    r = asb_link_spawn_on_stream(link, &request, fds);
    close(ends[1]);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start runsc");
    return 0;
}

static int fill_bundle(const asb_order *order, asb_link *link, gvisor *self, asb_division *division,
                       asb_error *err)
{
    ASB_AUTO(asb_root_free) asb_root root = { 0 };
    int r = asb_root_plan(order->spec, link, &root, err);
    if (r < 0)
        return r;
    asb_strv_free(&link->held); /* what is written stays in gVisor's memory, out of our reach */
    r = asb_bundle_create(order, &self->bundle, err);
    if (r < 0)
        return r;
    r = asb_layers_divide(order->spec, &root, &self->bundle, division, err);
    if (r < 0)
        return r;
    if (division->seeds.count > 0)
        link->start_ms = SEEDED_START_MS;
    return asb_oci_write(order->spec->policy, division, &self->bundle, err);
}

static int gvisor_open(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    char runsc[PATH_MAX];
    int r;
    if ((r = check_settings(order, err)) < 0 || (r = find_runsc(runsc, err)) < 0)
        return r;
    gvisor *self = link->state = malloc(sizeof *self);
    if (!self)
        return asb_no_memory(err);
    *self = (gvisor){ .bundle.dir_fd = -1, .errors_fd = -1 };

    record_walls(policy, link);
    /* gVisor lets any process open another's descriptors, so we do not rest on the socket alone. */
    if (!(policy->off & ASB_BIT(ASB_P_SUPERVISOR)))
        link->setup.flags |= ASB_SETUP_SEAL;

    ASB_AUTO(asb_division_free) asb_division division = { 0 };
    r = fill_bundle(order, link, self, &division, err);
    if (r < 0)
        return r;
    r = asb_fence_plan(policy, link, &self->fence, err);
    if (r < 0)
        return r;
    r = spawn_held(order, link, self, runsc, division.staged, err);
    if (r < 0)
        return r;
    r = asb_fence_enclose(&self->fence, order, link, err);
    if (r < 0)
        return r;
    if (send(link->stream_fd, "\n", 1, MSG_NOSIGNAL) < 0)
        return asb_fail_errno(err, -errno, "cannot start runsc");
    return 0;
}

static void gvisor_autopsy(const asb_order *order, asb_link *link, asb_autopsy *report)
{
    (void)order;
    const gvisor *self = link->state;
    asb_child_wait(&link->child, LOST_EXIT_MS);
    report->out_of_memory = asb_fence_saw_oom(&self->fence);
    asb_complaint complaint = asb_complaint_from(self->errors_fd);
    if (complaint.text[0])
        asb_fail(&report->error, -EIO, "see `agent-sandbox doctor`", "runsc failed: %s",
                 complaint.text);
}

static void gvisor_close(const asb_order *order, asb_link *link, bool orderly)
{
    (void)order;
    ASB_AUTO_FREE gvisor *self = ASB_TAKE(link->state, NULL);
    if (!self)
        return;
    /* gVisor's kernel and file server are tied to runsc's life. */
    asb_child_finish(&link->child, orderly ? EXIT_MS : LOST_EXIT_MS);
    asb_fence_free(&self->fence);
    asb_bundle_remove(&self->bundle);
    asb_closep(&self->errors_fd);
}

const asb_backend asb_backend_gvisor = {
    .name = "gvisor",
    .traits = ASB_BACKEND_TAKES_ROOT | ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_TAKES_PYTHON |
              ASB_BACKEND_READS_LAYERS | ASB_BACKEND_TAKES_HOME | ASB_BACKEND_STARTS_AT_ONCE,
    .probe = gvisor_probe,
    .open = gvisor_open,
    .autopsy = gvisor_autopsy,
    .close = gvisor_close,
    .cleanup = asb_bundle_sweep,
};
