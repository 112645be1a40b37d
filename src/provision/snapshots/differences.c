/*
 * The walk of a review. It merges a mount's layers as overlayfs does, and visits only the names
 * that they hold or hide, so its cost follows the changes and not the size of the host's folder.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/path.h"
#include "provision/snapshots/compare.h"
#include "provision/snapshots/guard.h"
#include "provision/snapshots/review.h"

/* A hole costs the program nothing, but git would read it. */
#define DIFF_BYTES_MAX (256 * ASB_MIB)

/* One path, on both sides. */
typedef struct {
    asb_tree_entry host;
    asb_tree_entry *layers; /* what is there inside: one file, or folders from the topmost down */
    size_t layer_count;
    bool merged;       /* no layer hides the host's */
    bool host_moved;   /* the host's folder, or one above, was renamed or given a mode meanwhile */
    bool host_touched; /* the names in the nearest folder of the host's have changed meanwhile */
    asb_guard guard;
} place;

typedef struct {
    asb_review *review;
    const asb_mount *mount;
    int64_t since_ns;
    bool has_applied;
    uint64_t diff_bytes;
} walk;

static void place_close(place *at)
{
    asb_tree_entry_close(&at->host);
    while (at->layer_count > 0)
        asb_tree_entry_close(&at->layers[--at->layer_count]);
    free(at->layers);
}

static const asb_tree_entry *inside_of(const place *at)
{
    static const asb_tree_entry nothing = { .fd = -1 };
    return at->layer_count > 0 ? &at->layers[0] : &nothing;
}

static const char *relative_path(const walk *w)
{
    return w->review->reading.path + strlen(w->mount->target) + 1;
}

static int look_in_layers(const place *folder, const char *name, place *at)
{
    for (size_t i = 0; i < folder->layer_count && S_ISDIR(folder->layers[i].info.st_mode); i++) {
        ASB_AUTO_ENTRY asb_tree_entry found = ASB_NO_ENTRY;
        int r = asb_tree_entry_open(folder->layers[i].fd, name, &found);
        if (r < 0)
            return r;
        if (found.fd < 0)
            continue;
        asb_tree_entry_loosen(&found);
        const bool is_folder = S_ISDIR(found.info.st_mode);
        const bool is_last = !is_folder || asb_tree_entry_is_opaque(&found);
        if (is_folder || (at->layer_count == 0 && !asb_tree_entry_is_whiteout(&found)))
            at->layers[at->layer_count++] = ASB_TAKE(found, ASB_NO_ENTRY);
        if (is_last) {
            at->merged = false;
            break;
        }
    }
    return 0;
}

static int64_t ns_of(struct timespec time)
{
    return time.tv_sec * (int64_t)ASB_SECOND + time.tv_nsec;
}

static const char *note_here(const walk *w)
{
    return asb_review_applied(w->review, w->review->reading.path);
}

static bool changed_meanwhile(const walk *w, const struct stat *host)
{
    return ns_of(host->st_ctim) > w->since_ns && !asb_review_is_as_applied(note_here(w), host);
}

/* A new name in a folder moves both of its times. A rename or a chmod moves only the ctime. */
static void examine_host_folder(const walk *w, place *at)
{
    const struct stat *host = &at->host.info;
    if (!S_ISDIR(host->st_mode))
        return;
    at->host_touched = changed_meanwhile(w, host);
    if (at->host_touched && ns_of(host->st_ctim) != ns_of(host->st_mtim))
        at->host_moved = true;
}

static int look_up(const walk *w, const place *folder, const char *name, place *at)
{
    at->merged = folder->merged;
    at->host_moved = folder->host_moved;
    at->host_touched = folder->host_touched;
    at->layers = calloc(folder->layer_count + 1, sizeof *at->layers);
    if (!at->layers)
        return -ENOMEM;
    int r = look_in_layers(folder, name, at);
    if (r == 0 && S_ISDIR(folder->host.info.st_mode))
        r = asb_tree_entry_open(folder->host.fd, name, &at->host);
    if (r < 0)
        return r;
    /* No layer speaks of it. But one that `apply` wrote was in a layer, and has been removed. */
    if (at->layer_count == 0 && note_here(w))
        at->merged = false;
    examine_host_folder(w, at);
    at->guard = asb_guard_step(folder->guard, name, &at->host, inside_of(at), at->merged);
    return 0;
}

static const char *reason_to_leave_out(const walk *w, const place *at)
{
    return w->review->everything ? NULL : at->guard.reason;
}

static bool is_copyable(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

static bool is_same(const walk *w, const place *at)
{
    const asb_tree_entry *host = &at->host, *inside = inside_of(at);
    const mode_t different = host->info.st_mode ^ inside->info.st_mode;

    if (different & S_IFMT)
        return false;
    /* `apply` never shuts the owner out of a folder. */
    if (S_ISDIR(host->info.st_mode))
        return !(different & (S_IRWXG | S_IRWXO));
    if (!is_copyable(host->info.st_mode))
        return true;
    const char *tail = strstr(w->review->reading.path, "/.git/index");
    if (tail && asb_streq(tail, "/.git/index") && asb_same_git_index(host, inside))
        return true;
    return !(different & ACCESSPERMS) && asb_same_content(host, inside);
}

static bool has_conflict(const walk *w, const place *at)
{
    /* The host's `git gc` may have packed an object that an earlier `apply` wrote. */
    if (at->guard.place == ASB_IN_GIT_OBJECTS)
        return false;
    if (at->host.fd < 0)
        return note_here(w) != NULL;
    if (S_ISDIR(at->host.info.st_mode))
        return at->host_moved;
    return at->host_moved || changed_meanwhile(w, &at->host.info);
}

static bool is_orphaned(const place *at)
{
    return at->host.fd < 0 && at->host_touched && at->guard.place != ASB_IN_GIT_OBJECTS &&
           asb_tree_entry_was_copied_up(inside_of(at));
}

static int copy_side(walk *w, const char *side, const asb_tree_entry *entry)
{
    asb_review *review = w->review;
    char path[PATH_MAX], name[NAME_MAX + 1];

    if (!is_copyable(entry->info.st_mode))
        return 0;
    if (review->purpose == ASB_REVIEW_DIFF) {
        if ((uint64_t)entry->info.st_size > DIFF_BYTES_MAX - w->diff_bytes)
            return -EFBIG;
        w->diff_bytes += (uint64_t)entry->info.st_size;
    }
    int r = asb_review_copy_path(review, w->mount, side, relative_path(w), path);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(review->staging.fd, path, true, name);
    if (dir_fd < 0)
        return dir_fd;
    return asb_tree_entry_copy(entry, dir_fd, name, entry->info.st_mode | S_IRUSR,
                               &review->reading.budget_bytes);
}

/* `git apply` takes no path with such a step. */
static bool is_in_git(const char *path)
{
    for (const char *step = path; *step; step += strspn(step, "/")) {
        const size_t length = strcspn(step, "/");
        if (length == strlen(".git") && strncasecmp(step, ".git", length) == 0)
            return true;
        step += length;
    }
    return false;
}

static int copy_sides(walk *w, const place *at)
{
    if (w->review->purpose == ASB_REVIEW_APPLY && !reason_to_leave_out(w, at))
        return copy_side(w, "new", inside_of(at));
    if (w->review->purpose != ASB_REVIEW_DIFF || is_in_git(relative_path(w)))
        return 0;
    int r = copy_side(w, "old", &at->host);
    if (r < 0)
        return r;
    return copy_side(w, "new", inside_of(at));
}

static int add_difference(walk *w, const place *at)
{
    asb_review *review = w->review;
    const asb_tree_entry *inside = inside_of(at);
    const mode_t mode = inside->info.st_mode;

    if (review->count == review->capacity) {
        const size_t capacity = 2 * review->capacity + 64;
        asb_difference *items = reallocarray(review->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        review->items = items;
        review->capacity = capacity;
    }
    char *path = strdup(relative_path(w));
    if (!path)
        return -ENOMEM;
    const bool is_special = mode && !S_ISDIR(mode) && !is_copyable(mode);
    review->items[review->count++] = (asb_difference){
        .mount = w->mount,
        .path = path,
        .host = at->host.info,
        .mode = mode,
        .size = inside->info.st_size,
        .left_out = is_special ? "it is a FIFO or a socket" : reason_to_leave_out(w, at),
        .listed = true,
        .conflict = has_conflict(w, at),
        .orphaned = is_orphaned(at),
    };
    return copy_sides(w, at);
}

/* Once what a folder holds is known, which is every item after its own. */
static void settle_folder(asb_review *review, size_t index)
{
    asb_difference *folder = &review->items[index];
    const bool holds_any = review->count > index + 1;

    if (holds_any && (!folder->mode || !folder->host.st_mode))
        folder->listed = false;
    if (S_ISDIR(folder->mode))
        return;
    for (size_t i = index + 1; i < review->count && !folder->left_out; i++)
        if (review->items[i].left_out)
            folder->left_out = "the folder there holds something that is left out";
}

static int remember_references(const walk *w, const place *folder)
{
    if (w->review->purpose != ASB_REVIEW_APPLY || folder->guard.place != ASB_IN_GIT_TOP ||
        folder->guard.reason)
        return 0;
    return asb_history_add(&w->review->history, folder->host.fd);
}

static int visit_children(walk *w, const place *folder);

static int visit(walk *w, const place *folder, const char *name)
{
    ASB_AUTO(place_close) place at = { .host = ASB_NO_ENTRY };
    const size_t index = w->review->count;

    int r = look_up(w, folder, name, &at);
    if (r < 0 || at.guard.kept || (at.merged && at.layer_count == 0))
        return r;
    const bool differs = !is_same(w, &at);
    if (differs)
        r = add_difference(w, &at);
    if (r == 0)
        r = visit_children(w, &at);
    if (r == 0 && differs)
        settle_folder(w->review, index);
    return r;
}

static int visit_children(walk *w, const place *folder)
{
    asb_reading *reading = &w->review->reading;
    ASB_AUTO_STRV asb_strv names = { 0 };
    const size_t first = w->review->count;
    int r = 0;

    for (size_t i = 0; i < folder->layer_count && r == 0; i++)
        if (S_ISDIR(folder->layers[i].info.st_mode))
            r = asb_tree_entry_list(&folder->layers[i], &names);
    if (r == 0 && S_ISDIR(folder->host.info.st_mode) && (!folder->merged || w->has_applied))
        r = asb_tree_entry_list(&folder->host, &names);
    for (size_t i = 0; i < names.count && r == 0; i++) {
        r = asb_reading_enter(reading, names.items[i]);
        if (r == 0 && !asb_reading_at_mount(reading))
            r = visit(w, folder, names.items[i]);
        if (r == 0)
            asb_reading_leave(reading);
    }
    if (r < 0 || w->review->count == first)
        return r;
    return remember_references(w, folder);
}

static int open_layers(const walk *w, place *top)
{
    asb_review *review = w->review;
    const json_t *keys =
        json_object_get(json_object_get(review->origin, "folders"), w->mount->target);
    char path[PATH_MAX];

    top->layers = calloc(json_array_size(keys) + 1, sizeof *top->layers);
    if (!top->layers)
        return -ENOMEM;
    top->layers[top->layer_count++] = ASB_NO_ENTRY;
    int r = asb_reading_open(&review->reading, w->mount->target, &top->layers[0]);
    for (size_t i = json_array_size(keys); i-- > 0 && r == 0;) {
        r = asb_layer_path(&review->store, json_string_value(json_array_get(keys, i)), path);
        if (r < 0)
            break;
        const int fd = asb_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
        r = asb_tree_entry_adopt(fd, &top->layers[top->layer_count++]);
    }
    return r;
}

/* A file's size as a key that no name can be. */
typedef struct {
    char text[24];
} size_key;

static size_key key_of_size(off_t size)
{
    size_key key;
    snprintf(key.text, sizeof key.text, "/%jd", (intmax_t)size);
    return key;
}

/*
 * An orphan was either renamed inside, or has been removed on the host. It is taken for renamed if
 * a file that is gone had its size or its name.
 */
static int judge_orphans(asb_review *review, size_t first)
{
    json_auto_t *gone = json_object();

    for (size_t i = first; i < review->count; i++) {
        const asb_difference *item = &review->items[i];
        if (!S_ISREG(item->host.st_mode) || item->mode)
            continue;
        if (json_object_set_nocheck(gone, key_of_size(item->host.st_size).text, json_true()) < 0 ||
            json_object_set_nocheck(gone, basename(item->path), json_true()) < 0)
            return -ENOMEM;
    }
    for (size_t i = first; i < review->count; i++) {
        asb_difference *item = &review->items[i];
        if (item->orphaned && !json_object_get(gone, key_of_size(item->size).text) &&
            !json_object_get(gone, basename(item->path)))
            item->conflict = true;
    }
    return 0;
}

int asb_review_walk(asb_review *review, const asb_mount *mount, asb_error *err)
{
    ASB_AUTO(place_close) place top = { .host = ASB_NO_ENTRY, .merged = true };
    const size_t first = review->count;
    walk w = {
        .review = review,
        .mount = mount,
        .since_ns = json_integer_value(json_object_get(review->origin, "since")),
        .has_applied = json_object_size(json_object_get(review->origin, "applied")) > 0,
    };

    int r = asb_review_open_host(mount, &top.host, err);
    if (r < 0)
        return r;
    top.guard = asb_guard_at_top(&top.host);
    r = open_layers(&w, &top);
    if (r == 0) {
        examine_host_folder(&w, &top);
        r = visit_children(&w, &top);
    }
    if (r == -EFBIG)
        return asb_fail(err, r, "remove the large files, or go by the list of changes",
                        "a diff takes at most 256 MiB of changed files, and '%.300s' is past that",
                        review->reading.path);
    if (r == 0)
        r = judge_orphans(review, first);
    return asb_reading_conclude(&review->reading, r, err);
}
