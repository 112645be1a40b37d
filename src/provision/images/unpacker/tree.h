/*
 * The tree that a new layer makes with those below it, as an overlay would show it. Changes go to
 * the new layer alone. What they remove from the layers below is hidden by whiteouts, which are
 * character devices 0:0; no folder is marked opaque, so the store needs no extended attributes.
 *
 * Every call that can fail returns a negative errno.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "provision/images/bounds.h"

typedef struct {
    int upper_fd;
    int lower_fds[ASB_IMAGE_LAYERS_MAX]; /* lowest first */
    size_t lower_count;
    asb_buf pending; /* the modes and times that folders get at the end */
} tree;

/* A folder of the tree. It exists in the new layer, and its path holds no link. */
typedef struct {
    char path[PATH_MAX];               /* "." or "./a/b" */
    bool merges[ASB_IMAGE_LAYERS_MAX]; /* the lower layers whose entries show in it */
} tree_folder;

/* Finds a folder, following links as a process with this root would. `create` makes what lacks. */
int tree_enter(tree *t, const char *path, bool create, tree_folder *ret);

/* Makes `name` a folder. One that is there keeps its entries. */
int tree_make_folder(tree *t, const tree_folder *in, const char *name, const struct stat *info);

/* Gives a folder this mode and time once nothing more is written to it. */
void tree_defer(tree *t, const char *path, const struct stat *info);

/* Clears `name` in the new layer for a file or link, and gives the path to create there. */
int tree_make_room(tree *t, const tree_folder *in, const char *name, char ret_path[PATH_MAX]);

/* Hides what the lower layers have at `name`, or with NULL all that they have in the folder. */
int tree_hide(tree *t, const tree_folder *in, const char *name);

/*
 * Gives the path in the new layer of the file or link `name`, copying it there from a lower layer
 * if need be. Returns how many bytes it copied.
 */
int64_t tree_copy_up(tree *t, const tree_folder *in, const char *name, char ret_path[PATH_MAX]);

/* Applies what tree_defer() put off. */
int tree_finish(tree *t);
