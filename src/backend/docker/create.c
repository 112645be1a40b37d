/* Composes and runs `docker create`. */
#include "backend/docker/create.h"

#include "backend/docker/deliver.h"
#include "backend/docker/label.h"
#include "backend/mounts.h"
#include "base/path.h"
#include "core/plan/root.h"

/* An engine that does not see our files would mount whatever has that path on its own host. */
static int refuse_folder(const asb_mount *mount, asb_error *err)
{
    return asb_refuse(err, -EREMOTE, "use --file-in, or --mount volume:NAME:INSIDE",
                      "a remote engine cannot mount '%s' from this machine", mount->source);
}

static int add_folder(const asb_engine *engine, const asb_policy *policy, const asb_mount *mount,
                      asb_strv *argv, asb_error *err)
{
    if (engine->remote)
        return refuse_folder(mount, err);
    char nested[PATH_MAX];
    int r = asb_mount_find_writable_beneath(mount, nested, err);
    if (r < 0)
        return r;
    const bool recursive = r > 0;
    if (recursive && !engine->read_only_recurses)
        return asb_refuse(err, -EXDEV,
                          "mount a folder that has no other file system beneath it, or use "
                          "Docker 25 or later with runc",
                          "the engine cannot keep '%s' read-only: '%s' is a mount of its own",
                          mount->source, nested);
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM)) {
        r = asb_mount_inspect(mount->source, mount->writable, err);
        if (r < 0)
            return r;
    }
    const bool mapped = engine->rootless || engine->remapped;
    asb_mount_warn_of_access(policy, mount, mapped ? &engine->ids : NULL);
    if (recursive)
        asb_container_mount_recursively(mount, argv);
    else
        asb_container_mount(mount, engine->podman, argv);
    return 0;
}

static int add_mount(const asb_engine *engine, const asb_order *order, const char *image,
                     const asb_mount *mount, asb_strv *argv, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    if (asb_path_within(mount->target, ASB_GUEST_FOLDER) ||
        (mount->volume && asb_skip_prefix(mount->source, ASB_GUEST_VOLUME_PREFIX)))
        return asb_usage(err, "choose another name", "the mount '%s:%s' is the supervisor's own",
                         mount->source, mount->target);
    if (!mount->volume)
        return add_folder(engine, policy, mount, argv, err);
    asb_container_mount(mount, engine->podman, argv);
    return asb_deliver_volume(engine, order, image, mount->source, err);
}

static bool same_folder(const char *a, const char *b)
{
    const char *rest = asb_path_within(a, b);
    return rest && !rest[strspn(rest, "/")];
}

/* An image's VOLUME would be writable and unbounded, whatever the root is. */
static int cover_volumes(const asb_policy *policy, const asb_image *image, asb_strv *argv,
                         asb_error *err)
{
    for (size_t i = 0; i < image->volumes.count; i++) {
        const char *path = image->volumes.items[i];
        bool taken = same_folder(path, policy->workdir) || same_folder(path, "/tmp") ||
                     same_folder(path, asb_policy_home(policy));
        for (size_t j = 0; j < policy->mount_count; j++)
            taken |= same_folder(path, policy->mounts[j].target);
        if (path[0] != '/' || strchr(path, ':'))
            return asb_refuse(err, -EINVAL, "use an image without it",
                              "cannot make the image's volume '%s' read-only", path);
        if (!taken)
            asb_strv_printf(argv, "--tmpfs=%s:ro,size=4k", path);
    }
    return 0;
}

/* Podman starts a container's hosts file from the host's, with every name in it. */
static int replace_hosts(const asb_engine *engine, asb_strv *argv, asb_error *err)
{
    static const char hosts[] = "127.0.0.1 localhost " ASB_HOSTNAME "\n::1 localhost\n";
    char path[PATH_MAX];
    asb_strv_add(argv, "--no-hosts");
    if (engine->remote)
        return 0;
    int r = asb_deliver_file("hosts", hosts, strlen(hosts), path, err);
    if (r >= 0)
        asb_strv_printf(argv, "--volume=%s:/etc/hosts:ro,z", path);
    return r;
}

/* The guest answers for the allowed names, on a port that it must be able to take without rights.
 */
static int resolve_inside(const asb_engine *engine, asb_strv *argv, asb_error *err)
{
    static const char settings[] = "nameserver 127.0.0.1\n";
    if (!engine->podman) {
        asb_strv_add_all(argv, "--dns=127.0.0.1", "--dns-search=.");
        return 0;
    }
    /* Podman refuses --dns without a network, and unlike Docker keeps low ports for root. */
    asb_strv_add(argv, "--sysctl=net.ipv4.ip_unprivileged_port_start=0");
    if (engine->remote)
        return 0;
    char path[PATH_MAX];
    int r = asb_deliver_file("resolv", settings, strlen(settings), path, err);
    if (r < 0)
        return r;
    asb_strv_printf(argv, "--volume=%s:/etc/resolv.conf:ro,z", path);
    return 0;
}

static int add_policy(const asb_engine *engine, const asb_order *order, const asb_image *image,
                      asb_container container, asb_strv *argv, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    char seccomp_path[PATH_MAX] = "";
    int r = 0;
    if (asb_policy_wants(policy, ASB_P_SECCOMP)) {
        ASB_AUTO_BUF asb_buf profile = { 0 };
        if ((r = asb_container_seccomp(policy, &profile, err)) < 0 ||
            (r = asb_deliver_file("seccomp", profile.data, profile.size, seccomp_path, err)) < 0)
            return r;
    }
    container.seccomp_path = seccomp_path;
    asb_container_flags(policy, &container, argv);

    if (asb_policy_wants(policy, ASB_P_READONLY) && !engine->podman)
        r = cover_volumes(policy, image, argv, err);
    if (r >= 0 && policy->level == ASB_LEVEL_HARDENED && engine->podman)
        r = replace_hosts(engine, argv, err);
    if (r >= 0 && policy->allow_hosts.count > 0 && asb_policy_wants(policy, ASB_P_NETWORK) &&
        !asb_container_joins_network(policy))
        r = resolve_inside(engine, argv, err);
    for (size_t i = 0; i < policy->mount_count && r >= 0; i++)
        r = add_mount(engine, order, image->name, &policy->mounts[i], argv, err);
    return r;
}

/* -ENOEXEC when the guest cannot run from the cache, and -ESTALE when the engine cannot see it. */
static int create_with(const asb_engine *engine, const asb_order *order, const asb_strv *common,
                       const char *image, bool by_volume, asb_error *err)
{
    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_extend(&argv, asb_strv_items(common));
    if (!by_volume && asb_deliver_guest_by_bind(engine, &argv, err) < 0)
        return -ENOEXEC;
    int r = by_volume ? asb_deliver_guest_by_volume(engine, order, image, &argv, err) : 0;
    if (r < 0)
        return r;
    /* With an entry point of ours, the image's own and its command are both dropped. */
    asb_strv_add_all(&argv, "--entrypoint", ASB_GUEST_PATH, "--", image);
    if (argv.failed || common->failed)
        return asb_no_memory(err);

    ASB_AUTO_CALL asb_call call = asb_call_start(asb_strv_items(&argv), NULL);
    r = asb_call_finish(&call, err);
    return r < 0 && !by_volume && strstr(asb_buf_str(&call.errors), "/containers/guest-") ? -ESTALE
                                                                                          : r;
}

bool asb_container_needs_volume(const asb_engine *engine)
{
    /* SELinux and remapped ids keep a container from the caller's files. */
    return engine->remote || engine->selinux || engine->remapped;
}

int asb_container_create(const asb_engine *engine, const asb_order *order, const asb_image *image,
                         asb_container limits, const char *name, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    /* No --rm: a lost guest's container must stay until we have read why it ended. */
    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add_all(&argv, engine->program, "create", "--interactive", "--pull=never",
                     "--init=false", "--name", name);
    if (engine->podman)
        asb_strv_add_all(&argv, "--image-volume=ignore", "--systemd=false");
    if (policy->cgroup_parent)
        asb_strv_printf(&argv, "--cgroup-parent=%s", policy->cgroup_parent);
    asb_label_flags(order, &argv);
    int r = add_policy(engine, order, image, limits, &argv, err);
    if (r < 0)
        return r;

    r = create_with(engine, order, &argv, image->name, asb_container_needs_volume(engine), err);
    if (engine->guessed)
        return r;
    for (size_t i = 0; r == -ESTALE && i < policy->mount_count; i++)
        if (!policy->mounts[i].volume)
            return refuse_folder(&policy->mounts[i], err);
    if (r == -ESTALE || r == -ENOEXEC)
        r = create_with(engine, order, &argv, image->name, true, err);
    return r;
}
