/* Starting the process at the far end of a link's stream. */
#include <stdio.h>
#include <sys/socket.h>

#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "core/plan/link.h"

enum { EXTRA_FDS_MAX = 8 };

int asb_link_spawn_on_stream(asb_link *link, asb_spawn_request *request, int *fds)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return asb_errno();
    fds[0] = fds[1] = pair[1];
    request->fds = fds;
    int r = asb_spawn(request, &link->child);
    close(pair[1]);
    if (r < 0)
        close(pair[0]);
    else
        link->stream_fd = pair[0];
    return r;
}

int asb_link_spawn(asb_link *link, const char *path, const char *const *argv,
                   const char *const *envp, int stderr_fd, asb_error *err)
{
    int fds[] = { -1, -1, stderr_fd };
    int r = asb_link_spawn_on_stream(link, &(asb_spawn_request){ path, argv, envp, NULL, 3 }, fds);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start %s", path ? path : argv[0]);
    return 0;
}

bool asb_launcher_path(size_t index, char ret_path[PATH_MAX])
{
    static const char *const folders[] = { "/usr/local/libexec/agent-sandbox",
                                           "/usr/libexec/agent-sandbox", ASB_LIBEXECDIR };
    /* Named by its hash, so that a library never speaks to the launcher of another version. */
    return index < ASB_COUNT(folders) && asb_path_format(ret_path, "%s/guest-%s", folders[index],
                                                         asb_embedded_find("guest")->hash) == 0;
}

bool asb_launcher_find(char ret_path[PATH_MAX])
{
    for (size_t i = 0; asb_launcher_path(i, ret_path); i++)
        if (access(ret_path, X_OK) == 0)
            return true;
    return false;
}

int asb_launcher_in_memory(void)
{
    const asb_embedded *guest = asb_embedded_find("guest");
    return asb_memfd("agent-sandbox-guest", guest->data, guest->size);
}

int asb_link_spawn_guest_with(asb_link *link, const char *mode, const int *extra_fds,
                              size_t extra_count, asb_error *err)
{
    const char *const argv[] = { "agent-sandbox-guest", mode, NULL }, *const no_variables[] = {
        NULL
    };
    int fds[3 + EXTRA_FDS_MAX + 1] = { -1, -1, -1 };
    size_t count = 3;
    for (size_t i = 0; i < extra_count && i < EXTRA_FDS_MAX; i++)
        fds[count++] = extra_fds[i];
    char path[PATH_MAX];
    ASB_AUTO_CLOSE int made_fd = -1;
    int r = 0;
    if (!asb_launcher_find(path)) {
        r = made_fd = asb_launcher_in_memory();
        snprintf(path, sizeof path, "/proc/self/fd/%zu", count);
        fds[count++] = made_fd;
    }
    if (r >= 0)
        r = asb_link_spawn_on_stream(
            link, &(asb_spawn_request){ path, argv, no_variables, NULL, count }, fds);
    if (r == -EACCES || r == -EPERM || r == -ENOENT)
        return asb_refuse(err, r, "install it with `sudo agent-sandbox doctor --fix`",
                          "cannot execute the launcher from memory: %s", strerror(-r));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start the launcher");
    return 0;
}

int asb_link_spawn_guest(asb_link *link, const char *mode, asb_error *err)
{
    return asb_link_spawn_guest_with(link, mode, NULL, 0, err);
}
