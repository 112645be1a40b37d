/* The home that lasts for a project: homes/NAME-HASH in the store, where HASH is of its path. */
#include <dirent.h>
#include <fcntl.h>

#include "base/path.h"
#include "provision/project/project.h"
#include "provision/store/store.h"

#define USUAL_HOME "/home/sandbox"

enum { DEPTH_MAX = 64 };

/* An agent or an editor leaves its sockets behind, and a folder that holds one is not mounted. */
static int remove_endpoints(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    unsigned depth = *(unsigned *)userdata + 1;

    if (type == DT_SOCK || type == DT_FIFO)
        unlinkat(dir_fd, name, 0);
    if (type != DT_DIR || depth > DEPTH_MAX)
        return 0;
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        asb_each_entry(fd, remove_endpoints, &depth);
    return 0;
}

static int prepare(const char *project_path, char ret_path[PATH_MAX], asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    char hash[ASB_SHA256_HEX], path[PATH_MAX];

    int r = asb_store_open(&store, err);
    if (r < 0)
        return r;
    asb_sha256_hex(hash, project_path, strlen(project_path));
    r = asb_path_format(path, "%s/homes/%.64s-%.32s", store.path, strrchr(project_path, '/') + 1,
                        hash);
    if (r == 0)
        r = asb_mkdir_all(path, 0700);
    if (r == 0 && !realpath(path, ret_path))
        r = asb_errno();
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create the project's home in '%s'", store.path);
    remove_endpoints(&(unsigned){ 0 }, AT_FDCWD, ret_path, DT_DIR);
    return 0;
}

int asb_project_attach_home(asb_policy *policy, const char *project_path, asb_error *err)
{
    char source[PATH_MAX];

    int r = policy->home ? 0 : asb_policy_set(policy, "home", USUAL_HOME, err);
    if (r < 0)
        return r;
    /* The user has mounted a home of their own choice. */
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, policy->home))
            return 0;
    r = prepare(project_path, source, err);
    if (r < 0)
        return r;
    if (!asb_strv_get_env(&policy->env, "XDG_CACHE_HOME"))
        asb_strv_printf(&policy->env, "XDG_CACHE_HOME=%s/.cache", policy->home);
    if (policy->env.failed)
        return asb_no_memory(err);
    return asb_policy_add_mount(policy, &(asb_mount){ source, policy->home, .writable = true },
                                err);
}
