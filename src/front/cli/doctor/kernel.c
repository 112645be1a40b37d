/* Trying each kernel feature, in a child where the try would change the process. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "backend/microvm/qemu.h"
#include "base/io.h"
#include "front/cli/doctor/doctor.h"

/* Runs `attempt` in a child. Returns 0, or the negative errno with which it failed. */
static int in_child(int (*attempt)(void))
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(attempt() < 0 ? errno : 0);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return asb_errno();
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static bool sysctl_is(const char *path, const char *value)
{
    char text[32];
    return asb_read_text(AT_FDCWD, path, text, sizeof text) > 0 && asb_streq(text, value);
}

static bool apparmor_restricts(void)
{
    return sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
}

/* Under AppArmor's rule the user namespace is made but gives no capability, so one is used too. */
static int try_user_namespace(void)
{
    return unshare(CLONE_NEWUSER) < 0 ? -1 : unshare(CLONE_NEWNS);
}

static int try_other_namespaces(void)
{
    return unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                   CLONE_NEWUTS | CLONE_NEWCGROUP);
}

static int try_seccomp(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow });
}

static const char *user_namespace_fix(void)
{
    if (sysctl_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "sudo sysctl -w user.max_user_namespaces=15000";
    if (sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "sudo sysctl -w kernel.unprivileged_userns_clone=1";
    if (apparmor_restricts())
        return "sudo agent-sandbox doctor --fix (AppArmor allows them only by executable path)";
    return "a container or a chroot forbids them: run on the host, or use --backend landlock";
}

static void check_namespaces(asb_checkup *checkup, bool native_works)
{
    int r = in_child(try_user_namespace);
    if (r < 0 && native_works) {
        asb_checkup_add(checkup, "user namespaces", ASB_CHECK_OK, NULL, "allowed to the launcher");
        return;
    }
    if (r < 0) {
        asb_checkup_add(checkup, "user namespaces", ASB_CHECK_FAILING, user_namespace_fix(),
                        "cannot make one: %s", strerror(-r));
        return;
    }
    asb_checkup_add(checkup, "user namespaces", ASB_CHECK_OK, NULL, "allowed");

    r = in_child(try_other_namespaces);
    if (r < 0)
        asb_checkup_add(checkup, "other namespaces", ASB_CHECK_FAILING,
                        "raise whichever of /proc/sys/user/max_*_namespaces is 0",
                        "cannot make them: %s", strerror(-r));
    else
        asb_checkup_add(checkup, "other namespaces", ASB_CHECK_OK, NULL,
                        "mount, PID, network, IPC, UTS and cgroup");
}

static void check_release(asb_checkup *checkup, bool native_works)
{
    struct utsname host;
    uname(&host);
    /* With no arguments it fails either way, but with ENOSYS only where it does not exist. */
    bool recent =
        native_works || syscall(SYS_mount_setattr, -1, NULL, 0, NULL, 0) == 0 || errno != ENOSYS;
    asb_checkup_add(checkup, "kernel", recent ? ASB_CHECK_OK : ASB_CHECK_FAILING,
                    recent ? NULL : "use Linux 5.12 or later, or --backend docker",
                    "Linux %s on %s%s", host.release, host.machine,
                    recent ? "" : " has no mount_setattr");
}

static void check_seccomp(asb_checkup *checkup)
{
    int r = in_child(try_seccomp);
    if (r < 0)
        asb_checkup_add(checkup, "seccomp", ASB_CHECK_FAILING,
                        "use a kernel built with CONFIG_SECCOMP_FILTER", "cannot load a filter: %s",
                        strerror(-r));
    else
        asb_checkup_add(checkup, "seccomp", ASB_CHECK_OK, NULL, "filters load");
}

/* Without QEMU there is nothing to say here: the line for microvm names that. */
static void check_kvm(asb_checkup *checkup)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    asb_machine machine;
    if (asb_policy_new(NULL, &policy, NULL) < 0 || asb_machine_plan(policy, &machine, NULL) < 0)
        return;
    if (machine.kvm) {
        asb_checkup_add(checkup, "kvm", ASB_CHECK_OK, NULL, "makes virtual machines");
        return;
    }
    asb_checkup_add(checkup, "kvm", ASB_CHECK_ABSENT,
                    machine.kvm_fix ?: "turn on virtualization in the firmware or the hypervisor",
                    "not usable, so microvm uses software emulation");
}

void asb_checkup_kernel(asb_checkup *checkup, bool native_works)
{
    check_release(checkup, native_works);
    check_namespaces(checkup, native_works);
    check_seccomp(checkup);
    check_kvm(checkup);
}
