/* The two files that the machine boots from, built once and kept in the caller's cache. */
#include "backend/microvm/boot.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "backend/microvm/machine.h"
#include "backend/microvm/unpack.h"
#include "base/cache.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "base/sha256.h"

typedef int build_fn(const asb_kernel *kernel, asb_buf *out, asb_error *err);

/* An archive in cpio's "newc" format, the one that the kernel unpacks. */
typedef struct {
    asb_buf *out;
    unsigned entries, modules;
} archive;

static void add_padded(asb_buf *out, const void *data, size_t size)
{
    asb_buf_add(out, data, size);
    asb_buf_add(out, "\0\0\0", -out->size % 4);
}

static void add_entry(archive *cpio, const char *name, mode_t mode, const void *data, size_t size)
{
    /* inode, mode, uid, gid, links, time, size, four device numbers, the name's size, checksum */
    const size_t fields[13] = { ++cpio->entries,
                                mode, [4] = 1, [6] = size, [11] = strlen(name) + 1 };
    asb_buf_add_str(cpio->out, "070701");
    for (size_t i = 0; i < ASB_COUNT(fields); i++)
        asb_buf_printf(cpio->out, "%08zx", fields[i]);
    add_padded(cpio->out, name, strlen(name) + 1);
    add_padded(cpio->out, data, size);
}

static void add_module(void *userdata, const asb_buf *module)
{
    archive *cpio = userdata;
    char name[32];
    snprintf(name, sizeof name, ASB_VM_MODULE_FORMAT, cpio->modules++);
    add_entry(cpio, name, S_IFREG | 0400, module->data, module->size);
}

static int build_initramfs(const asb_kernel *kernel, asb_buf *out, asb_error *err)
{
    const asb_embedded *guest = asb_embedded_find("guest");
    archive cpio = { out };
    add_entry(&cpio, "init", S_IFREG | 0755, guest->data, guest->size);
    int r = asb_kernel_each_module(kernel, add_module, &cpio, err);
    add_entry(&cpio, "TRAILER!!!", 0, "", 0);
    return r;
}

static bool has_pvh_entry(const asb_buf *elf)
{
    static const struct {
        Elf64_Nhdr header;
        char name[4];
    } note = { { 4, 8, 18 /* XEN_ELFNOTE_PHYS32_ENTRY */ }, "Xen" };
    /* The address in it has 4 bytes or 8, so the search starts after the sizes. */
    const size_t skipped = offsetof(Elf64_Nhdr, n_type);
    return elf->size > SELFMAG && memcmp(elf->data, ELFMAG, SELFMAG) == 0 &&
           memmem(elf->data, elf->size, (const char *)&note + skipped, sizeof note - skipped);
}

/*
 * A kernel takes longer to decompress itself than to boot, so that is done here, once. Where it
 * cannot be, or QEMU could not enter the result, the kernel is kept as it came.
 */
static int build_kernel(const asb_kernel *kernel, asb_buf *out, asb_error *err)
{
    int r = asb_read_file(AT_FDCWD, kernel->path, ASB_GIB, out);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read the kernel '%s'", kernel->path);
    size_t offset = kernel->payload_offset, size = kernel->payload_size;
    if (size < 8 || offset > out->size || size > out->size - offset)
        return 0;
    /* The kernel's build appends the unpacked size, which only gzip's own format includes. */
    if (out->data[offset] != 0x1f)
        size -= 4;
    ASB_AUTO_BUF asb_buf elf = { 0 };
    if (asb_unpack(out->data + offset, size, &elf) == 0 && has_pvh_entry(&elf)) {
        asb_buf_free(out);
        *out = ASB_TAKE(elf, (asb_buf){ 0 });
    }
    return 0;
}

/* Kernels and builds come and go. A file that is removed too early is only built again. */
static int remove_if_old(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)userdata, (void)type;
    const time_t month_s = 30 * 24 * 3600;
    struct stat info;
    if (fstatat(dir_fd, name, &info, 0) == 0 && time(NULL) - info.st_atime > month_s)
        unlinkat(dir_fd, name, 0);
    return 0;
}

/* Readable by the sandbox's user, and never seen in part. The caller holds the folder's lock. */
static int store(int dir_fd, const char *name, const asb_buf *content)
{
    ASB_AUTO_CLOSE int fd = asb_create_beneath(dir_fd, "partial", 0644);
    int r = fd < 0 ? fd : asb_write_all(fd, content->data, content->size);
    if (r == 0 &&
        (fchmod(fd, 0644) < 0 || fsync(fd) < 0 || renameat(dir_fd, "partial", dir_fd, name) < 0))
        r = asb_errno();
    if (r < 0)
        unlinkat(dir_fd, "partial", 0);
    return r;
}

static int ensure(const char *path, build_fn *build, const asb_kernel *kernel, asb_error *err)
{
    if (access(path, R_OK) == 0)
        return 0;
    const char *name = strrchr(path, '/') + 1;
    ASB_AUTO_FREE char *folder = strndup(path, (size_t)(name - path));
    ASB_AUTO_CLOSE int dir_fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir_fd < 0 || TEMP_FAILURE_RETRY(flock(dir_fd, LOCK_EX)) < 0)
        return asb_fail_errno(err, -errno, "cannot lock the cache for '%s'", path);
    if (access(path, R_OK) == 0)
        return 0;
    asb_each_entry(dir_fd, remove_if_old, NULL);
    ASB_AUTO_BUF asb_buf content = { 0 };
    int r = build(kernel, &content, err);
    if (r < 0)
        return r;
    r = content.failed ? -ENOMEM : store(dir_fd, name, &content);
    return r < 0 ? asb_fail_errno(err, r, "cannot write '%s'", path) : 0;
}

int asb_boot_files_get(const asb_kernel *kernel, asb_boot_files *ret, asb_error *err)
{
    char folder[PATH_MAX], key[ASB_SHA256_HEX];
    int r = asb_cache_dir("microvm", folder, err);
    if (r < 0)
        return r;
    struct stat info;
    if (stat(kernel->path, &info) < 0)
        return asb_fail_errno(err, -errno, "cannot read the kernel '%s'", kernel->path);
    ASB_AUTO_BUF asb_buf identity = { 0 };
    asb_buf_printf(&identity, "%s\n%s\n%jd %jd.%ld", kernel->path, kernel->modules,
                   (intmax_t)info.st_size, (intmax_t)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
    if (identity.failed)
        return asb_no_memory(err);
    asb_sha256_hex(key, identity.data, identity.size);
    if ((r = asb_path_format(ret->kernel, "%s/%.16s.kernel", folder, key)) < 0 ||
        (r = asb_path_format(ret->initramfs, "%s/%.16s-%s.initramfs", folder, key,
                             asb_embedded_find("guest")->hash)) < 0)
        return asb_fail_errno(err, r, "cannot use the cache '%s'", folder);
    /* In this order, because building the initramfs may remove an old kernel. */
    r = ensure(ret->initramfs, build_initramfs, kernel, err);
    return r < 0 ? r : ensure(ret->kernel, build_kernel, kernel, err);
}
