/* What building a sandbox's walls yields: a stream to its guest, and what that guest is to do. */
#pragma once

#include "base/spawn.h"
#include "core/plan/spec.h"
#include "core/wire/message.h"

typedef struct {
    int stream_fd;     /* one end of a socket pair; asb_link_free() closes it */
    asb_child child;   /* the process that holds the other end */
    asb_buf preamble;  /* frames that go before HELLO */
    uint64_t start_ms; /* how long the guest may take to answer; 30 seconds unless changed */

    /*
     * These start with the defaults of asb_link_init(), and a back end adds what its boundary
     * needs. Whoever greets the guest then composes setup.filter from filter_parts.
     */
    asb_setup setup;
    uint32_t filter_parts;
    asb_enforced enforced; /* for display: no decision reads its strings */
    bool private_loopback; /* nothing outside can reach a port inside, nor the reverse */

    char *workdir;          /* from malloc(), when it is not the policy's */
    char *interpreter_path; /* from malloc(): the host's folders to find interpreters in, if the
                               program's PATH is not to be used */
    asb_strv held;          /* the folders inside whose writes the caller can reach: storage.h */
    void *state;            /* the back end's own */
} asb_link;

/* link.c */

/*
 * Fills in, as far as the policy wants them, what the guest and the host do on every boundary:
 * setup's environment, rlimits (but nproc), CPU pinning, limit values, SHIELD, NO_NEW_PRIVS and
 * DROP_CAPS; the GUARD, ALLOW_LIST and, with a writable mount, NO_SETID filter parts; and
 * `enforced` for seccomp, supervisor, no_new_privs, environment, nofile, fsize, cpu_time, wall,
 * output and file_out.
 */
void asb_link_init(const asb_policy *policy, asb_link *link);

/* Releases all but `child` and `state`, which are the back end's to end. */
void asb_link_free(asb_link *link);

/* Sets $HOME in setup.env, with the cache folder and the PATH that go with it. */
void asb_link_set_home(const asb_policy *policy, asb_link *link, const char *home, const char *tmp);

/* Sets $USER and $LOGNAME in setup.env. */
void asb_link_name_user(asb_link *link);

/* Puts `folder` at the front of the PATH in setup.env. */
void asb_link_prepend_path(asb_link *link, const char *folder);

/* spawn.c */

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

/* Where this build's launcher is looked for; `index` counts from 0. False past the last. */
bool asb_launcher_path(size_t index, char ret_path[PATH_MAX]);

/* The first of those that is installed. */
bool asb_launcher_find(char ret_path[PATH_MAX]);

/* The descriptor of a new copy of the embedded launcher. */
int asb_launcher_in_memory(void);

/* Starts any request with `fds`, whose first two become the stream. */
int asb_link_spawn_on_stream(asb_link *link, asb_spawn_request *request, int *fds);
