/* Asking the guest about files, and the calls that need no more than that. */
#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "sandbox/handle.h"

enum { ENTRIES_MAX = 100000 };

const char *asb_file_reason(int code)
{
    switch (-code) {
    case ENOENT:
    case ENOTDIR:
        return "not found";
    case ELOOP:
        return "a symbolic link, which is never followed";
    case EXDEV:
        return "outside the working directory";
    case EISDIR:
        return "a folder";
    case ENODEV:
        return "not a regular file";
    case EFBIG:
        return "larger than the workspace";
    case E2BIG:
        return "too many files, or nested too deeply";
    case EACCES:
        return "permission denied";
    case ENAMETOOLONG:
        return "the name is too long";
    default:
        return "cannot be read";
    }
}

static bool is_in_workspace(const asb_sandbox *sandbox, const char *path)
{
    const char *workdir = asb_sandbox_workdir(sandbox);
    if (sandbox->policy->workspace_bytes == 0 || asb_mount_covers(sandbox->policy, workdir))
        return false;
    return *path != '/' || asb_path_within(path, workdir);
}

int asb_file_fail(const asb_sandbox *sandbox, int code, const char *verb, const char *path,
                  asb_error *err)
{
    if (code == -ENOSPC && is_in_workspace(sandbox, path))
        return asb_fail(err, code, "raise --workspace, or use --mount",
                        "cannot %s '%s': it does not fit in the workspace of %s", verb, path,
                        asb_format_size(sandbox->policy->workspace_bytes).text);
    const bool ours = code == -EXDEV || code == -ENODEV || code == -EFBIG || code == -E2BIG;
    return asb_fail(err, code, NULL, "cannot %s '%s' in the sandbox: %s", verb, path,
                    ours ? asb_file_reason(code) : strerror(-code));
}

int asb_file_begin(asb_sandbox *sandbox, const asb_file_request *request, asb_channel **ret,
                   asb_error *err)
{
    if (strlen(request->path) >= PATH_MAX || (request->other && strlen(request->other) >= PATH_MAX))
        return asb_fail_errno(err, -ENAMETOOLONG, "cannot use the path '%.64s...'", request->path);
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_file_request_write(&body, request);
    int r = asb_channel_open(&sandbox->session, ASB_F_FILE, &body, NULL, NULL, ret);
    return r < 0 ? asb_sandbox_explain(sandbox, r, err) : 0;
}

int asb_file_next(asb_sandbox *sandbox, asb_channel *channel, asb_frame *ret, int *ret_code,
                  asb_error *err)
{
    int r = asb_channel_next(channel, asb_deadline_ns(ASB_PATIENCE_MS), ret);
    if (r < 0)
        return asb_sandbox_explain(sandbox, r, err);
    if (ret->type != ASB_F_END)
        return 0;
    uint32_t code = asb_get_u32(&ret->body);
    *ret_code = ret->body.failed || code > ASB_ERRNO_MAX ? -EBADMSG : -(int)code;
    return 1;
}

int asb_file_finish(asb_sandbox *sandbox, asb_channel *channel, const char *verb, const char *path,
                    asb_error *err)
{
    asb_frame frame;
    int code = -EBADMSG, r = asb_file_next(sandbox, channel, &frame, &code, err);
    if (r < 0)
        return r;
    return code < 0 ? asb_file_fail(sandbox, code, verb, path, err) : 0;
}

static int change(asb_sandbox *sandbox, const asb_file_request *request, const char *verb,
                  asb_error *err)
{
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int r = asb_file_begin(sandbox, request, &channel, err);
    return r < 0 ? r : asb_file_finish(sandbox, channel, verb, request->path, err);
}

int asb_sandbox_mkdir(asb_sandbox *sandbox, const char *path, asb_error *err)
{
    return change(sandbox, &(asb_file_request){ ASB_FILE_MKDIR, 0755, path }, "create", err);
}

int asb_sandbox_remove(asb_sandbox *sandbox, const char *path, asb_error *err)
{
    return change(sandbox, &(asb_file_request){ ASB_FILE_REMOVE, 0, path }, "remove", err);
}

int asb_sandbox_rename(asb_sandbox *sandbox, const char *from, const char *to, asb_error *err)
{
    int r = change(sandbox, &(asb_file_request){ ASB_FILE_RENAME, 0, from, to }, "rename", err);
    if (r == -EXDEV)
        return asb_fail(err, r, "run `mv` in the sandbox",
                        "cannot rename '%s' to '%s': they are not on one file system of the "
                        "sandbox's",
                        from, to);
    return r;
}

/* Returns the entry's own errno, or -EBADMSG. */
static int add_entry(asb_buf *entries, asb_frame *frame, bool listing)
{
    asb_file_entry told;
    if (frame->type != ASB_F_ENTRY || asb_file_entry_read(&frame->body, &told) < 0 ||
        told.size > INT64_MAX || entries->size / sizeof(asb_entry) > ENTRIES_MAX)
        return -EBADMSG;
    if (told.error)
        return listing ? 0 : -(int)told.error; /* it went while the folder was being listed */
    const char *slash = strrchr(told.name, '/');
    if (listing &&
        (slash || !*told.name || asb_streq(told.name, ".") || asb_streq(told.name, "..")))
        return -EBADMSG;
    asb_entry entry = { .mode = told.mode,
                        .size = told.size,
                        .modified_ns = (int64_t)told.modified_ns };
    snprintf(entry.name, sizeof entry.name, "%s", slash ? slash + 1 : told.name);
    asb_buf_add(entries, &entry, sizeof entry);
    return entries->failed ? -ENOMEM : 0;
}

static int gather(asb_sandbox *sandbox, asb_file_op op, const char *path, asb_buf *entries,
                  asb_error *err)
{
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int code = 0, r = asb_file_begin(sandbox, &(asb_file_request){ op, 0, path }, &channel, err);
    asb_frame frame;
    for (size_t frames = 0; r == 0 && code == 0; frames++)
        if ((r = asb_file_next(sandbox, channel, &frame, &code, err)) == 0)
            code = frames > ENTRIES_MAX ? -E2BIG : add_entry(entries, &frame, op == ASB_FILE_LIST);
    if (r < 0)
        return r;
    if (code == 0 && op == ASB_FILE_STAT && entries->size == 0)
        code = -EBADMSG;
    return code < 0 ? asb_file_fail(sandbox, code, op == ASB_FILE_LIST ? "list" : "find", path, err)
                    : 0;
}

int asb_sandbox_list(asb_sandbox *sandbox, const char *path, asb_entry **ret_entries,
                     size_t *ret_count, asb_error *err)
{
    ASB_AUTO_BUF asb_buf entries = { 0 };
    int r = gather(sandbox, ASB_FILE_LIST, path ? path : ".", &entries, err);
    if (r < 0)
        return r;
    *ret_count = entries.size / sizeof(asb_entry);
    *ret_entries = (asb_entry *)(void *)ASB_TAKE(entries.data, NULL);
    return 0;
}

int asb_sandbox_stat(asb_sandbox *sandbox, const char *path, asb_entry *ret, asb_error *err)
{
    ASB_AUTO_BUF asb_buf entries = { 0 };
    int r = gather(sandbox, ASB_FILE_STAT, path, &entries, err);
    if (r == 0)
        memcpy(ret, asb_buf_str(&entries), sizeof *ret);
    return r;
}
