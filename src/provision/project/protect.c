/* The mounts of a shared project. */
#include <stdio.h>

#include "base/path.h"
#include "provision/project/project.h"

enum { READONLY_MAX = 400 };

/* A mount that the user has put at that place stays, which is how one name is let through. */
static int add_mount(const asb_project *project, asb_policy *policy, const char *target,
                     const char *path, size_t length, bool writable, asb_error *err)
{
    char source[PATH_MAX], inside[PATH_MAX];
    const char *slash = length > 0 ? "/" : "";

    if (asb_path_format(source, "%s%s%.*s", project->path, slash, (int)length, path) < 0 ||
        asb_path_format(inside, "%s%s%.*s", target, slash, (int)length, path) < 0)
        return asb_fail_errno(err, -ENAMETOOLONG, "cannot protect '%.300s'", path);
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_streq(policy->mounts[i].target, inside))
            return 0;
    return asb_policy_add_mount(policy, &(asb_mount){ source, inside, .writable = writable }, err);
}

static bool is_beneath_another(const asb_strv *paths, size_t index)
{
    for (size_t i = 0; i < paths->count; i++)
        if (i != index && asb_path_within(paths->items[index], paths->items[i]))
            return true;
    return false;
}

/* A mount moves with its folder, but a mount point cannot be renamed. So each folder is one too. */
static int add_readonly(const asb_project *project, asb_policy *policy, const char *target,
                        const char *path, asb_error *err)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        int r = add_mount(project, policy, target, path, (size_t)(slash - path), true, err);
        if (r < 0)
            return r;
    }
    return add_mount(project, policy, target, path, strlen(path), false, err);
}

int asb_project_share(asb_project *project, asb_policy *policy, const char *source,
                      const char *target, asb_error *err)
{
    const asb_strv *readonly = &project->readonly;

    snprintf(project->path, sizeof project->path, "%s", source);
    int r = asb_project_survey(project, err);
    if (r < 0)
        return r;
    if (readonly->count > READONLY_MAX)
        return asb_usage(err, "start in one project's own folder, or use --review",
                         "'%s' has %zu hooks and settings to protect, and the most is %d", source,
                         readonly->count, READONLY_MAX);
    r = add_mount(project, policy, target, "", 0, true, err);
    for (size_t i = 0; i < readonly->count && r == 0; i++)
        if (!is_beneath_another(readonly, i))
            r = add_readonly(project, policy, target, readonly->items[i], err);
    return r;
}
