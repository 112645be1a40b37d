/*
 * A library that every glibc program in a gVisor sandbox preloads. Until February 2023 runsc
 * answered statx(AT_NO_AUTOMOUNT) with EINVAL, which breaks `ls -l` and `stat`, and Debian 12 has
 * such a runsc. gVisor has no automounts, so the flag can go. It links to no libc of its own, so
 * that it loads in any root.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *ret)
{
    return (int)syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, ret);
}
