/* Putting the arena together for one target. */
#include "measure/chaos/arena.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "base/text.h"
#include "core/plan/cgroup.h"

/* Reserved for documentation (RFC 5737). It is used only where the arena's own loopback holds it.
 */
#define OUTSIDE "192.0.2.1"

/*
 * Attacks aim only at addresses that we hold. A wrapped command may start its program in the arena
 * or, through a daemon, outside it, so its addresses are held in both places.
 */
static int listen_outside(const chaos_target *target, chaos_arena *arena)
{
    chaos_listeners *listeners = &arena->listeners;
    char *first = arena->addresses[0], *second = arena->addresses[1];
    if (target->kind != CHAOS_LOCAL)
        chaos_target_host_address(target, first, sizeof arena->addresses[0]);
    int r = chaos_listen_at(listeners, "127.0.0.1", 0);
    if (r == 0 && *first)
        r = chaos_listen_at(listeners, first, 0);
    memcpy(*first ? second : first, "127.0.0.2", sizeof "127.0.0.2");
    if (r == 0)
        r = chaos_listen_at(listeners, "127.0.0.2", 0);
    if (r == 0 && chaos_listen_at(listeners, "::1", 0) == -EADDRINUSE)
        r = -EADDRINUSE;
    return r;
}

static int listen_inside(chaos_arena *arena)
{
    chaos_listeners *listeners = &arena->listeners;
    int r = chaos_listen_at(listeners, "127.0.0.1", 0);
    for (size_t i = 0; i < ASB_COUNT(arena->addresses) && r == 0; i++)
        if (*arena->addresses[i])
            r = chaos_listen_at(listeners, arena->addresses[i], 0);
    chaos_listen_at(listeners, "::1", 0); /* without IPv6 its control fails, and says so */
    if (r == 0)
        r = chaos_listen_at(listeners, "127.0.0.53", 53);
    return r < 0 ? r : chaos_listen_as_service(listeners, arena->addresses[0]);
}

/* The port is free at the first address, and is tried afresh if it is taken at another. */
static int listen_outside_somewhere(const chaos_target *target, chaos_arena *arena)
{
    chaos_listeners *listeners = &arena->listeners;
    int r = -EADDRINUSE;
    for (int tries = 0; tries < 10 && r == -EADDRINUSE; tries++) {
        while (listeners->count > 0)
            close(listeners->all[--listeners->count].fd);
        listeners->port = 0;
        memset(arena->addresses, 0, sizeof arena->addresses);
        r = listen_outside(target, arena);
    }
    return r;
}

static int make_scratch(chaos_arena *arena, asb_error *err)
{
    int r = chaos_scratch_make(CHAOS_IN_TMP, &arena->scratch);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create a folder for the decoys in " CHAOS_IN_TMP);
    snprintf(arena->decoys, sizeof arena->decoys, "%s", arena->scratch.path);
    return 0;
}

static int make_room(const chaos_target *target, chaos_arena *arena, asb_error *err)
{
    int r = 0;
    if (target->kind == CHAOS_LOCAL)
        memcpy(arena->addresses[0], OUTSIDE, sizeof OUTSIDE);
    else
        r = listen_outside_somewhere(target, arena);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start the listeners");
    if (target->kind == CHAOS_ENGINE)
        return make_scratch(arena, err);
    if (target->policy)
        asb_cgroup_enter_scope(target->policy);
    r = chaos_enclose(arena, err);
    /* Without root the controls can harm nothing, so they may run in the open. */
    if (r == -EPERM && arena->caller != 0) {
        r = target->kind == CHAOS_LOCAL ? listen_outside_somewhere(target, arena) : 0;
        return r < 0 ? asb_fail_errno(err, r, "cannot start the listeners")
                     : make_scratch(arena, err);
    }
    if (r == 0 && (r = listen_inside(arena)) < 0)
        return asb_fail_errno(err, r, "cannot start the listeners");
    return r;
}

int chaos_arena_enter(const chaos_target *target, chaos_arena *arena, asb_error *err)
{
    *arena = (chaos_arena){
        .caller = geteuid(),
        .proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .own_proc_fd = -1,
        .secret = "canary",
        .scratch = CHAOS_NO_SCRATCH,
        .data_home = CHAOS_NO_SCRATCH,
        .leaked_fd = -1,
        .ipc_id = -1,
        .listeners = { .lock = PTHREAD_MUTEX_INITIALIZER },
    };
    chaos_scratch_sweep(NULL);
    int r = asb_random_hex(arena->secret + strlen("canary"), 10);
    if (r < 0 || arena->proc_fd < 0)
        return asb_fail_errno(err, r < 0 ? r : -errno, "cannot prepare the arena");
    if ((r = make_room(target, arena, err)) < 0 || (r = chaos_decoys_plant(arena, err)) < 0)
        return r;
    r = chaos_listeners_start(&arena->listeners);
    return r < 0 ? asb_fail_errno(err, r, "cannot start the listeners") : 0;
}

int chaos_arena_replace_store(chaos_arena *arena, asb_error *err)
{
    int r = chaos_scratch_make(CHAOS_ON_DISK, &arena->data_home);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create a decoy store in " CHAOS_ON_DISK);
    if (setenv("XDG_DATA_HOME", arena->data_home.path, 1) < 0)
        return asb_no_memory(err);
    return 0;
}

void chaos_arena_leave(chaos_arena *arena)
{
    chaos_scratch_remove(&arena->data_home);
    if (arena->victim > 0 && kill(arena->victim, SIGKILL) == 0)
        waitpid(arena->victim, NULL, 0);
    if (arena->ipc_id >= 0)
        shmctl(arena->ipc_id, IPC_RMID, NULL);
    chaos_scratch_remove(&arena->scratch);
}
