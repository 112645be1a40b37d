/* Every decision about a native sandbox, as plain data that the launcher carries out. */
#pragma once

#include "core/wire/frame.h"

typedef enum {
    ASB_NODE_DIR,
    ASB_NODE_FILE,    /* `source` is its text */
    ASB_NODE_SYMLINK, /* to `source` */
    ASB_NODE_BIND,    /* the host's `source`: read-only, nosuid and nodev unless flags say else */
    ASB_NODE_TMPFS,   /* of `size_bytes` (0: unbounded), owned by the sandbox's user */
    ASB_NODE_PROC,    /* the file named `source`, if any, still shows from the folder beneath it */
    ASB_NODE_DEVPTS,
    ASB_NODE_MASK,     /* hide it, if it exists */
    ASB_NODE_READONLY, /* make it read-only, if it exists */
    ASB_NODE_UNDERLAY, /* the host's folder `source` shows beneath it, and it becomes read-only */

    /* Holds what is written to overlays: the host's folder `source`, which the keeper makes and
     * removes, or with no source a tmpfs of `size_bytes`. It comes first, and has no place inside.
     */
    ASB_NODE_STORAGE,
    /* A lower layer of the next OVERLAY, lowest first: the host's folder `source`, or with no
     * source what the root's overlay has at `target`. */
    ASB_NODE_LAYER,
    /* The layers before it, merged. One at "/" is the root, in place of an empty tmpfs. */
    ASB_NODE_OVERLAY,
    ASB_NODE_KIND_COUNT,
} asb_node_kind;

enum {
    ASB_NODE_WRITABLE = 1 << 0,
    ASB_NODE_DEVICE = 1 << 1,
    ASB_NODE_NOEXEC = 1 << 2,
    ASB_NODE_IS_FILE = 1 << 3,  /* the source is not a folder */
    ASB_NODE_CALLERS = 1 << 4,  /* the source may be out of reach of all but the caller */
    ASB_NODE_AS_OWNER = 1 << 5, /* the sandbox's user stands in for the source's owner */
    ASB_NODE_SHARED = 1 << 6,   /* mode 1777 */
    ASB_NODE_NO_LINKS = 1 << 7, /* another sandbox could put one on the way to the source */
    ASB_NODE_REPLACE = 1 << 8,  /* a file or link that a layer has at `target` gives way */
    ASB_NODE_APPEND = 1 << 9,   /* a FILE that a layer has is added to, unless it holds the text */
    ASB_NODE_SPARE = 1 << 10,   /* made only where the kernel has refused the UNDERLAY */
    ASB_NODE_HELD = 1 << 11,    /* the keeper holds the folder that takes its writes: see below */
    ASB_NODE_BOOT_ID = 1 << 12, /* a PROC shows the file boot_id beneath it as the kernel's */
};

/* The keeper has the Nth node that is HELD as descriptor ASB_HELD_FD_BASE + N. */
enum { ASB_HELD_FD_BASE = 64, ASB_HELD_MAX = 64 };

/* One thing in the root. Folders above a target are created as needed. */
typedef struct {
    uint32_t kind, flags;
    uint64_t size_bytes;
    char *target, *source;
} asb_node;

/* Nodes in the order of their creation. Sets `failed` when memory runs out. */
typedef struct {
    asb_node *nodes;
    size_t count;
    bool failed;
} asb_root;

void asb_root_add(asb_root *root, asb_node_kind kind, uint32_t flags, const char *target,
                  const char *source, uint64_t size_bytes);
void asb_root_free(asb_root *root);

typedef enum {
    ASB_CGROUP_MEMORY,
    ASB_CGROUP_PIDS,
    ASB_CGROUP_CPU,
    ASB_CGROUP_CPUACCT, /* v1 only */
    ASB_CGROUP_COUNT,
} asb_controller;

/* Every cgroup that we make is named this, the launcher's pid, a dash and a random number. */
#define ASB_CGROUP_PREFIX "agent-sandbox-"

typedef struct {
    uint32_t version;                /* 1 or 2; 0 when there is no cgroup to be had */
    char *parents[ASB_CGROUP_COUNT]; /* for each controller in use, the folder to nest under */
    uint64_t memory_bytes, pids, millicpus;
} asb_cgroup_plan;

void asb_cgroup_plan_free(asb_cgroup_plan *cgroups);

enum {
    ASB_PLAN_PRIVILEGED = 1 << 0, /* the caller may map any id, and drops its groups */
    ASB_PLAN_WRITABLE_ROOT = 1 << 1,
    ASB_PLAN_ADDS_ADDRESSES = 1 << 2, /* the guest gives its loopback each allowed address */
    ASB_PLAN_SLOT = 1 << 3,           /* see core/slot/slot.h */
    ASB_PLAN_LIMITS_LATER = 1 << 4,   /* a slot's cgroups have none until its template is ready */
};

typedef struct {
    uint32_t flags;
    uint32_t namespaces; /* CLONE_NEW* */
    uint32_t uid, gid, host_uid, host_gid;
    uint64_t capabilities; /* 1 << CAP_X for each that commands keep, in the user namespace */
    asb_root root;
    asb_cgroup_plan cgroups;
} asb_plan;

#define ASB_HOSTNAME "sandbox"

/* Empty files take no space in a tmpfs, but each takes a kilobyte of the kernel's memory. */
#define ASB_TMPFS_INODES(size_bytes) ((uint64_t)(size_bytes) / 4096 + 64)

void asb_plan_free(asb_plan *plan);
void asb_plan_write(asb_buf *out, const asb_plan *plan);
int asb_plan_read(asb_reader *in, asb_plan *ret);
