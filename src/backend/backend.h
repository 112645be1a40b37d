/*
 * A back end turns a policy into a running guest and a byte stream, says which protections it
 * applied, and destroys the lot. Deadlines, output caps and files are done once, above it.
 */
#pragma once

#include "base/spawn.h"
#include "core/policy/policy.h"
#include "core/wire/message.h"
#include "core/wire/plan.h"

typedef struct asb_backend asb_backend;

/* The link to one guest. The caller fills the first group, and open() the second. */
typedef struct {
    const asb_backend *backend;
    const asb_policy *policy; /* outlives the link */
    char id[17];              /* unguessable hex, for the names of things and for logs */
    uint64_t lifetime_ms;     /* the sandbox ends this long after it is ready, unless extended */
    bool one_shot;
    int cancel_fd; /* readable when a slow open should give up; or -1 */
    void *context; /* from whoever chose the back end, such as a warm template */
    const asb_root
        *fixed_root; /* an earlier plan whose fixed nodes are to be used again, or NULL */

    int stream_fd;     /* one end of a socket pair; the caller closes it after close() */
    asb_buf preamble;  /* frames that go before HELLO */
    asb_child child;   /* the process that holds the other end */
    uint64_t start_ms; /* how long the guest may take to answer; 30 seconds unless changed */
    /*
     * These arrive with the defaults of asb_link_init(); open() adds what its boundary needs.
     * The caller then composes setup.filter from filter_parts.
     */
    asb_setup setup;
    uint32_t filter_parts;
    asb_enforced enforced;
    char *workdir;          /* from malloc(), when it is not the policy's */
    char *interpreter_path; /* from malloc(): the host's folders to find interpreters in, if the
                               program's PATH is not to be used */
    void *state;            /* the back end's own */
} asb_link;

/* What a back end knows from outside about a guest that was lost or never answered. */
typedef struct {
    bool out_of_memory; /* from the kernel's or the engine's record */
    asb_error error;    /* arrives filled with a general message; replace it with a better one */
} asb_autopsy;

typedef struct {
    const char *session;    /* NULL: strays of any session whose owner has gone */
    asb_notice_fn *removed; /* told what was removed, such as "container 1a2b3c" */
    void *userdata;
} asb_sweep;

struct asb_backend {
    const char *name;

    /* Protections that this boundary cannot give by its nature: `enforced` shows "none". */
    asb_protections never;

    /* Whether the stream may stall without closing, so that the host must keep talking. */
    bool remote;

    /* A quick check that the engine is there and usable, with the remedy when it is not. */
    int (*probe)(const asb_policy *policy, asb_error *err);

    /*
     * Starts the guest, and need not wait for it. Any protection that the policy wants, that is not
     * in `never` and that has no mechanism afterwards makes the caller refuse, unless best-effort.
     * close() is called after a failure too.
     */
    int (*open)(asb_link *link, asb_error *err);

    /* Optional. Called before close(), at most once. */
    void (*autopsy)(asb_link *link, asb_autopsy *report);

    /*
     * Blocks until nothing is left. With `orderly` the guest has been told to end; without, it is
     * lost or hung and must be killed. The stream is already shut down for writing.
     */
    void (*close)(asb_link *link, bool orderly);

    /* Optional. Removes strays and nothing else. Returns how many. */
    int (*cleanup)(const asb_sweep *sweep, asb_error *err);
};

/* Every back end, ended by NULL. */
const asb_backend *asb_backend_at(size_t index);
const asb_backend *asb_backend_find(const char *name);

/* The back end that the policy names, or the first that `auto` would try. */
int asb_backend_choose(const asb_policy *policy, const asb_backend **ret, asb_error *err);

/* The engine that `auto` may turn to after `native` was refused, or NULL. */
const asb_backend *asb_backend_fallback(const asb_policy *policy);

/*
 * Fills in, as far as the policy wants them, what the guest and the host do on every boundary:
 * setup's environment, rlimits (but nproc), CPU pinning, limit values, SHIELD, NO_NEW_PRIVS and
 * DROP_CAPS; the GUARD, ALLOW_LIST and, with a writable mount, NO_SETID filter parts; and
 * `enforced` for seccomp, supervisor, no_new_privs, environment, nofile, fsize, cpu_time, wall,
 * output and file_out.
 */
void asb_link_init(asb_link *link);

/* Spawns argv (path may be NULL) with the stream as its input and output; sets stream_fd, child. */
int asb_link_spawn(asb_link *link, const char *path, const char *const *argv,
                   const char *const *envp, int stderr_fd, asb_error *err);

/*
 * Spawns the guest's executable on the host in `mode` (NULL: as the guest itself), the installed
 * copy if there is one. The executable is also asb_embedded_find("guest").
 */
int asb_link_spawn_guest(asb_link *link, const char *mode, asb_error *err);

/* The same, with up to 8 more descriptors, which it gets as 3, 4 and so on. */
int asb_link_spawn_guest_with(asb_link *link, const char *mode, const int *extra_fds,
                              size_t extra_count, asb_error *err);

/*
 * For one who spawns it often: a copy in memory to do that from. It is negative where there is an
 * installed one or none could be made, and may be passed on all the same.
 */
int asb_launcher_image(void);
int asb_link_spawn_guest_from(asb_link *link, int image_fd, const char *mode, asb_error *err);

/* Where this build's launcher is looked for; `index` counts from 0. False past the last. */
bool asb_launcher_path(size_t index, char ret_path[PATH_MAX]);

/* Refuses the settings that only another kind of back end can honour. */
enum {
    ASB_TAKES_IMAGE = 1 << 0,  /* --image, --runtime, named networks and volumes */
    ASB_TAKES_ROOT = 1 << 1,   /* --rootfs */
    ASB_TAKES_MOUNTS = 1 << 2, /* --mount */
    ASB_TAKES_PYTHON = 1 << 3, /* --python */
    ASB_TAKES_KERNEL = 1 << 4, /* --kernel */
};
int asb_link_check_settings(const asb_link *link, unsigned takes, asb_error *err);

/* For a boundary with no storage of its own: a private working directory under $TMPDIR. */
int asb_link_use_temp_workdir(asb_link *link, asb_error *err);
int asb_link_use_temp_workdir_in(asb_link *link, const char *base, asb_error *err);

/*
 * Picks host ids that nobody else uses, when the caller may become any user. False when it may
 * not, and the ids are then the caller's own.
 */
bool asb_pick_host_ids(uint32_t *ret_uid, uint32_t *ret_gid);
