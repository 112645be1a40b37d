/* The steps that the sweeps of cgroups, storage and decoys share. */
#include "core/plan/sweep.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/path.h"

void asb_sweeping_note(asb_sweeping *state, const char *kind, const char *name)
{
    state->count++;
    if (!state->sweep || !state->sweep->removed)
        return;
    char what[PATH_MAX + NAME_MAX + 16];
    snprintf(what, sizeof what, "%s %s/%s", kind, state->parent, name);
    state->sweep->removed(state->sweep->userdata, what);
}

void asb_sweeping_remove_unlocked(asb_sweeping *state, int parent_fd, const char *name, int fd)
{
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    if (asb_remove_tree(parent_fd, name) < 0)
        return;
    asb_sweeping_note(state, "folder", name);
}
