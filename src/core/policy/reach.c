/* Following a host path one step at a time, to see whether a writable mount has a say in it. */
#include "core/policy/reach.h"

#include <fcntl.h>

#include "base/path.h"

enum { LINKS_MAX = 40 };

typedef struct {
    const asb_mount *mount; /* NULL: out of reach */
    bool is_link;
    bool passed_mount;   /* some step lay in one, even if a later `..` left it */
    char path[PATH_MAX]; /* the link, or where the walk ended; "" is the root */
} finding;

static const asb_mount *writable_holder(const asb_policy *policy, const char *real_path)
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        if (mount->writable && !mount->volume &&
            (asb_streq(mount->source, "/") || asb_path_within(real_path, mount->source)))
            return mount;
    }
    return NULL;
}

/* Moves the first step of `rest` to the end of `done`. */
static int take_step(char done[PATH_MAX], char rest[PATH_MAX])
{
    char step[PATH_MAX], before[PATH_MAX];
    const char *start = rest + strspn(rest, "/"), *end = strchrnul(start, '/');
    asb_path_format(step, "%.*s", (int)(end - start), start);
    memmove(rest, end, strlen(end) + 1);
    if (asb_streq(step, "..") && *done)
        *strrchr(done, '/') = '\0';
    if (!*step || asb_streq(step, ".") || asb_streq(step, ".."))
        return 0;
    asb_path_format(before, "%s", done);
    return asb_path_format(done, "%s/%s", before, step);
}

/* `done` ends in a link that holds `text`. Takes that step back, and puts the text before `rest`.
 */
static int follow_link(char done[PATH_MAX], char rest[PATH_MAX], const char *text)
{
    if (*text == '/')
        *done = '\0';
    else
        *strrchr(done, '/') = '\0';
    char after[PATH_MAX];
    asb_path_format(after, "%s", rest);
    return asb_path_format(rest, "%s%s", text, after);
}

static int make_absolute(const char *path, char ret[PATH_MAX])
{
    char current[PATH_MAX] = "";
    if (*path != '/' && !getcwd(current, sizeof current))
        return asb_errno();
    return asb_path_format(ret, "%s/%s", current, path);
}

/* Stops at the first link that lies in a writable mount, without following it. */
static int walk(const asb_policy *policy, const char *path, finding *ret)
{
    *ret = (finding){ 0 };
    if (policy->mount_count == 0)
        return 0;
    char rest[PATH_MAX];
    int r = make_absolute(path, rest);
    if (r < 0)
        return r;
    for (int links = 0; *rest;) {
        r = take_step(ret->path, rest);
        if (r < 0)
            return r;
        ret->mount = writable_holder(policy, ret->path);
        ret->passed_mount |= ret->mount != NULL;
        char text[PATH_MAX];
        const ssize_t length = readlink(ret->path, text, sizeof text - 1);
        if (length < 0)
            continue;
        text[length] = '\0';
        if (ret->mount) {
            ret->is_link = true;
            return 0;
        }
        if (++links > LINKS_MAX)
            return -ELOOP;
        r = follow_link(ret->path, rest, text);
        if (r < 0)
            return r;
    }
    return 0;
}

bool asb_policy_reaches(const asb_policy *policy, const char *path)
{
    finding found;
    return walk(policy, path, &found) < 0 || found.mount;
}

bool asb_mount_covers(const asb_policy *policy, const char *folder)
{
    for (size_t i = 0; folder && i < policy->mount_count; i++)
        if (asb_path_within(folder, policy->mounts[i].target))
            return true;
    return false;
}

bool asb_policy_has_writable_mount(const asb_policy *policy)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable && !policy->mounts[i].volume)
            return true;
    return false;
}

static int open_without_links(const char *real_path, int flags, bool create)
{
    char path[PATH_MAX], name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int root_fd = asb_checked(open("/", O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (root_fd < 0)
        return root_fd;
    /* A folder is opened as the parent of a name in it. */
    int r = asb_path_format(path, ".%s%s", real_path, flags & O_DIRECTORY ? "/-" : "");
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(root_fd, path, create, name);
    if (parent_fd < 0)
        return parent_fd;
    /* Nor may a FIFO keep us waiting. */
    return asb_checked(openat(parent_fd, flags & O_DIRECTORY ? "." : name,
                              flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

int asb_policy_open(const asb_policy *policy, const char *path, int flags)
{
    if (!*path)
        return -ENOENT;
    const bool create = flags & O_CREAT;
    flags &= ~O_CREAT;
    if (policy) {
        finding found;
        int r = walk(policy, path, &found);
        if (r < 0)
            return r;
        if (found.is_link)
            return -ELOOP;
        if (found.passed_mount)
            return open_without_links(found.path, flags, create);
    }
    if (create) {
        int r = asb_mkdir_all(path, 0777);
        if (r < 0)
            return r;
    }
    return asb_checked(open(path, flags | O_CLOEXEC));
}

static int refuse(const asb_policy *policy, const char *what, const char *path, bool only_links,
                  asb_error *err)
{
    finding found;
    int r = walk(policy, path, &found);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot follow %s '%s'", what, path);
    if (found.is_link)
        return asb_usage(err, "remove the link or, if it is yours, name the place that it leads to",
                         "%s leads through the link '%s', which a program could have made in %s",
                         what, found.path, found.mount->target);
    if (found.mount && !only_links)
        return asb_usage(err, "keep it outside every :rw mount",
                         "the program could rewrite %s '%s' through %s", what, path,
                         found.mount->target);
    return 0;
}

int asb_policy_refuse_links(const asb_policy *policy, const char *what, const char *path,
                            asb_error *err)
{
    return refuse(policy, what, path, true, err);
}

int asb_policy_refuse_reach(const asb_policy *policy, const char *what, const char *path,
                            asb_error *err)
{
    return refuse(policy, what, path, false, err);
}

int asb_policy_check_reach(const asb_policy *policy, asb_error *err)
{
    const struct {
        const char *what, *path;
    } named[] = { { "--rootfs", policy->rootfs },
                  { "--kernel", policy->kernel },
                  { "--requirements", policy->requirements } };
    int r = 0;
    for (size_t i = 0; i < ASB_COUNT(named) && r == 0; i++)
        if (named[i].path)
            r = refuse(policy, named[i].what, named[i].path, true, err);
    for (size_t i = 0; i < policy->mounts_as_named.count && r == 0; i++)
        r = refuse(policy, "--mount", policy->mounts_as_named.items[i], true, err);
    for (size_t i = 0; i < policy->mount_count && r == 0; i++)
        if (!policy->mounts[i].volume)
            r = refuse(policy, "--mount", policy->mounts[i].source, true, err);
    for (size_t i = 0; i < policy->profile_files.count && r == 0; i++)
        r = refuse(policy, "the profile", policy->profile_files.items[i], false, err);
    return r;
}
