/*
 * A policy as a container engine's flags. The docker and podman back ends, `export docker` and
 * `export compose` all start from this one list, so they cannot drift apart.
 */
#pragma once

#include "backend/backend.h"

#define ASB_TOOL_IMAGE "python-sandbox"

/* The file that the exported `docker run` line and Compose file expect `export seccomp` in. */
#define ASB_SECCOMP_FILE "agent-sandbox-seccomp.json"

/* What the flags depend on besides the policy. A limit of 0 is left out. */
typedef struct {
    bool podman;
    const char *seccomp_path;
    uint64_t memory_bytes, pids, millicpus;
} asb_container;

/* The policy's own limits, for Docker, with the exported seccomp file. */
asb_container asb_container_of(const asb_policy *policy);

/* Adds every flag but the mounts, each as one word: "--name" or "--name=value". */
void asb_container_flags(const asb_policy *policy, const asb_container *container, asb_strv *flags);

/* Adds the --mount flag for one mount. */
void asb_container_mount(const asb_mount *mount, bool podman, asb_strv *flags);

/* The same for a folder that must be read-only with every mount beneath it. Needs Docker 25. */
void asb_container_mount_recursively(const asb_mount *mount, asb_strv *flags);

/* Adds the NAME=VALUE entries that a program gets where no guest sets them. */
void asb_container_environment(const asb_policy *policy, asb_strv *env);

/* seccomp.c: adds the allow-list as the JSON text that engines read. */
int asb_container_seccomp(const asb_policy *policy, asb_buf *out, asb_error *err);

/* For exports: those flags, then the resource limits and variables that the guest would set. */
int asb_container_unsupervised_flags(const asb_policy *policy, asb_strv *flags, asb_error *err);

/* Adds the comment lines for what a container cannot do without the guest. */
void asb_container_gaps(const asb_policy *policy, asb_buf *out);

/* Whether the policy names a network of the engine's own. */
bool asb_container_joins_network(const asb_policy *policy);

/* Refuses what no container engine can do. */
int asb_container_check(const asb_policy *policy, asb_error *err);
