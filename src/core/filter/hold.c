/* The filter that holds calls for the guest. */
#include "core/filter/hold.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/util.h"

/* Adds the steps that hold call `number` if its argument has any of `bits`. */
static void hold(asb_hold_filter *filter, uint32_t number, uint32_t argument, uint32_t bits)
{
    /* The allow-list refuses foreign ABIs. Both of our architectures are little-endian. */
    const struct sock_filter steps[ASB_HOLD_STEPS_EACH] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    memcpy(filter->steps + filter->count, steps, sizeof steps);
    filter->count += ASB_HOLD_STEPS_EACH;
}

/*
 * The flags of clone3() and openat2() are in memory, out of sight. Other filters refuse the first.
 * Where they allow the second, it is left to the watchdog, as mknod() is.
 */
void asb_filter_hold(bool threads, bool files, asb_hold_filter *ret)
{
    ret->count = 0;
    if (threads)
        hold(ret, SYS_clone, 0, CLONE_THREAD);
    if (files) {
        const uint32_t creating = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
        hold(ret, SYS_openat, 2, creating);
#ifdef SYS_open
        hold(ret, SYS_open, 1, creating);
        hold(ret, SYS_creat, 0, UINT32_MAX);
#endif
    }
    ret->steps[ret->count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}
