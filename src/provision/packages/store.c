/*
 * The package cache. An entry is filled under another name, by the holder of its lock, and then
 * renamed. So an entry that exists is whole, and using one takes no lock.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/path.h"
#include "base/sha256.h"
#include "core/plan/root_system.h"
#include "provision/packages/packages.h"

enum { KEY_DIGITS = 32 };

/* With its NUL, so that two fields cannot run together. */
static void add_field(asb_sha256 *hash, const char *text)
{
    asb_sha256_add(hash, text ? text : "", text ? strlen(text) + 1 : 1);
}

/* The file's size and time stand for its version, since asking it would double a run's cost. */
static void add_host_interpreter(asb_sha256 *hash, const asb_policy *policy)
{
    static const char *const usual[] = { "/usr/local/bin/python3", "/usr/bin/python3" };
    char path[PATH_MAX];
    struct stat status;

    add_field(hash, policy->rootfs);
    char found[PATH_MAX];
    /* On NixOS the path in the store names the version. */
    if (!policy->rootfs && realpath(ASB_NIXOS_PROGRAMS "/python3", found))
        add_field(hash, found);
    const char *chosen = policy->python;
    if (chosen && !strchr(chosen, '/') && asb_find_program(chosen, NULL, found) == 0)
        chosen = found;
    /* A venv's own start-up code runs in the installer, so what that made is for it alone. */
    if (chosen)
        add_field(hash, chosen);
    for (size_t i = 0; i < (chosen ? 1 : ASB_COUNT(usual)); i++) {
        if (asb_path_format(path, "%s%s", policy->rootfs ? policy->rootfs : "",
                            chosen ? chosen : usual[i]) < 0)
            continue;
        ASB_AUTO_FREE char *real = realpath(path, NULL);
        add_field(hash, real ? real : path);
        if (real && stat(real, &status) == 0) {
            const int64_t version[] = { status.st_size, status.st_mtim.tv_sec };
            asb_sha256_add(hash, version, sizeof version);
        }
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int make_key(const asb_package_request *request, char ret[ASB_SHA256_HEX], asb_error *err)
{
    const asb_policy *policy = request->policy;
    ASB_AUTO_STRV asb_strv names = { 0 };
    asb_sha256 hash;

    asb_strv_extend(&names, asb_strv_items(&policy->packages));
    if (names.failed)
        return asb_no_memory(err);
    if (names.count > 1)
        qsort(names.items, names.count, sizeof *names.items, compare_names);

    asb_sha256_init(&hash);
    add_field(&hash, "layout 1");
    if (policy->image || asb_backend_has(request->backend, ASB_BACKEND_ON_ENGINE)) {
        add_field(&hash, request->backend->name);
        add_field(&hash, policy->image_id ? policy->image_id : policy->image);
        add_field(&hash, policy->python);
    } else {
        add_host_interpreter(&hash, policy);
    }
    for (size_t i = 0; i < names.count; i++)
        add_field(&hash, names.items[i]);
    add_field(&hash, NULL);
    asb_sha256_add(&hash, asb_buf_str(&request->requirements), request->requirements.size);
    asb_sha256_finish(&hash, ret);
    ret[KEY_DIGITS] = '\0';
    return 0;
}

static void say_waiting(const void *policy)
{
    asb_policy_notify(policy, "waiting for another run to install the packages");
}

static int fill_entry(const asb_package_request *request, const char *entry, asb_error *err)
{
    char staging[PATH_MAX];

    int r = asb_path_format(staging, "%s.partial", entry);
    if (r == 0) {
        asb_remove_tree(AT_FDCWD, staging); /* left by an install that was killed */
        r = asb_checked(mkdir(staging, 0700));
    }
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create '%s.partial'", entry);

    r = asb_packages_install(request, staging, err);
    if (r == 0 && (r = asb_cache_publish(staging, "site", entry)) < 0)
        r = asb_fail_errno(err, r, "cannot store the packages as '%s'", entry);
    asb_remove_tree(AT_FDCWD, staging);
    return r;
}

int asb_packages_locate(const asb_package_request *request, char ret_path[PATH_MAX], asb_error *err)
{
    char cache[PATH_MAX];
    char key[ASB_SHA256_HEX];

    int r = asb_cache_dir("packages", cache, err);
    if (r == 0)
        r = make_key(request, key, err);
    if (r < 0)
        return r;
    r = asb_path_format(ret_path, "%s/%s", cache, key);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot use the cache '%s'", cache);
    return 0;
}

int asb_packages_fetch(const asb_package_request *request, char ret_path[PATH_MAX], asb_error *err)
{
    int r = asb_packages_locate(request, ret_path, err);
    if (r < 0)
        return r;
    if (access(ret_path, F_OK) == 0)
        return 0;

    ASB_AUTO_CLOSE int lock_fd =
        asb_cache_lock(ret_path, request->cancel_fd, say_waiting, request->policy, err);
    if (lock_fd < 0)
        return lock_fd;
    return access(ret_path, F_OK) == 0 ? 0 : fill_entry(request, ret_path, err);
}
