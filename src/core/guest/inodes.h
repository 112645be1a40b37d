/* A set of inodes with a size for each, in fixed storage: what many hold must count only once. */
#pragma once

#include "base/util.h"

enum { GUEST_INODES_MAX = 1 << 15 };

/* A zeroed one must be cleared before use. Its pages cost nothing until they are touched. */
typedef struct {
    struct guest_inode {
        uint64_t inode, round, bytes;
    } slots[GUEST_INODES_MAX];
    uint64_t round;
    uint64_t bytes;  /* the sum */
    bool overflowed; /* some are missing from the set, and were added to the sum each time */
} guest_inodes;

void guest_inodes_clear(guest_inodes *set);

/* Notes that the inode has at least this size. */
void guest_inodes_add(guest_inodes *set, uint64_t inode, uint64_t bytes);

bool guest_inodes_has(guest_inodes *set, uint64_t inode);
