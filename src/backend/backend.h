/*
 * A back end turns a spec into a running guest and a byte stream, says which protections it
 * applied, and destroys the lot. Deadlines, output caps and files are done once, above it.
 */
#pragma once

#include "core/plan/link.h"
#include "core/plan/sweep.h"

/* For a back end that needs an image, when the policy names none. */
#define ASB_DEFAULT_IMAGE "python:3.12-slim"

typedef struct asb_backend asb_backend;

/* What a back end is asked for: one sandbox of a spec. What it yields is an asb_link. */
typedef struct {
    const asb_spec *spec;
    char id[17];          /* unguessable hex, for the names of things and for logs */
    uint64_t lifetime_ms; /* the sandbox ends this long after it is ready, unless extended */
    bool one_shot;        /* it will run one command */
    int cancel_fd;        /* readable when a slow open should give up; or -1 */
    uint32_t plan_flags;  /* ASB_PLAN_SLOT and its kin, for ASB_BACKEND_CAN_RESET */
} asb_order;

/* What a back end knows from outside about a guest that was lost or never answered. */
typedef struct {
    bool out_of_memory; /* from the kernel's or the engine's record */
    asb_error error;    /* arrives filled with a general message; replace it with a better one */
} asb_autopsy;

/* What code outside a back end may ask about it. A name is only for display. */
enum {
    ASB_BACKEND_TAKES_IMAGE = 1 << 0,  /* an engine's --image, --runtime, networks and volumes */
    ASB_BACKEND_TAKES_ROOT = 1 << 1,   /* --rootfs */
    ASB_BACKEND_TAKES_MOUNTS = 1 << 2, /* --mount */
    ASB_BACKEND_TAKES_PYTHON = 1 << 3, /* --python */
    ASB_BACKEND_TAKES_KERNEL = 1 << 4, /* --kernel */

    ASB_BACKEND_BUILT_IN = 1 << 5,       /* our launcher builds the walls, on the host's kernel */
    ASB_BACKEND_ON_ENGINE = 1 << 6,      /* a container engine or a cluster builds them */
    ASB_BACKEND_NO_WALLS = 1 << 7,       /* nobody does: it is the unsafe control */
    ASB_BACKEND_HOST_PATHS = 1 << 8,     /* no root of its own: a folder is seen where it is */
    ASB_BACKEND_STARTS_AT_ONCE = 1 << 9, /* nothing to pull, schedule or boot */
    ASB_BACKEND_REMOTE = 1 << 10,        /* a client relays its stream, which may stall */
    ASB_BACKEND_CAN_RESET = 1 << 20,     /* a sandbox can be a slot */
    ASB_BACKEND_DAEMONLESS = 1 << 11,    /* its engine runs only while a container does */
    ASB_BACKEND_ABLATES = 1 << 12,       /* `off` takes away each protection by itself */
    ASB_BACKEND_READS_LAYERS = 1 << 21,  /* --image, from our own store */
    ASB_BACKEND_WRITES_LAYERS = 1 << 13, /* --writable-root, --home and :overlay mounts */
    ASB_BACKEND_TAKES_DISK = 1 << 14,    /* --storage disk */
    ASB_BACKEND_TAKES_HOME = 1 << 22,    /* --home, without the rest of WRITES_LAYERS */
    ASB_BACKEND_WRITES_ROOT = 1 << 23,   /* --writable-root, likewise */
};

struct asb_backend {
    const char *name;
    uint32_t traits;

    /* Protections that this boundary cannot give by its nature: `enforced` shows "none". */
    asb_protections never;

    /* Optional. A command that prints the addresses at which its sandboxes may find the host. */
    const char *const *host_address_query;

    /* A quick check that the engine is there and usable, with the remedy when it is not. */
    int (*probe)(const asb_policy *policy, asb_error *err);

    /*
     * Starts the guest, and need not wait for it. Any protection that the policy wants, that is not
     * in `never` and that has no mechanism afterwards makes the caller refuse, unless best-effort.
     * close() is called after a failure too.
     */
    int (*open)(const asb_order *order, asb_link *link, asb_error *err);

    /* Optional. Called before close(), at most once. */
    void (*autopsy)(const asb_order *order, asb_link *link, asb_autopsy *report);

    /*
     * Blocks until nothing is left. With `orderly` the guest has been told to end; without, it is
     * lost or hung and must be killed. The stream is already shut down for writing.
     */
    void (*close)(const asb_order *order, asb_link *link, bool orderly);

    /* Optional. Removes strays and nothing else. Returns how many, or -ENOTCONN if its engine is
     * set up but cannot be asked. */
    int (*cleanup)(const asb_sweep *sweep, asb_error *err);
};

/* Whether it has any of these traits. */
static inline bool asb_backend_has(const asb_backend *backend, uint32_t traits)
{
    return backend->traits & traits;
}

/* backend.c */

/* Every back end, ended by NULL. */
const asb_backend *asb_backend_at(size_t index);
const asb_backend *asb_backend_find(const char *name);

const asb_backend *asb_backend_built_in(void);

/* asb_provision_choose(), but that `auto` leaves every image to an engine. */
int asb_backend_choose(const asb_policy *policy, const asb_backend **ret, asb_error *err);

/* Whether `auto` may turn to an engine if `first` is refused; and one that answers, or NULL. */
bool asb_backend_may_fall_back(const asb_policy *policy, const asb_backend *first);
const asb_backend *asb_backend_fallback(const asb_policy *policy);

/* order.c */

/* Refuses the settings that only another kind of back end can honour. */
int asb_backend_check_settings(const asb_spec *spec, asb_error *err);

/* For a boundary with no storage of its own: a private working directory under $TMPDIR. */
int asb_link_use_temp_workdir(const asb_order *order, asb_link *link, asb_error *err);
int asb_link_use_temp_workdir_in(const asb_order *order, asb_link *link, const char *base,
                                 asb_error *err);
