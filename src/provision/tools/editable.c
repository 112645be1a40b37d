/*
 * Finding the source that an interpreter's editable installs point to. It is read from their files,
 * and nothing is run. Of each project only the modules are shared, not its .git or its .env.
 */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/root.h"
#include "core/policy/reach.h"
#include "provision/packages/packages.h"
#include "provision/tools/share.h"
#include "provision/tools/tools.h"

typedef struct {
    asb_policy *policy;
    asb_error *err;
    const char *folder; /* that is being listed */
    bool in_reach;      /* a program under this policy could have written these files */
} scan;

static int each_in(const scan *outer, const char *folder, asb_visit_fn *visit)
{
    ASB_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    scan s = *outer;
    s.folder = folder;
    return asb_each_entry(fd, visit, &s);
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_PERIOD) == 0;
}

/* A path in a .pth file can name anything, so it counts only in or just beneath a project. */
static bool is_in_project(const char *path)
{
    static const char *const marks[] = { "pyproject.toml", "setup.py", "setup.cfg" };
    char folder[PATH_MAX], mark[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (int steps = 0; steps < 4 && *folder && !asb_share_holds_home(folder); steps++) {
        for (size_t i = 0; i < ASB_COUNT(marks); i++)
            if (asb_path_format(mark, "%s/%s", folder, marks[i]) == 0 && access(mark, F_OK) == 0)
                return true;
        *strrchr(folder, '/') = '\0';
    }
    return false;
}

static bool is_module_file(const char *name)
{
    return matches("*.py", name) || matches("*.so", name);
}

static int finds_module(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const unsigned *levels = userdata;
    if (type == DT_REG)
        return is_module_file(name);
    if (type != DT_DIR || *levels == 0 || strpbrk(name, ".-"))
        return 0;
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || faccessat(fd, "pyvenv.cfg", F_OK, 0) == 0)
        return 0;
    return asb_each_entry(fd, finds_module, &(unsigned){ *levels - 1 }) > 0;
}

/* A namespace package has no __init__.py, and its first module may lie a few folders down. */
static int share_if_importable(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const scan *s = userdata;
    const bool is_metadata = type == DT_DIR && matches("*.egg-info", name);
    if (!is_metadata && !finds_module(&(unsigned){ 3 }, dir_fd, name, type))
        return 0;
    char path[PATH_MAX];
    if (asb_path_format(path, "%s/%s", s->folder, name) < 0)
        return 0;
    return asb_share(s->policy, "--python", path, s->err);
}

/* Where a --mount shows this path of the host's, if one does. */
static bool find_inside(const asb_policy *policy, const char *path, char ret_path[PATH_MAX])
{
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        const char *rest = mount->volume ? NULL : asb_path_within(path, mount->source);
        if (rest)
            return asb_path_format(ret_path, "%s%s%s", mount->target, *rest ? "/" : "", rest) == 0;
    }
    return false;
}

/* The program edits the mounted project, so that is the copy which it must import. */
static bool import_from_mount(asb_policy *policy, const char *folder)
{
    char inside[PATH_MAX];
    if (!find_inside(policy, folder, inside))
        return false;
    const char *before = asb_strv_get_env(&policy->env, "PYTHONPATH");
    if (!asb_streq(inside, folder) && !(before && strstr(before, inside)))
        asb_packages_extend_path(policy, inside);
    return true;
}

/* `named` is a folder of sys.path or, with `is_module`, one package or module. */
static int add_source(const scan *s, const char *named, bool is_module)
{
    char path[PATH_MAX], folder[PATH_MAX];
    if (*named != '/' || !realpath(named, path) || !is_in_project(path))
        return 0;
    snprintf(folder, sizeof folder, "%s", path);
    if (is_module)
        *strrchr(folder, '/') = '\0';
    if (import_from_mount(s->policy, folder) || s->in_reach)
        return 0;
    if (strstr(named, "/../") || asb_policy_reaches(s->policy, named))
        return 0;
    if (is_module)
        return asb_share(s->policy, "--python", named, s->err);
    return each_in(s, named, share_if_importable);
}

static int read_path_file(const scan *s, char *text)
{
    for (char *line; (line = strsep(&text, "\r\n"));) {
        for (size_t length = strlen(line); length > 1 && strchr("/ ", line[length - 1]);)
            line[--length] = '\0';
        int r = add_source(s, line, false);
        if (r < 0)
            return r;
    }
    return 0;
}

/* setuptools writes MAPPING = {'name': '/path'}, and the `editables` package F.map_module(...). */
static int read_finder(const scan *s, char *text)
{
    for (char *start; (start = strstr(text, "'/"));) {
        char *end = strchr(++start, '\'');
        if (!end)
            break;
        *end = '\0';
        text = end + 1;
        char *initial = strstr(start, "/__init__.py");
        if (initial)
            *initial = '\0';
        char path[PATH_MAX];
        if (asb_path_format(path, "%s%s", start, access(start, F_OK) == 0 ? "" : ".py") < 0)
            continue;
        int r = add_source(s, path, true);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_if_editable(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const bool is_finder =
        matches("__editable__*_finder.py", name) || matches("_editable_impl_*.py", name);
    if (type != DT_REG || (!is_finder && !matches("*.pth", name)))
        return 0;
    ASB_AUTO_BUF asb_buf text = { 0 };
    if (asb_read_file(dir_fd, name, ASB_MIB, &text) < 0 || text.size == 0)
        return 0;
    return is_finder ? read_finder(userdata, text.data) : read_path_file(userdata, text.data);
}

static int scan_if_version(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd;
    scan s = *(scan *)userdata;
    char packages[PATH_MAX];
    if (type != DT_DIR || !matches("p*y*3*", name))
        return 0;
    if (asb_path_format(packages, "%s/%s/site-packages", s.folder, name) < 0)
        return 0;
    s.in_reach = asb_policy_reaches(s.policy, packages);
    return each_in(&s, packages, read_if_editable);
}

int asb_editables_attach(asb_policy *policy, const asb_backend *backend, asb_error *err)
{
    if (!policy->python || asb_backend_has(backend, ASB_BACKEND_NO_WALLS) ||
        !asb_backend_has(backend, ASB_BACKEND_TAKES_PYTHON))
        return 0;
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    int r = asb_python_locate(policy->python, &python, err);
    if (r < 0)
        return r;
    /* The interpreter is PREFIX/bin/python. */
    char prefix[PATH_MAX], libraries[PATH_MAX];
    snprintf(prefix, sizeof prefix, "%s", python.executable);
    *strrchr(prefix, '/') = '\0';
    if (asb_path_format(libraries, "%s/../lib", prefix) < 0)
        return 0;
    r = each_in(&(scan){ policy, err }, libraries, scan_if_version);
    if (r < 0)
        return r;
    return policy->env.failed ? asb_no_memory(err) : 0;
}
