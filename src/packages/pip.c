/*
 * Makes `pip install` work on a read-only root with variables alone, so it adds nothing to a
 * start. pip falls back by itself to ~/.local, which lies in the working directory.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "packages/packages.h"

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

/* Gives "3.11" when `python` is a virtual environment or its interpreter. */
static bool read_venv_version(const char *python, char ret_version[static 16])
{
    const char *slash = strrchr(python, '/');
    char path[PATH_MAX];
    char text[4096] = "\n";

    if (asb_path_format(path, "%s/pyvenv.cfg", python) < 0)
        return false;
    if (access(path, F_OK) < 0 &&
        (!slash || asb_path_format(path, "%.*s/../pyvenv.cfg", (int)(slash - python), python) < 0))
        return false;
    if (asb_read_text(AT_FDCWD, path, text + 1, sizeof text - 1) < 0)
        return false;

    const char *line = strstr(text, "\nversion"); /* or version_info */
    char minor[4];
    if (!line || sscanf(line, "%*[^=]= 3.%3[0-9]", minor) != 1)
        return false;
    snprintf(ret_version, 16, "3.%s", minor);
    return true;
}

/* A virtual environment ignores ~/.local, so there both pip and Python have to be told. */
static void configure_for_venv(asb_policy *policy)
{
    char version[16];
    char prefix[PATH_MAX];
    char site[PATH_MAX];

    if (asb_strv_get_env(&policy->env, "PIP_PREFIX") ||
        !read_venv_version(policy->python, version) ||
        asb_path_format(prefix, "%s/.local", policy->workdir) < 0 ||
        asb_path_format(site, "%s/lib/python%s/site-packages", prefix, version) < 0)
        return;
    set_default(policy, "PIP_PREFIX", prefix);
    set_default(policy, "PIP_IGNORE_INSTALLED", "1"); /* it cannot uninstall from the original */
    asb_packages_extend_path(policy, site);
}

void asb_packages_configure_pip(asb_policy *policy)
{
    if (policy->level != ASB_LEVEL_HARDENED)
        return;
    /* The system's packages are read-only, so there is nothing for PEP 668 to protect. */
    set_default(policy, "PIP_BREAK_SYSTEM_PACKAGES", "1");
    set_default(policy, "PIP_DISABLE_PIP_VERSION_CHECK", "1");
    set_default(policy, "PIP_NO_CACHE_DIR", "1"); /* it would count against the workspace */
    if (policy->python && !asb_streq(policy->backend, "landlock"))
        configure_for_venv(policy);
}
