/* `export compose`: the flags of `docker run`, each under its key in a Compose file. */
#include "backend/docker/container.h"
#include "backend/mounts.h"
#include "base/json_unexpanded.h"
#include "front/export/export.h"
#include "front/export/yaml.h"

typedef enum { TEXT, NUMBER, SECONDS, SWITCH, LIST, ULIMIT, NETWORK, LOGGING, NO_CHECK } shape;

static const struct {
    const char *flag, *key;
    shape shape;
} keys[] = {
    { "--user=", "user", TEXT },
    { "--cap-drop=", "cap_drop", LIST },
    { "--security-opt=", "security_opt", LIST },
    { "--network=", "network_mode", NETWORK },
    { "--ipc=", "ipc", TEXT },
    { "--hostname=", "hostname", TEXT },
    { "--add-host=", "extra_hosts", LIST },
    { "--cgroupns=", "cgroup", TEXT },
    { "--read-only", "read_only", SWITCH },
    { "--tmpfs=", "tmpfs", LIST },
    { "--workdir=", "working_dir", TEXT },
    { "--shm-size=", "shm_size", TEXT },
    { "--memory=", "mem_limit", TEXT },
    { "--memory-swap=", "memswap_limit", TEXT },
    { "--cpus=", "cpus", TEXT },
    { "--pids-limit=", "pids_limit", NUMBER },
    { "--stop-timeout=", "stop_grace_period", SECONDS },
    { "--runtime=", "runtime", TEXT },
    { "--log-driver=", "logging", LOGGING },
    { "--no-healthcheck", "healthcheck", NO_CHECK },
    { "--ulimit=", "ulimits", ULIMIT },
    { "--env=", "environment", LIST },
};

/* The member of that name, which is made on first use. */
static json_t *member(json_t *object, const char *key, json_t *(*make)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, make());
    return json_object_get(object, key);
}

/* Declares a network or a volume under the engine's own name for it, without a project's prefix. */
static int declare(json_t *file, const char *section, const char *name, bool external)
{
    return json_object_set_new(
        member(file, section, json_object), name,
        json_pack("{so sb}", "name", asb_json_unexpanded(name), "external", external));
}

static int set_network(json_t *file, json_t *service, const char *key, const char *name)
{
    if (asb_streq(name, "none") || asb_streq(name, "bridge") || asb_streq(name, "host") ||
        strchr(name, ':'))
        return json_object_set_new(service, key, asb_json_unexpanded(name));
    return json_object_set_new(service, "networks", json_pack("[s]", name)) |
           declare(file, "networks", name, true);
}

static int set_ulimit(json_t *limits, const char *text)
{
    size_t name_length = strcspn(text, "=");
    json_int_t value = strtoll(text + name_length + 1, NULL, 10);
    return json_object_setn_new(limits, text, name_length,
                                json_pack("{sI sI}", "soft", value, "hard", value));
}

static int set_key(json_t *file, json_t *service, const char *key, shape form, const char *value)
{
    switch (form) {
    case TEXT:
        return json_object_set_new(service, key, asb_json_unexpanded(value));
    case NUMBER:
        return json_object_set_new(service, key, json_integer(strtoll(value, NULL, 10)));
    case SECONDS:
        return json_object_set_new(service, key, json_sprintf("%ss", value));
    case SWITCH:
        return json_object_set_new(service, key, json_true());
    case LIST:
        return json_array_append_new(member(service, key, json_array), asb_json_unexpanded(value));
    case ULIMIT:
        return set_ulimit(member(service, key, json_object), value);
    case NETWORK:
        return set_network(file, service, key, value);
    case LOGGING:
        return json_object_set_new(service, key, json_pack("{ss}", "driver", value));
    case NO_CHECK:
        return json_object_set_new(service, key, json_pack("{sb}", "disable", true));
    }
    return -1;
}

static int translate(json_t *file, json_t *service, const char *flag, asb_error *err)
{
    for (size_t i = 0; i < ASB_COUNT(keys); i++) {
        const char *value = asb_skip_prefix(flag, keys[i].flag);
        if (value)
            return set_key(file, service, keys[i].key, keys[i].shape, value) ? asb_not_utf8(err)
                                                                             : 0;
    }
    return asb_fail(err, -ENOTSUP, "use `export docker`", "Compose has no key for %s", flag);
}

static int add_mount(json_t *file, json_t *service, const asb_mount *mount, asb_error *err)
{
    char nested[PATH_MAX];
    const int has_nested = asb_mount_find_writable_beneath(mount, nested, err);
    if (has_nested < 0)
        return has_nested;
    json_t *entry = json_pack("{ss so so sb}", "type", mount->volume ? "volume" : "bind", "source",
                              asb_json_unexpanded(mount->source), "target",
                              asb_json_unexpanded(mount->target), "read_only", !mount->writable);
    if (json_array_append_new(member(service, "volumes", json_array), entry) < 0)
        return asb_not_utf8(err);
    if (has_nested) {
        json_t *bind = json_pack("{ss ss}", "recursive", "readonly", "propagation", "rprivate");
        if (json_object_set_new(entry, "bind", bind) < 0)
            return asb_no_memory(err);
    }
    if (mount->volume && declare(file, "volumes", mount->source, false) < 0)
        return asb_not_utf8(err);
    return 0;
}

int asb_export_compose(const asb_policy *policy, const char *const *command, asb_buf *out,
                       asb_error *err)
{
    ASB_AUTO_STRV asb_strv flags = { 0 };
    int r = asb_container_unsupervised_flags(policy, &flags, err);
    if (r < 0)
        return r;

    static const char *const from_stdin[] = { "python3", "-", NULL };
    json_auto_t *service = json_pack(
        "{so s[] so sb}", "image",
        asb_json_unexpanded(policy->image ? policy->image : ASB_DEFAULT_IMAGE), "entrypoint",
        "command", asb_json_unexpanded_list(command ? command : from_stdin), "stdin_open", true);
    json_auto_t *file = json_pack("{s{sO}}", "services", "sandbox", service);
    if (!file)
        return asb_not_utf8(err);
    for (size_t i = 0; i < flags.count; i++)
        if ((r = translate(file, service, flags.items[i], err)) < 0)
            return r;
    for (size_t i = 0; i < policy->mount_count; i++)
        if ((r = add_mount(file, service, &policy->mounts[i], err)) < 0)
            return r;

    asb_export_preface(policy, "Compose", out);
    asb_container_gaps(policy, out);
    asb_buf_add_str(out, "# Then: docker compose run --rm -T sandbox < program.py\n");
    asb_yaml_write(out, file);
    return 0;
}
