/* A hash table in which a slot from an earlier round is free, so that clearing it is instant. */
#include "core/guest/inodes.h"

enum { PROBES_MAX = 32 };

/* The inode's slot, or a free one, or NULL. */
static struct guest_inode *find(guest_inodes *set, uint64_t inode)
{
    const uint64_t first = inode * 0x9e3779b97f4a7c15 >> 40; /* they come in runs: scatter them */
    for (uint64_t probe = 0; probe < PROBES_MAX; probe++) {
        struct guest_inode *at = &set->slots[(first + probe) % GUEST_INODES_MAX];
        if (at->round != set->round || at->inode == inode)
            return at;
    }
    return NULL;
}

void guest_inodes_clear(guest_inodes *set)
{
    set->round++;
    set->bytes = 0;
    set->overflowed = false;
}

void guest_inodes_add(guest_inodes *set, uint64_t inode, uint64_t bytes)
{
    struct guest_inode *at = find(set, inode);
    const uint64_t known = at && at->round == set->round ? at->bytes : 0;
    set->bytes += bytes - ASB_MIN(bytes, known);
    set->overflowed |= !at;
    if (at)
        *at = (struct guest_inode){ inode, set->round, ASB_MAX(bytes, known) };
}

bool guest_inodes_has(guest_inodes *set, uint64_t inode)
{
    const struct guest_inode *at = find(set, inode);
    return at && at->round == set->round;
}
