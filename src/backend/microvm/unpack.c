/* Decompressing kernels and modules, with the host's own xz, zstd, lz4 or gzip. */
#include "backend/microvm/unpack.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/spawn.h"

#define SIZE_MAX_UNPACKED (512 * ASB_MIB)

static const char *decompressor_for(const void *data, size_t size)
{
    static const struct {
        const char *magic, *program;
    } formats[] = {
        { "\xfd\x37\x7a\x58", "xz" },
        { "\x28\xb5\x2f\xfd", "zstd" },
        { "\x02\x21\x4c\x18", "lz4" },
        { "\x1f\x8b", "gzip" },
    };
    for (size_t i = 0; i < ASB_COUNT(formats) && size >= 4; i++)
        if (memcmp(data, formats[i].magic, strlen(formats[i].magic)) == 0)
            return formats[i].program;
    return NULL;
}

int asb_unpack(const void *data, size_t size, asb_buf *out)
{
    const char *program = decompressor_for(data, size);
    if (!program)
        return -ENOTSUP;
    ASB_AUTO_CLOSE int input_fd = asb_memfd("packed", data, size);
    if (input_fd < 0)
        return input_fd;
    int ends[2];
    if (lseek(input_fd, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return asb_errno();
    const char *const argv[] = { program, "-dc", NULL };
    const int fds[] = { input_fd, ends[1] };
    asb_child child = { 0, -1 };
    int r = asb_spawn(&(asb_spawn_request){ NULL, argv, NULL, fds, ASB_COUNT(fds) }, &child);
    close(ends[1]);
    if (r == 0)
        r = asb_read_all(ends[0], SIZE_MAX_UNPACKED, out);
    close(ends[0]);
    int status = asb_child_finish(&child, 10000);
    return r == 0 && (status > 0 || out->size == 0) ? -EBADMSG : r;
}

int asb_unpack_file(const char *path, asb_buf *out)
{
    ASB_AUTO_BUF asb_buf file = { 0 };
    int r = asb_read_file(AT_FDCWD, path, SIZE_MAX_UNPACKED, &file);
    if (r < 0)
        return r;
    if (decompressor_for(file.data, file.size))
        return asb_unpack(file.data, file.size, out);
    *out = ASB_TAKE(file, (asb_buf){ 0 });
    return out->size > 0 ? 0 : -ENODATA;
}
