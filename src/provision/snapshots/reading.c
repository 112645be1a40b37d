/* What every walk of a sandbox's files shares: the freeze, the bounds and the messages. */
#include "provision/snapshots/reading.h"

#include <poll.h>
#include <stdio.h>

#include "base/path.h"
#include "core/plan/storage.h"
#include "sandbox/handle.h"

int asb_reading_check_backend(const asb_backend *backend, const char *what, asb_error *err)
{
    if (asb_backend_has(backend, ASB_BACKEND_WRITES_LAYERS) &&
        asb_backend_has(backend, ASB_BACKEND_BUILT_IN))
        return 0;
    return asb_usage(err, "use --backend native", "the %s back end cannot %s", backend->name, what);
}

int asb_reading_begin(asb_reading *reading, asb_sandbox *sandbox, const char *what, int cancel_fd,
                      asb_error *err)
{
    int r = asb_reading_check_backend(asb_sandbox_spec(sandbox)->backend, what, err);
    if (r < 0)
        return r;
    pthread_mutex_lock(&sandbox->reading_lock);
    reading->sandbox = sandbox;
    reading->policy = sandbox->policy;
    reading->cancel_fd = cancel_fd;
    return asb_sandbox_freeze(sandbox, &reading->frozen, err);
}

void asb_reading_end(asb_reading *reading)
{
    asb_frozen_thaw(ASB_TAKE(reading->frozen, NULL));
    if (reading->sandbox)
        pthread_mutex_unlock(&ASB_TAKE(reading->sandbox, NULL)->reading_lock);
}

int asb_reading_open(asb_reading *reading, const char *target, asb_tree_entry *ret)
{
    const asb_link *link = asb_sandbox_link(reading->sandbox);
    const uint64_t bound_bytes = link->setup.workspace_bytes;

    /* Twice, and more: a bound on disk is polled, and so is overshot. */
    reading->budget_bytes = bound_bytes > 0 ? 2 * bound_bytes + ASB_GIB : UINT64_MAX;
    reading->depth = 0;
    int r = asb_path_format(reading->path, "%s", asb_streq(target, "/") ? "" : target);
    if (r == 0)
        r = asb_tree_entry_adopt(asb_link_open_written(link, target), ret);
    if (r == 0)
        asb_tree_entry_loosen(ret);
    return r;
}

int asb_reading_enter(asb_reading *reading, const char *name)
{
    const size_t length = strlen(reading->path);
    struct pollfd cancel = { .fd = reading->cancel_fd, .events = POLLIN };

    if (cancel.fd >= 0 && poll(&cancel, 1, 0) > 0)
        return -ECANCELED;
    if (!asb_sandbox_alive(reading->sandbox))
        return -EPIPE;
    if (reading->depth == ASB_TREE_DEPTH_MAX || length + 1 + strlen(name) >= PATH_MAX)
        return -ENAMETOOLONG;
    snprintf(reading->path + length, PATH_MAX - length, "/%s", name);
    reading->depth++;
    return 0;
}

void asb_reading_leave(asb_reading *reading)
{
    *strrchr(reading->path, '/') = '\0';
    reading->depth--;
}

bool asb_reading_at_mount(const asb_reading *reading)
{
    static const char *const launchers[] = {
        "/dev",       "/proc",         "/sys",      "/tmp", "/.sandbox", "/etc/resolv.conf",
        "/etc/hosts", "/etc/hostname", "/etc/mtab",
    };
    const asb_policy *policy = reading->policy;

    for (size_t i = 0; i < ASB_COUNT(launchers); i++)
        if (asb_streq(reading->path, launchers[i]))
            return true;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(reading->path, policy->mounts[i].target))
            return true;
    return asb_strv_contains(&asb_sandbox_link(reading->sandbox)->held, reading->path);
}

int asb_reading_conclude(const asb_reading *reading, int code, asb_error *err)
{
    if (code == -EPIPE || !asb_frozen_lives(reading->frozen))
        return asb_error_of(err, ASB_ERROR_CLOSED, -EPIPE, false, NULL,
                            "the sandbox ended while its files were being read");
    if (code == -ECANCELED)
        return asb_cancelled(err);
    if (code == -ENAMETOOLONG)
        return asb_fail(err, code, "remove that folder in the sandbox",
                        "a path is over %d folders deep or %d bytes long: '%.200s...'",
                        ASB_TREE_DEPTH_MAX, PATH_MAX - 1, reading->path);
    if (code == -EOPNOTSUPP)
        return asb_fail(err, code, "set XDG_DATA_HOME to a folder on a local disk",
                        "cannot store '%.300s': the store takes no extended attributes",
                        reading->path);
    if (code < 0)
        return asb_fail_errno(err, code, "cannot copy or read the sandbox's '%.300s'",
                              reading->path);
    return 0;
}
