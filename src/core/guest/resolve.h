/*
 * Resolving a path that a program may have laid out, and may be changing, as that program would.
 * This runs in the guest, inside the walls.
 */
#pragma once

#include <limits.h>

#include "core/guest/guest.h"

/* A name in an open folder. Nothing need be there yet. */
typedef struct {
    int dir_fd; /* O_PATH */
    char name[NAME_MAX + 1];
} guest_place;

#define GUEST_PLACE_EMPTY ((guest_place){ .dir_fd = -1 })
#define GUEST_AUTO_PLACE ASB_AUTO(guest_place_close)

static inline void guest_place_close(guest_place *place)
{
    asb_closep(&place->dir_fd);
}

enum {
    GUEST_FOLLOW_LAST = 1 << 0,  /* if the last step is a link, go on to its target */
    GUEST_MAKE_PARENTS = 1 << 1, /* make the folders that are missing on the way */
};

/*
 * Follows links and "..", but gives -EACCES for a process's folder or a link in /proc. Where the
 * sandbox has no root of its own, a path that leaves its own folders gives -EXDEV. A path that ends
 * in "." or ".." yields the name ".".
 */
int guest_resolve(const guest *g, const char *path, unsigned flags, guest_place *ret);

/* Opens what is at a place. It follows no link that has appeared since, and waits for nothing. */
int guest_place_open(const guest *g, const guest_place *place, int flags);

/* Opens the sandbox's own folder that holds a path, and makes the path relative to it; or -EXDEV.
 */
int guest_open_own_folder(const guest *g, const char **path);

/* The guest's capabilities, while it does without them. */
typedef struct {
    bool lowered;
    uint32_t effective[2];
} guest_rights;

/* Until the next call, the guest has no capability in effect that a command lacks. */
int guest_rights_lower(const guest *g, guest_rights *ret);
void guest_rights_restore(guest_rights *rights);
