/*
 * Puts each command in a Landlock domain of its own. The guest stays outside, which is what stops
 * a command from signalling or tracing it.
 */
#include "core/guest/landlock.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/guest/kernel.h"
#include "core/wire/landlock.h"

/* The kernel's struct landlock_ruleset_attr and struct landlock_path_beneath_attr. */
typedef struct {
    uint64_t files, ports, scopes;
} ruleset_attr;

typedef struct __attribute__((packed)) {
    uint64_t access;
    int32_t fd;
} path_attr;

enum { RULE_PATH_BENEATH = 1 };

int asb_guest_landlock_prepare(const void *rules, size_t size)
{
    asb_reader in = { .at = rules, .left = size };
    const asb_landlock_header header = asb_landlock_header_read(&in);
    const uint32_t uid = header.uid, gid = header.gid;
    if (in.failed)
        return -EBADMSG;
    if (uid == 0)
        return 0;
    /* PR_CAPBSET_DROP needs CAP_SETPCAP, so now is the last chance. A root without it has none
     * to lose that no_new_privs does not already keep from a command. */
    kernel_drop_bounding_set();
    /* The uid goes last, since it takes with it the right to change the others. */
    if (setgroups(0, NULL) < 0)
        return asb_errno();
    if (setresgid(gid, gid, gid) < 0)
        return asb_errno();
    return asb_checked(setresuid(uid, uid, uid));
}

int asb_guest_landlock_furnish(const void *rules, size_t size, const char *scratch)
{
    asb_reader in = { .at = rules, .left = size };
    const char *python = asb_landlock_header_read(&in).python;
    if (!*python)
        return 0;
    char path[PATH_MAX];
    int r = asb_path_format(path, "%s/" ASB_LANDLOCK_BIN, scratch);
    if (r < 0)
        return r;
    if (mkdir(path, 0755) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    if (symlinkat(python, fd, "python") < 0)
        return asb_errno();
    return asb_checked(symlinkat(python, fd, "python3"));
}

static int open_path(const char *path, bool no_links)
{
    if (no_links)
        return kernel_open_without_links(path);
    return asb_checked(open(path, O_PATH | O_CLOEXEC));
}

/* A path that is absent or out of reach gets no rule, which grants nothing. */
static int grant(int ruleset_fd, const char *path, uint32_t access)
{
    const bool no_links = access & ASB_LANDLOCK_NO_LINKS;
    access &= ~ASB_LANDLOCK_NO_LINKS;
    if (access == 0)
        return 0;
    ASB_AUTO_CLOSE int fd = open_path(path, no_links);
    if (fd == -ENOENT || fd == -EACCES || fd == -ENOTDIR || fd == -ELOOP)
        return 0;
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return asb_errno();
    if (!S_ISDIR(status.st_mode))
        access &= ASB_LANDLOCK_FILE_RIGHTS;
    const path_attr rule = { access, fd };
    return asb_checked(syscall(SYS_landlock_add_rule, ruleset_fd, RULE_PATH_BENEATH, &rule, 0));
}

static int grant_listed(int ruleset_fd, asb_reader *in, uint32_t handled)
{
    while (in->left > 0) {
        const uint32_t access = asb_get_u32(in);
        const char *path = asb_get_str(in);
        if (in->failed)
            return -EBADMSG;
        int r = grant(ruleset_fd, path, access & (handled | ASB_LANDLOCK_NO_LINKS));
        if (r < 0)
            return r;
    }
    return 0;
}

/* No earlier command can have swapped either folder for a link: it had no right to their parent. */
int asb_guest_landlock_apply(const void *rules, size_t size, const char *workdir,
                             const char *tmpdir)
{
    asb_reader in = { .at = rules, .left = size };
    const asb_landlock_header header = asb_landlock_header_read(&in);
    if (in.failed)
        return -EBADMSG;
    if (!header.files && !header.ports && !header.scopes)
        return 0;

    const ruleset_attr attr = { header.files, header.ports, header.scopes };
    ASB_AUTO_CLOSE int ruleset_fd =
        (int)syscall(SYS_landlock_create_ruleset, &attr, sizeof attr, 0);
    if (ruleset_fd < 0)
        return asb_errno();
    int r = grant(ruleset_fd, workdir, header.workdir_access & header.files);
    if (r < 0)
        return r;
    r = grant(ruleset_fd, tmpdir, header.tmpdir_access & header.files);
    if (r < 0)
        return r;
    r = grant_listed(ruleset_fd, &in, header.files);
    if (r < 0)
        return r;
    return asb_checked(syscall(SYS_landlock_restrict_self, ruleset_fd, 0));
}
