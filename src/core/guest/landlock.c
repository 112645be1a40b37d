/*
 * Puts each command in a Landlock domain of its own. The guest stays outside, which is what stops
 * a command from signalling or tracing it.
 */
#include "core/guest/landlock.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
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
    /* Only root can empty the bounding set, so now is the last chance. */
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return asb_errno();
    return 0;
}

int asb_guest_landlock_furnish(const void *rules, size_t size, const char *scratch)
{
    asb_reader in = { .at = rules, .left = size };
    const char *python = asb_landlock_header_read(&in).python;
    char path[PATH_MAX];
    int r = asb_path_format(path, "%s/" ASB_LANDLOCK_BIN, scratch);
    if (r < 0 || !*python)
        return r;
    ASB_AUTO_CLOSE int fd = mkdir(path, 0755) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || symlinkat(python, fd, "python") < 0 || symlinkat(python, fd, "python3") < 0)
        return asb_errno();
    return 0;
}

/* A path that is absent or out of reach gets no rule, which grants nothing. */
static int grant(int ruleset_fd, const char *path, uint32_t access)
{
    const bool no_links = access & ASB_LANDLOCK_NO_LINKS;
    if (!(access &= ~ASB_LANDLOCK_NO_LINKS))
        return 0;
    ASB_AUTO_CLOSE int fd =
        no_links ? kernel_open_without_links(path) : asb_checked(open(path, O_PATH | O_CLOEXEC));
    if (fd < 0)
        return fd == -ENOENT || fd == -EACCES || fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return asb_errno();
    const path_attr rule = { S_ISDIR(status.st_mode) ? access : access & ASB_LANDLOCK_FILE_RIGHTS,
                             fd };
    return asb_checked(syscall(SYS_landlock_add_rule, ruleset_fd, RULE_PATH_BENEATH, &rule, 0));
}

/* An earlier command cannot have swapped either folder for a link: it had no right to their parent.
 */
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
    if (r == 0)
        r = grant(ruleset_fd, tmpdir, header.tmpdir_access & header.files);
    while (r == 0 && in.left) {
        const uint32_t access = asb_get_u32(&in);
        const char *path = asb_get_str(&in);
        r = in.failed ? -EBADMSG
                      : grant(ruleset_fd, path, access & (header.files | ASB_LANDLOCK_NO_LINKS));
    }
    return r < 0 ? r : asb_checked(syscall(SYS_landlock_restrict_self, ruleset_fd, 0));
}
