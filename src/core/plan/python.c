/* Finding the files that a venv, conda or pyenv interpreter needs, and no others. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/root.h"

void asb_python_free(asb_python *python)
{
    free(python->executable);
    asb_strv_free(&python->paths);
    *python = (asb_python){ 0 };
}

static bool exists(const char *folder, const char *name, char path[PATH_MAX])
{
    return asb_path_format(path, "%s/%s", folder, name) == 0 && access(path, F_OK) == 0;
}

static void drop_last_step(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static bool starts_with(const char *path, const char *magic)
{
    char start[8];
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0 &&
           asb_read_text(AT_FDCWD, path, start, sizeof start) > 0 && asb_skip_prefix(start, magic);
}

/* By the path as the operator or their PATH gave it, which no link in a project can change. */
static bool is_shim(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    drop_last_step(folder);
    return *folder == '/' && asb_streq(strrchr(folder, '/'), "/shims");
}

/*
 * A version manager's shim is a script that picks an interpreter, so we ask it which. That runs it
 * unconfined. No other script gets that, as a sandbox may have written it; and this one is asked
 * from /, as a version file in the working directory can name a program to run.
 */
static int see_through_shim(char path[PATH_MAX], asb_error *err)
{
    if (!starts_with(path, "#!"))
        return 0;
    if (!is_shim(path))
        return asb_usage(err, "pass the interpreter itself",
                         "--python: '%s' is a script, which is not run outside a sandbox", path);
    ASB_AUTO_BUF asb_buf out = { 0 };
    const char *const argv[] = {
        "/bin/sh",
        "-c",
        "cd / && exec \"$0\" -I -c \"$1\"",
        path,
        "import sys; print(sys.executable, end='')",
        NULL,
    };
    if (asb_command_run(&(asb_command){ .argv = argv, .out = &out }) != 0 ||
        *asb_buf_str(&out) != '/')
        return asb_usage(err, "pass the interpreter itself",
                         "--python: the script '%s' does not run Python", path);
    return asb_path_format(path, "%s", out.data);
}

static bool has_standard_library(const char *prefix)
{
    ASB_AUTO_BUF asb_buf pattern = { 0 };
    for (; *prefix; prefix++)
        asb_buf_printf(&pattern, strchr("*?[\\", *prefix) ? "\\%c" : "%c", *prefix);
    asb_buf_add_str(&pattern, "/lib*/p*y*3*/os.py");
    glob_t found = { 0 };
    bool has = !pattern.failed && glob(pattern.data, 0, NULL, &found) == 0;
    globfree(&found);
    return has;
}

static void add_path(asb_python *python, const char *path)
{
    if (!asb_strv_contains(&python->paths, path))
        asb_strv_add(&python->paths, path);
}

/* A prefix can be a project's folder or a home, so of most only the usual parts are taken. */
static void add_prefix(asb_python *python, const char *prefix)
{
    static const char *const parts[] = { "bin", "lib", "lib64", "include", "pyvenv.cfg" };
    char path[PATH_MAX];
    bool venv = exists(prefix, "pyvenv.cfg", path);
    if (exists(prefix, "conda-meta", path)) {
        add_path(python, prefix);
        return;
    }
    for (size_t i = 0; i < ASB_COUNT(parts) && (venv || has_standard_library(prefix)); i++)
        if (exists(prefix, parts[i], path))
            add_path(python, path);
    if (venv && exists(prefix, "share", path))
        add_path(python, path);
}

static bool is_system(const char *path)
{
    return asb_path_within(path, "/usr") || asb_path_within(path, "/bin") ||
           asb_path_within(path, "/etc/alternatives");
}

int asb_canonical_folder(char path[PATH_MAX])
{
    char folder[PATH_MAX], real[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s/", (int)(slash - path), path);
    if (!realpath(folder, real))
        return asb_errno();
    snprintf(folder, sizeof folder, "%s", slash + 1);
    return asb_path_format(path, "%s/%s", asb_streq(real, "/") ? "" : real, folder);
}

/* Each link on the way to the real interpreter must resolve inside, as it is written. */
static int add_chain(asb_python *python, char path[PATH_MAX])
{
    for (int hops = 0; hops < 16; hops++) {
        char prefix[PATH_MAX], target[PATH_MAX];
        snprintf(prefix, sizeof prefix, "%s", path);
        drop_last_step(prefix);
        drop_last_step(prefix);
        if (!is_system(path)) {
            add_prefix(python, prefix);
            add_path(python, path); /* passed over later if the prefix covers it */
        }
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return 0;
        target[length] = '\0';
        snprintf(prefix, sizeof prefix, "%s", path);
        drop_last_step(prefix);
        int r;
        if (*target == '/')
            r = asb_path_format(path, "%s", target);
        else
            r = asb_path_format(path, "%s/%s", prefix, target);
        if (r == 0 && strstr(path, "/../"))
            r = asb_canonical_folder(path);
        if (r < 0)
            return r;
    }
    return -ELOOP;
}

static bool find_interpreter(const char *given, char ret_path[PATH_MAX])
{
    struct stat info;
    if (strchr(given, '/') && stat(given, &info) == 0 && S_ISDIR(info.st_mode))
        return exists(given, "bin/python3", ret_path);
    return asb_find_program(given, NULL, ret_path) >= 0;
}

int asb_python_locate(const char *given, asb_python *ret, asb_error *err)
{
    char path[PATH_MAX];
    if (!find_interpreter(given, path))
        return asb_usage(err, "name an interpreter, such as .venv/bin/python",
                         "--python: there is no interpreter at '%s'", given);
    int r = see_through_shim(path, err);
    if (r < 0)
        return r;
    /* Where its links end is mounted, and a sandbox may have made them. */
    if (!starts_with(path, "\177ELF"))
        return asb_usage(err, "name an interpreter, such as .venv/bin/python",
                         "--python: '%s' does not lead to a program", given);
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    r = asb_canonical_folder(path);
    if (r == 0) {
        python.executable = strdup(path);
        r = add_chain(&python, path);
    }
    if (r < 0)
        return asb_usage_errno(err, r, "--python: cannot follow '%s'", given);
    if (!python.executable || python.paths.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(python, (asb_python){ 0 });
    return 0;
}
