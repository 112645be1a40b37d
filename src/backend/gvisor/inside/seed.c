/*
 * The first program in a gVisor sandbox whose writable folders start from layers. It copies each
 * read-only seed to its tmpfs, and then becomes the guest. It runs inside the walls, as the
 * sandbox's user, with CAP_DAC_READ_SEARCH because the seeds' files are root's.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/gvisor/stage.h"
#include "base/io.h"
#include "base/path.h"
#include "core/guest/kernel.h"
#include "core/guest/modes.h"

enum { DEPTH_MAX = 256, PERMISSIONS = 01777 };

typedef struct {
    int to_fd;
    unsigned depth;
} destination;

static int copy_entry(void *userdata, int from_fd, const char *name, unsigned char type);

static int copy_bytes(int from_fd, int to_fd)
{
    static char chunk[1 << 20];
    for (;;) {
        const ssize_t got = read(from_fd, chunk, sizeof chunk);
        if (got <= 0)
            return asb_checked(got);
        int r = asb_write_all(to_fd, chunk, (size_t)got);
        if (r < 0)
            return r;
    }
}

/* Build tools compare times, so those are kept. */
static int copy_attributes(int to_fd, const struct stat *info)
{
    if (fchmod(to_fd, info->st_mode & PERMISSIONS) < 0)
        return asb_errno();
    const struct timespec times[] = { info->st_atim, info->st_mtim };
    return asb_checked(futimens(to_fd, times));
}

static int copy_link(int from_fd, const char *name, int to_fd)
{
    static char text[PATH_MAX];
    const ssize_t length = readlinkat(from_fd, name, text, sizeof text - 1);
    if (length < 0)
        return asb_errno();
    text[length] = '\0';
    return asb_checked(symlinkat(text, to_fd, name));
}

static int copy_file(int source_fd, const char *name, const struct stat *info, int to_fd)
{
    ASB_AUTO_CLOSE int copy_fd = openat(to_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy_fd < 0)
        return asb_errno();
    int r = copy_bytes(source_fd, copy_fd);
    if (r < 0)
        return r;
    return copy_attributes(copy_fd, info);
}

static int open_folder(int dir_fd, const char *name)
{
    return asb_checked(openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int copy_folder(int source_fd, const char *name, const struct stat *info,
                       const destination *to)
{
    if (to->depth == DEPTH_MAX)
        return -ENAMETOOLONG;
    if (mkdirat(to->to_fd, name, 0700) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int copy_fd = open_folder(to->to_fd, name);
    if (copy_fd < 0)
        return copy_fd;
    int r = asb_each_entry(source_fd, copy_entry, &(destination){ copy_fd, to->depth + 1 });
    if (r < 0)
        return r;
    return copy_attributes(copy_fd, info);
}

/* What is there already is a mount, perhaps of the host's folder, or a folder that leads to one. */
static int copy_around_mounts(int from_fd, const char *name, const struct stat *existing,
                              const destination *to)
{
    struct stat parent;
    if (fstat(to->to_fd, &parent) < 0)
        return asb_errno();
    if (existing->st_dev != parent.st_dev || !S_ISDIR(existing->st_mode))
        return 0;
    ASB_AUTO_CLOSE int source_fd = open_folder(from_fd, name);
    if (source_fd == -ENOTDIR || source_fd == -ELOOP)
        return 0;
    if (source_fd < 0)
        return source_fd;
    ASB_AUTO_CLOSE int copy_fd = open_folder(to->to_fd, name);
    if (copy_fd < 0)
        return copy_fd;
    return asb_each_entry(source_fd, copy_entry, &(destination){ copy_fd, to->depth + 1 });
}

static int copy_entry(void *userdata, int from_fd, const char *name, unsigned char type)
{
    (void)type;
    const destination *to = userdata;
    struct stat info;
    if (fstatat(to->to_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return copy_around_mounts(from_fd, name, &info, to);
    if (fstatat(from_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    if (S_ISLNK(info.st_mode))
        return copy_link(from_fd, name, to->to_fd);
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return 0;
    ASB_AUTO_CLOSE int source_fd = openat(from_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (source_fd < 0)
        return asb_errno();
    if (S_ISDIR(info.st_mode))
        return copy_folder(source_fd, name, &info, to);
    return copy_file(source_fd, name, &info, to->to_fd);
}

static int copy_seed(const char *seed, const char *target)
{
    ASB_AUTO_CLOSE int from_fd = open_folder(AT_FDCWD, seed);
    if (from_fd < 0)
        return from_fd;
    ASB_AUTO_CLOSE int to_fd = open_folder(AT_FDCWD, target);
    if (to_fd < 0)
        return to_fd;
    return asb_each_entry(from_fd, copy_entry, &(destination){ to_fd, 0 });
}

/* The bounding set first, since dropping from it takes CAP_SETPCAP. */
static int drop_capabilities(void)
{
    int r = kernel_drop_bounding_set();
    if (r < 0)
        return r;
    return kernel_keep_capabilities(0);
}

int guest_gvisor_seed_main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_FAILURE;
    for (int i = 1; i + 1 < argc; i += 2) {
        int r = copy_seed(argv[i], argv[i + 1]);
        if (r < 0) {
            dprintf(STDERR_FILENO, "cannot copy the files that '%s' starts with: %s%s\n",
                    argv[i + 1], strerror(-r), r == -ENOSPC ? "; raise --workspace" : "");
            return EXIT_FAILURE;
        }
    }
    if (asb_streq(argv[0], "drop") && drop_capabilities() < 0) {
        dprintf(STDERR_FILENO, "cannot drop the capabilities that the copy needed\n");
        return EXIT_FAILURE;
    }
    execl(ASB_GVISOR_GUEST, ASB_GVISOR_GUEST, NULL);
    return EXIT_FAILURE;
}
