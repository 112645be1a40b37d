/* What the gvisor back end and its two modes of the guest's executable agree on. */
#pragma once

/* In the bundle: the plan of a root that has layers, and the folder that this root is mounted on.
 */
#define ASB_STAGE_PLAN "plan"
#define ASB_STAGE_ROOT "merged"

/* The stage's argument in place of the bundle, when there is nothing to merge. */
#define ASB_STAGE_NO_LAYERS "-"

/* The stage's own executable, where it has to run from memory. */
enum { ASB_STAGE_IMAGE_FD = 3 };

/* In the sandbox. */
#define ASB_GVISOR_FOLDER "/.agent-sandbox"
#define ASB_GVISOR_GUEST ASB_GVISOR_FOLDER "/guest"
