/* Applying the rule of etc.h to each file, and making a folder hold those that pass. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/root_etc.h"
#include "core/plan/root_system.h"
#include "provision/etc/etc.h"

/* The name of a file while it is being written. No package has one like it. */
#define UNFINISHED ".agent-sandbox-new"

enum { FILE_MAX = 16 << 20 };

typedef struct {
    char etc[PATH_MAX];  /* canonical */
    char path[PATH_MAX]; /* of the entry in hand, within both folders */
    int copy_fd;
    asb_strv packaged;
    asb_strv links; /* found so far; they are judged once the files are known */
    asb_strv kept;
} syncing;

/* Where credentials usually go. They stay out even if a site's own package installed them. */
static bool is_never_public(const char *path)
{
    static const char *const holders[] = {
        "pip.conf",
        "npmrc",
        "environment",
        "environment.d",
        "gitconfig",
        "wgetrc",
        "localtime",
        "ld.so.preload",
        "apt/auth.conf.d",
        "maven/settings.xml",
        "apt/auth.conf",
        "apt/sources.list",
        "apt/sources.list.d",
        "profile.d",
        "xdg/pip",
        "conda",
    };
    for (size_t i = 0; i < ASB_COUNT(holders); i++)
        if (asb_streq(holders[i], path))
            return true;
    return asb_etc_is_own(path) || asb_streq(path, UNFINISHED);
}

/* Is called for each entry of a folder, with s->path naming that entry. */
typedef int step_fn(syncing *s, int dir_fd, const char *name);

typedef struct {
    syncing *s;
    step_fn *step;
} walk;

static int take_step(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    const walk *w = userdata;
    char *path = w->s->path;
    const size_t length = strlen(path), room = PATH_MAX - length;
    int r = 0;
    if ((size_t)snprintf(path + length, room, "%s%s", length ? "/" : "", name) < room)
        r = w->step(w->s, dir_fd, name);
    path[length] = '\0';
    return r;
}

static int descend(syncing *s, int dir_fd, const char *name, step_fn *step)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return 0;
    return asb_each_entry(fd, take_step, &(walk){ s, step });
}

/* Makes the folders above s->path in the copy, open to the sandbox's user whatever the umask. */
static int make_parents(syncing *s)
{
    for (char *slash = strchr(s->path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat info;
        int r = 0;
        if (fstatat(s->copy_fd, s->path, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(info.st_mode)) {
            unlinkat(s->copy_fd, s->path, 0);
            r = asb_checked(mkdirat(s->copy_fd, s->path, 0755));
            if (r == 0)
                r = asb_checked(fchmodat(s->copy_fd, s->path, 0755, 0));
        }
        *slash = '/';
        if (r < 0)
            return r;
    }
    return 0;
}

/* By rename, so that no sandbox sees half a file. */
static int finish_entry(syncing *s)
{
    if (renameat(s->copy_fd, UNFINISHED, s->copy_fd, s->path) < 0) {
        asb_remove_tree(s->copy_fd, s->path); /* it was a folder */
        if (renameat(s->copy_fd, UNFINISHED, s->copy_fd, s->path) < 0)
            return asb_errno();
    }
    asb_strv_add(&s->kept, s->path);
    return 0;
}

static int write_copy(syncing *s, const asb_buf *text, const struct stat *original)
{
    unlinkat(s->copy_fd, UNFINISHED, 0);
    ASB_AUTO_CLOSE int fd =
        openat(s->copy_fd, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return asb_errno();
    int r = asb_write_all(fd, text->data, text->size);
    if (r < 0)
        return r;
    if (fchmod(fd, original->st_mode & S_IXOTH ? 0755 : 0644) < 0)
        return asb_errno();
    if (futimens(fd, (const struct timespec[]){ original->st_mtim, original->st_mtim }) < 0)
        return asb_errno();
    return finish_entry(s);
}

static bool is_current(const syncing *s, const struct stat *original)
{
    struct stat copy;
    return fstatat(s->copy_fd, s->path, &copy, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(copy.st_mode) &&
           copy.st_size == original->st_size && copy.st_mtim.tv_sec == original->st_mtim.tv_sec &&
           copy.st_mtim.tv_nsec == original->st_mtim.tv_nsec;
}

/* The bytes that are copied are the ones that were checked, whatever happens to the file. */
static int take_file(syncing *s, int dir_fd, const char *name, const struct stat *info)
{
    const bool listed = asb_etc_is_listed(s->path);
    if (!(info->st_mode & S_IROTH) || !(listed || asb_packaged_names(&s->packaged, s->path)))
        return 0;
    if (is_current(s, info)) {
        asb_strv_add(&s->kept, s->path);
        return 0;
    }
    ASB_AUTO_BUF asb_buf text = { 0 };
    if (asb_read_file(dir_fd, name, FILE_MAX, &text) < 0)
        return 0;
    if (!listed && !asb_packaged_matches(&s->packaged, s->path, text.data, text.size))
        return 0;
    int r = make_parents(s);
    if (r < 0)
        return r;
    return write_copy(s, &text, info);
}

static int take_entry(syncing *s, int dir_fd, const char *name)
{
    struct stat info;
    if (is_never_public(s->path) || fstatat(dir_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (S_ISREG(info.st_mode))
        return take_file(s, dir_fd, name, &info);
    if (S_ISLNK(info.st_mode))
        asb_strv_add(&s->links, s->path);
    const mode_t open_to_all = S_IROTH | S_IXOTH;
    if (!S_ISDIR(info.st_mode) || (info.st_mode & open_to_all) != open_to_all)
        return 0;
    unlinkat(s->copy_fd, s->path, 0); /* a link that this folder has replaced would be followed */
    return descend(s, dir_fd, name, take_entry);
}

static int compare_paths(const void *path, const void *item)
{
    return strcmp(path, *(const char *const *)item);
}

static bool is_among(const asb_strv *sorted, const char *path)
{
    return sorted->count > 0 &&
           bsearch(path, sorted->items, sorted->count, sizeof *sorted->items, compare_paths);
}

/* The first `file_count` of s->kept are the files. */
static bool leads_to_public(const syncing *s, size_t file_count, const char *link)
{
    char real[PATH_MAX];
    if (!realpath(link, real))
        return false;
    const char *within = asb_path_within(real, s->etc);
    if (!within)
        return asb_root_is_system_path(real);
    for (size_t i = 0; i < file_count; i++)
        if (asb_path_within(s->kept.items[i], within))
            return true;
    return false;
}

static int take_link(syncing *s, size_t file_count)
{
    char link[PATH_MAX], text[PATH_MAX] = "", old_text[PATH_MAX] = "";
    if (asb_path_format(link, "%s/%s", s->etc, s->path) < 0)
        return 0;
    if (!asb_etc_is_listed(s->path) && !leads_to_public(s, file_count, link))
        return 0;
    if (readlink(link, text, sizeof text - 1) < 0)
        return 0;
    int r = make_parents(s);
    if (r < 0)
        return r;
    if (readlinkat(s->copy_fd, s->path, old_text, sizeof old_text - 1) > 0 &&
        asb_streq(text, old_text)) {
        asb_strv_add(&s->kept, s->path);
        return 0;
    }
    unlinkat(s->copy_fd, UNFINISHED, 0);
    if (symlinkat(text, s->copy_fd, UNFINISHED) < 0)
        return asb_errno();
    return finish_entry(s);
}

static int prune_entry(syncing *s, int dir_fd, const char *name)
{
    if (is_among(&s->kept, s->path) || unlinkat(dir_fd, name, 0) == 0)
        return 0;
    if (errno != EISDIR)
        return asb_errno();
    int r = descend(s, dir_fd, name, prune_entry);
    unlinkat(dir_fd, name, AT_REMOVEDIR); /* if it is empty now */
    return r;
}

static int copy_and_prune(syncing *s)
{
    int r = descend(s, AT_FDCWD, s->etc, take_entry);
    const size_t file_count = s->kept.count;
    for (size_t i = 0; i < s->links.count && r == 0; i++) {
        snprintf(s->path, sizeof s->path, "%s", s->links.items[i]);
        r = take_link(s, file_count);
    }
    if (r < 0)
        return r;
    if (s->packaged.failed || s->links.failed || s->kept.failed)
        return -ENOMEM;
    *s->path = '\0';
    asb_strv_sort(&s->kept);
    return descend(s, s->copy_fd, ".", prune_entry);
}

int asb_etc_sync(const char *etc, const char *status_path, const char *ucf_path, int copy_fd)
{
    syncing s = { .copy_fd = copy_fd };
    if (!realpath(etc, s.etc))
        return asb_errno();
    asb_packaged_read(status_path, ucf_path, &s.packaged);
    int r = copy_and_prune(&s);
    asb_strv_free(&s.packaged);
    asb_strv_free(&s.links);
    asb_strv_free(&s.kept);
    return r;
}
