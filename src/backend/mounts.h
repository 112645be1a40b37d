/* Checks on the host's folders, for boundaries that mount them with their owners as they are. */
#pragma once

#include <limits.h>

#include "core/policy/policy.h"

/* Which of the host's ids a boundary's ids are, as in /proc/PID/uid_map. */
typedef struct {
    size_t count;
    struct asb_id_range {
        uint32_t inside, host, length;
    } ranges[8];
} asb_id_map;

typedef struct {
    asb_id_map users, groups;
    const char *chown; /* a command with which the caller can give files to an inside id, or NULL */
} asb_id_maps;

/* A range that does not fit is left out, so its ids count as unmapped. */
void asb_id_map_add(asb_id_map *map, uint64_t inside, uint64_t host, uint64_t length);

/* The maps of a user namespace in which the caller is root, and which has no other id yet. */
asb_id_maps asb_id_maps_of_caller(void);

/*
 * Sends a notice when the sandbox's user will not be able to use the mount as asked. `maps` is
 * NULL where the ids inside are the host's.
 */
void asb_mount_warn_of_access(const asb_policy *policy, const asb_mount *mount,
                              const asb_id_maps *maps);

/* Returns 1, with its path, if the mount is read-only and has a writable mount beneath it. */
int asb_mount_find_writable_beneath(const asb_mount *mount, char ret_path[PATH_MAX],
                                    asb_error *err);
