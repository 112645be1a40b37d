/*
 * Makes `pip install` work on a read-only root with variables alone, so it adds nothing to a
 * start. pip falls back by itself to ~/.local, which lies in the working directory.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/packages/packages.h"

static void set_default(asb_policy *policy, const char *name, const char *value)
{
    if (!asb_strv_get_env(&policy->env, name))
        asb_strv_set_env(&policy->env, name, value);
}

void asb_packages_extend_path(asb_policy *policy, const char *folder)
{
    const char *before = asb_strv_get_env(&policy->env, "PYTHONPATH");
    ASB_AUTO_BUF asb_buf path = { 0 };

    if (before && *before)
        asb_buf_printf(&path, "%s:", before);
    asb_buf_add_str(&path, folder);
    asb_strv_set_env(&policy->env, "PYTHONPATH", asb_buf_str(&path));
    policy->env.failed |= path.failed;
}

static bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return asb_path_format(path, "%s/%s", folder, name) == 0 && access(path, F_OK) == 0;
}

/* `python` may name a virtual environment, or the interpreter in its bin folder. */
static bool find_venv(const char *python, char ret_path[PATH_MAX])
{
    if (asb_path_format(ret_path, "%s", python) < 0)
        return false;
    for (int steps_up = 0; !has_file(ret_path, "pyvenv.cfg"); steps_up++) {
        char *slash = strrchr(ret_path, '/');
        if (!slash || steps_up == 2)
            return false;
        *slash = '\0';
    }
    return true;
}

/* The 11 of "version = 3.11.2", a key that some tools call version_info. */
static bool read_minor_version(const char *venv, char ret_minor[static 4])
{
    char path[PATH_MAX];
    char text[4096] = "\n";

    if (asb_path_format(path, "%s/pyvenv.cfg", venv) < 0 ||
        asb_read_text(AT_FDCWD, path, text + 1, sizeof text - 1) < 0)
        return false;
    const char *line = strstr(text, "\nversion");
    return line && sscanf(line, "%*[^=]= 3.%3[0-9]", ret_minor) == 1;
}

/* A virtual environment ignores ~/.local, so there both pip and Python have to be told. */
static void configure_for_venv(asb_policy *policy)
{
    char venv[PATH_MAX];
    char minor[4];
    char prefix[PATH_MAX];
    char site[PATH_MAX];

    if (asb_strv_get_env(&policy->env, "PIP_PREFIX") || !find_venv(policy->python, venv) ||
        !read_minor_version(venv, minor) ||
        asb_path_format(prefix, "%s/.local", policy->workdir) < 0 ||
        asb_path_format(site, "%s/lib/python3.%s/site-packages", prefix, minor) < 0)
        return;
    set_default(policy, "PIP_PREFIX", prefix);
    set_default(policy, "PIP_IGNORE_INSTALLED", "1"); /* it cannot uninstall from the original */
    if (!has_file(venv, "bin/pip"))
        set_default(policy, "PIP_PYTHON", venv); /* `pip` is then the system's */
    asb_packages_extend_path(policy, site);
}

void asb_packages_configure_pip(asb_policy *policy, const asb_backend *backend)
{
    if (policy->level != ASB_LEVEL_HARDENED)
        return;
    /* The system's packages are read-only, so there is nothing for PEP 668 to protect. */
    set_default(policy, "PIP_BREAK_SYSTEM_PACKAGES", "1");
    set_default(policy, "PIP_DISABLE_PIP_VERSION_CHECK", "1");
    set_default(policy, "PIP_NO_CACHE_DIR", "1"); /* it would count against the workspace */
    /* Without a root of its own, the working directory is not where the policy says. */
    if (policy->python && !asb_backend_has(backend, ASB_BACKEND_HOST_PATHS))
        configure_for_venv(policy);
}
