/* What an engine can do, by its own account. */
#pragma once

#include "backend/call.h"
#include "backend/mounts.h"

typedef struct {
    const char *program; /* "docker" or "podman" */
    bool podman;         /* also where `docker` is Podman under that name */
    bool remote, rootless, remapped, apparmor, selinux;
    bool limits_memory, limits_pids, limits_cpus;
    bool cgroup_v2;
    bool guessed; /* it has not answered yet, so nothing that fails is tried another way */
    unsigned cpu_count;
    char runtime[256];       /* the policy's, else the engine's default */
    bool read_only_recurses; /* that runtime can be told to make a mount's own mounts read-only */
    asb_id_maps ids;         /* if it is rootless or remapped */
} asb_engine;

/* Asks the engine about itself. It takes a while, so other calls can be made before the answer. */
asb_call asb_engine_ask(const char *program);

/*
 * Refuses, each in its own words, an engine that is not installed, not running or not ours.
 * The answer is for the policy's runtime and parent cgroup, or with no policy for the defaults.
 */
int asb_engine_learn(asb_call *asked, const asb_policy *policy, int cancel_fd, asb_engine *ret,
                     asb_error *err);

/* Kills a container and removes it with its anonymous volumes. One that is gone is no failure. */
int asb_container_remove(const asb_engine *engine, const char *name, asb_error *err);
