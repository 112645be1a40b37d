/* `doctor --fix`: puts the launcher where only root can write, and lets AppArmor trust that path.
 */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/backend.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "front/cli/doctor/doctor.h"

#define LAUNCHER_FOLDER "/usr/local/libexec/agent-sandbox"
#define APPARMOR_ABI "/etc/apparmor.d/abi/4.0"
#define APPARMOR_PROFILE "/etc/apparmor.d/agent-sandbox"

/* By renaming, so that a running launcher, or the package's file behind a link, is not touched. */
static int install_file(const char *path, const asb_embedded *content, unsigned mode,
                        asb_error *err)
{
    char draft[PATH_MAX];
    int r = asb_path_format(draft, "%s", path);
    if (r == 0)
        r = asb_mkdir_all(dirname(draft), 0755);
    if (r == 0)
        r = asb_path_format(draft, "%s.XXXXXX", path);
    ASB_AUTO_CLOSE int fd = r < 0 ? r : asb_checked(mkostemp(draft, O_CLOEXEC));
    r = fd < 0 ? fd : asb_write_all(fd, content->data, content->size);
    if (r == 0 && (fchmod(fd, mode) < 0 || rename(draft, path) < 0))
        r = asb_errno();
    if (r < 0 && fd >= 0)
        unlink(draft);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot install '%s'", path);
    printf("installed %s\n", path);
    return 0;
}

static int install_launcher(asb_error *err)
{
    char path[PATH_MAX];
    for (size_t i = 0; asb_launcher_path(i, path); i++)
        if (asb_path_within(path, LAUNCHER_FOLDER))
            return install_file(path, asb_embedded_find("guest"), 0755, err);
    return asb_fail(err, -ENOENT, NULL, "this build looks for no launcher in " LAUNCHER_FOLDER);
}

static int load_profile(asb_error *err)
{
    ASB_AUTO_BUF asb_buf errors = { 0 };
    const char *const argv[] = { "apparmor_parser", "--replace", APPARMOR_PROFILE, NULL };
    int r = asb_command_run(&(asb_command){ .argv = argv, .errors = &errors });
    if (r < 0)
        return asb_fail_errno(err, r, "cannot run apparmor_parser");
    if (r > 0)
        return asb_fail(err, -EIO, NULL, "apparmor_parser refused the profile: %s",
                        asb_buf_str(&errors));
    puts("loaded the AppArmor profile");
    return 0;
}

int asb_doctor_fix(asb_error *err)
{
    if (geteuid() != 0)
        return asb_fail(err, -EPERM, "run: sudo agent-sandbox doctor --fix",
                        "--fix writes to " LAUNCHER_FOLDER
                        " and /etc/apparmor.d, which takes root");
    umask(022); /* every user must be able to reach the launcher */
    int r = install_launcher(err);
    if (r < 0)
        return r;
    if (access(APPARMOR_ABI, F_OK) < 0) {
        puts("this host has no AppArmor 4, so it needs no profile");
        return 0;
    }
    r = install_file(APPARMOR_PROFILE, asb_embedded_find("packaging/apparmor/agent-sandbox"), 0644,
                     err);
    return r < 0 ? r : load_profile(err);
}
