/* The life of a review, its notes of what was applied, and the public list of changes. */
#include "provision/snapshots/review.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/path.h"
#include "provision/snapshots/origin.h"
#include "provision/snapshots/remote.h"
#include "sandbox/handle.h"

static bool is_reviewed(const asb_review *review, const asb_mount *mount)
{
    return mount->overlay && (!review->only || asb_streq(review->only, mount->target));
}

static int check_mounts(const asb_review *review, const asb_policy *policy, asb_error *err)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (is_reviewed(review, &policy->mounts[i]))
            return 0;
    if (review->only)
        return asb_usage(err, "name it by its path inside", "there is no overlay mount at '%s'",
                         review->only);
    return asb_usage(err, "open it with --mount LOCAL:INSIDE:overlay",
                     "the sandbox has no overlay mount, so there is nothing to review");
}

int asb_review_begin(asb_review *review, asb_sandbox *sandbox, asb_error *err)
{
    const asb_policy *policy = sandbox->policy;

    int r = asb_reading_begin(&review->reading, sandbox, "review a mount's changes", -1, err);
    if (r == 0)
        r = check_mounts(review, policy, err);
    if (r == 0)
        r = asb_store_open(&review->store, err);
    if (r == 0)
        r = asb_policy_refuse_reach(policy, "the store", review->store.path, err);
    if (r == 0)
        r = asb_origin_of(sandbox, &review->store, &review->origin, err);
    if (r == 0 && review->purpose != ASB_REVIEW_LIST)
        r = asb_staging_open(&review->store, NULL, -1, &review->staging, err);
    for (size_t i = 0; i < policy->mount_count && r == 0; i++)
        if (is_reviewed(review, &policy->mounts[i]))
            r = asb_review_walk(review, &policy->mounts[i], err);
    return r;
}

void asb_review_end(asb_review *review)
{
    asb_reading_end(&review->reading);
    for (size_t i = 0; i < review->count; i++)
        free(review->items[i].path);
    free(review->items);
    asb_history_free(review->history);
    json_decref(review->origin);
    asb_staging_close(&review->staging);
    asb_store_close(&review->store);
}

int asb_review_copy_path(const asb_review *review, const asb_mount *mount, const char *side,
                         const char *path, char ret_path[PATH_MAX])
{
    return asb_path_format(ret_path, "%td/%s/%s", mount - review->reading.policy->mounts, side,
                           path);
}

/* Its path was canonical when it was mounted, so a link on it now is somebody's swap. */
int asb_review_open_host(const asb_mount *mount, asb_tree_entry *ret, asb_error *err)
{
    char name[NAME_MAX + 1];

    ASB_AUTO_CLOSE int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(root_fd, mount->source + 1, false, name);
    int r = parent_fd;
    if (r >= 0)
        r = asb_tree_entry_open(parent_fd, name, ret);
    if (r == 0 && !S_ISDIR(ret->info.st_mode))
        r = ret->fd < 0 ? -ENOENT : -ENOTDIR;
    if (r < 0)
        return asb_fail_errno(err, r, "cannot open the mounted folder '%s'", mount->source);
    return 0;
}

typedef struct {
    char text[ASB_SHA256_HEX];
} note_text;

/* A path need not be UTF-8, as a key in JSON must. */
static note_text key_of(const char *inside_path)
{
    note_text key;
    asb_sha256_hex(key.text, inside_path, strlen(inside_path));
    return key;
}

static note_text note_of(const struct stat *info)
{
    note_text note;
    snprintf(note.text, sizeof note.text, "%ju %jd.%ld", (uintmax_t)info->st_ino,
             (intmax_t)info->st_ctim.tv_sec, info->st_ctim.tv_nsec);
    return note;
}

int asb_review_note_applied(asb_review *review, const asb_mount *mount, const char *path,
                            const struct stat *info)
{
    asb_sandbox *sandbox = review->reading.sandbox;
    char inside_path[PATH_MAX];

    int r = asb_path_format(inside_path, "%s%s%s", mount->target, *path ? "/" : "", path);
    if (r < 0)
        return r;
    if (!sandbox->applied)
        sandbox->applied = json_object();
    json_t *note = info ? json_string(note_of(info).text) : json_null();
    if (json_object_set_new(sandbox->applied, key_of(inside_path).text, note) < 0)
        return -ENOMEM;
    return 0;
}

const char *asb_review_applied(const asb_review *review, const char *inside_path)
{
    const json_t *applied = json_object_get(review->origin, "applied");
    if (json_object_size(applied) == 0)
        return NULL;
    return json_string_value(json_object_get(applied, key_of(inside_path).text));
}

bool asb_review_is_as_applied(const char *note, const struct stat *info)
{
    return note && asb_streq(note, note_of(info).text);
}

static asb_change_kind kind_of(const asb_difference *item)
{
    if (!item->host.st_mode)
        return ASB_ADDED;
    return item->mode ? ASB_MODIFIED : ASB_DELETED;
}

int asb_review_export(const asb_review *review, asb_change **ret, size_t *ret_count, asb_error *err)
{
    asb_change *changes = calloc(review->count + 1, sizeof *changes);
    size_t count = 0;

    if (!changes)
        return asb_no_memory(err);
    for (size_t i = 0; i < review->count; i++) {
        const asb_difference *item = &review->items[i];
        if (!item->listed)
            continue;
        asb_change *change = &changes[count++];
        *change = (asb_change){ strdup(item->mount->target), strdup(item->path), kind_of(item),
                                item->left_out, item->conflict };
        if (!change->mount || !change->path) {
            asb_changes_free(changes, count);
            return asb_no_memory(err);
        }
    }
    *ret = changes;
    *ret_count = count;
    return 0;
}

void asb_changes_free(asb_change *changes, size_t count)
{
    for (size_t i = 0; changes && i < count; i++) {
        free(changes[i].mount);
        free(changes[i].path);
    }
    free(changes);
}

int asb_sandbox_changes(asb_sandbox *sandbox, asb_change **ret_changes, size_t *ret_count,
                        asb_error *err)
{
    ASB_AUTO_REVIEW asb_review review = ASB_REVIEW_FOR(ASB_REVIEW_LIST);

    if (sandbox->holder)
        return asb_remote_changes(sandbox->holder, &(asb_request){ ASB_ASK_CHANGES }, ret_changes,
                                  ret_count, err);
    int r = asb_review_begin(&review, sandbox, err);
    if (r < 0)
        return r;
    return asb_review_export(&review, ret_changes, ret_count, err);
}
