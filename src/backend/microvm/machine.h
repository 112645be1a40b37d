/* What the microvm back end and the init inside its machine agree on. */
#pragma once

/* The initramfs holds the modules under these names, to be loaded in order from 0. */
#define ASB_VM_MODULE_FORMAT "module-%u"

/*
 * The two shared folders. Each is at "/" TAG both in QEMU's root and in the machine's. The first is
 * read-only and cached; the second, for --mount, passes every read and write to the host.
 */
#define ASB_VM_SHARE_CACHED "system"
#define ASB_VM_SHARE_LIVE "mounts"

/* The init's messages on the console start so. */
#define ASB_VM_LOG_PREFIX "agent-sandbox init: "
