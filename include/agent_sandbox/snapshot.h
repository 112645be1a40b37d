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

#ifdef __cplusplus
}
#endif

#endif
