/* Looking through a folder, before it is mounted, for what a mount's flags cannot make safe. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/plan/root.h"

typedef struct {
    bool writable;
    unsigned depth;
    const char *problem;
    char path[PATH_MAX];
} inspection;

static int inspect(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    inspection *state = userdata;
    size_t length = strlen(state->path);
    snprintf(state->path + length, sizeof state->path - length, "%s%s", length ? "/" : "", name);
    struct stat info;
    /* Read-only or not, these lead to whatever holds their other end. */
    if (type == DT_SOCK || type == DT_FIFO)
        state->problem = type == DT_SOCK ? "a socket" : "a FIFO";
    /* Writing through a shared mapping leaves the bit in place. */
    if (type == DT_REG && state->writable && fstatat(dir_fd, name, &info, 0) == 0 &&
        info.st_mode & (S_ISUID | S_ISGID))
        state->problem = "a setuid or setgid file";
    if (type == DT_DIR) {
        ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (++state->depth > 64)
            state->problem = "nested too deeply to be checked";
        else if (fd >= 0)
            asb_each_entry(fd, inspect, state);
        else if (errno != ENOENT && faccessat(dir_fd, name, X_OK, 0) == 0)
            state->problem = "a folder that can be entered but not checked";
        state->depth--;
    }
    if (!state->problem)
        state->path[length] = '\0';
    return state->problem != NULL;
}

int asb_mount_inspect(const char *source, bool writable, asb_error *err)
{
    struct stat info;
    if (stat(source, &info) < 0)
        return asb_usage_errno(err, -errno, "cannot mount '%s'", source);
    if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode))
        return asb_usage(err, NULL, "cannot mount '%s': it is a device", source);
    inspection state = { .writable = writable };
    if (!inspect(&state, AT_FDCWD, source, IFTODT(info.st_mode)))
        return 0;
    return asb_usage(err,
                     "mount a narrower folder, copy it with --file-in, or reach a service "
                     "with --gateway",
                     "cannot mount '%s': '%s' is %s, which could be a way out of the sandbox",
                     source, state.path, state.problem);
}

/* The innermost other mount that this one lies in, or NULL. */
static const asb_mount *holder_of(const asb_policy *policy, const asb_mount *mount)
{
    const asb_mount *holder = NULL;
    for (const asb_mount *other = policy->mounts; other < policy->mounts + policy->mount_count;
         other++)
        if (other != mount && asb_path_within(mount->target, other->target) &&
            (!holder || strlen(other->target) > strlen(holder->target)))
            holder = other;
    return holder;
}

static bool passes_link(const char *folder, const char *path)
{
    ASB_AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return false;
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(folder_fd, path, false, name);
    if (parent_fd < 0)
        return parent_fd == -ELOOP;
    struct stat info;
    return fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode);
}

int asb_mounts_check_nesting(const asb_policy *policy, asb_error *err)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i], *holder = holder_of(policy, mount);
        if (!holder || holder->volume)
            continue;
        if (passes_link(holder->source, asb_path_within(mount->target, holder->target)))
            return asb_usage(err, "remove the link, or mount it at another path",
                             "cannot mount at '%s': a link in '%s' would lead it elsewhere",
                             mount->target, holder->source);
    }
    return 0;
}
