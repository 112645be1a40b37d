/* Finding a distribution's kernel, and the modules that it needs to boot our machine. */
#include "backend/microvm/kernel.h"

#include <elf.h>
#include <endian.h>
#include <fcntl.h>
#include <glob.h>

#include "backend/microvm/unpack.h"
#include "base/io.h"
#include "base/path.h"
#include "base/strv.h"

#define KERNEL_HINT                                                                                \
    "install a general-purpose kernel (Debian: linux-image-amd64, Ubuntu: linux-image-generic), "  \
    "or name one with --kernel"

/* The port comes first, so that it is ready by the time the others have loaded. */
static const char *const drivers[] = { "virtio_mmio", "virtio_console", "9pnet_virtio", "9p" };

/* Offsets in the x86 boot protocol's header. */
enum {
    BOOT_SETUP_SECTORS = 0x1f1,
    BOOT_MAGIC = 0x202,
    BOOT_VERSION_POINTER = 0x20e,
    BOOT_PAYLOAD_OFFSET = 0x248,
    BOOT_PAYLOAD_SIZE = 0x24c,
    BOOT_SECTOR = 512,
};

static uint32_t little_endian(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

/* Beside the kernel (Fedora, Arch), in the tree that it was unpacked into, or the system's. */
static void find_modules(asb_kernel *kernel, const char *release)
{
    static const char *const places[] = { "", "/../lib/modules/", "/../usr/lib/modules/", NULL };
    int folder_length = (int)(strrchr(kernel->path, '/') - kernel->path);
    for (size_t i = 0; i < ASB_COUNT(places); i++) {
        char list[PATH_MAX];
        int r = places[i] ? asb_path_format(kernel->modules, "%.*s%s%s", folder_length,
                                            kernel->path, places[i], *places[i] ? release : "")
                          : asb_path_format(kernel->modules, "/lib/modules/%s", release);
        if (r == 0 && asb_path_format(list, "%s/modules.order", kernel->modules) == 0 &&
            access(list, R_OK) == 0)
            return;
    }
    kernel->modules[0] = '\0';
}

static int read_header(const char *path, asb_kernel *kernel, asb_error *err)
{
    *kernel = (asb_kernel){ 0 };
    ASB_AUTO_CLOSE int fd =
        realpath(path, kernel->path) ? open(kernel->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0) {
        int r = asb_errno();
        return asb_refuse(
            err, r, r == -EACCES ? "have root give you a copy, and name it with --kernel" : NULL,
            "cannot read the kernel '%s': %s", path, strerror(-r));
    }
    uint8_t header[2 * BOOT_SECTOR];
    bool complete = pread(fd, header, sizeof header, 0) == sizeof header;
    if (complete && memcmp(header, ELFMAG, SELFMAG) == 0)
        return 0;
    if (!complete || memcmp(header + BOOT_MAGIC, "HdrS", 4) != 0)
        return asb_usage(err, "name a vmlinuz or vmlinux file", "'%s' is not an x86 Linux kernel",
                         path);
    kernel->payload_offset = (header[BOOT_SETUP_SECTORS] + 1u) * BOOT_SECTOR +
                             little_endian(header + BOOT_PAYLOAD_OFFSET);
    kernel->payload_size = little_endian(header + BOOT_PAYLOAD_SIZE);

    char release[65] = "";
    off_t release_at = BOOT_SECTOR + (little_endian(header + BOOT_VERSION_POINTER) & 0xffff);
    if (pread(fd, release, sizeof release - 1, release_at) > 0) {
        release[strcspn(release, " /")] = '\0';
        find_modules(kernel, release);
    }
    return 0;
}

typedef struct {
    const asb_kernel *kernel;
    asb_buf loadable, built_in; /* one path on a line */
    asb_strv seen;
} module_index;

static void index_free(module_index *index)
{
    asb_buf_free(&index->loadable);
    asb_buf_free(&index->built_in);
    asb_strv_free(&index->seen);
}

/* These two lists come with the kernel's package. modules.dep exists only once it is installed. */
static int index_read(const asb_kernel *kernel, module_index *index, asb_error *err)
{
    index->kernel = kernel;
    ASB_AUTO_CLOSE int dir_fd = asb_checked(open(kernel->modules, O_PATH | O_CLOEXEC));
    int r = ASB_MIN(dir_fd, 0);
    if (r == 0)
        r = asb_read_file(dir_fd, "modules.order", 16 * ASB_MIB, &index->loadable);
    if (r == 0)
        r = asb_read_file(dir_fd, "modules.builtin", 16 * ASB_MIB, &index->built_in);
    return r < 0 ? asb_fail_errno(err, r, "cannot list the modules in '%s'", kernel->modules) : 0;
}

/* The line for a module, or NULL. In a module's name, a dash and an underscore are the same. */
static const char *index_find(const asb_buf *list, const char *name)
{
    for (const char *line = asb_buf_str(list), *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *slash = memrchr(line, '/', (size_t)(end - line));
        const char *at = slash ? slash + 1 : line, *wanted = name;
        for (; *wanted && (*at == *wanted || (strchr("-_", *at) && strchr("-_", *wanted))); at++)
            wanted++;
        if (!*wanted && asb_skip_prefix(at, ".ko"))
            return line;
    }
    return NULL;
}

/* Gives an empty path for a driver that is built in. */
static int locate_module(const module_index *index, const char *name, char ret_path[PATH_MAX],
                         asb_error *err)
{
    static const char *const suffixes[] = { "", ".xz", ".zst", ".gz" };
    ret_path[0] = '\0';
    if (index_find(&index->built_in, name))
        return 0;
    const char *line = index_find(&index->loadable, name);
    for (size_t i = 0; line && i < ASB_COUNT(suffixes); i++)
        if (asb_path_format(ret_path, "%s/%.*s%s", index->kernel->modules, (int)strcspn(line, "\n"),
                            line, suffixes[i]) == 0 &&
            access(ret_path, R_OK) == 0)
            return 0;
    return asb_refuse(err, -ENOENT, KERNEL_HINT, "the kernel '%s' has no %s driver",
                      index->kernel->path, name);
}

static int visit_module(module_index *index, const char *name, asb_module_fn *fn, void *userdata,
                        asb_error *err)
{
    if (asb_strv_contains(&index->seen, name))
        return 0;
    asb_strv_add(&index->seen, name);
    char path[PATH_MAX];
    int r = index->seen.failed ? asb_no_memory(err) : locate_module(index, name, path, err);
    if (r < 0 || !*path)
        return r;
    ASB_AUTO_BUF asb_buf module = { 0 };
    r = asb_unpack_file(path, &module);
    if (r < 0)
        return asb_fail(err, r, "install xz, zstd or gzip, whichever packed it",
                        "cannot unpack the module '%s': %s", path, strerror(-r));

    static const char key[] = "\0depends=";
    const char *field = memmem(module.data, module.size, key, sizeof key - 1);
    ASB_AUTO_FREE char *needs = strdup(field ? field + sizeof key - 1 : "");
    if (!needs)
        return asb_no_memory(err);
    for (char *rest = needs, *need; r == 0 && (need = strsep(&rest, ",")) && *need;)
        r = visit_module(index, need, fn, userdata, err);
    if (r == 0)
        fn(userdata, &module);
    return r;
}

int asb_kernel_each_module(const asb_kernel *kernel, asb_module_fn *fn, void *userdata,
                           asb_error *err)
{
    if (!*kernel->modules)
        return 0;
    ASB_AUTO(index_free) module_index index = { 0 };
    int r = index_read(kernel, &index, err);
    for (size_t i = 0; i < ASB_COUNT(drivers) && r == 0; i++)
        r = visit_module(&index, drivers[i], fn, userdata, err);
    /* Only a root with layers needs it, and the launcher inside says so if it is missing. */
    if (r == 0 && index_find(&index.loadable, "overlay"))
        r = visit_module(&index, "overlay", fn, userdata, err);
    return r;
}

static int check_drivers(const asb_kernel *kernel, asb_error *err)
{
    ASB_AUTO(index_free) module_index index = { 0 };
    char path[PATH_MAX];
    int r = index_read(kernel, &index, err);
    for (size_t i = 0; i < ASB_COUNT(drivers) && r == 0; i++)
        r = locate_module(&index, drivers[i], path, err);
    return r;
}

static int newest_first(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

int asb_kernel_find(const char *named, asb_kernel *ret, asb_error *err)
{
    if (named) {
        /* One that comes without modules may well have its drivers built in. */
        int r = read_header(named, ret, err);
        return r < 0 || !*ret->modules ? r : check_drivers(ret, err);
    }
    glob_t found = { 0 };
    glob("{/boot/vmlinuz-*,/usr/lib/modules/*/vmlinuz}", GLOB_BRACE | GLOB_NOSORT, NULL, &found);
    if (found.gl_pathc > 0)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, newest_first);
    int r = asb_refuse(err, -ENOENT, KERNEL_HINT, "there is no kernel in /boot for the microVM");
    for (size_t i = 0; i < found.gl_pathc && r < 0; i++) {
        r = read_header(found.gl_pathv[i], ret, err);
        if (r == 0)
            r = *ret->modules ? check_drivers(ret, err)
                              : asb_refuse(err, -ENOENT, KERNEL_HINT,
                                           "cannot find the modules of the kernel '%s'", ret->path);
    }
    globfree(&found);
    return r;
}
