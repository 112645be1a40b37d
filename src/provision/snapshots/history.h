/*
 * A record of what `apply` takes from a repository's references. Where each branch, tag and stash
 * pointed before it was moved or removed goes into the reflog of ASB_HISTORY_REF, which git reads,
 * and which keeps those commits from `git gc` as any reflog does.
 */
#pragma once

#include "base/error.h"

#define ASB_HISTORY_REF "PRE_APPLY_HEAD"

/* A list of repositories, each with its references as they were. NULL is an empty one. */
typedef struct asb_history asb_history;

/* Adds the repository whose folder, such as a `.git`, is open as `git_fd`. */
int asb_history_add(asb_history **list, int git_fd);

/* Logs each reference that is no longer as it was. */
int asb_history_record(const asb_history *list, asb_error *err);

void asb_history_free(asb_history *list);
