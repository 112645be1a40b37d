/*
 * Keeping, forking and reviewing the files of an open sandbox. The conventions are those of
 * agent_sandbox.h. Each call stops the sandbox's processes while it reads, and then continues them.
 * A back end that cannot do this gives ASB_ERROR_USAGE.
 */
#ifndef AGENT_SANDBOX_SNAPSHOT_H
#define AGENT_SANDBOX_SNAPSHOT_H

#include "../agent_sandbox.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ASB_SNAPSHOT_REPLACE 1U /**< Take the place of a snapshot of the same name. */

/**
 * Store the working directory, the home, the root's changes and those of the overlay mounts, for
 * the setting "snapshot" to start from. It holds no processes. -EEXIST when the name is taken.
 */
ASB_PUBLIC int asb_sandbox_snapshot(asb_sandbox *sandbox, const char *name, unsigned flags,
                                    asb_error *err);

/**
 * Open `count` sandboxes, at most 1024, that start from this one's files and have its policy, less
 * its published ports. All open or none. Close each; they may outlive this one.
 */
ASB_PUBLIC int asb_sandbox_fork(asb_sandbox *sandbox, size_t count, asb_sandbox **ret_sandboxes,
                                asb_error *err);

/* Reviewing the overlay mounts. A sandbox that has none gives ASB_ERROR_USAGE. */

typedef enum asb_change_kind { ASB_ADDED, ASB_MODIFIED, ASB_DELETED } asb_change_kind;

/**
 * A file, link or folder that is not inside what it is on the host. A rename is two changes. A
 * folder is listed only if it is empty, or if its mode or type has changed.
 */
typedef struct asb_change {
    char *mount; /**< The mount's path inside. */
    char *path;  /**< Beneath it. The program chose these bytes: escape them for a terminal. */
    asb_change_kind kind;
    const char *left_out; /**< Why asb_sandbox_apply() leaves it out, or NULL. */
    bool conflict;        /**< The host's copy has changed since the sandbox was opened. */
} asb_change;

/** List the changes, each folder's in the order of their names. */
ASB_PUBLIC int asb_sandbox_changes(asb_sandbox *sandbox, asb_change **ret_changes,
                                   size_t *ret_count, asb_error *err);
ASB_PUBLIC void asb_changes_free(asb_change *changes, size_t count);

/**
 * One mount's changes, but for those in `.git`, as a patch that `git apply` takes in the host's
 * folder. `mount` is its path inside, or NULL when at most one has changes. The host needs git. A
 * NUL follows the text, which holds the program's bytes. Release it with free().
 */
ASB_PUBLIC int asb_sandbox_diff(asb_sandbox *sandbox, const char *mount, char **ret_text,
                                size_t *ret_size, asb_error *err);

#define ASB_APPLY_EVERYTHING 1U /**< Write what the host would later run, too. */

/**
 * Write the changes to the host's folders, and list them: those with `left_out` were not written.
 * No link is followed. -ESTALE, with nothing written, if one of the others has a conflict. Each
 * file is replaced whole, so after any other failure a second call finishes the work.
 */
ASB_PUBLIC int asb_sandbox_apply(asb_sandbox *sandbox, unsigned flags, asb_change **ret_changes,
                                 size_t *ret_count, asb_error *err);

#ifdef __cplusplus
}
#endif

#endif
