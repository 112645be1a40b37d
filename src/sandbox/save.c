/* Writing files on the host. Their names, modes and times came out of a sandbox. */
#include "sandbox/save.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "core/policy/reach.h"

int asb_saver_open(asb_saver *saver, const asb_policy *policy, const char *folder, asb_error *err)
{
    int r = policy ? asb_policy_refuse_links(policy, "the folder", folder, err) : 0;
    if (r < 0)
        return r;
    saver->folder = folder;
    saver->folder_fd = asb_policy_open(policy, folder, O_PATH | O_DIRECTORY | O_CREAT);
    if (saver->folder_fd < 0)
        return asb_fail_errno(err, saver->folder_fd, "cannot write files to '%s'", folder);
    return 0;
}

static void drop_draft(asb_saver *saver)
{
    if (*saver->draft)
        unlinkat(saver->dir_fd, saver->draft, 0);
    *saver->draft = '\0';
    asb_closep(&saver->fd);
    asb_closep(&saver->dir_fd);
}

void asb_saver_free(asb_saver *saver)
{
    drop_draft(saver);
    asb_closep(&saver->folder_fd);
    asb_losses_free(&saver->losses);
}

static void lose(asb_saver *saver, const char *path, int code)
{
    asb_error why;
    if (code == -ELOOP)
        (void)asb_fail(&why, code, "remove the link, or choose another folder",
                       "will not write '%s' through a symbolic link in '%s'", path, saver->folder);
    else
        (void)asb_fail_errno(&why, code, "cannot write '%s' in '%s'", path, saver->folder);
    asb_losses_add(&saver->losses, path, &why);
    drop_draft(saver);
}

/* A new inode, because what has the name now may be a FIFO, or a hard link to some other file. */
static int open_draft(asb_saver *saver, const char *path, unsigned mode)
{
    int r = asb_path_format(saver->path, "%s", path);
    if (r < 0)
        return r;
    saver->dir_fd = asb_open_parent(saver->folder_fd, path, true, saver->name);
    if (saver->dir_fd < 0)
        return saver->dir_fd;
    char draft[sizeof saver->draft] = ".part-";
    r = asb_random_hex(draft + strlen(draft), 17);
    if (r < 0)
        return r;
    /* Of the sandbox's mode only "executable" carries over; the caller's umask does the rest. */
    saver->fd = openat(saver->dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       mode & S_IXUSR ? 0777 : 0666);
    if (saver->fd < 0)
        return asb_errno();
    memcpy(saver->draft, draft, sizeof draft);
    return 0;
}

void asb_saver_begin_file(asb_saver *saver, const char *path, unsigned mode)
{
    int r = open_draft(saver, path, mode);
    if (r < 0)
        lose(saver, path, r);
}

void asb_saver_write(asb_saver *saver, const void *data, size_t size)
{
    int r = saver->fd < 0 ? 0 : asb_write_all(saver->fd, data, size);
    if (r < 0)
        lose(saver, saver->path, r);
}

void asb_saver_end_file(asb_saver *saver, int64_t modified_ns)
{
    if (saver->fd < 0)
        return;
    struct timespec times[2];
    asb_file_times(modified_ns, times);
    futimens(saver->fd, times); /* some file systems keep none */
    /* A network file system may say only at close() that the disk is full. */
    if (close(ASB_TAKE(saver->fd, -1)) < 0 ||
        renameat(saver->dir_fd, saver->draft, saver->dir_fd, saver->name) < 0) {
        lose(saver, saver->path, asb_errno());
        return;
    }
    *saver->draft = '\0';
    asb_closep(&saver->dir_fd);
}

static int make_folder(const asb_saver *saver, const char *path)
{
    char inside[PATH_MAX], ignored[NAME_MAX + 1];
    int r = asb_path_format(inside, "%s/x", path);
    if (r < 0)
        return r;
    return asb_open_parent(saver->folder_fd, inside, true, ignored);
}

/* From the last, since the names are sorted and making a folder changes its parent's time. */
void asb_saver_add_folders(asb_saver *saver, const asb_result *result)
{
    for (size_t i = result->folder_count; i-- > 0;) {
        const asb_result_entry *folder = &result->folders[i];
        ASB_AUTO_CLOSE int fd = make_folder(saver, folder->name);
        struct timespec times[2];
        asb_file_times(folder->modified_ns, times);
        if (fd < 0)
            lose(saver, folder->name, fd);
        else
            utimensat(fd, ".", times, 0);
    }
}

int asb_result_save_under(const asb_result *result, const asb_policy *policy, const char *folder,
                          asb_error *err)
{
    ASB_AUTO(asb_saver_free) asb_saver saver = ASB_SAVER_EMPTY;
    int r = asb_saver_open(&saver, policy, folder, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < result->file_count; i++) {
        const asb_result_entry *file = &result->files[i];
        if (file->missing)
            continue;
        asb_saver_begin_file(&saver, file->name, file->mode);
        asb_saver_write(&saver, file->data.data, file->data.size);
        asb_saver_end_file(&saver, file->modified_ns);
    }
    asb_saver_add_folders(&saver, result);
    return asb_losses_report(&saver.losses, policy, err);
}

int asb_result_save_files(const asb_result *result, const char *folder, asb_error *err)
{
    return asb_result_save_under(result, result->policy, folder, err);
}
