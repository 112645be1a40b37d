/* The caller's private folder for things that are built once. */
#include "base/cache.h"

#include <sys/stat.h>

#include "base/path.h"

int asb_cache_dir(const char *name, char ret_path[PATH_MAX], asb_error *err)
{
    const char *const remedy = "set XDG_CACHE_HOME to a folder of your own";
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    int r;
    if (cache && *cache == '/')
        r = asb_path_format(ret_path, "%s/agent-sandbox/%s", cache, name);
    else if (home && *home == '/')
        r = asb_path_format(ret_path, "%s/.cache/agent-sandbox/%s", home, name);
    else
        return asb_fail(err, -ENOENT, remedy, "there is no home folder to keep a cache in");
    struct stat info;
    if (r == 0)
        r = asb_mkdir_all(ret_path, 0700);
    if (r == 0)
        r = asb_checked(stat(ret_path, &info));
    if (r < 0)
        return asb_fail(err, r, remedy, "cannot create the cache '%s': %s", ret_path, strerror(-r));
    if (info.st_uid != geteuid() || (info.st_mode & (S_IWGRP | S_IWOTH)))
        return asb_fail(err, -EPERM, remedy, "another user can write to the cache '%s'", ret_path);
    return 0;
}
