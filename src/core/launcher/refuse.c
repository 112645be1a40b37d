/* Saying why the kernel would not make a namespace or a mount, and what the user can do. */
#include <fcntl.h>

#include "base/io.h"
#include "core/launcher/launch.h"

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return asb_read_text(AT_FDCWD, path, text, sizeof text) > 0 && asb_streq(text, value);
}

static const char *remedy(int code)
{
    if (code == -ENOMEM || code == -EAGAIN || code == -EMFILE || code == -ENFILE)
        return "the host is short of memory, processes or descriptors; run fewer sandboxes at once";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return "AppArmor restricts user namespaces here: run `sudo agent-sandbox doctor --fix`, or "
               "use the weaker --backend landlock";
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`, or "
               "use the weaker --backend landlock";
    if (code == -ENOSPC)
        return "user namespaces are off or used up: run `sudo sysctl "
               "user.max_user_namespaces=15000`, or use the weaker --backend landlock";
    if (code == -ENOSYS)
        return "the native back end needs Linux 5.14 or later, and no filter on its system calls; "
               "try --backend docker, or the weaker --backend landlock";
    return "this host or container forbids user namespaces: see `agent-sandbox doctor`, or use the "
           "weaker --backend landlock";
}

int launch_refuse(asb_error *err, int code, const char *what)
{
    return asb_refuse(err, code, remedy(code), "cannot %s: %s", what, strerror(-code));
}
