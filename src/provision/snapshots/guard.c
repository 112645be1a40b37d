/*
 * In a repository, what is known to be data passes and all else is left out: git also takes orders
 * from `commondir`, `config.worktree`, a rebase's list of steps and more. Elsewhere it is a list of
 * names, matched in any case, since the host's file system may fold them.
 */
#include "provision/snapshots/guard.h"

#include <fcntl.h>
#include <strings.h>

#include "provision/snapshots/history.h"

#define GIT_RUNS "git on the host would run it, or take settings from it"
#define OTHER_REPOSITORY "it makes, replaces or removes a repository, whose settings git would obey"
#define CUTS_HISTORY "it makes the repository shallow, so git would drop the older commits"
#define TOOL_RUNS "a shell, an editor or an agent on the host would run it"

/* clang-format off */
static const char *const run_by_tools[] = {
    ".envrc", ".direnv", ".mise.toml", "mise.toml", ".bashrc", ".bash_profile", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".ssh", ".gitconfig", ".hg", ".husky", ".githooks",
    ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", ".vscode", ".idea", ".zed",
    ".devcontainer", ".dir-locals.el", ".exrc", ".nvim.lua", ".claude", ".codex", ".cursor",
    ".gemini", ".mcp.json", NULL,
};
static const char *const git_data[] = {
    "refs", "logs", "reftable", "index", "packed-refs", "shallow", "HEAD", "ORIG_HEAD",
    "FETCH_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "AUTO_MERGE", "SQUASH_MSG",
    "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "COMMIT_EDITMSG", NULL,
};
static const char *const git_stores[] = { "objects", "lfs", NULL };
static const char *const git_essentials[] = { "HEAD", "objects", "refs", NULL };
static const char *const git_info_data[] = { "exclude", "refs", "packs", NULL };
static const char *const git_pointers[] = {
    "alternates", "http-alternates", "config", "commondir", NULL,
};
/* clang-format on */

static bool is_among(const char *const *names, const char *name)
{
    for (; *names; names++)
        if (strcasecmp(*names, name) == 0)
            return true;
    return false;
}

static bool has(const asb_tree_entry *folder, const char *name)
{
    struct stat info;
    return fstatat(folder->fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_repository(const asb_tree_entry *host)
{
    return S_ISDIR(host->info.st_mode) && has(host, "HEAD") &&
           (has(host, "objects") || has(host, "commondir"));
}

asb_guard asb_guard_at_top(const asb_tree_entry *host)
{
    return (asb_guard){ .place = is_repository(host) ? ASB_IN_GIT_TOP : ASB_IN_PROJECT };
}

static asb_guard step_in_project(const char *name, const asb_tree_entry *inside)
{
    /*
     * Any folder with a HEAD, `objects` and `refs` is a repository to a git that starts there. What
     * the host has under that name is no excuse: an earlier `apply` may have put it there.
     */
    const bool is_head =
        asb_streq(name, "HEAD") && inside->fd >= 0 && !S_ISDIR(inside->info.st_mode);
    if (strcasecmp(name, ".git") == 0 || is_head)
        return (asb_guard){ .reason = OTHER_REPOSITORY };
    if (is_among(run_by_tools, name))
        return (asb_guard){ .reason = TOOL_RUNS };
    return (asb_guard){ 0 };
}

/* Without it the history is lost, and the next `apply` would take the rest for plain files. */
static bool loses_essential(const char *name, const asb_tree_entry *host,
                            const asb_tree_entry *inside)
{
    const mode_t different = host->info.st_mode ^ inside->info.st_mode;
    return is_among(git_essentials, name) && host->fd >= 0 && (different & S_IFMT);
}

/* Git works without these, and `git gc` would believe one that calls a commit unreachable. */
static bool is_cache(const char *name)
{
    return strcasestr(name, "commit-graph") || strcasestr(name, "multi-pack-index") ||
           strcasestr(name, ".bitmap");
}

/*
 * An object is named by its content, so it is only ever added. What `git gc` removes inside stays
 * on the host, as a second copy, until the host's own `git gc`.
 */
static asb_guard step_in_objects(const asb_tree_entry *host, const asb_tree_entry *inside)
{
    const bool both_folders = S_ISDIR(host->info.st_mode) && S_ISDIR(inside->info.st_mode);
    return (asb_guard){ .place = ASB_IN_GIT_OBJECTS, .kept = host->fd >= 0 && !both_folders };
}

/* The record of what `apply` replaced, and the folder that holds it. */
static bool loses_history(asb_guard folder, const char *name, const asb_tree_entry *host,
                          const asb_tree_entry *inside)
{
    if (folder.place == ASB_IN_GIT_TOP && strcasecmp(name, "logs") == 0)
        return S_ISDIR(host->info.st_mode) && !S_ISDIR(inside->info.st_mode);
    return strcasecmp(name, ASB_HISTORY_REF) == 0;
}

static asb_guard step_in_git(asb_guard folder, const char *name, const asb_tree_entry *host,
                             const asb_tree_entry *inside)
{
    const asb_guard refused = { GIT_RUNS, folder.place }, data = { .place = ASB_IN_GIT_DATA };

    /* Git on the host would later write through a link. */
    if (S_ISLNK(inside->info.st_mode))
        return refused;
    if (loses_history(folder, name, host, inside))
        return (asb_guard){ .kept = true };
    switch (folder.place) {
    case ASB_IN_GIT_TOP:
        if (loses_essential(name, host, inside))
            return (asb_guard){ OTHER_REPOSITORY, folder.place };
        if (strcasecmp(name, "shallow") == 0 && host->fd < 0)
            return (asb_guard){ CUTS_HISTORY, folder.place };
        if (is_among(git_stores, name))
            return step_in_objects(host, inside);
        if (asb_streq(name, "info"))
            return (asb_guard){ .place = ASB_IN_GIT_INFO };
        if (asb_streq(name, "modules"))
            return (asb_guard){ .place = ASB_IN_GIT_MODULES };
        return is_among(git_data, name) ? data : refused;
    case ASB_IN_GIT_INFO:
        return is_among(git_info_data, name) ? data : refused;
    case ASB_IN_GIT_MODULES:
        return S_ISDIR(host->info.st_mode) ? folder : refused;
    default:
        if (is_among(git_pointers, name) && !S_ISDIR(inside->info.st_mode))
            return refused;
        if (folder.place != ASB_IN_GIT_OBJECTS)
            return data;
        return is_cache(name) ? (asb_guard){ .kept = true } : step_in_objects(host, inside);
    }
}

asb_guard asb_guard_step(asb_guard folder, const char *name, const asb_tree_entry *host,
                         const asb_tree_entry *inside, bool merged)
{
    if (folder.reason)
        return folder;
    const asb_guard next = folder.place == ASB_IN_PROJECT ? step_in_project(name, inside)
                                                          : step_in_git(folder, name, host, inside);
    if (!is_repository(host) || (next.reason && strcasecmp(name, ".git") != 0))
        return next;
    if (!merged)
        return (asb_guard){ OTHER_REPOSITORY, ASB_IN_GIT_TOP };
    return (asb_guard){ .place = ASB_IN_GIT_TOP };
}
