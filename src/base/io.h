/* Whole reads and writes on descriptors and small files. All return 0 or a negative errno. */
#pragma once

#include "base/buf.h"

/* These wait on a non-blocking descriptor too. An early end of input is -EPIPE. */
int asb_write_all(int fd, const void *data, size_t size);
int asb_read_exact(int fd, void *data, size_t size);

/* Adds everything up to the end of input. -EFBIG past `max_size` bytes. */
int asb_read_all(int fd, size_t max_size, asb_buf *out);
int asb_read_file(int dir_fd, const char *path, size_t max_size, asb_buf *out);

/* One read of a kernel file into a string, with no allocation and no wait. Returns the length. */
int asb_read_text(int dir_fd, const char *path, char *out, size_t out_size);

/* One write to a file that exists, such as a cgroup's. */
int asb_write_text(int dir_fd, const char *path, const char *format, ...) ASB_PRINTF(3, 4);

/* The number after `key` at the start of a line of `text`, or 0. An empty key reads the first. */
uint64_t asb_keyed_number(const char *text, const char *key);

int asb_set_nonblocking(int fd);

/* A sealed in-memory file that may be executed or mapped. Returns its descriptor. */
int asb_memfd(const char *name, const void *data, size_t size);

/* One message with up to ASB_FDS_MAX descriptors on a Unix socket. Receiving returns the count. */
enum { ASB_FDS_MAX = 16 };
int asb_send_fds(int socket_fd, const void *data, size_t size, const int *fds, size_t count);
int asb_receive_fds(int socket_fd, void *data, size_t size, int ret_fds[ASB_FDS_MAX]);
