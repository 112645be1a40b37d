/* Writing a report file without losing an earlier one. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "front/cli/cli.h"

int asb_cli_check_out(const char *path, bool force, asb_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    /* Writing through a dangling link would create a file wherever its maker chose. */
    if ((exists ? S_ISREG(info.st_mode) : lstat(path, &info) == 0) && !force)
        return asb_usage(err, "pass --force to replace it, or name another file",
                         "'%s' already exists", path);

    char folder[PATH_MAX];
    int r = *path ? asb_path_format(folder, "%s", path) : -ENOENT;
    if (r == 0 && exists && S_ISDIR(info.st_mode))
        r = -EISDIR;
    if (r == 0)
        r = asb_checked(access(exists && !S_ISREG(info.st_mode) ? path : dirname(folder), W_OK));
    return r < 0 ? asb_usage_errno(err, r, "cannot write '%s'", path) : 0;
}

static int write_file(const char *path, int flags, const void *data, size_t size)
{
    ASB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    return fd < 0 ? asb_errno() : asb_write_all(fd, data, size);
}

static int replace_file(const char *path, const void *data, size_t size)
{
    char draft[PATH_MAX];
    int r = asb_path_format(draft, "%s.%d.part", path, (int)getpid());
    if (r < 0)
        return r;
    r = write_file(draft, O_EXCL, data, size);
    if (r == 0)
        r = asb_checked(rename(draft, path));
    if (r < 0 && r != -EEXIST)
        unlink(draft);
    return r;
}

int asb_cli_write_out(const char *path, const void *data, size_t size, asb_error *err)
{
    /* A device, a pipe or a link such as /dev/stdout is written to, not replaced. */
    struct stat info;
    bool special = lstat(path, &info) == 0 && !S_ISREG(info.st_mode);
    int r = special ? write_file(path, O_TRUNC, data, size) : replace_file(path, data, size);
    return r < 0 ? asb_fail_errno(err, r, "cannot write '%s'", path) : 0;
}
