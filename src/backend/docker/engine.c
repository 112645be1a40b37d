/* Reads `docker info` and `podman info`, and hides where the two engines differ. */
#include "backend/docker/engine.h"

#include <jansson.h>
#include <stdio.h>

#include "backend/docker/ids.h"

asb_call asb_engine_ask(const char *program)
{
    return asb_call_of(program, "info", "--format", "{{json .}}");
}

static bool flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* Entries look like "memory" or "name=seccomp,profile=builtin". */
static bool lists(const json_t *list, const char *word)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *rest = asb_skip_prefix(json_string_value(json_array_get(list, i)) ?: "", word);
        if (rest && (*rest == '\0' || *rest == ','))
            return true;
    }
    return false;
}

/* A context that cannot be read counts as remote, which only takes folder mounts away. */
static bool is_remote(const char *program, const json_t *info)
{
    const char *context = text(json_object_get(info, "ClientInfo"), "Context");
    if (!*context || asb_streq(context, "default")) {
        const char *address = getenv("DOCKER_HOST");
        return address && *address && !asb_skip_prefix(address, "unix://");
    }
    ASB_AUTO_CALL asb_call call = asb_call_of(program, "context", "inspect", "--format",
                                              "{{.Endpoints.docker.Host}}", context);
    return asb_call_finish(&call, NULL) < 0 || !asb_skip_prefix(asb_buf_str(&call.out), "unix://");
}

/*
 * Docker reports a runtime's features only where the daemon, the client and the API version between
 * them (1.44, from Docker 25) can all ask for "rro", the recursively read-only mount.
 */
static bool has_recursive_read_only(const json_t *info, const char *runtime)
{
    const json_t *entry = json_object_get(json_object_get(info, "Runtimes"), runtime);
    const char *encoded =
        text(json_object_get(entry, "status"), "org.opencontainers.runtime-spec.features");
    json_auto_t *features = json_loads(encoded, 0, NULL);
    return lists(json_object_get(features, "mountOptions"), "rro");
}

static void read_docker(const json_t *info, const char *runtime, asb_engine *engine)
{
    const json_t *security = json_object_get(info, "SecurityOptions");
    engine->remote = is_remote(engine->program, info);
    engine->rootless = lists(security, "name=rootless");
    engine->remapped = lists(security, "name=userns");
    engine->apparmor = lists(security, "name=apparmor");
    engine->selinux = lists(security, "name=selinux");
    /* Where a limit is missing, Docker prints a warning and runs the container without it. */
    engine->limits_memory = flag(info, "MemoryLimit") && flag(info, "SwapLimit");
    engine->limits_pids = flag(info, "PidsLimit");
    engine->limits_cpus = flag(info, "CpuCfsQuota");
    engine->cgroup_v2 = asb_streq(text(info, "CgroupVersion"), "2");
    engine->cpu_count = (unsigned)json_integer_value(json_object_get(info, "NCPU"));
    snprintf(engine->runtime, sizeof engine->runtime, "%s",
             runtime ?: text(info, "DefaultRuntime"));
    engine->read_only_recurses = has_recursive_read_only(info, engine->runtime);
    if (engine->rootless)
        engine->ids = asb_ids_of_rootless_docker();
    else if (engine->remapped)
        engine->ids = asb_ids_of_remapped_docker(text(info, "DockerRootDir"));
}

static void read_podman(const json_t *host, const char *runtime, bool has_parent_cgroup,
                        asb_engine *engine)
{
    const json_t *security = json_object_get(host, "security");
    const json_t *controllers = json_object_get(host, "cgroupControllers");
    engine->podman = true;
    engine->remote = flag(host, "serviceIsRemote");
    engine->rootless = flag(security, "rootless");
    engine->apparmor = flag(security, "apparmorEnabled");
    engine->selinux = flag(security, "selinuxEnabled");
    engine->cgroup_v2 = asb_streq(text(host, "cgroupVersion"), "v2");
    /*
     * Without the user's systemd, as under cron or su, rootless Podman still lists the controllers
     * of the cgroup that it is in. But it makes none for the container, and drops every limit.
     */
    bool makes_cgroup = has_parent_cgroup || asb_streq(text(host, "cgroupManager"), "systemd");
    bool delegated = !engine->rootless || (engine->cgroup_v2 && makes_cgroup);
    engine->limits_memory = delegated && lists(controllers, "memory");
    engine->limits_pids = delegated && lists(controllers, "pids");
    engine->limits_cpus = delegated && lists(controllers, "cpu");
    engine->cpu_count = (unsigned)json_integer_value(json_object_get(host, "cpus"));
    snprintf(engine->runtime, sizeof engine->runtime, "%s",
             runtime ?: text(json_object_get(host, "ociRuntime"), "name"));
    if (engine->rootless)
        engine->ids = asb_ids_of_rootless_podman(json_object_get(host, "idMappings"));
}

static int refuse_unreachable(const char *program, const char *reason, asb_error *err)
{
    bool docker = asb_streq(program, "docker");
    if (strcasestr(reason, "permission denied"))
        return asb_refuse(err, -EACCES,
                          docker ? "join the `docker` group (which amounts to root), or use "
                                   "rootless Docker or --backend podman"
                                 : "see `podman info`",
                          "no permission to use the %s engine: %s", program, reason);
    return asb_refuse(err, -ECONNREFUSED,
                      docker ? "start it (sudo systemctl start docker), or set DOCKER_HOST"
                             : "see `podman info`",
                      "cannot reach the %s engine: %s", program, reason);
}

int asb_engine_learn(asb_call *asked, const asb_policy *policy, int cancel_fd, asb_engine *ret,
                     asb_error *err)
{
    const char *program = asked->program;
    if (asked->start_error == -ENOENT)
        return asb_refuse(err, -ENOENT, "install it, or choose another --backend",
                          "%s is not installed: it is not on PATH", program);
    int r = asb_call_await(asked, cancel_fd, err);
    if (r < 0 && r != -EIO)
        return r;

    /* Without its daemon, Docker's client may still exit 0, with the reason in ServerErrors. */
    json_auto_t *info = json_loads(asb_buf_str(&asked->out), 0, NULL);
    const json_t *podman = json_object_get(info, "host");
    const char *reason =
        json_string_value(json_array_get(json_object_get(info, "ServerErrors"), 0));
    if (r < 0 || reason || (!podman && !*text(info, "OSType")))
        return refuse_unreachable(
            program, asb_complaint_in(reason ?: asb_buf_str(&asked->errors)).text, err);
    if (!podman && !asb_streq(text(info, "OSType"), "linux"))
        return asb_refuse(err, -ENOTSUP, "switch it to Linux containers",
                          "the %s engine runs %s containers", program, text(info, "OSType"));

    *ret = (asb_engine){ .program = program };
    const char *runtime = policy ? policy->runtime : NULL;
    if (podman)
        read_podman(podman, runtime, policy && policy->cgroup_parent, ret);
    else
        read_docker(info, runtime, ret);
    return 0;
}

int asb_container_remove(const asb_engine *engine, const char *name, asb_error *err)
{
    /* Podman would first send SIGTERM and wait, and a PID 1 ignores that. */
    const char *at_once = engine->podman ? "--time=0" : "--force";
    ASB_AUTO_CALL asb_call call =
        asb_call_of(engine->program, "rm", "--force", at_once, "--volumes", name);
    int r = asb_call_finish(&call, err);
    const char *errors = asb_buf_str(&call.errors);
    return strcasestr(errors, "no such container") || strstr(errors, "already in progress") ? 0 : r;
}
