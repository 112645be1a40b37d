/* Whether two files or links, one of them hostile, hold the same. */
#pragma once

#include "provision/snapshots/entry.h"

/* Both are regular files, or both links. What cannot be read differs. */
bool asb_same_content(const asb_tree_entry *a, const asb_tree_entry *b);

/*
 * Whether two of git's index files stage the same. `git status` rewrites the index only to note
 * inodes and times, on the host and inside alike, and that is neither a change nor a conflict.
 */
bool asb_same_git_index(const asb_tree_entry *a, const asb_tree_entry *b);
