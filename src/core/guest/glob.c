/* Listing the files that a --file-out pattern names. */
#include "core/guest/glob.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/path.h"

enum { MATCHES_MAX = 20000, VISITS_MAX = 1000000, DEPTH_MAX = 64 };

typedef struct {
    asb_strv *matches;
    char path[PATH_MAX];
    size_t visits;
    unsigned depth;
} search;

/* One folder's part in a search. An empty pattern takes everything. */
typedef struct {
    search *s;
    const char *pattern;
} level;

static int match_entry(void *userdata, int dir_fd, const char *name, unsigned char type);

static int search_folder(search *s, int dir_fd, const char *name, const char *pattern)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) { /* listed, so that reading it fails and the user hears why */
        asb_strv_add(s->matches, s->path);
        return 0;
    }
    if (s->depth >= DEPTH_MAX)
        return -E2BIG;
    s->depth++;
    int r = asb_each_entry(fd, match_entry, &(level){ s, pattern });
    s->depth--;
    return r;
}

/* The entry matched one step of the pattern, and `rest` remains. */
static int take(search *s, int dir_fd, const char *name, bool is_folder, const char *rest)
{
    size_t length = strlen(s->path);
    if (length + strlen(name) + 2 > sizeof s->path)
        return -ENAMETOOLONG;
    stpcpy(stpcpy(s->path + length, length ? "/" : ""), name);
    int r = 0;
    if (is_folder)
        r = search_folder(s, dir_fd, name, rest);
    else if (!*rest)
        asb_strv_add(s->matches, s->path);
    s->path[length] = '\0';
    return r == 0 && s->matches->count > MATCHES_MAX ? -E2BIG : r;
}

static int match_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const level *at = userdata;
    const char *pattern = at->pattern;
    if (++at->s->visits > VISITS_MAX)
        return -E2BIG;
    if (!*pattern)
        return take(at->s, dir_fd, name, type == DT_DIR, "");
    while (asb_skip_prefix(pattern, "./"))
        pattern += 1 + strspn(pattern + 1, "/");
    size_t length = strcspn(pattern, "/");
    const char *rest = pattern + length + strspn(pattern + length, "/");
    char step[NAME_MAX + 1] = "";
    memcpy(step, pattern, ASB_MIN(length, (size_t)NAME_MAX));
    if (!asb_streq(step, "**"))
        return fnmatch(step, name, FNM_PERIOD) == 0
                   ? take(at->s, dir_fd, name, type == DT_DIR, rest)
                   : 0;
    int r = 0;
    if (*name != '.' && (type == DT_DIR || !*rest))
        r = take(at->s, dir_fd, name, type == DT_DIR, type == DT_DIR ? pattern : "");
    return r == 0 && *rest ? match_entry(&(level){ at->s, rest }, dir_fd, name, type) : r;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void guest_sort_names(asb_strv *names)
{
    if (names->count > 0)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

/* Writes the path without its "." steps and spare slashes. */
static void normalise(const char *path, char out[PATH_MAX])
{
    char *end = out;
    for (size_t length; *path; path += length + strspn(path + length, "/")) {
        length = strcspn(path, "/");
        if (length != 1 || *path != '.')
            end = mempcpy(end > out ? stpcpy(end, "/") : end, path, length);
    }
    *end = '\0';
}

int guest_glob(int root_fd, const char *pattern, asb_strv *matches)
{
    if (strlen(pattern) >= PATH_MAX)
        return -ENAMETOOLONG;
    search s = { .matches = matches };
    char name[NAME_MAX + 1];
    struct stat info;
    ASB_AUTO_CLOSE int parent_fd = asb_open_parent(root_fd, pattern, false, name);
    int r = parent_fd < 0 ? parent_fd
                          : asb_checked(fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW));
    if (r == 0) {
        normalise(pattern, s.path);
        if (S_ISDIR(info.st_mode))
            r = search_folder(&s, parent_fd, name, "");
        else
            asb_strv_add(matches, s.path);
    } else if (r == -ENOENT && strpbrk(pattern, "*?[")) {
        r = search_folder(&s, root_fd, ".", pattern);
    }
    guest_sort_names(matches);
    if (r == 0 && matches->count == 0)
        return -ENOENT;
    return matches->failed ? -ENOMEM : r;
}
