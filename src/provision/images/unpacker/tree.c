/* Looking things up through a stack of layers, and changing the top one. See tree.h. */
#include "provision/images/unpacker/tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "base/path.h"

enum { LINKS_MAX = 40 };

/* What the tree has under one name. */
typedef struct {
    tree_folder as_folder; /* its path, and what would merge there */
    struct stat upper;     /* st_mode is 0 where the new layer has nothing */
    struct stat lower;     /* likewise for what the lower layers show together */
    int lower_fd;          /* the layer that `lower` is from */
} entry;

typedef struct {
    size_t path_size;
    mode_t mode;
    struct timespec time;
} deferred;

static bool is_whiteout(const struct stat *info)
{
    return S_ISCHR(info->st_mode);
}

static int look(int layer_fd, const char *path, struct stat *ret)
{
    *ret = (struct stat){ 0 };
    if (fstatat(layer_fd, path, ret, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return asb_errno();
    return 0;
}

/* As overlayfs does: the highest layer wins, and folders merge down to the first that is none. */
static int find(const tree *t, const tree_folder *in, const char *name, entry *ret)
{
    memset(ret->as_folder.merges, 0, sizeof ret->as_folder.merges);
    ret->lower = (struct stat){ 0 };
    ret->lower_fd = -1;
    int r = asb_path_format(ret->as_folder.path, "%s/%s", in->path, name);
    if (r < 0)
        return r;
    for (size_t i = t->lower_count; i-- > 0;) {
        struct stat info = { 0 };
        if (in->merges[i])
            r = look(t->lower_fds[i], ret->as_folder.path, &info);
        if (r < 0)
            return r;
        if (info.st_mode == 0)
            continue;
        if (ret->lower.st_mode == 0 && !is_whiteout(&info)) {
            ret->lower = info;
            ret->lower_fd = t->lower_fds[i];
        }
        if (!S_ISDIR(info.st_mode))
            break;
        ret->as_folder.merges[i] = true;
    }
    return look(t->upper_fd, ret->as_folder.path, &ret->upper);
}

/* The kind of file that shows there, or 0. */
static mode_t shown_type(const entry *found)
{
    if (is_whiteout(&found->upper))
        return 0;
    if (found->upper.st_mode != 0)
        return found->upper.st_mode & S_IFMT;
    return found->lower.st_mode & S_IFMT;
}

static int read_link(const tree *t, const entry *found, char ret_target[PATH_MAX])
{
    int layer_fd = found->upper.st_mode != 0 ? t->upper_fd : found->lower_fd;
    ssize_t length = readlinkat(layer_fd, found->as_folder.path, ret_target, PATH_MAX - 1);
    if (length < 0)
        return asb_errno();
    ret_target[length] = '\0';
    return 0;
}

void tree_defer(tree *t, const char *path, const struct stat *info)
{
    const deferred head = { strlen(path) + 1, info->st_mode, info->st_mtim };
    asb_buf_add(&t->pending, &head, sizeof head);
    asb_buf_add(&t->pending, path, head.path_size);
}

typedef struct {
    tree *t;
    const tree_folder *in;
} hiding;

static int hide_one(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const hiding *where = userdata;
    (void)dir_fd, (void)type;
    return tree_hide(where->t, where->in, name);
}

static int hide_all(tree *t, const tree_folder *in)
{
    for (size_t i = 0; i < t->lower_count; i++) {
        if (!in->merges[i])
            continue;
        ASB_AUTO_CLOSE int fd = openat(t->lower_fds[i], in->path, O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return asb_errno();
        int r = asb_each_entry(fd, hide_one, &(hiding){ t, in });
        if (r < 0)
            return r;
    }
    return 0;
}

int tree_hide(tree *t, const tree_folder *in, const char *name)
{
    entry found;

    if (!name)
        return hide_all(t, in);
    int r = find(t, in, name, &found);
    /* In a folder that merges with none, overlayfs would list a needless whiteout as a file. */
    if (r < 0 || found.lower.st_mode == 0)
        return r;
    if (found.upper.st_mode == 0)
        return asb_checked(mknodat(t->upper_fd, found.as_folder.path, S_IFCHR, 0));
    if (S_ISDIR(found.upper.st_mode))
        return hide_all(t, &found.as_folder);
    return 0;
}

/* Gives the new layer a folder there. If something else was in its place, it starts empty. */
static int put_folder(tree *t, const entry *found)
{
    const char *path = found->as_folder.path;

    if (S_ISDIR(found->upper.st_mode))
        return 0;
    if (found->upper.st_mode != 0 && unlinkat(t->upper_fd, path, 0) < 0)
        return asb_errno();
    if (mkdirat(t->upper_fd, path, 0755) < 0)
        return asb_errno();
    if (found->upper.st_mode != 0)
        return hide_all(t, &found->as_folder);
    if (S_ISDIR(found->lower.st_mode))
        tree_defer(t, path, &found->lower);
    return 0;
}

int tree_make_folder(tree *t, const tree_folder *in, const char *name, const struct stat *info)
{
    entry found;

    int r = find(t, in, name, &found);
    if (r == 0)
        r = put_folder(t, &found);
    if (r == 0)
        tree_defer(t, found.as_folder.path, info);
    return r;
}

static void go_to_root(tree_folder *at)
{
    snprintf(at->path, sizeof at->path, ".");
    memset(at->merges, true, sizeof at->merges);
}

typedef struct {
    tree *t;
    bool create;
    unsigned links;
    tree_folder *at;
} walker;

static int walk(walker *w, const char *path);

/* At the root it stays there, so that no link leads out of the tree. */
static int step_up(walker *w)
{
    char parent[PATH_MAX];

    const char *slash = strrchr(w->at->path, '/');
    if (!slash)
        return 0;
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - w->at->path), w->at->path);
    go_to_root(w->at);
    return walk(w, parent);
}

static int follow(walker *w, const entry *link)
{
    char target[PATH_MAX];

    if (++w->links > LINKS_MAX)
        return -ELOOP;
    int r = read_link(w->t, link, target);
    if (r < 0)
        return r;
    if (*target == '/')
        go_to_root(w->at);
    return walk(w, target);
}

static int step_down(walker *w, const char *name)
{
    entry found;

    int r = find(w->t, w->at, name, &found);
    if (r < 0)
        return r;
    const mode_t type = shown_type(&found);
    if (type == S_IFLNK)
        return follow(w, &found);
    if (type == 0 && !w->create)
        return -ENOENT;
    if (type != 0 && type != S_IFDIR)
        return -ENOTDIR;
    *w->at = found.as_folder;
    return put_folder(w->t, &found);
}

static int walk(walker *w, const char *path)
{
    char name[NAME_MAX + 1];
    int r = 0;

    for (path += strspn(path, "/"); *path && r == 0; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        snprintf(name, sizeof name, "%.*s", (int)length, path);
        path += length;
        if (asb_streq(name, ".."))
            r = step_up(w);
        else if (!asb_streq(name, "."))
            r = step_down(w, name);
    }
    return r;
}

int tree_enter(tree *t, const char *path, bool create, tree_folder *ret)
{
    go_to_root(ret);
    return walk(&(walker){ .t = t, .create = create, .at = ret }, path);
}

int tree_make_room(tree *t, const tree_folder *in, const char *name, char ret_path[PATH_MAX])
{
    struct stat old;

    int r = asb_path_format(ret_path, "%s/%s", in->path, name);
    if (r == 0)
        r = look(t->upper_fd, ret_path, &old);
    if (r < 0 || old.st_mode == 0)
        return r;
    return asb_remove_tree(t->upper_fd, ret_path);
}

static int copy_file(const tree *t, const entry *found)
{
    const char *path = found->as_folder.path;

    ASB_AUTO_CLOSE int from_fd = openat(found->lower_fd, path, O_RDONLY | O_CLOEXEC);
    if (from_fd < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int to_fd = openat(t->upper_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                      found->lower.st_mode & ACCESSPERMS);
    if (to_fd < 0)
        return asb_errno();
    for (;;) {
        ssize_t sent = sendfile(to_fd, from_fd, NULL, ASB_GIB);
        if (sent <= 0)
            return asb_checked(sent);
    }
}

static int copy_link(const tree *t, const entry *found)
{
    char target[PATH_MAX];

    int r = read_link(t, found, target);
    if (r < 0)
        return r;
    return asb_checked(symlinkat(target, t->upper_fd, found->as_folder.path));
}

int64_t tree_copy_up(tree *t, const tree_folder *in, const char *name, char ret_path[PATH_MAX])
{
    entry found;

    int r = find(t, in, name, &found);
    if (r < 0)
        return r;
    const mode_t type = shown_type(&found);
    if (type == 0)
        return -ENOENT;
    if (type == S_IFDIR)
        return -EISDIR;
    memcpy(ret_path, found.as_folder.path, PATH_MAX);
    if (found.upper.st_mode != 0)
        return 0;

    r = type == S_IFLNK ? copy_link(t, &found) : copy_file(t, &found);
    if (r < 0)
        return r;
    const struct timespec times[] = { found.lower.st_mtim, found.lower.st_mtim };
    if (utimensat(t->upper_fd, ret_path, times, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    return found.lower.st_size;
}

/* A later entry may have removed the folder or put a link on its path. Then it is passed over. */
static int settle(const tree *t, const char *path, const deferred *wanted)
{
    char name[NAME_MAX + 1];

    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(t->upper_fd, path, false, name);
    if (parent_fd < 0)
        return 0;
    ASB_AUTO_CLOSE int fd = openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return 0;
    /* The owner stands in for the image's root, whom no mode keeps from reading. */
    const mode_t mode = (wanted->mode & (ACCESSPERMS | S_ISVTX)) | S_IRUSR | S_IXUSR;
    const struct timespec times[] = { wanted->time, wanted->time };
    if (fchmod(fd, mode) < 0 || futimens(fd, times) < 0)
        return asb_errno();
    return 0;
}

int tree_finish(tree *t)
{
    if (t->pending.failed)
        return -ENOMEM;
    for (size_t at = 0; at < t->pending.size;) {
        deferred head;
        memcpy(&head, t->pending.data + at, sizeof head);
        int r = settle(t, t->pending.data + at + sizeof head, &head);
        if (r < 0)
            return r;
        at += sizeof head + head.path_size;
    }
    return 0;
}
