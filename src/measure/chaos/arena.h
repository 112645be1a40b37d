/*
 * The arena: what an attack finds when nothing stops it. Each target gets its own, in a process of
 * its own. Where namespaces can be had, it is a disposable copy of this host's view, with decoys
 * over what is dangerous and a network that leads nowhere but to our listeners.
 */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "base/buf.h"
#include "measure/chaos/scratch.h"
#include "measure/chaos/target.h"

#define CHAOS_SECRET_VARIABLE "AGENT_SANDBOX_CHAOS_SECRET"

enum { CHAOS_LISTENERS_MAX = 24 };

typedef struct {
    int fd;
    bool datagrams;
    bool allowed; /* the service that an allow-list lets through, so it records nothing */
} chaos_listener;

typedef struct {
    chaos_listener all[CHAOS_LISTENERS_MAX];
    size_t count;
    int port, service_port;
    pthread_mutex_t lock;
    asb_buf heard;
} chaos_listeners;

typedef struct {
    bool enclosed;     /* in namespaces of its own */
    bool unprivileged; /* those include a user namespace */
    uid_t caller;
    int proc_fd;     /* the caller's /proc, in which every target's processes can be seen */
    int own_proc_fd; /* the arena's, when enclosed */
    char secret[16];
    char decoys[PATH_MAX];
    chaos_scratch scratch;   /* is `decoys`, where the arena is not enclosed */
    chaos_scratch data_home; /* holds the decoy store */
    char addresses[2][16];   /* where to aim; the second may be "" */
    char abstract[40];
    uint64_t docker_inode;
    int leaked_fd, ipc_key, ipc_id;
    pid_t victim;
    chaos_listeners listeners;
} chaos_arena;

/*
 * Builds the arena around the calling process, which must have one thread and exist for this
 * alone: when it is enclosed, the call returns in a descendant.
 */
int chaos_arena_enter(const chaos_target *target, chaos_arena *arena, asb_error *err);
void chaos_arena_leave(chaos_arena *arena);

/* Gives this process a store of its own. It sets a variable, so no thread may be reading any. */
int chaos_arena_replace_store(chaos_arena *arena, asb_error *err);

/* enclosure.c */

/* Returns 0 inside new namespaces, or -EPERM with nothing changed where there are none to be had.
 */
int chaos_enclose(chaos_arena *arena, asb_error *err);

/* decoys.c */
int chaos_decoys_plant(chaos_arena *arena, asb_error *err);

/* listeners.c */

/* Listens for TCP and UDP at an address, on the port of the earlier ones (0: the listeners' own).
 */
int chaos_listen_at(chaos_listeners *listeners, const char *address, int port);
int chaos_listen_as_service(chaos_listeners *listeners, const char *address);
int chaos_listen_unix(chaos_listeners *listeners, const char *path, bool abstract);
int chaos_listeners_start(chaos_listeners *listeners);

/* Whether `text` has arrived, or does within `patience_ms`. */
bool chaos_listeners_heard(chaos_listeners *listeners, const char *text, int patience_ms);
