/* Finding, creating and locking the store. */
#include "provision/store/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"

#define FORMAT "1"
#define ELSEWHERE "set XDG_DATA_HOME to a folder of your own"

static int locate(char ret_path[PATH_MAX], asb_error *err)
{
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    int r;

    if (data && *data == '/')
        r = asb_path_format(ret_path, "%s/agent-sandbox", data);
    else if (home && *home == '/')
        r = asb_path_format(ret_path, "%s/.local/share/agent-sandbox", home);
    else
        return asb_fail(err, -ENOENT, ELSEWHERE, "there is no home folder to keep the store in");
    if (r < 0)
        return asb_fail_errno(err, r, "cannot name the store");
    return 0;
}

int asb_store_write_file(int dir_fd, const char *name, const char *text)
{
    ASB_AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return asb_errno();
    int r = asb_write_all(fd, text, strlen(text));
    if (r < 0)
        return r;
    return asb_checked(fsync(fd));
}

int asb_store_lock(const asb_store *store, int how, asb_error *err)
{
    ASB_AUTO_CLOSE int fd = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0)
        return asb_fail_errno(err, -errno, "cannot lock the store '%s'", store->path);
    return ASB_TAKE(fd, -1);
}

/* `format` comes last, so a store that has one has its folders too. */
static int furnish(const asb_store *store, asb_error *err)
{
    static const char *const folders[] = { "layers", "names", "staging" };

    ASB_AUTO_CLOSE int lock_fd = asb_store_lock(store, LOCK_EX, err);
    if (lock_fd < 0)
        return lock_fd;
    if (faccessat(store->fd, "format", F_OK, 0) == 0)
        return 0;
    for (size_t i = 0; i < ASB_COUNT(folders); i++)
        if (mkdirat(store->fd, folders[i], 0700) < 0 && errno != EEXIST)
            return asb_fail_errno(err, -errno, "cannot create '%s/%s'", store->path, folders[i]);
    int r = asb_store_write_file(store->fd, "format.new", FORMAT "\n");
    if (r == 0)
        r = asb_checked(renameat(store->fd, "format.new", store->fd, "format"));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot write '%s/format'", store->path);
    return 0;
}

static int check_format(const asb_store *store, asb_error *err)
{
    char format[16];

    int r = asb_read_text(store->fd, "format", format, sizeof format);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read '%s/format'", store->path);
    format[strcspn(format, "\n")] = '\0';
    if (!asb_streq(format, FORMAT))
        return asb_fail(err, -EPROTO, "use the agent-sandbox that made it, or a later one",
                        "the store '%s' has format '%s', and this version reads only " FORMAT,
                        store->path, format);
    return 0;
}

/* What the store holds is executed, and may be private: an image's keys, a snapshot's project. */
static int check_private(const asb_store *store, asb_error *err)
{
    struct stat info;

    if (fstat(store->fd, &info) < 0)
        return asb_fail_errno(err, -errno, "cannot open the store '%s'", store->path);
    if (info.st_uid != geteuid())
        return asb_fail(err, -EPERM, ELSEWHERE, "the store '%s' is another user's", store->path);
    if (info.st_mode & (S_IRWXG | S_IRWXO))
        return asb_fail(err, -EPERM, "make it private with chmod 700",
                        "other users can enter the store '%s'", store->path);
    return 0;
}

static int open_store(bool create, asb_store *ret, asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    char path[PATH_MAX];

    int r = locate(path, err);
    if (r < 0)
        return r;
    if (create)
        r = asb_mkdir_all(path, 0700);
    if (r == 0 && !realpath(path, store.path))
        r = asb_errno();
    if (r == 0)
        r = store.fd = asb_checked(open(store.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (r < 0)
        return asb_fail(err, r, ELSEWHERE, "cannot open the store '%s': %s", path, strerror(-r));

    r = check_private(&store, err);
    if (r == 0 && faccessat(store.fd, "format", F_OK, 0) < 0)
        r = furnish(&store, err);
    if (r == 0)
        r = check_format(&store, err);
    if (r == 0)
        *ret = ASB_TAKE(store, ASB_STORE_CLOSED);
    return r;
}

int asb_store_open(asb_store *ret, asb_error *err)
{
    return open_store(true, ret, err);
}

int asb_store_open_existing(asb_store *ret, asb_error *err)
{
    return open_store(false, ret, err);
}

void asb_store_close(asb_store *store)
{
    asb_closep(&store->fd);
}
