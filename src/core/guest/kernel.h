/* System calls that the C library does not wrap. All return a negative errno on failure. */
#pragma once

#include <sys/syscall.h>

#include "base/util.h"

/* fork() with CLONE_NEW* flags, or straight into a v2 cgroup. */
int kernel_fork_with(unsigned long namespaces);
int kernel_fork_into_cgroup(int folder_fd);

/* Keeps no capabilities but these (1 << CAP_X), and none that could be inherited. */
int kernel_keep_capabilities(uint64_t kept);

/* The same, but those that are kept survive execve(). */
int kernel_pass_on_capabilities(uint64_t kept);

/* Puts a capability that we keep into the effective set, or takes it out. */
int kernel_use_capability(int capability, bool in_use);

/* Takes all but these out of the bounding set, so that no execve() can grant another. */
int kernel_bound_capabilities(uint64_t kept);

static inline int kernel_drop_bounding_set(void)
{
    return kernel_bound_capabilities(0);
}

/* Closes every descriptor above 2 but one. */
void kernel_close_all_but(int kept_fd);

/* Asks for short time slices, which from Linux 6.12 means running soon after waking. */
void kernel_wake_promptly(void);

/* A file's mode and inode from what the kernel has in hand, so that no server is waited for. */
int kernel_peek(int dir_fd, const char *name, uint32_t *ret_mode, uint64_t *ret_inode);

/* An O_PATH descriptor, or -ELOOP if any step is a link. */
int kernel_open_without_links(const char *path);
