/*
 * Writing a review's differences to the host, with the caller's rights.
 *
 * Contents come from the review's own copies, so the program has no say once the checks are done.
 * Every path is opened one step at a time from the mounted folder, with no link followed, and a
 * file is replaced by rename(), so nothing is written through a link or into another name's inode.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "provision/snapshots/remote.h"
#include "provision/snapshots/review.h"
#include "sandbox/handle.h"

enum { CONFLICTS_NAMED = 5 };

/* Where one difference goes. */
typedef struct {
    asb_review *review;
    const asb_difference *item;
    int dir_fd;
    char name[NAME_MAX + 1];
} spot;

typedef int step_fn(const spot *at);

static bool is_written(const asb_difference *item)
{
    return !item->left_out;
}

static int refuse_conflicts(const asb_review *review, asb_error *err)
{
    ASB_AUTO_BUF asb_buf names = { 0 };
    size_t count = 0;

    for (size_t i = 0; i < review->count; i++) {
        const asb_difference *item = &review->items[i];
        if (is_written(item) && item->conflict && count++ < CONFLICTS_NAMED)
            asb_buf_printf(&names, "%s'%.70s'", count > 1 ? ", " : "", item->path);
    }
    if (count == 0)
        return 0;
    if (count > CONFLICTS_NAMED)
        asb_buf_printf(&names, " and %zu more", count - CONFLICTS_NAMED);
    return asb_fail(err, -ESTALE,
                    "merge the two inside the sandbox and copy the result to the host, or pick "
                    "from the diff",
                    "nothing was applied: the host's copy of %s has changed since the sandbox was "
                    "opened",
                    asb_buf_str(&names));
}

/* The host may have written there since the review looked. */
static int check_unchanged(const spot *at, bool expect_nothing)
{
    const struct stat *seen = &at->item->host;
    struct stat now;

    if (fstatat(at->dir_fd, at->name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && expect_nothing ? 0 : -ESTALE;
    if (expect_nothing || now.st_ino != seen->st_ino ||
        now.st_mtim.tv_sec != seen->st_mtim.tv_sec || now.st_mtim.tv_nsec != seen->st_mtim.tv_nsec)
        return -ESTALE;
    return 0;
}

/* Root's work in somebody's project stays that user's. */
static int give_to_owner(const spot *at, const char *name)
{
    struct stat owner = at->item->host;

    if (geteuid() != 0)
        return 0;
    if (!owner.st_mode && fstat(at->dir_fd, &owner) < 0)
        return asb_errno();
    return asb_checked(fchownat(at->dir_fd, name, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW));
}

/* rename() can put a file in place of a file, and nothing else. */
static bool must_go_first(const asb_difference *item)
{
    return item->host.st_mode &&
           (!item->mode || S_ISDIR(item->mode) != S_ISDIR(item->host.st_mode));
}

static int remove_old(const spot *at)
{
    const bool is_folder = S_ISDIR(at->item->host.st_mode);

    int r = is_folder ? 0 : check_unchanged(at, false);
    if (r < 0)
        return r;
    if (unlinkat(at->dir_fd, at->name, is_folder ? AT_REMOVEDIR : 0) < 0)
        return asb_errno();
    return asb_review_note_applied(at->review, at->item->mount, at->item->path, NULL);
}

static int open_copy(const spot *at, asb_tree_entry *ret)
{
    char path[PATH_MAX], name[NAME_MAX + 1];

    int r = asb_review_copy_path(at->review, at->item->mount, "new", at->item->path, path);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(at->review->staging.fd, path, false, name);
    if (dir_fd < 0)
        return dir_fd;
    return asb_tree_entry_open(dir_fd, name, ret);
}

static int write_file(const spot *at)
{
    ASB_AUTO_ENTRY asb_tree_entry copy = ASB_NO_ENTRY;
    char random[17], temporary[NAME_MAX];
    uint64_t budget_bytes = UINT64_MAX;

    int r = open_copy(at, &copy);
    if (r == 0)
        r = asb_random_hex(random, sizeof random);
    if (r < 0)
        return r;
    snprintf(temporary, sizeof temporary, ".agent-sandbox-%s", random);
    /* It is new on the host, and so `make` and git must see it, whatever time the program set. */
    copy.info.st_mtim.tv_nsec = UTIME_NOW;
    r = asb_tree_entry_copy(&copy, at->dir_fd, temporary, at->item->mode, &budget_bytes);
    if (r == 0)
        r = give_to_owner(at, temporary);
    if (r == 0)
        r = check_unchanged(at, !at->item->host.st_mode || must_go_first(at->item));
    if (r == 0)
        r = asb_checked(renameat(at->dir_fd, temporary, at->dir_fd, at->name));
    if (r < 0)
        unlinkat(at->dir_fd, temporary, 0);
    return r;
}

static int write_folder(const spot *at)
{
    ASB_AUTO_ENTRY asb_tree_entry folder = ASB_NO_ENTRY;
    int r = 0;

    if (!S_ISDIR(at->item->host.st_mode))
        r = asb_checked(mkdirat(at->dir_fd, at->name, 0700));
    if (r == 0)
        r = give_to_owner(at, at->name);
    if (r == 0)
        r = asb_tree_entry_open(at->dir_fd, at->name, &folder);
    if (r < 0)
        return r;
    if (!S_ISDIR(folder.info.st_mode))
        return -ESTALE;
    const mode_t kept = folder.info.st_mode & (S_ISGID | S_ISVTX);
    return asb_tree_entry_chmod(&folder, kept | S_IRWXU | (at->item->mode & ACCESSPERMS));
}

static int write_new(const spot *at)
{
    struct stat info;

    int r = S_ISDIR(at->item->mode) ? write_folder(at) : write_file(at);
    if (r < 0)
        return r;
    if (fstatat(at->dir_fd, at->name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    return asb_review_note_applied(at->review, at->item->mount, at->item->path, &info);
}

/* The folder's times have moved, and that too is our work. */
static int note_folder(const spot *at)
{
    const char *path = at->item->path;
    const size_t length = strlen(path) - strlen(at->name);
    char folder[PATH_MAX];
    struct stat info;

    snprintf(folder, sizeof folder, "%.*s", length > 0 ? (int)length - 1 : 0, path);
    if (fstat(at->dir_fd, &info) < 0)
        return asb_errno();
    return asb_review_note_applied(at->review, at->item->mount, folder, &info);
}

static int take_step(asb_review *review, const asb_difference *item, step_fn *step, asb_error *err)
{
    ASB_AUTO_ENTRY asb_tree_entry top = ASB_NO_ENTRY;
    spot at = { .review = review, .item = item };

    int r = asb_review_open_host(item->mount, &top, err);
    if (r < 0)
        return r;
    r = at.dir_fd = asb_open_parent(top.fd, item->path, false, at.name);
    if (r >= 0)
        r = step(&at);
    if (r == 0)
        r = note_folder(&at);
    asb_closep(&at.dir_fd);
    if (r < 0)
        return asb_fail(err, r, "some changes may be applied; mend that, and apply again",
                        "cannot write '%s/%.300s': %s", item->mount->source, item->path,
                        r == -ESTALE ? "it has just changed on the host" : strerror(-r));
    return 0;
}

/* What is only deleted goes last, so that a failure cannot leave a renamed file with no name. */
static int write_all(asb_review *review, asb_error *err)
{
    ASB_AUTO_FREE bool *in_the_way = calloc(review->count + 1, sizeof *in_the_way);
    const char *replaced = NULL;
    int r = 0;

    if (!in_the_way)
        return asb_no_memory(err);
    for (size_t i = 0; i < review->count; i++) {
        const asb_difference *item = &review->items[i];
        if (item->mode)
            replaced = must_go_first(item) ? item->path : NULL;
        in_the_way[i] = must_go_first(item) && replaced && asb_path_within(item->path, replaced);
    }
    for (size_t i = review->count; i-- > 0 && r == 0;)
        if (is_written(&review->items[i]) && in_the_way[i])
            r = take_step(review, &review->items[i], remove_old, err);
    for (size_t i = 0; i < review->count && r == 0; i++)
        if (is_written(&review->items[i]) && review->items[i].mode)
            r = take_step(review, &review->items[i], write_new, err);
    for (size_t i = review->count; i-- > 0 && r == 0;)
        if (is_written(&review->items[i]) && !review->items[i].mode && !in_the_way[i])
            r = take_step(review, &review->items[i], remove_old, err);
    return r;
}

int asb_sandbox_apply(asb_sandbox *sandbox, unsigned flags, asb_change **ret_changes,
                      size_t *ret_count, asb_error *err)
{
    ASB_AUTO_REVIEW asb_review review = ASB_REVIEW_FOR(ASB_REVIEW_APPLY);

    if (sandbox->holder)
        return asb_remote_changes(sandbox->holder, &(asb_request){ ASB_ASK_APPLY, NULL, flags },
                                  ret_changes, ret_count, err);
    review.everything = flags & ASB_APPLY_EVERYTHING;
    int r = asb_review_begin(&review, sandbox, err);
    if (r == 0)
        r = refuse_conflicts(&review, err);
    if (r < 0)
        return r;
    r = write_all(&review, err);
    if (r < 0) {
        asb_history_record(review.history, NULL);
        return r;
    }
    r = asb_history_record(review.history, err);
    if (r < 0)
        return r;
    return asb_review_export(&review, ret_changes, ret_count, err);
}
