/* Joining the compiled parts into one program, which loads faster than a stack of them would. */
#include <linux/seccomp.h>

#include "core/filter/compiled.h"

int asb_syscall_number(const char *name)
{
    for (int number = 0; *name && number < ASB_SYSCALL_COUNT; number++)
        if (asb_streq(asb_syscall_names[number], name))
            return number;
    return -1;
}

/* Where the part would allow a call, it goes on to whatever is added next. */
static void add_part(asb_buf *out, const asb_compiled_filter *part)
{
    for (size_t i = 0; i < part->count; i++) {
        struct sock_filter step = part->code[i];
        if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_ALLOW)
            step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(part->count - i - 1));
        asb_buf_add(out, &step, sizeof step);
    }
}

static int add_exception(asb_buf *out, const char *name, asb_error *err)
{
    int number = asb_syscall_number(name);
    if (number < 0)
        return asb_usage(err, "see syscalls(2) for the names",
                         "--allow-syscall: this architecture has no system call '%s'", name);
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, asb_audit_arch, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    asb_buf_add(out, steps, sizeof steps);
    return 0;
}

int asb_filter_compose(uint32_t parts, const asb_strv *allowed, asb_buf *out, asb_error *err)
{
    if (parts == 0)
        return 0;
    for (int part = 0; part < ASB_FILTER_COUNT; part++) {
        if (!(parts & 1U << part))
            continue;
        for (size_t i = 0; part == ASB_FILTER_ALLOW_LIST && allowed && i < allowed->count; i++) {
            int r = add_exception(out, allowed->items[i], err);
            if (r < 0)
                return r;
        }
        add_part(out, &asb_compiled_filters[part]);
    }
    const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    asb_buf_add(out, &allow, sizeof allow);
    if (out->failed)
        return asb_no_memory(err);
    return 0;
}
