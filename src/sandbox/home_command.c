/* Looking for a command in the caller's home, and choosing the --tool that would bring it. */
#include "sandbox/home_command.h"

#include "base/path.h"
#include "base/spawn.h"
#include "core/plan/root_system.h"

/* Where toolchains put their programs, by the start of the path beneath the home. */
static const struct {
    const char *folder, *tool;
} toolchains[] = {
    { ".cargo/", "rustup" },   { ".rustup/", "rustup" }, { ".nvm/", "nvm" },
    { ".config/nvm/", "nvm" }, { ".pyenv/", "pyenv" },   { "miniconda", "conda" },
    { "miniforge", "conda" },  { "anaconda", "conda" },  { "mambaforge", "conda" },
    { "micromamba", "conda" }, { "go/bin/", "go" },      { "sdk/go", "go" },
    { ".local/bin/uv", "uv" },
};

static const char *tool_for(const char *beneath_home)
{
    for (size_t i = 0; i < ASB_COUNT(toolchains); i++)
        if (asb_skip_prefix(beneath_home, toolchains[i].folder))
            return toolchains[i].tool;
    return NULL;
}

static bool find_in_home(const char *home, const char *name, char ret_path[PATH_MAX])
{
    if (asb_find_program(name, NULL, ret_path) == 0)
        return asb_path_within(ret_path, home) != NULL;
    /* A service's PATH lacks what a login shell adds. */
    char usual[PATH_MAX];
    if (asb_path_format(usual, "%s/.cargo/bin:%s/.local/bin:%s/go/bin", home, home, home) < 0)
        return false;
    return asb_find_program(name, usual, ret_path) == 0;
}

void asb_hint_at_home_command(asb_strv *hints, const asb_policy *policy, const char *name)
{
    const char *home = getenv("HOME");
    char path[PATH_MAX];
    if (!home || *home != '/' || !home[1] || asb_find_program(name, ASB_HOST_PATH, path) == 0)
        return;
    if (!find_in_home(home, name, path))
        return;
    const char *beneath = asb_path_within(path, home);
    if (!beneath)
        return;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_path_within(path, policy->mounts[i].target))
            return;

    const char *tool = tool_for(beneath);
    asb_strv_printf(hints,
                    "The command '%s' is only in the caller's home, which the sandbox does not "
                    "see; add --tool %s%s.",
                    name, tool ? "" : "~/", tool ? tool : beneath);
}
