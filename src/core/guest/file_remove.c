/* Removing a tree of any size and depth, a slice at a time. No link in it is followed. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/guest/files.h"

enum {
    DEPTH_MAX = 16,
    RETRIES_MAX = 16, /* of folders that a program fills as fast as they are emptied */
};

typedef struct {
    guest_file file;
    guest_place top;
    struct {
        DIR *dir;
        char name[NAME_MAX + 1];
    } levels[DEPTH_MAX];
    size_t depth;
    bool lifted; /* the top folder has gained a name since it was last read */
    unsigned retries;
} removal;

/* Opens a folder for emptying, first giving it the mode that this takes. */
static int open_to_empty(int dir_fd, const char *name)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = asb_checked(openat(dir_fd, name, flags));
    if (fd == -EACCES && fchmodat(dir_fd, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
        fd = asb_checked(openat(dir_fd, name, flags));
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && (info.st_mode & 0700) != 0700)
        fchmod(fd, (info.st_mode & 0777) | 0700);
    return fd;
}

/* A tree can be deeper than any stack, so its deep parts move to the top for a later pass. */
static int lift(removal *state, int dir_fd, const char *name)
{
    char lifted[GUEST_DRAFT_NAME];
    guest_file_draft_name(lifted);
    state->lifted = true;
    return asb_checked(renameat(dir_fd, name, dirfd(state->levels[0].dir), lifted));
}

static int enter(removal *state, int dir_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = open_to_empty(dir_fd, name);
    if (fd < 0)
        return fd;
    if (state->depth == DEPTH_MAX)
        return lift(state, dir_fd, name);
    DIR *dir = fdopendir(fd);
    if (!dir)
        return asb_errno();
    fd = -1;
    state->levels[state->depth].dir = dir;
    snprintf(state->levels[state->depth].name, NAME_MAX + 1, "%s", name);
    state->depth++;
    return 0;
}

/* rmdir() comes before emptying, so that a mount point gives EBUSY with its files still there. */
static int remove_or_enter(removal *state, int dir_fd, const char *name)
{
    int r = asb_checked(unlinkat(dir_fd, name, 0));
    if (r != -EISDIR)
        return r;
    r = asb_checked(unlinkat(dir_fd, name, AT_REMOVEDIR));
    if (r != -ENOTEMPTY && r != -EEXIST)
        return r;
    return enter(state, dir_fd, name);
}

/* The deepest folder has been read to its end. */
static int leave(removal *state)
{
    const size_t at = state->depth - 1;
    const int parent_fd = at > 0 ? dirfd(state->levels[at - 1].dir) : state->top.dir_fd;
    int r = asb_checked(unlinkat(parent_fd, state->levels[at].name, AT_REMOVEDIR));
    if (r == -ENOTEMPTY) {
        const bool expected = at == 0 && ASB_TAKE(state->lifted, false);
        if (!expected && ++state->retries > RETRIES_MAX)
            return r;
        rewinddir(state->levels[at].dir);
        return 0;
    }
    closedir(state->levels[at].dir);
    state->depth--;
    return r;
}

static int remove_next(removal *state)
{
    DIR *dir = state->levels[state->depth - 1].dir;
    const struct dirent *entry = readdir(dir);
    if (!entry)
        return leave(state);
    if (asb_streq(entry->d_name, ".") || asb_streq(entry->d_name, ".."))
        return 0;
    return remove_or_enter(state, dirfd(dir), entry->d_name);
}

static int step(guest *g, guest_file *file)
{
    (void)g;
    removal *state = (removal *)file;
    for (int turn = 0; turn < GUEST_FILE_SLICE && state->depth > 0; turn++) {
        int r = remove_next(state);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return state->depth > 0 ? GUEST_FILE_BUSY : GUEST_FILE_DONE;
}

static int begin(guest *g, guest_file *file, const asb_file_request *request)
{
    removal *state = (removal *)file;
    state->top = GUEST_PLACE_EMPTY;
    int r = guest_resolve(g, request->path, 0, &state->top);
    if (r < 0)
        return r;
    if (asb_streq(state->top.name, "."))
        return -EBUSY;
    return remove_or_enter(state, state->top.dir_fd, state->top.name);
}

static void destroy(guest_file *file)
{
    removal *state = (removal *)file;
    while (state->depth > 0)
        closedir(state->levels[--state->depth].dir);
    guest_place_close(&state->top);
}

const guest_file_kind guest_file_remove = { sizeof(removal), begin, step, destroy };
