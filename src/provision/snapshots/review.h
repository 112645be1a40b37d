/*
 * Comparing each :overlay mount, as the program sees it, with the host's folder beneath it.
 *
 * Mounting reads nothing, so there is no list of how the folder was. The host's copy of a file has
 * changed meanwhile if its ctime is later than the origin's "since", unless that is the work of an
 * earlier `apply`: the origin's "applied" has the inode and ctime that each such file was left
 * with.
 */
#pragma once

#include "agent_sandbox/snapshot.h"
#include "provision/snapshots/history.h"
#include "provision/snapshots/reading.h"
#include "provision/store/store.h"

typedef struct {
    const asb_mount *mount;
    char *path;
    struct stat host;     /* its st_mode is 0 where the host has nothing */
    mode_t mode;          /* inside; 0 for nothing */
    off_t size;           /* inside */
    const char *left_out; /* or NULL */
    bool listed;          /* false for a folder that only comes or goes with what it holds */
    bool conflict;
    bool orphaned; /* a copy of a file of the host's, with no such file under its name */
} asb_difference;

typedef enum {
    ASB_REVIEW_LIST,
    ASB_REVIEW_DIFF,  /* both sides of each file outside a repository are copied to `staging` */
    ASB_REVIEW_APPLY, /* the side inside, of each file that is not left out */
} asb_review_purpose;

typedef struct {
    asb_review_purpose purpose;
    bool everything;  /* nothing is left out for what the host would do with it */
    const char *only; /* one mount's target, or NULL */

    asb_reading reading;
    asb_store store;
    asb_staging staging; /* the copies: see asb_review_copy_path() */
    json_t *origin;
    asb_difference *items; /* a folder comes before what it holds */
    size_t count, capacity;
    asb_history *history; /* for ASB_REVIEW_APPLY, each repository that has differences */
} asb_review;

#define ASB_REVIEW_FOR(why)                                                                        \
    ((asb_review){ .purpose = (why), .store = ASB_STORE_CLOSED, .staging = ASB_STAGING_CLOSED })
#define ASB_AUTO_REVIEW ASB_AUTO(asb_review_end)

/* Freezes the sandbox, until the review is ended, and finds the differences. */
int asb_review_begin(asb_review *review, asb_sandbox *sandbox, asb_error *err);
void asb_review_end(asb_review *review);

/* Gives those that are listed, in the public form. */
int asb_review_export(const asb_review *review, asb_change **ret, size_t *ret_count,
                      asb_error *err);

/* Where in `staging` the copy of one `side`, "old" or "new", of `path` in a mount is. */
int asb_review_copy_path(const asb_review *review, const asb_mount *mount, const char *side,
                         const char *path, char ret_path[PATH_MAX]);

/* Opens a mount's folder on the host. */
int asb_review_open_host(const asb_mount *mount, asb_tree_entry *ret, asb_error *err);

/* Notes in the sandbox that we left `path` in the mount so; NULL for removed. */
int asb_review_note_applied(asb_review *review, const asb_mount *mount, const char *path,
                            const struct stat *info);

/* The note for a path as the program names it, or NULL; and whether the file is still so. */
const char *asb_review_applied(const asb_review *review, const char *inside_path);
bool asb_review_is_as_applied(const char *note, const struct stat *info);

/* differences.c: adds one mount's. */
int asb_review_walk(asb_review *review, const asb_mount *mount, asb_error *err);
