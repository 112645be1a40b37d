/* Reading and arranging the cgroup file system. */
#include "core/plan/cgroup_tree.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/cgroup.h"

bool asb_cgroup_is_v2(const char *path)
{
    struct statfs info;
    return statfs(path, &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC;
}

static bool has_word(const char *text, const char *separators, const char *word)
{
    for (size_t length; *text; text += length + strspn(text + length, separators)) {
        length = strcspn(text, separators);
        if (length == strlen(word) && memcmp(text, word, length) == 0)
            return true;
    }
    return false;
}

/* The v2 hierarchy, which is asked for with NULL, names no controller. */
static bool is_hierarchy_of(const char *names, const char *controller)
{
    if (!controller)
        return *names == '\0';
    return has_word(names, ",", controller);
}

int asb_cgroup_own_folder(const char *controller, char ret_path[PATH_MAX])
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = asb_read_file(AT_FDCWD, "/proc/self/cgroup", ASB_MIB, &text);
    if (r < 0)
        return r;
    /* Each line is ID:CONTROLLERS:PATH. */
    for (char *rest = text.data; rest;) {
        char *path = strsep(&rest, "\n");
        strsep(&path, ":");
        const char *names = strsep(&path, ":");
        if (!path || !is_hierarchy_of(names, controller))
            continue;
        /* Outside our cgroup namespace, so the mount does not show it. */
        if (asb_path_within(path, "/.."))
            return -ENOENT;
        if (asb_streq(path, "/"))
            *path = '\0';
        if (controller)
            return asb_path_format(ret_path, ASB_CGROUP_MOUNT "/%s%s", controller, path);
        return asb_path_format(ret_path, ASB_CGROUP_MOUNT "%s", path);
    }
    return -ENOENT;
}

bool asb_cgroup_lists(int dir_fd, const char *file, const char *word)
{
    char text[256];
    return asb_read_text(dir_fd, file, text, sizeof text) > 0 && has_word(text, " \n", word);
}

int asb_cgroup_enable(int dir_fd, const char *controller)
{
    if (asb_cgroup_lists(dir_fd, "cgroup.subtree_control", controller))
        return 0;
    return asb_write_text(dir_fd, "cgroup.subtree_control", "+%s", controller);
}

int asb_cgroup_move_to_leaf(int dir_fd, pid_t pid)
{
    if (mkdirat(dir_fd, ASB_CGROUP_LEAF, 0755) < 0 && errno != EEXIST)
        return asb_errno();
    return asb_write_text(dir_fd, ASB_CGROUP_LEAF "/cgroup.procs", "%d", (int)pid);
}
