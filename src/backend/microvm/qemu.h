/* Choosing and describing the virtual machine: its size, its accelerator and QEMU's arguments. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "core/policy/policy.h"

/* Where the boot files are in QEMU's root. */
#define ASB_QEMU_KERNEL "/boot/kernel"
#define ASB_QEMU_INITRAMFS "/boot/initramfs"

typedef struct {
    char program[PATH_MAX];
    bool kvm;
    gid_t kvm_gid;       /* the group that a root caller's QEMU needs for /dev/kvm, or 0 */
    const char *kvm_fix; /* if the host has KVM but keeps it from QEMU, what would open it */
    unsigned cpus;
    uint64_t memory_bytes;
    uint64_t host_memory_bytes; /* the most that QEMU as a whole may use */
} asb_machine;

int asb_machine_plan(const asb_policy *policy, asb_machine *ret, asb_error *err);

/* The stream is QEMU's standard input. The machine's console goes to its standard output. */
void asb_machine_argv(const asb_machine *machine, asb_strv *argv);
