/* Writing a result's files on the host. Their names came out of a sandbox. */
#include <fcntl.h>

#include "base/io.h"
#include "base/path.h"
#include "core/policy/reach.h"
#include "sandbox/result.h"

static int save_file(int folder_fd, const asb_result_entry *file)
{
    /* Of the sandbox's mode only "executable" carries over; the caller's umask does the rest. */
    ASB_AUTO_CLOSE int fd =
        asb_create_beneath(folder_fd, file->name, file->mode & 0100 ? 0777 : 0666);
    return fd < 0 ? fd : asb_write_all(fd, file->data.data, file->data.size);
}

int asb_result_save_files(const asb_result *result, const char *folder, asb_error *err)
{
    int r = result->policy ? asb_policy_refuse_links(result->policy, "the folder", folder, err) : 0;
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int folder_fd =
        asb_policy_open(result->policy, folder, O_PATH | O_DIRECTORY | O_CREAT);
    if (folder_fd < 0)
        return asb_fail_errno(err, folder_fd, "cannot write files to '%s'", folder);

    /* One file that cannot be written is no reason to lose the others. */
    for (size_t i = 0; i < result->file_count; i++) {
        const asb_result_entry *file = &result->files[i];
        int saved = file->missing ? 0 : save_file(folder_fd, file);
        if (saved == -ELOOP && r == 0)
            r = asb_fail(err, saved, "remove the link, or choose another folder",
                         "will not write '%s' through a symbolic link in '%s'", file->name, folder);
        else if (saved < 0 && r == 0)
            r = asb_fail_errno(err, saved, "cannot write '%s' in '%s'", file->name, folder);
    }
    return r;
}
