/* Holds a large body on disk. */
#include "front/serve/http/spool.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cache.h"
#include "base/io.h"

int asb_spool_add(asb_spool *spool, const void *data, size_t size, asb_error *err)
{
    if (!spool->used) {
        char folder[PATH_MAX];
        int r = asb_cache_dir("uploads", folder, err);
        if (r < 0)
            return r;
        spool->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        if (spool->fd < 0)
            return asb_fail_errno(err, -errno, "cannot make a file for the upload");
        spool->used = true;
    }
    int r = asb_write_all(spool->fd, data, size);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot hold the upload on the server's disk");
    spool->size += size;
    return 0;
}

int asb_spool_map(asb_spool *spool, asb_error *err)
{
    void *data = mmap(NULL, spool->size, PROT_READ, MAP_SHARED, spool->fd, 0);
    if (data == MAP_FAILED)
        return asb_fail_errno(err, -errno, "cannot read the upload back");
    spool->data = data;
    return 0;
}

void asb_spool_free(asb_spool *spool)
{
    if (spool->data)
        munmap((void *)spool->data, spool->size);
    if (spool->used)
        close(spool->fd);
    *spool = (asb_spool){ 0 };
}
