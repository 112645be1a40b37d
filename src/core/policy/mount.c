/* Reading and adding a policy's mounts. */
#include "base/path.h"
#include "core/policy/settings.h"

int asb_policy_add_mount(asb_policy *policy, const asb_mount *mount, asb_error *err)
{
    asb_mount *mounts = reallocarray(policy->mounts, policy->mount_count + 1, sizeof *mounts);
    if (!mounts)
        return asb_no_memory(err);
    policy->mounts = mounts;

    asb_mount copy = *mount;
    copy.source = strdup(mount->source);
    copy.target = strdup(mount->target);
    if (!copy.source || !copy.target) {
        free(copy.source);
        free(copy.target);
        return asb_no_memory(err);
    }
    mounts[policy->mount_count++] = copy;
    return 0;
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    if (length < strlen(suffix) || !asb_streq(text + length - strlen(suffix), suffix))
        return false;
    text[length - strlen(suffix)] = '\0';
    return true;
}

/* Drops empty and "." steps, in place. */
static void normalise(char *path)
{
    char *out = path;
    for (const char *step = path; *(step += strspn(step, "/"));) {
        size_t length = strcspn(step, "/");
        if (length != 1 || *step != '.') {
            *out++ = '/';
            memmove(out, step, length);
            out += length;
        }
        step += length;
    }
    *out = '\0';
}

static int check_target(char *target, const char *text, asb_error *err)
{
    if (*target != '/')
        return asb_usage(err, "write LOCAL:INSIDE, and then :rw, :overlay or nothing",
                         "mount '%s': the path inside must be absolute, not '%s'", text, target);
    normalise(target);
    if (!*target)
        return asb_usage(err, "use --rootfs for that", "mount '%s' would replace the root", text);
    if (!asb_path_is_beneath(target + 1))
        return asb_usage(err, NULL, "mount '%s': the path inside may not hold '..'", text);
    return 0;
}

/* A later mount at the same place wins, so that a flag can override a profile. */
static void drop_earlier_mounts_at(asb_policy *policy, const char *target)
{
    size_t kept = 0;
    for (size_t i = 0; i + 1 < policy->mount_count; i++) {
        if (!asb_streq(policy->mounts[i].target, target)) {
            policy->mounts[kept++] = policy->mounts[i];
            continue;
        }
        free(policy->mounts[i].source);
        free(policy->mounts[i].target);
    }
    policy->mounts[kept] = policy->mounts[policy->mount_count - 1];
    policy->mount_count = kept + 1;
}

static int resolve_source(asb_policy *policy, const char *local, const char *folder,
                          char ret[PATH_MAX], asb_error *err)
{
    ASB_AUTO_FREE char *absolute = NULL;
    int r = asb_setting_path(local, folder, &absolute, err);
    if (r < 0)
        return r;
    if (!realpath(absolute, ret))
        return asb_usage_errno(err, -errno, "cannot mount '%s'", local);
    asb_strv_add(&policy->mounts_as_named, absolute);
    if (policy->mounts_as_named.failed)
        return asb_no_memory(err);
    return 0;
}

int asb_policy_parse_mount(asb_policy *policy, const char *text, const char *folder, asb_error *err)
{
    ASB_AUTO_FREE char *local = strdup(text);
    if (!local)
        return asb_no_memory(err);
    asb_mount mount = { .writable = cut_suffix(local, ":rw") };
    if (!mount.writable)
        mount.overlay = cut_suffix(local, ":overlay");
    if (!mount.writable && !mount.overlay)
        cut_suffix(local, ":ro");

    /* The last colon parts the two, so the host's path may hold others. */
    char *colon = strrchr(local, ':');
    if (!colon || colon == local)
        return asb_usage(err, "it is read-only unless it ends in :rw or :overlay",
                         "mount must be LOCAL:INSIDE, not '%s'", text);
    *colon = '\0';
    mount.target = colon + 1;
    int r = check_target(mount.target, text, err);
    if (r < 0)
        return r;

    char source[PATH_MAX];
    const char *volume = asb_skip_prefix(local, "volume:");
    if (volume) {
        if (!*volume || *volume == '-' || strpbrk(volume, "/:,= \t\n\""))
            return asb_usage(err, NULL, "mount '%s': '%s' is not a volume's name", text, volume);
        mount.volume = true;
        mount.source = local + strlen("volume:");
    } else {
        r = resolve_source(policy, local, folder, source, err);
        if (r < 0)
            return r;
        mount.source = source;
    }
    r = asb_policy_add_mount(policy, &mount, err);
    if (r < 0)
        return r;
    drop_earlier_mounts_at(policy, mount.target);
    return 0;
}
