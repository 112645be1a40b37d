/* Adding the mount for a shared folder, and one more over each credential file that it holds. */
#include "provision/tools/share.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/io.h"
#include "base/path.h"
#include "core/plan/root_system.h"
#include "core/policy/reach.h"

/* Deep enough for nvm's versions/node/VERSION/lib/node_modules/npm/npmrc. */
enum { SEARCH_DEPTH = 7 };

/* By the last steps of their paths. `blank` is what the file's reader takes for no settings. */
/* clang-format off */
static const struct {
    const char *name, *blank;
} credentials[] = {
    { "credentials" }, { "credentials.toml" }, { ".netrc" }, { ".env" }, { ".git-credentials" },
    { ".git/config" }, { ".gitconfig" }, { ".cargo/config" }, { ".cargo/config.toml" },
    { ".npmrc" }, { "npmrc" }, { ".yarnrc" }, { ".yarnrc.yml" }, { ".bunfig.toml" },
    { ".pypirc" }, { "pip.conf" }, { "uv.toml" }, { "uv-receipt.toml" }, { "gradle.properties" },
    { ".condarc" }, { "condarc" }, { ".mambarc" }, { "conda-meta/history" }, { "pkgs/urls" },
    { "pkgs/urls.txt" }, { "conda-meta/state", "{}\n" }, { "auth.json", "{}\n" },
    { "credentials.json", "{}\n" }, { "conf/settings.xml", "<settings/>\n" },
    { ".m2/settings.xml", "<settings/>\n" }, { "settings-security.xml" },
};
static const char *const credential_folders[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".docker", ".kube", "condarc.d", "keyrings",
};
/* Others' code and documents, by the ten thousand, where a file of such a name is a part of it. */
static const char *const not_searched[] = {
    "site-packages", "share/doc", "include", "rustlib", ".git/objects", "npm/node_modules",
};
/* clang-format on */

typedef struct {
    asb_policy *policy;
    asb_error *err;
    char path[PATH_MAX]; /* inside */
    unsigned depth;
} search;

static bool ends_in(const char *path, const char *steps)
{
    const size_t length = strlen(path), tail = strlen(steps);
    return length > tail && path[length - tail - 1] == '/' &&
           asb_streq(path + length - tail, steps);
}

static bool ends_in_any(const char *path, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ends_in(path, names[i]))
            return true;
    return false;
}

/* Returns the text to put in its place, or NULL if it is no credential file. */
static const char *blank_for(const char *path)
{
    for (size_t i = 0; i < ASB_COUNT(credentials); i++)
        if (ends_in(path, credentials[i].name))
            return credentials[i].blank ? credentials[i].blank : "";
    return NULL;
}

/* A file in the cache that holds `text`, or with NULL an empty folder. */
static int make_blank(const char *text, char ret_path[PATH_MAX], asb_error *err)
{
    char named[PATH_MAX], folder[PATH_MAX];
    int r = asb_cache_dir("blanks", named, err);
    if (r < 0)
        return r;
    if (!realpath(named, folder))
        return asb_fail_errno(err, -errno, "cannot use '%s'", named);
    if (!text) {
        r = asb_path_format(ret_path, "%s/folder", folder);
        if (r == 0)
            r = asb_mkdir_all(ret_path, 0755);
        return r < 0 ? asb_fail_errno(err, r, "cannot write to '%s'", folder) : 0;
    }
    /* No two of the texts have one length, so those who write at once write the same bytes. */
    r = asb_path_format(ret_path, "%s/file-%zu", folder, strlen(text));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot use '%s'", folder);
    ASB_AUTO_CLOSE int fd = open(ret_path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    r = fd < 0 ? asb_errno() : asb_write_all(fd, text, strlen(text));
    return r < 0 ? asb_fail_errno(err, r, "cannot write '%s'", ret_path) : 0;
}

static int cover(search *s, const char *text)
{
    char blank[PATH_MAX];
    int r = make_blank(text, blank, s->err);
    if (r < 0)
        return r;
    return asb_policy_add_mount(s->policy, &(asb_mount){ .source = blank, .target = s->path },
                                s->err);
}

static int visit(void *userdata, int dir_fd, const char *name, unsigned char type);

static int search_folder(search *s, int dir_fd, const char *name)
{
    if (ends_in_any(s->path, credential_folders, ASB_COUNT(credential_folders)))
        return cover(s, NULL);
    if (s->depth == SEARCH_DEPTH || ends_in_any(s->path, not_searched, ASB_COUNT(not_searched)))
        return 0;
    /* One that can be entered but not listed is refused later, by asb_mount_inspect(). */
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return 0;
    s->depth++;
    const int r = asb_each_entry(fd, visit, s);
    s->depth--;
    return r;
}

static int check_file(search *s, int dir_fd, const char *name)
{
    const char *blank = blank_for(s->path);
    struct stat info;
    if (!blank || (fstatat(dir_fd, name, &info, 0) == 0 && info.st_size == 0))
        return 0;
    return cover(s, blank);
}

/* A link needs no cover: inside, it leads only to what is shared anyway. */
static int visit(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    search *s = userdata;
    const size_t length = strlen(s->path);
    snprintf(s->path + length, sizeof s->path - length, "/%s", name);
    int r = 0;
    if (type == DT_DIR)
        r = search_folder(s, dir_fd, name);
    else if (type == DT_REG)
        r = check_file(s, dir_fd, name);
    s->path[length] = '\0';
    return r;
}

bool asb_share_holds_home(const char *path)
{
    char home[PATH_MAX], real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    if (asb_streq(real, "/"))
        return true;
    return getenv("HOME") && realpath(getenv("HOME"), home) && asb_path_within(home, real);
}

static bool is_shared(const asb_policy *policy, const char *path, const char *real)
{
    if (asb_root_is_system_path(path) && asb_root_is_system_path(real))
        return !policy->image && !policy->rootfs;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        const char *inside = asb_path_within(path, mount->target);
        const char *outside = asb_path_within(real, mount->source);
        if (inside && outside)
            return true;
    }
    return false;
}

int asb_share(asb_policy *policy, const char *what, const char *path, asb_error *err)
{
    char real[PATH_MAX];
    struct stat info;
    if (!realpath(path, real) || stat(real, &info) < 0)
        return asb_usage_errno(err, -errno, "%s: cannot use '%s'", what, path);
    if (asb_share_holds_home(real))
        return asb_usage(err, "name the tool's own folder, or use --mount if you mean it",
                         "%s: '%s' would share your whole home", what, path);
    if (is_shared(policy, path, real))
        return 0;
    int r = asb_policy_refuse_links(policy, what, path, err);
    if (r < 0)
        return r;
    if (blank_for(real) || ends_in_any(real, credential_folders, ASB_COUNT(credential_folders)))
        return asb_usage(err, "use --mount if you mean it", "%s: '%s' holds credentials", what,
                         path);

    search s = { policy, err };
    snprintf(s.path, sizeof s.path, "%s", path);
    r = asb_policy_add_mount(policy, &(asb_mount){ .source = real, .target = s.path }, err);
    if (r < 0 || !S_ISDIR(info.st_mode))
        return r;
    return search_folder(&s, AT_FDCWD, real);
}
