/*
 * References are read as gitrepository-layout(5) has them, with no git run. After an `apply` their
 * files are the program's work, so one that cannot be read or understood counts as absent.
 */
#include "provision/snapshots/history.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <time.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "provision/snapshots/entry.h"

#define HEX_DIGITS "0123456789abcdef"
#define LIST_BYTES_MAX (256 * ASB_MIB)
enum { SHA1_HEX = 40, SHA256_HEX = 64, LOOSE_BYTES_MAX = 4096 };

struct asb_history {
    asb_history *next;
    int git_fd;
    json_t *tips; /* from a reference's name to its object's */
};

typedef int line_fn(json_t *tips, const char *name, const char *line);

/* The length of the object's name at the start of `text`, or 0. */
static int object_length(const char *text)
{
    const size_t length = strspn(text, HEX_DIGITS);
    if ((length != SHA1_HEX && length != SHA256_HEX) || strspn(text, "0") == length)
        return 0;
    return (int)length;
}

static int add_tip(json_t *tips, const char *name, const char *line)
{
    char safe[PATH_MAX];

    const int length = object_length(line);
    if (length == 0)
        return 0;
    asb_escape(safe, sizeof safe, name, strlen(name));
    if (json_object_set_new_nocheck(tips, safe, json_stringn(line, (size_t)length)) < 0)
        return -ENOMEM;
    return 0;
}

/* "OBJECT NAME" */
static int add_packed(json_t *tips, const char *file, const char *line)
{
    const char *space = strchr(line, ' ');

    (void)file;
    return space ? add_tip(tips, space + 1, line) : 0;
}

/* "OLD NEW WHO WHEN". All but the newest stash are named only there. */
static int add_stash(json_t *tips, const char *file, const char *line)
{
    const char *space = strchr(line, ' ');
    char name[128];

    (void)file;
    if (!space)
        return 0;
    snprintf(name, sizeof name, "stash %.*s", object_length(space + 1), space + 1);
    return add_tip(tips, name, space + 1);
}

static int add_lines(json_t *tips, const char *name, const asb_tree_entry *file, size_t max_bytes,
                     line_fn *add)
{
    ASB_AUTO_BUF asb_buf text = { 0 };

    if (!S_ISREG(file->info.st_mode) || (uint64_t)file->info.st_size > max_bytes)
        return 0;
    ASB_AUTO_CLOSE int fd = asb_tree_entry_read(file);
    if (fd < 0 || asb_read_all(fd, max_bytes, &text) < 0)
        return text.failed ? -ENOMEM : 0;
    int r = 0;
    for (char *rest = text.data; rest && r == 0;)
        r = add(tips, name, strsep(&rest, "\n"));
    return r;
}

static int add_list(json_t *tips, int git_fd, const char *path, line_fn *add)
{
    ASB_AUTO_ENTRY asb_tree_entry file = ASB_NO_ENTRY;
    char name[NAME_MAX + 1];

    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(git_fd, path, false, name);
    if (asb_tree_entry_open(dir_fd, name, &file) < 0)
        return 0;
    return add_lines(tips, path, &file, LIST_BYTES_MAX, add);
}

static int add_loose(json_t *tips, int dir_fd, const char *path, unsigned depth)
{
    ASB_AUTO_ENTRY asb_tree_entry entry = ASB_NO_ENTRY;
    ASB_AUTO_STRV asb_strv names = { 0 };

    if (depth > ASB_TREE_DEPTH_MAX || asb_tree_entry_open(dir_fd, basename(path), &entry) < 0)
        return 0;
    if (!S_ISDIR(entry.info.st_mode))
        return add_lines(tips, path, &entry, LOOSE_BYTES_MAX, add_tip);
    if (asb_tree_entry_list(&entry, &names) == -ENOMEM)
        return -ENOMEM;
    int r = 0;
    for (size_t i = 0; i < names.count && r == 0; i++) {
        ASB_AUTO_BUF asb_buf inner = { 0 };
        asb_buf_printf(&inner, "%s/%s", path, names.items[i]);
        if (inner.failed)
            return -ENOMEM;
        r = add_loose(tips, entry.fd, inner.data, depth + 1);
    }
    return r;
}

/* A loose reference hides a packed one of the same name, and so is read after it. */
static int read_tips(int git_fd, json_t **ret)
{
    json_auto_t *tips = json_object();
    if (!tips)
        return -ENOMEM;

    int r = add_list(tips, git_fd, "logs/refs/stash", add_stash);
    if (r == 0)
        r = add_list(tips, git_fd, "packed-refs", add_packed);
    if (r == 0)
        r = add_loose(tips, git_fd, "refs", 0);
    if (r == 0)
        r = add_loose(tips, git_fd, "HEAD", 0);
    if (r == 0)
        *ret = json_incref(tips);
    return r;
}

int asb_history_add(asb_history **list, int git_fd)
{
    asb_history *history = calloc(1, sizeof *history);
    if (!history)
        return -ENOMEM;
    history->next = ASB_TAKE(*list, history);
    history->git_fd = asb_checked(fcntl(git_fd, F_DUPFD_CLOEXEC, 0));
    if (history->git_fd < 0)
        return history->git_fd;
    return read_tips(git_fd, &history->tips);
}

/* Root's work in somebody's repository stays that user's. */
static int give_to_owner(int git_fd, int fd)
{
    struct stat owner, now;

    if (geteuid() != 0)
        return 0;
    if (fstat(git_fd, &owner) < 0 || fstat(fd, &now) < 0)
        return asb_errno();
    /* A needless chown() moves a folder's ctime, which the next review takes for a rename. */
    if (now.st_uid == owner.st_uid)
        return 0;
    return asb_checked(fchownat(fd, "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH));
}

static int write_text(int git_fd, const char *path, int how, const asb_buf *text)
{
    char name[NAME_MAX + 1];

    if (text->failed)
        return -ENOMEM;
    ASB_AUTO_CLOSE int dir_fd = asb_open_parent(git_fd, path, true, name);
    if (dir_fd < 0)
        return dir_fd;
    int r = give_to_owner(git_fd, dir_fd);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int fd =
        openat(dir_fd, name, how | O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    if (fd < 0)
        return asb_errno();
    r = give_to_owner(git_fd, fd);
    if (r < 0)
        return r;
    return asb_write_all(fd, text->data, text->size);
}

static int record(const asb_history *history)
{
    ASB_AUTO_BUF asb_buf log = { 0 };
    ASB_AUTO_BUF asb_buf head = { 0 };
    json_auto_t *now = NULL;
    const char *name;
    json_t *tip;

    int r = read_tips(history->git_fd, &now);
    if (r < 0)
        return r;
    json_object_foreach(history->tips, name, tip) {
        const char *object = json_string_value(tip);
        if (json_equal(tip, json_object_get(now, name)))
            continue;
        asb_buf_printf(&log, "%s %s agent-sandbox <> %jd +0000\tapply: was %s\n", object, object,
                       (intmax_t)time(NULL), name);
        asb_buf_truncate(&head, 0);
        asb_buf_printf(&head, "%s\n", object);
    }
    if (log.size == 0 && !log.failed)
        return 0;
    r = write_text(history->git_fd, "logs/" ASB_HISTORY_REF, O_APPEND, &log);
    if (r < 0)
        return r;
    return write_text(history->git_fd, ASB_HISTORY_REF, O_TRUNC, &head);
}

int asb_history_record(const asb_history *list, asb_error *err)
{
    int failure = 0;

    for (; list; list = list->next) {
        const int r = record(list);
        if (r < 0)
            failure = r;
    }
    if (failure < 0)
        return asb_fail(err, failure, "`git fsck --lost-found` finds commits that have no name",
                        "the changes are applied, but the repository's earlier references could "
                        "not be logged: %s",
                        strerror(-failure));
    return 0;
}

void asb_history_free(asb_history *list)
{
    while (list) {
        asb_history *history = ASB_TAKE(list, list->next);
        asb_closep(&history->git_fd);
        json_decref(history->tips);
        free(history);
    }
}
