/* Finding each toolchain that --tool names, as the caller's own shell would. */
#include "provision/tools/tools.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "core/policy/reach.h"
#include "provision/tools/share.h"

/* What one --tool needs. It is not installed if `programs` stays empty. */
typedef struct {
    asb_strv shared;   /* files and folders */
    asb_strv programs; /* folders for PATH */
    asb_strv env;
} toolchain;

static void toolchain_free(toolchain *tool)
{
    asb_strv_free(&tool->shared);
    asb_strv_free(&tool->programs);
    asb_strv_free(&tool->env);
}

static bool exists(const char *folder, const char *name, char ret_path[PATH_MAX])
{
    return asb_path_format(ret_path, "%s/%s", folder, name) == 0 && access(ret_path, F_OK) == 0;
}

static void add_if_there(asb_strv *list, const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (exists(folder, name, path))
        asb_strv_add(list, path);
}

/* Makes the steps plain, and leaves the last, which a link to a program needs for its name. */
static bool tidy(const char *path, char ret_path[PATH_MAX])
{
    if (*path != '/' || asb_path_format(ret_path, "%s", path) < 0)
        return false;
    for (size_t length = strlen(ret_path); length > 1 && ret_path[length - 1] == '/';)
        ret_path[--length] = '\0';
    const char *last = strrchr(ret_path, '/');
    if (strstr(path, "/../") || strstr(path, "/./") || strstr(path, "//") ||
        asb_streq(last, "/.") || asb_streq(last, "/.."))
        return realpath(path, ret_path) != NULL;
    return access(ret_path, F_OK) == 0;
}

/* The folder that `variable` names, or else the first of `places` that the home has. */
static bool find_root(const char *variable, const char *const *places, char ret_path[PATH_MAX])
{
    const char *named = getenv(variable), *home = getenv("HOME");
    if (named && *named)
        return tidy(named, ret_path);
    char path[PATH_MAX];
    for (; home && *places; places++)
        if (exists(home, *places, path))
            return tidy(path, ret_path);
    return false;
}

#define FIND_ROOT(variable, ret_path, ...)                                                         \
    find_root(variable, (const char *const[]){ __VA_ARGS__, NULL }, ret_path)

static void drop_last_step(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

/* Of the names in `folder` that start with `start` and go on with no digit, the highest version. */
static bool find_newest(const char *folder, const char *start, char ret_path[PATH_MAX])
{
    char pattern[PATH_MAX];
    if (asb_path_format(pattern, "%s/%s*", folder, start) < 0)
        return false;
    glob_t found = { 0 };
    const char *best = NULL;
    const size_t length = strlen(pattern) - 1;
    const bool ends_in_digit = pattern[length - 1] >= '0' && pattern[length - 1] <= '9';
    const bool any = glob(pattern, GLOB_ONLYDIR, NULL, &found) == 0;
    for (size_t i = 0; any && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (strncmp(path, pattern, length) != 0)
            continue;
        if (ends_in_digit && path[length] != '.' && path[length] != '\0')
            continue;
        if (!best || strverscmp(path, best) > 0)
            best = path;
    }
    const bool has = best && asb_path_format(ret_path, "%s", best) == 0;
    globfree(&found);
    return has;
}

/* Of cargo's home only the programs: the rest is credentials and other people's source. */
static void find_rustup(toolchain *tool)
{
    char root[PATH_MAX];
    if (FIND_ROOT("CARGO_HOME", root, ".cargo")) {
        add_if_there(&tool->shared, root, "bin");
        add_if_there(&tool->programs, root, "bin");
    }
    if (FIND_ROOT("RUSTUP_HOME", root, ".rustup")) {
        asb_strv_add(&tool->shared, root);
        asb_strv_set_env(&tool->env, "RUSTUP_HOME", root);
    }
}

/* The version in use, or else that of the alias `default`, which may name another alias. */
static bool find_node(const char *root, char ret_prefix[PATH_MAX])
{
    char versions[PATH_MAX], path[PATH_MAX], name[64] = "default";
    if (!exists(root, "versions/node", versions))
        return false;
    if (asb_find_program("node", NULL, ret_prefix) == 0 && asb_path_within(ret_prefix, versions)) {
        drop_last_step(ret_prefix);
        drop_last_step(ret_prefix);
        return true;
    }
    for (int hops = 0; hops < 4 && asb_path_format(path, "%s/alias/%s", root, name) == 0; hops++) {
        char text[sizeof name];
        if (asb_read_text(AT_FDCWD, path, text, sizeof text) <= 0)
            break;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(text, " \r\n"), text);
    }
    snprintf(path, sizeof path, "v%s", name + (*name == 'v'));
    return find_newest(versions, path, ret_prefix) || find_newest(versions, "v", ret_prefix);
}

static void find_nvm(toolchain *tool)
{
    char root[PATH_MAX], prefix[PATH_MAX];
    if (!FIND_ROOT("NVM_DIR", root, ".nvm", ".config/nvm") || !find_node(root, prefix))
        return;
    asb_strv_add(&tool->shared, root);
    add_if_there(&tool->programs, prefix, "bin");
    asb_strv_set_env(&tool->env, "NVM_DIR", root);
}

/* The shims run inside, so a project's .python-version holds. */
static void find_pyenv(toolchain *tool)
{
    char root[PATH_MAX];
    if (!FIND_ROOT("PYENV_ROOT", root, ".pyenv"))
        return;
    asb_strv_add(&tool->shared, root);
    add_if_there(&tool->programs, root, "shims");
    add_if_there(&tool->programs, root, "bin");
    asb_strv_set_env(&tool->env, "PYENV_ROOT", root);
    if (getenv("PYENV_VERSION"))
        asb_strv_set_env(&tool->env, "PYENV_VERSION", getenv("PYENV_VERSION"));
}

static bool find_conda_base(char ret_path[PATH_MAX])
{
    if (getenv("CONDA_EXE") && tidy(getenv("CONDA_EXE"), ret_path)) {
        drop_last_step(ret_path);
        drop_last_step(ret_path);
        char marker[PATH_MAX];
        if (exists(ret_path, "conda-meta", marker))
            return true;
    }
    return FIND_ROOT("MAMBA_ROOT_PREFIX", ret_path, "miniforge3", "miniconda3", "anaconda3",
                     "mambaforge", "micromamba", ".local/share/mamba");
}

/* The active environment comes first on PATH, as after `conda activate`. */
static void find_conda(toolchain *tool)
{
    char base[PATH_MAX], active[PATH_MAX];
    const bool has_base = find_conda_base(base);
    if (has_base)
        asb_strv_add(&tool->shared, base);
    if (getenv("CONDA_PREFIX") && tidy(getenv("CONDA_PREFIX"), active)) {
        asb_strv_add(&tool->shared, active);
        add_if_there(&tool->programs, active, "bin");
        asb_strv_set_env(&tool->env, "CONDA_PREFIX", active);
    }
    if (has_base)
        add_if_there(&tool->programs, base, "bin");
}

/* The file alone, since its folder may be ~/.local/bin and hold anything. */
static void add_program(toolchain *tool, const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    drop_last_step(folder);
    asb_strv_add(&tool->shared, path);
    asb_strv_add(&tool->programs, folder);
}

static void find_uv(toolchain *tool)
{
    static const char *const names[] = { "uv", "uvx" };
    char path[PATH_MAX], folder[PATH_MAX];
    const bool has_folder = FIND_ROOT("XDG_BIN_HOME", folder, ".local/bin");
    for (size_t i = 0; i < ASB_COUNT(names); i++)
        if (asb_find_program(names[i], NULL, path) == 0 ||
            (has_folder && exists(folder, names[i], path)))
            add_program(tool, path);

    const bool has_data = FIND_ROOT("XDG_DATA_HOME", folder, ".local/share");
    const char *named = getenv("UV_PYTHON_INSTALL_DIR");
    if (named ? tidy(named, path) : has_data && exists(folder, "uv/python", path)) {
        asb_strv_add(&tool->shared, path);
        asb_strv_set_env(&tool->env, "UV_PYTHON_INSTALL_DIR", path);
    }
}

static bool find_goroot(char ret_path[PATH_MAX])
{
    char path[PATH_MAX];
    if (getenv("GOROOT") && *getenv("GOROOT"))
        return tidy(getenv("GOROOT"), ret_path);
    if (asb_find_program("go", NULL, path) == 0 && realpath(path, ret_path)) {
        drop_last_step(ret_path);
        drop_last_step(ret_path);
        if (exists(ret_path, "src/runtime", path))
            return true;
        if (exists(ret_path, "go/src/runtime", path)) /* as conda lays it out */
            return strcat(ret_path, "/go") != NULL;
    }
    if (getenv("HOME") && exists(getenv("HOME"), "sdk", path) && find_newest(path, "go", ret_path))
        return true;
    return FIND_ROOT("GOROOT", ret_path, ".local/go", ".go") || tidy("/usr/local/go", ret_path);
}

/* With what `go install` has built, but not the module cache, which may hold private source. */
static void find_go(toolchain *tool)
{
    char root[PATH_MAX];
    if (!find_goroot(root))
        return;
    asb_strv_add(&tool->shared, root);
    add_if_there(&tool->programs, root, "bin");
    if (getenv("GOBIN") && tidy(getenv("GOBIN"), root)) {
        asb_strv_add(&tool->shared, root);
        asb_strv_add(&tool->programs, root);
    } else if (FIND_ROOT("GOPATH", root, "go")) {
        add_if_there(&tool->shared, root, "bin");
        add_if_there(&tool->programs, root, "bin");
    }
}

/*
 * An installer often leaves only a link, such as ~/.local/bin/tool -> PREFIX/bin/tool. A script
 * there needs the rest of its venv or its npm package.
 */
static bool find_prefix_behind(const char *link, char ret_prefix[PATH_MAX])
{
    char marker[PATH_MAX];
    if (!realpath(link, ret_prefix))
        return false;
    drop_last_step(ret_prefix);
    for (int steps = 0; steps < 3 && *ret_prefix && !asb_share_holds_home(ret_prefix); steps++) {
        if (exists(ret_prefix, "pyvenv.cfg", marker))
            return true;
        if (exists(ret_prefix, "package.json", marker) && strstr(ret_prefix, "/node_modules/"))
            return true;
        drop_last_step(ret_prefix);
    }
    return false;
}

static int find_by_path(const asb_policy *policy, const char *given, toolchain *tool,
                        asb_error *err)
{
    char path[PATH_MAX], other[PATH_MAX];
    struct stat info;
    if (!tidy(given, path) || stat(path, &info) < 0)
        return asb_usage_errno(err, -errno, "--tool: cannot use '%s'", given);
    int r = asb_policy_refuse_links(policy, "--tool", given, err);
    if (r < 0)
        return r;
    if (S_ISDIR(info.st_mode)) {
        asb_strv_add(&tool->shared, path);
        asb_strv_add(&tool->programs, exists(path, "bin", other) ? other : path);
        return 0;
    }
    if (!S_ISREG(info.st_mode) || access(path, X_OK) < 0)
        return asb_usage(err, "share data with --mount",
                         "--tool: '%s' is not a program or a folder", given);
    if (!find_prefix_behind(path, other)) {
        add_program(tool, path);
        return 0;
    }
    /* Node finds a script's modules by its real place, so PATH gets a folder that has it there. */
    char *packages = strstr(other, "/lib/node_modules/");
    if (packages)
        *packages = '\0';
    add_if_there(&tool->shared, other, "bin");
    add_if_there(&tool->programs, other, "bin");
    if (packages)
        *packages = '/';
    asb_strv_add(&tool->shared, other);
    return 0;
}

static const struct {
    const char *name;
    void (*find)(toolchain *tool);
    const char *places;
} known[] = {
    { "rustup", find_rustup, "$CARGO_HOME or ~/.cargo" },
    { "cargo", find_rustup, "$CARGO_HOME or ~/.cargo" },
    { "rust", find_rustup, "$CARGO_HOME or ~/.cargo" },
    { "nvm", find_nvm, "$NVM_DIR or ~/.nvm" },
    { "node", find_nvm, "$NVM_DIR or ~/.nvm" },
    { "pyenv", find_pyenv, "$PYENV_ROOT or ~/.pyenv" },
    { "conda", find_conda, "$CONDA_PREFIX, ~/miniforge3 or ~/miniconda3" },
    { "uv", find_uv, "$PATH or ~/.local/bin" },
    { "go", find_go, "$GOROOT, $PATH or ~/sdk" },
};

static int find(const asb_policy *policy, const char *name, toolchain *tool, asb_error *err)
{
    if (*name == '/')
        return find_by_path(policy, name, tool, err);
    for (size_t i = 0; i < ASB_COUNT(known); i++) {
        if (strcasecmp(known[i].name, name) != 0)
            continue;
        known[i].find(tool);
        if (tool->programs.count > 0 || tool->programs.failed)
            return 0;
        return asb_usage(err, "install it, or give its folder to --tool",
                         "--tool: there is no %s in %s", name, known[i].places);
    }
    return asb_usage(err, "use rustup, nvm, pyenv, conda, uv, go, or a path such as ./tool",
                     "--tool: unknown tool '%s'", name);
}

static int attach(asb_policy *policy, const asb_backend *backend, const toolchain *tool,
                  asb_error *err)
{
    if (tool->shared.failed || tool->programs.failed || tool->env.failed)
        return asb_no_memory(err);
    const bool has_walls = !asb_backend_has(backend, ASB_BACKEND_NO_WALLS);
    for (size_t i = 0; i < tool->shared.count && has_walls; i++) {
        int r = asb_share(policy, "--tool", tool->shared.items[i], err);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < tool->programs.count; i++) {
        const char *folder = tool->programs.items[i];
        if (strchr(folder, ':'))
            return asb_usage(err, "rename it", "--tool: PATH cannot hold '%s', for its colon",
                             folder);
        if (!asb_strv_contains(&policy->path_prefix, folder))
            asb_strv_add(&policy->path_prefix, folder);
    }
    /* The operator's own --env wins. */
    for (size_t i = 0; i < tool->env.count; i++) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(tool->env.items[i], "="),
                 tool->env.items[i]);
        if (!asb_strv_get_env(&policy->env, name))
            asb_strv_add(&policy->env, tool->env.items[i]);
    }
    if (policy->path_prefix.failed || policy->env.failed)
        return asb_no_memory(err);
    return 0;
}

int asb_tools_attach(asb_policy *policy, const asb_backend *backend, asb_error *err)
{
    const uint32_t ways = ASB_BACKEND_TAKES_MOUNTS | ASB_BACKEND_NO_WALLS;
    if (policy->tools.count > 0 && !asb_backend_has(backend, ways))
        return asb_usage(err, "build the tool into the --image",
                         "the %s back end cannot honour --tool", backend->name);
    for (size_t i = 0; i < policy->tools.count; i++) {
        ASB_AUTO(toolchain_free) toolchain tool = { 0 };
        int r = find(policy, policy->tools.items[i], &tool, err);
        if (r < 0)
            return r;
        r = attach(policy, backend, &tool, err);
        if (r < 0)
            return r;
    }
    return 0;
}
