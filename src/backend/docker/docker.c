/*
 * The docker and podman back ends. The guest is a container's PID 1, and the stream is that of
 * `docker start --attach`. If we die the client's input closes, and with it the guest.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "backend/docker/create.h"
#include "backend/docker/label.h"
#include "backend/under_gvisor.h"
#include "core/filter/filter.h"

enum { START_MS = 120000, CLIENT_EXIT_MS = 5000 };

typedef struct {
    asb_engine engine;
    char name[48];
    bool may_exist;
    int errors_fd;
} container;

static int probe_engine(const char *program, asb_error *err)
{
    asb_engine engine;
    ASB_AUTO_CALL asb_call asked = asb_engine_ask(program);
    return asb_engine_learn(&asked, NULL, -1, &engine, err);
}

/* An engine tells nothing about a runtime but its name. */
static bool under_gvisor(const asb_engine *engine)
{
    return strstr(engine->runtime, "runsc") || strstr(engine->runtime, "gvisor");
}

/* "gvisor" or "kata" for a runtime that brings a kernel of its own. */
static const char *own_kernel(const asb_engine *engine)
{
    if (under_gvisor(engine))
        return "gvisor";
    return strstr(engine->runtime, "kata") ? "kata" : NULL;
}

static asb_container limits_on(const asb_engine *engine, const asb_policy *policy)
{
    asb_container limits = asb_container_of(policy);
    limits.podman = engine->podman;
    limits.memory_bytes = engine->limits_memory ? limits.memory_bytes : 0;
    /* The guest is one of the container's processes, and none of the program's. */
    limits.pids = engine->limits_pids && limits.pids ? limits.pids + 1 : 0;
    /* Docker refuses more CPUs than it has. */
    limits.millicpus =
        engine->limits_cpus ? ASB_MIN(limits.millicpus, engine->cpu_count * (uint64_t)1000) : 0;
    return limits;
}

/*
 * A rootless engine often has no CPU controller. The guest pins each command in any case, and that
 * is a limit once the command cannot undo it. Pinning gives no fraction of a CPU, and gVisor only
 * pretends to pin.
 */
static void pin_cpus(const asb_engine *engine, const asb_policy *policy, asb_link *link)
{
    if (link->setup.cpus == 0 || policy->millicpus % 1000 != 0 || under_gvisor(engine))
        return;
    link->enforced.by[ASB_P_CPUS] = "affinity";
    link->filter_parts |= ASB_BIT(ASB_FILTER_KEEP_CPUS);
}

/* A limit that the engine lacks gets no mechanism, which makes the caller refuse. */
static asb_container plan_limits(const asb_engine *engine, const asb_policy *policy, asb_link *link)
{
    const char *cgroup = engine->cgroup_v2 ? "cgroup-v2" : "cgroup-v1";
    const char **by = link->enforced.by;
    asb_container limits = limits_on(engine, policy);
    by[ASB_P_MEMORY] = limits.memory_bytes ? cgroup : NULL;
    by[ASB_P_PIDS] = limits.pids ? cgroup : NULL;
    by[ASB_P_CPUS] = limits.millicpus ? cgroup : NULL;
    if (!limits.millicpus)
        pin_cpus(engine, policy, link);

    by[ASB_P_KERNEL] = own_kernel(engine);
    if (under_gvisor(engine))
        asb_gvisor_limit_inside(policy, link, &limits.memory_bytes, &limits.pids);
    else
        link->setup.flags |= ASB_SETUP_OWN_CGROUP;
    return limits;
}

static void record_walls(const asb_engine *engine, const asb_policy *policy, asb_link *link)
{
    static const char *const mechanisms[ASB_P_COUNT] = {
        [ASB_P_CAPABILITIES] = "cap-drop", [ASB_P_READONLY] = "read-only", [ASB_P_PROC] = "masked",
        [ASB_P_CGROUP_NS] = "namespace",   [ASB_P_WORKSPACE] = "tmpfs",    [ASB_P_TMP] = "tmpfs",
    };
    const char **by = link->enforced.by;
    for (asb_protection i = 0; i < ASB_P_COUNT; i++)
        if (mechanisms[i] && asb_policy_wants(policy, i))
            by[i] = mechanisms[i];

    /* Every container has these, even when they are switched off. */
    by[ASB_P_FILESYSTEM] = "image";
    by[ASB_P_DEV] = "minimal";
    by[ASB_P_PID_NS] = by[ASB_P_IPC_NS] = by[ASB_P_UTS_NS] = "namespace";

    bool mapped = engine->rootless || engine->remapped;
    if (mapped)
        by[ASB_P_USER_NS] = "namespace";
    if (asb_policy_wants(policy, ASB_P_USER) && (policy->uid != 0 || mapped))
        by[ASB_P_USER] = "uid";
    link->private_loopback = asb_policy_wants(policy, ASB_P_NETWORK);
    if (link->private_loopback)
        by[ASB_P_NETWORK] = "namespace";
    /* runsc applies neither an AppArmor profile nor an SELinux label. */
    if (!(policy->off & ASB_BIT(ASB_P_LSM)) && !under_gvisor(engine))
        by[ASB_P_LSM] = engine->selinux ? "selinux" : engine->apparmor ? "apparmor" : NULL;
}

/* The image's variables come from its description, so those that a client adds never arrive. */
static void adopt_environment(const asb_image *image, asb_link *link)
{
    asb_strv *env = &link->setup.env;
    for (size_t i = 0; i < image->env.count; i++) {
        const char *entry = image->env.items[i];
        if (!asb_skip_prefix(entry, "HOME=") && !asb_skip_prefix(entry, "PATH="))
            asb_strv_put_env(env, entry);
    }
    const char *theirs = asb_strv_get_env(&image->env, "PATH");
    const char *ours = asb_strv_get_env(env, "PATH") ?: "", *system = strstr(ours, ASB_SYSTEM_PATH);
    if (theirs && system) {
        ASB_AUTO_BUF asb_buf path = { 0 };
        asb_buf_printf(&path, "%.*s%s", (int)(system - ours), ours, theirs);
        asb_strv_set_env(env, "PATH", asb_buf_str(&path));
        env->failed |= path.failed;
    }
}

/*
 * Podman 4's monitor records an OOM kill as a file in its current folder, and Podman looks for it
 * in the container's. Started anywhere else, it loses the record and litters the caller's folder.
 */
static void start_in_own_folder(const container *self, asb_strv *argv)
{
    ASB_AUTO_CALL asb_call call = asb_call_of(self->engine.program, "container", "inspect",
                                              "--format", "{{.StaticDir}}", self->name);
    if (asb_call_finish(&call, NULL) < 0)
        return;
    const char *folder = asb_buf_str(&call.out);
    asb_strv_add_all(argv, "/bin/sh", "-c", "cd \"$0\" 2>/dev/null; exec \"$@\"");
    asb_strv_printf(argv, "%.*s", (int)strcspn(folder, "\n"), folder);
}

static int attach(const asb_order *order, asb_link *link, container *self, asb_error *err)
{
    if (poll(&(struct pollfd){ order->cancel_fd, POLLIN, 0 }, 1, 0) > 0)
        return asb_cancelled(err);
    ASB_AUTO_STRV asb_strv argv = { 0 };
    if (self->engine.podman && !self->engine.remote)
        start_in_own_folder(self, &argv);
    asb_strv_add_all(&argv, self->engine.program, "start", "--attach", "--interactive");
    /* Podman looks for its detach keys in the stream, terminal or not. */
    if (self->engine.podman)
        asb_strv_add(&argv, "--detach-keys=");
    asb_strv_add(&argv, self->name);
    if (argv.failed)
        return asb_no_memory(err);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return asb_fail_errno(err, -errno, "cannot attach to the container");
    self->errors_fd = ends[0];
    int r = asb_link_spawn(link, NULL, asb_strv_items(&argv), NULL, ends[1], err);
    close(ends[1]);
    return r;
}

/* A local Docker with every limit, as most are. */
static const asb_engine usual_engine = { .program = "docker",
                                         .limits_memory = true,
                                         .limits_pids = true,
                                         .limits_cpus = true,
                                         .cpu_count = UINT16_MAX,
                                         .guessed = true };

/*
 * `docker info` runs each of the client's plug-ins, which takes as long as creating a container. So
 * one is created meanwhile for the usual engine. It is started only if the answer bears that out.
 */
static bool create_early(const asb_order *order, const asb_image *image, container *self)
{
    const asb_policy *policy = order->spec->policy;
    if (asb_backend_has(order->spec->backend, ASB_BACKEND_DAEMONLESS) || policy->mount_count > 0 ||
        policy->runtime)
        return false;
    self->may_exist = true; /* even after a failure, which may be a lost answer */
    asb_error ignored;
    return asb_container_create(&usual_engine, order, image, limits_on(&usual_engine, policy),
                                self->name, &ignored) == 0;
}

static bool guessed_right(const asb_engine *engine, const asb_policy *policy, asb_container limits)
{
    const asb_container guess = limits_on(&usual_engine, policy);
    return !engine->podman && !asb_container_needs_volume(engine) &&
           limits.memory_bytes == guess.memory_bytes && limits.pids == guess.pids &&
           limits.millicpus == guess.millicpus;
}

/* Asks for the engine's features and the image at once. Returns 1 if it made the container too. */
static int survey(const asb_order *order, container *self, asb_image *image, asb_error *err)
{
    const char *program = self->engine.program = order->spec->backend->name;
    ASB_AUTO_CALL asb_call asked = asb_engine_ask(program);
    int found = asb_image_find(program, order, image, err);
    bool created = found == 0 && create_early(order, image, self);
    int r = asb_engine_learn(&asked, order->spec->policy, order->cancel_fd, &self->engine, err);
    if (r < 0)
        return r;
    r = found == -ENOENT ? asb_image_pull(program, order, image, err) : found;
    return r < 0 ? r : created;
}

static int container_open(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    int r;
    if ((r = asb_backend_check_settings(order->spec, err)) < 0 ||
        (r = asb_container_check(policy, err)) < 0)
        return r;
    container *self = link->state = malloc(sizeof *self);
    if (!self)
        return asb_no_memory(err);
    *self = (container){ .errors_fd = -1 };

    snprintf(self->name, sizeof self->name, ASB_CONTAINER_PREFIX "%s", order->id);

    ASB_AUTO(asb_image_free) asb_image image = { 0 };
    int created = survey(order, self, &image, err);
    if (created < 0)
        return created;
    asb_container limits = plan_limits(&self->engine, policy, link);
    record_walls(&self->engine, policy, link);
    adopt_environment(&image, link);
    if (link->setup.env.failed)
        return asb_no_memory(err);
    /* An engine hands the guest pipes, which some runtimes let the program open through /proc. */
    if (!(policy->off & ASB_BIT(ASB_P_SUPERVISOR)))
        link->setup.flags |= ASB_SETUP_SEAL;
    link->start_ms = START_MS;

    if (created && guessed_right(&self->engine, policy, limits))
        return attach(order, link, self, err);
    if (self->may_exist && (r = asb_container_remove(&self->engine, self->name, err)) < 0)
        return r;
    self->may_exist = true;
    r = asb_container_create(&self->engine, order, &image, limits, self->name, err);
    return r < 0 ? r : attach(order, link, self, err);
}

static void container_autopsy(const asb_order *order, asb_link *link, asb_autopsy *report)
{
    (void)order;
    const container *self = link->state;
    /* The client ends once the engine has recorded the exit. */
    asb_child_wait(&link->child, CLIENT_EXIT_MS);
    ASB_AUTO_CALL asb_call call = asb_call_of(self->engine.program, "container", "inspect",
                                              "--format", "{{.State.OOMKilled}}", self->name);
    report->out_of_memory =
        asb_call_finish(&call, NULL) == 0 && asb_skip_prefix(asb_buf_str(&call.out), "true");

    asb_complaint complaint = asb_complaint_from(self->errors_fd);
    if (complaint.text[0])
        asb_fail(&report->error, -EIO, NULL, "%s could not run the container: %s",
                 self->engine.program, complaint.text);
}

static void container_close(const asb_order *order, asb_link *link, bool orderly)
{
    ASB_AUTO_FREE container *self = ASB_TAKE(link->state, NULL);
    if (!self)
        return;
    if (orderly)
        asb_child_wait(&link->child, CLIENT_EXIT_MS);
    /* Through the engine, because the container would outlive a killed client. */
    asb_error failure;
    if (self->may_exist && asb_container_remove(&self->engine, self->name, &failure) < 0)
        asb_policy_notify(order->spec->policy,
                          "the container %s may remain (%s): run `agent-sandbox cleanup`",
                          self->name, failure.message);
    asb_child_finish(&link->child, 0);
    asb_closep(&self->errors_fd);
}

static const char *const docker_gateway_query[] = {
    "docker", "network",  "inspect",
    "bridge", "--format", "{{range .IPAM.Config}}{{.Gateway}} {{end}}",
    NULL,
};
static const char *const podman_gateway_query[] = {
    "podman", "network", "inspect", "podman", "--format", "{{range .Subnets}}{{.Gateway}} {{end}}",
    NULL,
};

#define DEFINE_BACKEND(program, own_traits)                                                        \
    static int program##_probe(const asb_policy *policy, asb_error *err)                           \
    {                                                                                              \
        (void)policy;                                                                              \
        return probe_engine(#program, err);                                                        \
    }                                                                                              \
    static int program##_cleanup(const asb_sweep *sweep, asb_error *err)                           \
    {                                                                                              \
        return asb_label_sweep(#program, sweep, err);                                              \
    }                                                                                              \
    const asb_backend asb_backend_##program = {                                                    \
        .name = #program,                                                                          \
        .traits = ASB_BACKEND_TAKES_IMAGE | ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_ON_ENGINE |     \
                  ASB_BACKEND_TAKES_HOME | ASB_BACKEND_REMOTE | ASB_BACKEND_ABLATES |              \
                  (own_traits),                                                                    \
        .host_address_query = program##_gateway_query,                                             \
        .never = ASB_BIT(ASB_P_USER_NS),                                                           \
        .probe = program##_probe,                                                                  \
        .open = container_open,                                                                    \
        .autopsy = container_autopsy,                                                              \
        .close = container_close,                                                                  \
        .cleanup = program##_cleanup,                                                              \
    }

DEFINE_BACKEND(docker, 0);
DEFINE_BACKEND(podman, ASB_BACKEND_DAEMONLESS);
