/* Puts the guest and other files where an engine can mount them. */
#include "backend/docker/deliver.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <tar.h>

#include "backend/docker/container.h"
#include "backend/docker/label.h"
#include "base/cache.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "base/sha256.h"

#define GUEST_LABEL "agent-sandbox.guest"

enum { TAR_BLOCK = 512, VOLUME_NAME_MAX = 96 };

/* Written under another name first, so that a file with its final name is always whole. */
static int write_whole(const char *path, const void *data, size_t size, mode_t mode)
{
    char draft[PATH_MAX];
    int r = asb_path_format(draft, "%s.XXXXXX", path);
    ASB_AUTO_CLOSE int fd = r < 0 ? r : asb_checked(mkostemp(draft, O_CLOEXEC));
    if (fd < 0)
        return fd;
    r = asb_write_all(fd, data, size);
    if (r >= 0)
        r = asb_checked(fchmod(fd, mode));
    if (r >= 0)
        r = asb_checked(fsync(fd));
    asb_closep(&fd);
    if (r >= 0)
        r = asb_checked(rename(draft, path));
    if (r < 0)
        unlink(draft);
    return r;
}

static int cache(const char *stem, const char *hash, const void *data, size_t size, mode_t mode,
                 char ret_path[PATH_MAX], asb_error *err)
{
    char folder[PATH_MAX];
    int r = asb_cache_dir("containers", folder, err);
    if (r < 0)
        return r;
    struct stat info;
    r = asb_path_format(ret_path, "%s/%s-%.16s", folder, stem, hash);
    if (r >= 0 && (lstat(ret_path, &info) < 0 || (size_t)info.st_size != size))
        r = write_whole(ret_path, data, size, mode);
    return r < 0 ? asb_fail_errno(err, r, "cannot write to the cache '%s'", folder) : 0;
}

int asb_deliver_file(const char *stem, const void *data, size_t size, char ret_path[PATH_MAX],
                     asb_error *err)
{
    char hash[ASB_SHA256_HEX];
    return cache(stem, asb_sha256_hex(hash, data, size), data, size, 0444, ret_path, err);
}

int asb_deliver_guest_by_bind(const asb_engine *engine, asb_strv *flags, asb_error *err)
{
    const asb_embedded *guest = asb_embedded_find("guest");
    char path[PATH_MAX], target[] = ASB_GUEST_PATH;
    int r = cache("guest", guest->hash, guest->data, guest->size, 0555, path, err);
    if (r < 0)
        return r;
    struct statvfs where;
    if (statvfs(path, &where) == 0 && (where.f_flag & ST_NOEXEC))
        return asb_fail(err, -EACCES, "set XDG_CACHE_HOME to a folder that allows it",
                        "nothing in the cache can be executed: '%s'", path);
    asb_container_mount(&(asb_mount){ .source = path, .target = target }, engine->podman, flags);
    return 0;
}

/* A ustar archive of one entry: a file, or with no `file` a folder. */
static void make_archive(asb_buf *out, const char *name, uint32_t uid, uint32_t gid,
                         const asb_embedded *file)
{
    static const char zeros[3 * TAR_BLOCK];
    struct {
        char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], sum[8], type, link[100];
        char magic[6], version[2], rest[247];
    } header = { .mode = "0000755", .mtime = "0", .magic = TMAGIC, .version = { '0', '0' } };
    _Static_assert(sizeof header == TAR_BLOCK, "a header is one block");

    size_t size = file ? file->size : 0;
    header.type = file ? REGTYPE : DIRTYPE;
    snprintf(header.name, sizeof header.name, "%s", name);
    snprintf(header.size, sizeof header.size, "%011zo", size);
    /* In GNU's binary form, because seven octal digits do not hold every id. */
    header.uid[0] = header.gid[0] = (char)0x80;
    for (size_t i = 0; i < sizeof uid; i++) {
        header.uid[7 - i] = (char)(uid >> 8 * i);
        header.gid[7 - i] = (char)(gid >> 8 * i);
    }
    unsigned sum = ' ' * sizeof header.sum;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.sum, sizeof header.sum, "%07o", sum);

    asb_buf_add(out, &header, sizeof header);
    if (file)
        asb_buf_add(out, file->data, size);
    asb_buf_add(out, zeros, -size % TAR_BLOCK + (size_t)2 * TAR_BLOCK);
}

/* Unpacks an archive at the root of a container that has the volume and is never started. */
static int fill(const asb_engine *engine, const asb_order *order, const char *image,
                const char *volume, const asb_buf *archive, asb_error *err)
{
    char name[64], root[72];
    snprintf(name, sizeof name, ASB_CONTAINER_PREFIX "%s-volume", order->id);
    snprintf(root, sizeof root, "%s:/", name);

    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add_all(&argv, engine->program, "create", "--pull=never", "--network=none", "--name",
                     name);
    asb_label_flags(order, &argv);
    asb_strv_printf(&argv, "--volume=%s:" ASB_GUEST_FOLDER, volume);
    asb_strv_add_all(&argv, "--", image, "true");
    if (argv.failed || archive->failed)
        return asb_no_memory(err);

    int r = asb_call_run(asb_strv_items(&argv), NULL, err);
    if (r >= 0)
        r = asb_call_run((const char *const[]){ engine->program, "cp", "-", root, NULL }, archive,
                         err);
    asb_container_remove(engine, name, NULL);
    return r;
}

/*
 * A volume's labels cannot change, so a second, empty one named NAME.ready says that NAME is whole.
 * Runs that race each fill their own, and none can see half a guest.
 */
static bool find_ready(const char *listing, char ret_name[VOLUME_NAME_MAX])
{
    for (const char *line = listing; *line; line += strspn(line, "\n")) {
        int length = (int)strcspn(line, "\n");
        char marker[VOLUME_NAME_MAX + 8];
        snprintf(ret_name, VOLUME_NAME_MAX, "%.*s", length, line);
        snprintf(marker, sizeof marker, "%s.ready\n", ret_name);
        if (asb_skip_prefix(line, ASB_GUEST_VOLUME_PREFIX) && strstr(listing, marker))
            return true;
        line += length;
    }
    return false;
}

static int make_guest_volume(const asb_engine *engine, const asb_order *order, const char *image,
                             const char *label, const char *name, asb_error *err)
{
    ASB_AUTO_BUF asb_buf archive = { 0 };
    make_archive(&archive, &ASB_GUEST_PATH[1], 0, 0, asb_embedded_find("guest"));
    char marker[VOLUME_NAME_MAX + 8];
    snprintf(marker, sizeof marker, "%s.ready", name);

    int r = asb_call_quietly(err, engine->program, "volume", "create", "--label", label, name);
    if (r >= 0)
        r = fill(engine, order, image, name, &archive, err);
    if (r >= 0)
        r = asb_call_quietly(err, engine->program, "volume", "create", "--label", label, marker);
    if (r < 0)
        asb_call_quietly(NULL, engine->program, "volume", "rm", name);
    return r;
}

int asb_deliver_guest_by_volume(const asb_engine *engine, const asb_order *order, const char *image,
                                asb_strv *flags, asb_error *err)
{
    char filter[64], name[VOLUME_NAME_MAX], target[] = ASB_GUEST_FOLDER;
    snprintf(filter, sizeof filter, "label=" GUEST_LABEL "=%s", asb_embedded_find("guest")->hash);
    ASB_AUTO_CALL asb_call listing =
        asb_call_of(engine->program, "volume", "ls", "--quiet", "--filter", filter);
    int r = asb_call_finish(&listing, err);
    if (r >= 0 && !find_ready(asb_buf_str(&listing.out), name)) {
        snprintf(name, sizeof name, ASB_GUEST_VOLUME_PREFIX "%s", order->id);
        r = make_guest_volume(engine, order, image, filter + strlen("label="), name, err);
    }
    if (r >= 0)
        asb_container_mount(&(asb_mount){ .source = name, .target = target, .volume = true },
                            engine->podman, flags);
    return r;
}

int asb_deliver_volume(const asb_engine *engine, const asb_order *order, const char *image,
                       const char *name, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    /* Podman gives a new volume to the container's user by itself. */
    if (engine->podman || asb_call_quietly(NULL, engine->program, "volume", "inspect", name) == 0)
        return 0;
    ASB_AUTO_BUF asb_buf archive = { 0 };
    make_archive(&archive, &ASB_GUEST_FOLDER[1], policy->uid, policy->gid, NULL);
    return fill(engine, order, image, name, &archive, err);
}
