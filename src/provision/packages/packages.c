/* Makes --with and --requirements part of a policy: a read-only mount and two search paths. */
#include "provision/packages/packages.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"

#define INSIDE "/packages"

int asb_packages_check_names(const asb_policy *policy, asb_error *err)
{
    const asb_strv *names = &policy->packages;

    for (size_t i = 0; i < names->count; i++)
        if (asb_packages_has_credentials(names->items[i], strlen(names->items[i])))
            return asb_usage(
                err, "put it in a --requirements file, or use PIP_INDEX_URL",
                "a URL in --with holds credentials, which logs and the program would see");
    for (size_t i = 0; i < names->count; i++)
        if (names->items[i][0] == '-' || strpbrk(names->items[i], "\r\n"))
            return asb_usage(err, "name packages as pip does: numpy, pandas==2.2.0",
                             "'%s' in --with is not a package", names->items[i]);
    return 0;
}

static int check_request(const asb_package_request *request, asb_error *err)
{
    if (!asb_backend_has(request->backend, ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_HOST_PATHS))
        return asb_refuse(err, -ENOTSUP, "build the packages into the --image",
                          "a Pod cannot mount the cache that --with and --requirements fill");
    return asb_packages_check_names(request->policy, err);
}

static int attach(asb_policy *policy, const asb_backend *backend, char *folder, asb_error *err)
{
    const asb_mount mount = { .source = folder,
                              .target = asb_backend_has(backend, ASB_BACKEND_HOST_PATHS) ? folder
                                                                                         : INSIDE };
    char programs[PATH_MAX];

    int r = asb_path_format(programs, "%s/bin", mount.target);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot use the packages in '%s'", folder);
    /* A copy of a spec's policy has them already. */
    if (asb_strv_contains(&policy->path_prefix, programs))
        return 0;
    asb_packages_extend_path(policy, mount.target);
    asb_strv_add(&policy->path_prefix, programs);
    if (policy->env.failed || policy->path_prefix.failed)
        return asb_no_memory(err);
    if (asb_backend_has(backend, ASB_BACKEND_NO_WALLS))
        return 0;
    return asb_policy_add_mount(policy, &mount, err);
}

static bool wants_packages(const asb_policy *policy)
{
    return policy->packages.count > 0 || policy->requirements;
}

static void request_free(asb_package_request *request)
{
    asb_buf_free(&request->requirements);
}

static int read_request(asb_package_request *request, asb_error *err)
{
    const char *file = request->policy->requirements;

    int r = check_request(request, err);
    if (r < 0 || !file)
        return r;
    r = asb_read_file(AT_FDCWD, file, 16 * ASB_MIB, &request->requirements);
    return r < 0 ? asb_usage_errno(err, r, "cannot read --requirements '%s'", file) : 0;
}

bool asb_packages_need_install(const asb_policy *policy, const asb_backend *backend)
{
    ASB_AUTO(request_free) asb_package_request request = { .policy = policy, .backend = backend };
    char folder[PATH_MAX];
    struct stat info;

    /* A pipe can be read only once. */
    if (policy->requirements && (stat(policy->requirements, &info) < 0 || !S_ISREG(info.st_mode)))
        return true;
    if (!wants_packages(policy) || read_request(&request, NULL) < 0)
        return false;
    return asb_packages_locate(&request, folder, NULL) == 0 && access(folder, F_OK) < 0;
}

int asb_packages_prepare(asb_policy *policy, const asb_backend *backend, int cancel_fd,
                         asb_error *err)
{
    ASB_AUTO(request_free)
    asb_package_request request = { .policy = policy, .backend = backend, .cancel_fd = cancel_fd };
    char folder[PATH_MAX];

    asb_packages_configure_pip(policy, backend);
    if (policy->env.failed)
        return asb_no_memory(err);
    if (!wants_packages(policy))
        return 0;
    int r = read_request(&request, err);
    if (r == 0)
        r = asb_packages_fetch(&request, folder, err);
    if (r < 0)
        return r;
    return attach(policy, backend, folder, err);
}
