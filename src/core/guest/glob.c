/*
 * Finding the names that a pattern matches. Each folder is read once, with the set of the pattern's
 * steps that could come next, so `**` neither multiplies the work nor finds a name twice.
 */
#include "core/guest/glob.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/path.h"

enum { MATCHES_MAX = 100000, VISITS_MAX = 1000000 };

static uint64_t bit(size_t step)
{
    return (uint64_t)1 << step;
}

static bool is_any_depth(const guest_glob *search, size_t step)
{
    return asb_streq(search->steps[step], "**");
}

/* `**` may stand for no folder at all, so the step after it can come next too. */
static uint64_t skip_any_depth(const guest_glob *search, uint64_t steps)
{
    for (size_t i = 0; i + 1 < search->step_count; i++)
        if (steps & bit(i) && is_any_depth(search, i))
            steps |= bit(i + 1);
    return steps;
}

/* The steps that can come after `name`. */
static uint64_t steps_after(const guest_glob *search, uint64_t steps, const char *name)
{
    uint64_t next = steps & bit(search->step_count);
    for (size_t i = 0; i < search->step_count; i++)
        if (steps & bit(i) && fnmatch(search->steps[i], name, FNM_PERIOD) == 0)
            next |= is_any_depth(search, i) ? bit(i) : bit(i + 1);
    return next;
}

/* Whether a name after which these steps can come has matched the whole pattern. */
static bool is_match(const guest_glob *search, uint64_t next)
{
    const size_t count = search->step_count;
    if (next & bit(count))
        return true;
    return count > 0 && is_any_depth(search, count - 1) && next & bit(count - 1);
}

/* Takes `fd`, which is the folder at `search->path`. */
static int push(guest_glob *search, int fd, uint64_t steps)
{
    ASB_AUTO_CLOSE int owned_fd = fd;
    if (search->depth == GUEST_GLOB_DEPTH)
        return -E2BIG;
    DIR *dir = fdopendir(owned_fd);
    if (!dir)
        return asb_errno();
    owned_fd = -1;
    search->levels[search->depth].dir = dir;
    search->levels[search->depth].next_steps = skip_any_depth(search, steps);
    search->levels[search->depth].path_length = strlen(search->path);
    search->depth++;
    return 0;
}

static int add_match(guest_glob *search)
{
    if (search->matches.count == MATCHES_MAX)
        return -E2BIG;
    asb_strv_add(&search->matches, search->path);
    return search->matches.failed ? -ENOMEM : 0;
}

static int take_folder(guest_glob *search, int dir_fd, const char *name, uint64_t next)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) /* listed, so that opening it fails again and the user hears why */
        return add_match(search);
    int r = push(search, fd, next);
    if (r < 0 || !is_match(search, next) || !*search->path)
        return r;
    return add_match(search);
}

static bool is_folder(DIR *dir, const struct dirent *entry)
{
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    struct stat info;
    return fstatat(dirfd(dir), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(info.st_mode);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void pop(guest_glob *search)
{
    closedir(search->levels[--search->depth].dir);
    asb_strv *matches = &search->matches;
    if (search->depth == 0 && matches->count > 0)
        qsort(matches->items, matches->count, sizeof *matches->items, compare_names);
}

int guest_glob_advance(guest_glob *search)
{
    DIR *dir = search->levels[search->depth - 1].dir;
    const uint64_t steps = search->levels[search->depth - 1].next_steps;
    const size_t length = search->levels[search->depth - 1].path_length;
    errno = 0;
    const struct dirent *entry = readdir(dir);
    if (!entry && errno != 0)
        return asb_errno();
    if (!entry) {
        pop(search);
        return 0;
    }
    const char *name = entry->d_name;
    if (asb_streq(name, ".") || asb_streq(name, ".."))
        return 0;
    if (++search->visits > VISITS_MAX)
        return -E2BIG;
    const uint64_t next = steps_after(search, steps, name);
    if (next == 0)
        return 0;

    if (length + strlen(name) + 2 > sizeof search->path)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(search->path + length, length > 0 ? "/" : ""), name);
    if (!search->shallow && is_folder(dir, entry))
        return take_folder(search, dirfd(dir), name, next);
    return is_match(search, next) ? add_match(search) : 0;
}

/* Writes the path without its "." steps and spare slashes. */
static void normalise(const char *path, char out[PATH_MAX])
{
    char *end = out;
    while (*path) {
        const size_t length = strcspn(path, "/");
        const bool is_dot = length == 1 && *path == '.';
        if (!is_dot && end > out)
            *end++ = '/';
        if (!is_dot)
            end = mempcpy(end, path, length);
        path += length + strspn(path + length, "/");
    }
    *end = '\0';
}

/* -ENOENT when nothing has that very name. */
static int start_at_name(guest_glob *search, int root_fd, const char *path)
{
    char name[NAME_MAX + 1];
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(root_fd, path, false, name);
    if (parent_fd < 0)
        return parent_fd;
    struct stat info;
    if (fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return asb_errno();
    normalise(path, search->path);
    if (S_ISDIR(info.st_mode))
        return take_folder(search, parent_fd, name, bit(0));
    return add_match(search);
}

int guest_glob_start(guest_glob *search, int root_fd, const char *pattern)
{
    if (strlen(pattern) >= PATH_MAX)
        return -ENAMETOOLONG;
    int r = start_at_name(search, root_fd, pattern);
    if (r != -ENOENT || !strpbrk(pattern, "*?["))
        return r;

    normalise(pattern, search->pattern);
    for (char *rest = search->pattern; rest;) {
        if (search->step_count == GUEST_GLOB_STEPS)
            return -E2BIG;
        search->steps[search->step_count++] = strsep(&rest, "/");
    }
    return take_folder(search, root_fd, ".", bit(0));
}

int guest_glob_start_listing(guest_glob *search, int dir_fd)
{
    search->shallow = true;
    return push(search, dir_fd, bit(0));
}

void guest_glob_free(guest_glob *search)
{
    while (search->depth > 0)
        closedir(search->levels[--search->depth].dir);
    asb_strv_free(&search->matches);
}
