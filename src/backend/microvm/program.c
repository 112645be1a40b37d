/* Finds QEMU, and refuses a build of it that cannot make our machine. */
#include "backend/microvm/program.h"

#include "backend/call.h"
#include "core/plan/root_system.h"

/* RHEL and its rebuilds have QEMU here alone, and leave 9p out of it. */
#define RHEL_QEMU "/usr/libexec/qemu-kvm"

int asb_qemu_find(char ret_path[PATH_MAX], asb_error *err)
{
    /* Not the caller's PATH: QEMU runs in a root that has only the system's folders. */
    if (asb_find_program("qemu-system-x86_64", ASB_HOST_PATH, ret_path) == 0)
        return 0;
    if (asb_find_program(RHEL_QEMU, NULL, ret_path) == 0)
        return asb_qemu_check(ret_path, err);
    return asb_refuse(err, -ENOENT, "install the package qemu-system-x86",
                      "cannot find qemu-system-x86_64");
}

int asb_qemu_check(const char *path, asb_error *err)
{
    static const struct {
        const char *option, *listed, *name;
    } needs[] = {
        { "-device", "\"virtio-9p-device\"", "9p, by which the machine sees the host's files" },
        { "-machine", "\nmicrovm ", "microvm machine" },
    };
    for (size_t i = 0; i < ASB_COUNT(needs); i++) {
        ASB_AUTO_CALL asb_call call = asb_call_of(path, needs[i].option, "help");
        int r = asb_call_finish(&call, err);
        if (r < 0)
            return r;
        if (!strstr(asb_buf_str(&call.out), needs[i].listed))
            return asb_refuse(err, -ENOTSUP,
                              "use --backend gvisor, or put a full build of QEMU at "
                              "/usr/local/bin/qemu-system-x86_64 (RHEL's own has no 9p)",
                              "%s was built with no %s", path, needs[i].name);
    }
    return 0;
}
