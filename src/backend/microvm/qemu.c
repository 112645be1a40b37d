/* Choosing and describing the virtual machine: its size, its accelerator and QEMU's arguments. */
#include "backend/microvm/qemu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "backend/backend.h"
#include "backend/microvm/machine.h"
#include "backend/microvm/program.h"
#include "base/affinity.h"
#include "base/clock.h"

enum { TRANSLATION_CACHE_MIB = 128, CPUS_MAX = 64 };

#ifdef __x86_64__
#include <cpuid.h>
#include <x86intrin.h>

/* Some hosts offer a /dev/kvm without these, for guests that are built for it. */
static bool cpu_can_virtualise(void)
{
    const unsigned intel_vmx = 1u << 5, amd_svm = 1u << 2;
    unsigned a, b, c, d;
    return (__get_cpuid(1, &a, &b, &c, &d) && (c & intel_vmx)) ||
           (__get_cpuid(0x80000001, &a, &b, &c, &d) && (c & amd_svm));
}

/* Reads the cycle counter and the clock as nearly together as a few tries allow. */
static void read_clocks(uint64_t *ret_cycles, uint64_t *ret_ns)
{
    uint64_t best = UINT64_MAX;
    for (int try = 0; try < 8; try++) {
        uint64_t before = __rdtsc(), now_ns = asb_now_ns(), gap = __rdtsc() - before;
        if (gap <= best) {
            best = gap;
            *ret_cycles = before + gap / 2;
            *ret_ns = now_ns;
        }
    }
}

/* An emulated CPU shows the host's counter, and on a busy host fails to measure its rate. */
static uint64_t counter_khz(void)
{
    uint64_t cycles[2] = { 0 }, ns[2] = { 0 };
    read_clocks(&cycles[0], &ns[0]);
    usleep(2000);
    read_clocks(&cycles[1], &ns[1]);
    return (cycles[1] - cycles[0]) * ASB_MS / (ns[1] - ns[0]);
}

static const bool architecture_fits = true;
#else
static bool cpu_can_virtualise(void)
{
    return false;
}

static uint64_t counter_khz(void)
{
    return 0;
}

static const bool architecture_fits = false;
#endif

static void choose_accelerator(asb_machine *machine)
{
    const char *emulate = getenv("AGENT_SANDBOX_EMULATE");
    if ((emulate && asb_streq(emulate, "1")) || !cpu_can_virtualise())
        return;
    ASB_AUTO_CLOSE int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (fd < 0 && errno == EACCES)
        machine->kvm_fix = "sudo usermod -aG kvm $USER, then log in again";
    ASB_AUTO_CLOSE int trial_fd = fd < 0 ? -1 : ioctl(fd, KVM_CREATE_VM, 0);
    struct stat info;
    if (trial_fd < 0 || fstat(fd, &info) < 0)
        return;
    /* QEMU has the access of any other caller, but never root's. */
    if (geteuid() != 0 || (info.st_mode & S_IWOTH)) {
        machine->kvm = true;
    } else if (info.st_gid != 0 && (info.st_mode & S_IWGRP)) {
        machine->kvm = true;
        machine->kvm_gid = info.st_gid;
    } else {
        machine->kvm_fix = "chgrp kvm /dev/kvm && chmod g+rw /dev/kvm, as QEMU never runs as root";
    }
}

static unsigned count_cpus(const asb_policy *policy)
{
    uint32_t most = asb_allowed_cpus();
    if (asb_policy_wants(policy, ASB_P_CPUS))
        most = ASB_MIN(most, asb_policy_whole_cpus(policy));
    return ASB_MIN(most, (uint32_t)CPUS_MAX);
}

/*
 * Beyond the program's limit, the machine needs room for its kernel, for that kernel's record of
 * each page, and for files that are put into the working directory from outside the limit.
 */
static uint64_t size_memory(const asb_policy *policy)
{
    uint64_t program = asb_policy_wants(policy, ASB_P_MEMORY) ? policy->memory_bytes : 2 * ASB_GIB;
    uint64_t bytes = program + policy->workspace_bytes;
    return (bytes + bytes / 16 + 160 * ASB_MIB) / ASB_MIB * ASB_MIB;
}

int asb_machine_plan(const asb_policy *policy, asb_machine *ret, asb_error *err)
{
    if (!architecture_fits)
        return asb_refuse(err, -ENOTSUP, "use --backend gvisor for a kernel of its own",
                          "QEMU has a microvm machine only for x86-64");
    *ret = (asb_machine){ .cpus = count_cpus(policy), .memory_bytes = size_memory(policy) };
    int r = asb_qemu_find(ret->program, err);
    if (r < 0)
        return r;
    choose_accelerator(ret);
    ret->host_memory_bytes = ret->memory_bytes + (TRANSLATION_CACHE_MIB + 256) * ASB_MIB;
    return 0;
}

static void add_share(asb_strv *argv, const char *tag, const char *options)
{
    asb_strv_add(argv, "-fsdev");
    asb_strv_printf(argv, "local,id=%s,path=/%s,security_model=none,multidevs=remap%s", tag, tag,
                    options);
    asb_strv_add(argv, "-device");
    asb_strv_printf(argv, "virtio-9p-device,fsdev=%s,mount_tag=%s", tag, tag);
}

static void add_processor(const asb_machine *machine, asb_strv *argv)
{
    /* A panic resets the machine at once, and a reset ends QEMU. */
    const char *const command_line = "console=ttyS0 loglevel=1 panic=-1 oops=panic reboot=t "
                                     "no_timer_check cryptomgr.notests random.trust_cpu=on";
    if (machine->kvm) {
        asb_strv_add_all(argv, "-accel", "kvm", "-cpu", "host,vmx=off,svm=off");
        asb_strv_add_all(argv, "-append", command_line);
    } else {
        asb_strv_add_all(argv, "-cpu", "max,la57=off,svm=off", "-accel");
        asb_strv_printf(argv, "tcg,tb-size=%d", TRANSLATION_CACHE_MIB);
        asb_strv_add(argv, "-append");
        asb_strv_printf(argv, "%s tsc=reliable tsc_early_khz=%" PRIu64, command_line,
                        counter_khz());
    }
    asb_strv_add(argv, "-smp");
    asb_strv_printf(argv, "%u", machine->cpus);
}

void asb_machine_argv(const asb_machine *machine, asb_strv *argv)
{
    asb_strv_add_all(argv, machine->program, "-nodefaults", "-no-user-config", "-no-reboot");
    asb_strv_add_all(argv, "-display", "none", "-sandbox",
                     "on,obsolete=deny,elevateprivileges=deny,spawn=deny");
    /* Merging pages between machines would let one time what another holds. */
    asb_strv_add_all(argv, "-machine", "microvm,acpi=on,rtc=on,mem-merge=off,dump-guest-core=off");
    add_processor(machine, argv);
    asb_strv_add(argv, "-m");
    asb_strv_printf(argv, "%" PRIu64 "M", machine->memory_bytes / ASB_MIB);
    asb_strv_add_all(argv, "-kernel", ASB_QEMU_KERNEL, "-initrd", ASB_QEMU_INITRAMFS);

    /* These are all the devices: there is no disk, network card or monitor. */
    asb_strv_add_all(argv, "-serial", "file:/proc/self/fd/1");
    asb_strv_add_all(argv, "-chardev", "socket,id=stream,fd=0", "-device",
                     "virtio-serial-device,max_ports=2", "-device",
                     "virtserialport,chardev=stream");
    add_share(argv, ASB_VM_SHARE_CACHED, ",readonly=on");
    add_share(argv, ASB_VM_SHARE_LIVE, "");
}
