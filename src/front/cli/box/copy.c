/* Copying to and from a named sandbox. What comes out is hostile: it is bounded, and makes no link.
 */
#include "front/cli/box/copy.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/sha256.h"
#include "front/cli/cli.h"
#include "sandbox/handle.h"
#include "sandbox/save.h"

enum { DEPTH_MAX = 64, NAMES_MAX = 1000000 };

typedef struct {
    asb_sandbox *sandbox;
    asb_saver saver;
    asb_result *folders;
    uint64_t budget_bytes;
    size_t name_count;
    asb_error *err;
} outward;

/* "." for a path such as `folder/.`, whose files go straight into the destination. */
static void last_step(const char *path, char ret[NAME_MAX + 1])
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    snprintf(ret, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
    if (!*ret || asb_streq(ret, ".."))
        snprintf(ret, NAME_MAX + 1, ".");
}

static bool ends_in_slash(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}

static bool is_folder_inside(asb_sandbox *sandbox, const char *path)
{
    char through[PATH_MAX];
    asb_entry entry;
    return asb_path_format(through, "%s/.", path) == 0 &&
           asb_sandbox_stat(sandbox, through, &entry, NULL) == 0 && S_ISDIR(entry.mode);
}

int asb_box_copy_in(asb_sandbox *sandbox, const char *local, const char *path, asb_error *err)
{
    char name[NAME_MAX + 1], within[PATH_MAX];

    if (!ends_in_slash(path) && !is_folder_inside(sandbox, path))
        return asb_sandbox_upload(sandbox, local, path, err);
    last_step(local, name);
    if (asb_path_format(within, "%s%s%s", path, ends_in_slash(path) ? "" : "/", name) < 0)
        return asb_usage_errno(err, -ENAMETOOLONG, "cannot copy in '%s'", local);
    return asb_sandbox_upload(sandbox, local, within, err);
}

/* Returns 0, with the guest's verdict in *ret_code, or a failure of the sandbox. */
static int stream_file(outward *o, asb_channel *channel, const char *path, const char *name,
                       int *ret_code)
{
    asb_frame frame;
    asb_file_entry told;

    *ret_code = -EBADMSG;
    int r = asb_file_next(o->sandbox, channel, &frame, ret_code, o->err);
    if (r != 0 || frame.type != ASB_F_ENTRY || asb_file_entry_read(&frame.body, &told) < 0)
        return ASB_MIN(r, 0);
    if (told.error || told.size > o->budget_bytes) {
        *ret_code = told.error ? -(int)told.error : -EFBIG;
        return 0;
    }
    o->budget_bytes -= told.size;

    asb_sha256 hash;
    asb_sha256_init(&hash);
    asb_saver_begin_file(&o->saver, name, told.mode & ACCESSPERMS);
    uint64_t left = told.size;
    while ((r = asb_file_next(o->sandbox, channel, &frame, ret_code, o->err)) == 0) {
        if (frame.type != ASB_F_DATA || frame.body.left == 0 || frame.body.left > left)
            return 0;
        left -= frame.body.left;
        if (o->sandbox->policy->audit_log)
            asb_sha256_add(&hash, frame.body.at, frame.body.left);
        asb_saver_write(&o->saver, frame.body.at, frame.body.left);
    }
    if (r < 0 || *ret_code < 0)
        return ASB_MIN(r, 0);

    char hex[ASB_SHA256_HEX];
    asb_sha256_finish(&hash, hex);
    r = asb_sandbox_log_hashed_file(o->sandbox, false, path, told.size - left, hex, o->err);
    if (r == 0)
        asb_saver_end_file(&o->saver, (int64_t)told.modified_ns);
    return r;
}

static int copy_file(outward *o, const char *path, const char *name)
{
    const asb_file_request request = { .op = ASB_FILE_READ,
                                       .path = path,
                                       .bytes = o->budget_bytes };
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int code = 0;

    int r = asb_file_begin(o->sandbox, &request, &channel, o->err);
    if (r == 0)
        r = stream_file(o, channel, path, name, &code);
    if (r == 0 && code < 0)
        return asb_file_fail(o->sandbox, code, "read", path, o->err);
    return r;
}

static int copy_folder(outward *o, const char *path, const char *name, const asb_entry *entry,
                       unsigned depth)
{
    ASB_AUTO_FREE asb_entry *entries = NULL;
    size_t count = 0;

    int r = asb_sandbox_list(o->sandbox, path, &entries, &count, o->err);
    if (r < 0)
        return r;
    o->name_count += count;
    if (depth > DEPTH_MAX || o->name_count > NAMES_MAX)
        return asb_file_fail(o->sandbox, -E2BIG, "copy", path, o->err);
    if (!asb_streq(name, ".")) {
        asb_result_entry *folder = asb_result_add_folder(o->folders, name);
        if (!folder)
            return asb_no_memory(o->err);
        folder->mode = entry->mode & ACCESSPERMS;
        folder->modified_ns = entry->modified_ns;
    }
    for (const asb_entry *each = entries; each < entries + count && r == 0; each++) {
        char inner_path[PATH_MAX], inner_name[PATH_MAX];
        if (asb_path_format(inner_path, "%s/%s", path, each->name) < 0 ||
            asb_path_format(inner_name, "%s/%s", name, each->name) < 0)
            r = asb_file_fail(o->sandbox, -ENAMETOOLONG, "copy", path, o->err);
        else if (S_ISDIR(each->mode))
            r = copy_folder(o, inner_path, inner_name, each, depth + 1);
        else if (S_ISREG(each->mode))
            r = copy_file(o, inner_path, inner_name);
        else
            asb_cli_say("warning", "'%s' is left out: %s", inner_path,
                        asb_file_reason(S_ISLNK(each->mode) ? -ELOOP : -ENODEV));
    }
    return r;
}

/* Parts the destination into a folder, and the name that the copy gets in it. */
static int place_copy(const char *path, const char *local, char ret_folder[PATH_MAX],
                      char ret_name[NAME_MAX + 1])
{
    struct stat info;
    if (ends_in_slash(local) || (stat(local, &info) == 0 && S_ISDIR(info.st_mode))) {
        last_step(path, ret_name);
        return asb_path_format(ret_folder, "%s", local);
    }
    const char *name = basename(local);
    if (snprintf(ret_name, NAME_MAX + 1, "%s", name) > NAME_MAX)
        return -ENAMETOOLONG;
    return asb_path_format(ret_folder, "%.*s.", (int)(name - local), local);
}

int asb_box_copy_out(asb_sandbox *sandbox, const char *path, const char *local, asb_error *err)
{
    const asb_policy *policy = sandbox->policy;
    char folder[PATH_MAX], name[NAME_MAX + 1];
    asb_entry entry;

    int r = place_copy(path, local, folder, name);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot copy to '%s'", local);
    r = asb_sandbox_stat(sandbox, path, &entry, err);
    if (r < 0)
        return r;
    ASB_AUTO_RESULT asb_result *folders = asb_result_new(NULL);
    if (!folders)
        return asb_no_memory(err);

    outward o = { sandbox, ASB_SAVER_EMPTY, folders, .err = err };
    o.budget_bytes = ASB_READ_ELSEWHERE_MAX + policy->workspace_bytes + policy->tmp_bytes;
    r = asb_saver_open(&o.saver, policy, folder, err);
    if (r == 0 && S_ISDIR(entry.mode))
        r = copy_folder(&o, path, name, &entry, 0);
    else if (r == 0)
        r = copy_file(&o, path, name);
    if (r == 0) {
        asb_saver_add_folders(&o.saver, folders);
        r = asb_losses_report(&o.saver.losses, policy, err);
    }
    asb_saver_free(&o.saver);
    return r;
}

int asb_box_copy_across(asb_sandbox *from, const char *from_path, asb_sandbox *to,
                        const char *to_path, asb_error *err)
{
    const char *base = getenv("TMPDIR");
    char folder[PATH_MAX], name[NAME_MAX + 1], copy[PATH_MAX];

    int r = asb_path_format(folder, "%s/agent-sandbox-cp-XXXXXX", base && *base ? base : "/tmp");
    if (r < 0 || !mkdtemp(folder))
        return asb_fail_errno(err, r < 0 ? r : -errno, "cannot create a folder to copy through");
    last_step(from_path, name);
    asb_path_format(copy, "%s/%s", folder, name);
    r = asb_box_copy_out(from, from_path, folder, err);
    if (r == 0)
        r = asb_box_copy_in(to, copy, to_path, err);
    asb_remove_tree(AT_FDCWD, folder);
    return r;
}
