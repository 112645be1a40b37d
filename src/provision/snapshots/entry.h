/*
 * Reading a tree that a program wrote, and may still be writing. Each name is opened once, with
 * O_PATH and no link followed, and all else goes by that descriptor: so what was examined is what
 * is read, and no FIFO or device is ever opened.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/strv.h"

/* A walk keeps descriptors open for each level. */
enum { ASB_TREE_DEPTH_MAX = 128 };

typedef struct {
    int fd; /* O_PATH, or -1 when there is nothing of that name */
    struct stat info;
    bool loosened; /* its mode is to be put back */
} asb_tree_entry;

#define ASB_NO_ENTRY ((asb_tree_entry){ .fd = -1 })
#define ASB_AUTO_ENTRY ASB_AUTO(asb_tree_entry_close)

/* A name that is not there, or a negative `dir_fd`, gives ASB_NO_ENTRY and no error. */
int asb_tree_entry_open(int dir_fd, const char *name, asb_tree_entry *ret);

/* The same for a folder that is open already. It takes `fd`, which may be a negative errno. */
int asb_tree_entry_adopt(int fd, asb_tree_entry *ret);
void asb_tree_entry_close(asb_tree_entry *entry);

/* Lets its owner read it until it is closed, whatever mode the program gave it. */
void asb_tree_entry_loosen(asb_tree_entry *entry);

/* Opens a regular file or a folder for reading. */
int asb_tree_entry_read(const asb_tree_entry *entry);
int asb_tree_entry_chmod(const asb_tree_entry *entry, mode_t mode);
int asb_tree_entry_link_text(const asb_tree_entry *entry, char ret_text[PATH_MAX]);

/* Adds a folder's names to `names`, which is then sorted and holds none twice. */
int asb_tree_entry_list(const asb_tree_entry *entry, asb_strv *names);

/* What overlayfs means by an entry of a layer: a deleted name; a folder that hides those below. */
bool asb_tree_entry_is_whiteout(const asb_tree_entry *entry);
bool asb_tree_entry_is_opaque(const asb_tree_entry *entry);

/* Whether it began as a copy of a lower layer's file. */
bool asb_tree_entry_was_copied_up(const asb_tree_entry *entry);

#define ASB_OPAQUE_XATTR "user.overlay.opaque"
#define ASB_ORIGIN_XATTR "user.overlay.origin"

/*
 * Makes `name` a copy of a regular file or a link, with this mode and the same time. Holes stay
 * holes. What is written comes off `*budget_bytes`, and -EDQUOT says that it ran out.
 */
int asb_tree_entry_copy(const asb_tree_entry *entry, int dir_fd, const char *name, mode_t mode,
                        uint64_t *budget_bytes);
