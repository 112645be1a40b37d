/* One walk of a project: before a sandbox to note its guarded names, after it to find new ones. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "provision/project/project.h"
#include "provision/snapshots/guard.h"

typedef struct {
    asb_project *project;
    const asb_policy *settling; /* NULL before the sandbox */
    char path[PATH_MAX];        /* absolute */
    unsigned depth;
    asb_error failure; /* the first; the walk goes on */
} walk;

typedef struct {
    walk *walk;
    const asb_tree_entry *entry;
    asb_guard guard;
    bool in_dependencies;
} folder;

void asb_project_free(asb_project *project)
{
    for (size_t i = 0; i < project->known_count; i++)
        free(project->known[i].path);
    free(project->known);
    asb_strv_free(&project->readonly);
}

static const char *relative(const walk *w)
{
    return asb_path_within(w->path, w->project->path);
}

static void note_failure(walk *w, int code)
{
    if (w->failure.code == 0)
        (void)asb_fail(&w->failure, code, "look there before git, an editor or an agent does",
                       "cannot check '%.300s' for what the host would run: %s", w->path,
                       strerror(-code));
}

static void remember(walk *w, const asb_tree_entry *entry, bool is_repository)
{
    asb_project *project = w->project;
    asb_project_item *known = reallocarray(project->known, project->known_count + 1, sizeof *known);
    char *path = strdup(relative(w));
    if (known)
        project->known = known;
    if (known && path) {
        known[project->known_count++] = (asb_project_item){ path, entry->info, is_repository };
        return;
    }
    free(path);
    note_failure(w, -ENOMEM);
}

static const asb_project_item *recall(const walk *w)
{
    for (size_t i = 0; i < w->project->known_count; i++)
        if (asb_streq(w->project->known[i].path, relative(w)))
            return &w->project->known[i];
    return NULL;
}

/* Makes what `name` leads to read-only, if that is in the project. */
static void protect(const walk *w, const char *base, const char *name)
{
    char joined[PATH_MAX], real[PATH_MAX];
    if (asb_path_format(joined, "%s/%s", base, name) < 0 || !realpath(joined, real))
        return;
    const char *within = asb_path_within(real, w->project->path);
    if (within && *within && !asb_strv_contains(&w->project->readonly, within))
        asb_strv_add(&w->project->readonly, within);
}

static int protect_if_link(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const walk *w = userdata;
    (void)dir_fd;
    if (type == DT_LNK || type == DT_UNKNOWN)
        protect(w, w->path, name);
    return 0;
}

/* core.hooksPath and include.path may name files of the project. The walk is at a repository. */
static void protect_configured(const walk *w, const asb_tree_entry *repository)
{
    ASB_AUTO_BUF asb_buf config = { 0 };
    char work_tree[PATH_MAX];
    struct stat info;

    if (fstatat(repository->fd, "config", &info, 0) < 0 || !S_ISREG(info.st_mode) ||
        asb_read_file(repository->fd, "config", ASB_MIB, &config) < 0 ||
        asb_path_format(work_tree, "%s/..", w->path) < 0)
        return;
    for (char *rest = config.data, *line; (line = strsep(&rest, "\n"));) {
        char key[16], value[1024];
        if (sscanf(line, " %15[a-zA-Z] = %*1[\"]%1023[^\"]", key, value) != 2 &&
            sscanf(line, " %15[a-zA-Z] = %1023[^\r]", key, value) != 2)
            continue;
        if (strcasecmp(key, "hooksPath") == 0)
            protect(w, *value == '/' ? "" : work_tree, value);
        else if (strcasecmp(key, "path") == 0)
            protect(w, *value == '/' ? "" : w->path, value);
    }
}

/* A hook is often a link to a script of the project's. */
static void note_guarded(walk *w, const asb_tree_entry *entry)
{
    remember(w, entry, false);
    protect(w, "", w->path);
    if (!S_ISDIR(entry->info.st_mode))
        return;
    ASB_AUTO_CLOSE int fd = asb_tree_entry_read(entry);
    if (fd >= 0)
        asb_each_entry(fd, protect_if_link, w);
}

static int rename_aside(const asb_tree_entry *parent, const char *name, char ret_name[NAME_MAX + 1])
{
    char random[9];

    /* The program may have closed the folder to keep us out. */
    if (!(parent->info.st_mode & S_IWUSR))
        asb_tree_entry_chmod(parent, parent->info.st_mode | S_IRWXU);
    snprintf(ret_name, NAME_MAX + 1, "%.200s" ASB_SET_ASIDE, name);
    if (faccessat(parent->fd, ret_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        int r = asb_random_hex(random, sizeof random);
        if (r < 0)
            return r;
        snprintf(ret_name, NAME_MAX + 1, "%.200s.%s" ASB_SET_ASIDE, name, random);
    }
    return asb_checked(renameat(parent->fd, name, parent->fd, ret_name));
}

static void set_aside(walk *w, const asb_tree_entry *parent, const char *name, const char *shown,
                      const char *reason)
{
    char new_name[NAME_MAX + 1];
    int r = rename_aside(parent, name, new_name);
    if (r < 0)
        note_failure(w, r);
    else
        asb_policy_notify(w->settling, "warning: the new '%.300s' is renamed '%s': %s", shown,
                          new_name, reason);
}

/* Returns whether it was set aside. Nothing can be mounted on a link, so one may be replaced. */
static bool settle_guarded(const folder *f, const char *name, const asb_tree_entry *entry,
                           const char *reason)
{
    walk *w = f->walk;
    const asb_project_item *old = recall(w);
    const struct stat *now = &entry->info;

    if (old && !old->is_repository && !S_ISLNK(old->info.st_mode)) {
        /* The kernel drops a mount whose file is replaced from another mount namespace. */
        if (old->info.st_ino != now->st_ino)
            asb_policy_notify(w->settling,
                              "warning: '%s' was replaced on the host, and the program could write "
                              "to it from then on; check it",
                              relative(w));
        return false;
    }
    if (old && old->info.st_ino == now->st_ino && old->info.st_ctim.tv_sec == now->st_ctim.tv_sec &&
        old->info.st_ctim.tv_nsec == now->st_ctim.tv_nsec)
        return false;
    set_aside(w, f->entry, name, relative(w), reason);
    return true;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && asb_streq(text + strlen(text) - strlen(end), end);
}

/*
 * `apply` can leave these out at no cost. In place, git would trip over a mounted lock, and an
 * installer over a package's mounted editor settings, which nothing on the host reads.
 */
static bool is_harmless(const folder *f, const char *name)
{
    if (ends_with(name, ASB_SET_ASIDE))
        return true;
    if (f->guard.place == ASB_IN_PROJECT)
        return f->in_dependencies && strcasecmp(name, ".git") != 0;
    return ends_with(name, ".lock") || asb_skip_prefix(name, "gc.") ||
           asb_streq(name, "description") || asb_streq(name, "branches");
}

static int visit(void *userdata, int dir_fd, const char *name, unsigned char type);

/* A new folder that has only the shape of a repository may hold the user's own files. */
static void meet_repository(folder *f, bool is_gits_own)
{
    walk *w = f->walk;
    const asb_project_item *old = recall(w);
    char shown[PATH_MAX];

    if (!w->settling) {
        remember(w, f->entry, true);
        protect_configured(w, f->entry);
    } else if (!is_gits_own && !(old && old->is_repository)) {
        snprintf(shown, sizeof shown, "%s%sHEAD", relative(w), *relative(w) ? "/" : "");
        set_aside(w, f->entry, "HEAD", shown,
                  "it makes a repository, whose settings git would obey");
        f->guard = (asb_guard){ 0 };
    }
}

static void enter(folder *f, bool is_gits_own)
{
    walk *w = f->walk;

    if (f->guard.place == ASB_IN_GIT_TOP)
        meet_repository(f, is_gits_own);
    ASB_AUTO_CLOSE int fd = asb_tree_entry_read(f->entry);
    /* Another user's, and closed to the program as it is to us. */
    if (fd == -EACCES && faccessat(f->entry->fd, ".", X_OK, 0) < 0)
        return;
    int r = fd;
    if (++w->depth > ASB_TREE_DEPTH_MAX)
        r = -ELOOP;
    if (r >= 0)
        r = asb_each_entry(fd, visit, f);
    if (r < 0)
        note_failure(w, r);
    w->depth--;
}

static void examine(const folder *f, const char *name, const asb_tree_entry *entry)
{
    walk *w = f->walk;
    asb_guard guard = asb_guard_step(f->guard, name, entry, entry, true);
    const asb_project_item *old = guard.reason ? recall(w) : NULL;

    /* A repository that the program has broken is still the user's. */
    if (old && old->is_repository && old->info.st_ino == entry->info.st_ino)
        guard = (asb_guard){ .place = ASB_IN_GIT_TOP };
    if (guard.reason && !is_harmless(f, name)) {
        if (!w->settling) {
            note_guarded(w, entry);
            return;
        }
        if (!settle_guarded(f, name, entry, guard.reason))
            return;
    }
    /* What is harmless, or set aside, may still hold a repository. */
    if (guard.reason)
        guard = asb_guard_at_top(entry);
    if (!S_ISDIR(entry->info.st_mode))
        return;
    const bool is_dependencies =
        asb_streq(name, "node_modules") || asb_streq(name, "site-packages");
    folder inner = { w, entry, guard, f->in_dependencies || is_dependencies };
    enter(&inner, asb_streq(name, ".git") || f->guard.place == ASB_IN_GIT_MODULES);
}

static int visit(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const folder *f = userdata;
    walk *w = f->walk;

    /* Most files are judged by name alone, and are never opened. */
    const asb_tree_entry plain = { .fd = dir_fd, .info.st_mode = S_IFREG };
    if (type == DT_REG && !asb_guard_step(f->guard, name, &plain, &plain, true).reason)
        return 0;

    ASB_AUTO_ENTRY asb_tree_entry entry = ASB_NO_ENTRY;
    const size_t length = strlen(w->path), room = sizeof w->path - length;
    int r = -ENAMETOOLONG;
    if ((size_t)snprintf(w->path + length, room, "/%s", name) < room)
        r = asb_tree_entry_open(dir_fd, name, &entry);
    if (r < 0)
        note_failure(w, r);
    if (S_ISDIR(entry.info.st_mode))
        asb_tree_entry_loosen(&entry);
    if (entry.fd >= 0)
        examine(f, name, &entry);
    w->path[length] = '\0';
    return 0;
}

static int walk_project(asb_project *project, const asb_policy *settling, asb_error *err)
{
    walk w = { .project = project, .settling = settling };
    ASB_AUTO_ENTRY asb_tree_entry top = ASB_NO_ENTRY;

    snprintf(w.path, sizeof w.path, "%s", project->path);
    int r = asb_tree_entry_adopt(asb_checked(open(w.path, O_PATH | O_DIRECTORY | O_CLOEXEC)), &top);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot open '%s'", project->path);
    asb_tree_entry_loosen(&top);
    enter(&(folder){ &w, &top, asb_guard_at_top(&top) }, false);
    if (project->readonly.failed)
        return asb_no_memory(err);
    if (w.failure.code < 0)
        return asb_error_copy(err, &w.failure);
    return 0;
}

int asb_project_survey(asb_project *project, asb_error *err)
{
    return walk_project(project, NULL, err);
}

int asb_project_settle(asb_project *project, const asb_policy *policy, asb_error *err)
{
    return walk_project(project, policy, err);
}
