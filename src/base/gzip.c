/* Loads zlib for each use, so that the commands which never need it do not link to it. */
#include "base/gzip.h"

#include "base/io.h"
#include "base/library.h"

enum { STEP = 256 * 1024 };

/* zlib's file interface, whose only type is an opaque handle. */
typedef struct {
    void *(*open)(int fd, const char *mode);
    int (*read)(void *file, void *out, unsigned size);
    int (*close)(void *file);
} zlib;

static int read_all(const zlib *z, void *file, asb_gunzip_check *check, void *userdata,
                    asb_buf *out)
{
    for (;;) {
        char *room = asb_buf_reserve(out, STEP);
        if (!room)
            return -ENOMEM;
        int got = z->read(file, room, STEP);
        if (got <= 0)
            return got < 0 ? -EINVAL : 0;
        asb_buf_commit(out, (size_t)got);
        const int status = check(userdata, out->size);
        if (status < 0)
            return status;
    }
}

int asb_gunzip(const void *data, size_t size, asb_gunzip_check *check, void *userdata, asb_buf *out)
{
    /* zlib would pass anything else through unchanged. */
    if (size < 2 || memcmp(data, "\x1f\x8b", 2) != 0)
        return -EINVAL;
    zlib z;
    const asb_symbol symbols[] = { { "gzdopen", &z.open },
                                   { "gzread", &z.read },
                                   { "gzclose", &z.close } };
    if (asb_library_load("libz.so.1", symbols, ASB_COUNT(symbols), NULL, NULL) < 0)
        return -ENOTSUP;

    ASB_AUTO_CLOSE int fd = asb_memfd("gzip", data, size);
    if (fd < 0)
        return fd;
    void *file = lseek(fd, 0, SEEK_SET) == 0 ? z.open(fd, "rb") : NULL;
    if (!file)
        return -ENOMEM;
    ASB_TAKE(fd, -1);
    int status = read_all(&z, file, check, userdata, out);
    /* Only closing tells that the data was cut short. */
    return z.close(file) != 0 && status == 0 ? -EINVAL : status;
}
