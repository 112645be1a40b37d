/* A build tool: compiles the rules with libseccomp and prints them as C. Usage: compile [ARCH] */
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>

#include "core/filter/compiled.h"
#include "core/filter/rules.h"

static void check(int result, const char *what)
{
    if (result >= 0)
        return;
    fprintf(stderr, "cannot compile the filter: %s: %s\n", what, strerror(-result));
    exit(1);
}

static void require(bool holds, int code, const char *what)
{
    if (!holds)
        check(code, what);
}

static uint32_t action(int answer)
{
    return answer == ASB_RULE_ALLOW ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(answer);
}

/* A refusal must not be lost because libseccomp is older than the call. */
static int resolve(uint32_t arch, const char *name, const asb_rule *rule)
{
    enum { FCHMODAT2 = 452 }; /* on every architecture; libseccomp has it from 2.5.5 */
    int number = seccomp_syscall_resolve_name_arch(arch, name);
    if (number != __NR_SCMP_ERROR || rule->answer == ASB_RULE_ALLOW)
        return number;
    require(asb_streq(name, "fchmodat2"), -ENOSYS, name);
    return FCHMODAT2;
}

/* A call that the rule allows whatever its arguments is marked in `plain` instead. */
static void add_rule(scmp_filter_ctx filter, uint32_t arch, const asb_rule *rule, bool *plain)
{
    struct scmp_arg_cmp tests[ASB_COUNT(rule->tests)];
    unsigned count = 0;
    for (; count < ASB_COUNT(tests) && rule->tests[count].op != ASB_ARG_ANY; count++) {
        const asb_arg_test *test = &rule->tests[count];
        if (test->op == ASB_ARG_NE)
            tests[count] = SCMP_CMP(test->index, SCMP_CMP_NE, test->value);
        else
            tests[count] = SCMP_CMP(test->index, SCMP_CMP_MASKED_EQ, test->mask, test->value);
    }
    char name[ASB_SYSCALL_NAME_MAX];
    int length;
    for (const char *at = rule->syscalls; sscanf(at, "%31s%n", name, &length) == 1; at += length) {
        int number = resolve(arch, name, rule);
        if (number >= 0 && number < ASB_SYSCALL_COUNT && count == 0 &&
            rule->answer == ASB_RULE_ALLOW)
            plain[number] = true;
        else if (number >= 0)
            check(seccomp_rule_add_array(filter, action(rule->answer),
                                         resolve(SCMP_ARCH_NATIVE, name, rule), count, tests),
                  name);
    }
}

static void print_step(struct sock_filter step)
{
    printf("    { %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
}

/* The numbers at which a run of plain calls starts or stops, in turn. */
typedef struct {
    uint32_t at[ASB_SYSCALL_COUNT + 1];
    unsigned count;
} edges;

/*
 * A binary search of edges `first` to `end`, one step for each. `after` steps follow it before the
 * one that allows; the one past that is libseccomp's first.
 */
static void print_search(const edges *list, unsigned first, unsigned end, unsigned after)
{
    if (first == end)
        return;
    unsigned middle = (first + end) / 2, below = middle - first, above = end - middle - 1;
    unsigned to_allow = below + above + after;
    /* A number is plain when an odd count of edges lies at or below it. */
    unsigned if_at_least = above > 0 ? below : to_allow + middle % 2;
    unsigned if_less = below > 0 ? 0 : to_allow + !(middle % 2);
    print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, list->at[middle],
                                            (uint8_t)if_at_least, (uint8_t)if_less));
    print_search(list, first, middle, above + after);
    print_search(list, middle + 1, end, after);
}

/*
 * Every run pays the kernel to compile the filter, by the step. libseccomp spends a step or two on
 * each call, but most allowed calls lie in long runs of numbers, so these are tested by range.
 */
static void print_plain_calls(uint32_t arch, const bool *plain)
{
    edges list = { .count = 0 };
    for (uint32_t number = 0; number <= ASB_SYSCALL_COUNT; number++)
        if ((number < ASB_SYSCALL_COUNT && plain[number]) != list.count % 2)
            list.at[list.count++] = number;
    if (list.count == 0)
        return;
    require(list.count + 2 <= UINT8_MAX, -E2BIG, "a jump over the ranges");
    const uint16_t load = BPF_LD | BPF_W | BPF_ABS;
    print_step((struct sock_filter)BPF_STMT(load, offsetof(struct seccomp_data, arch)));
    print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, arch, 0,
                                            (uint8_t)(list.count + 2)));
    print_step((struct sock_filter)BPF_STMT(load, offsetof(struct seccomp_data, nr)));
    print_search(&list, 0, list.count, 0);
    print_step((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

static void print_part(uint32_t arch, int part)
{
    const asb_rule_set *set = &asb_filter_rules[part];
    scmp_filter_ctx filter = seccomp_init(action(set->otherwise));
    FILE *bpf = tmpfile();
    require(filter && bpf, -ENOMEM, "start");
    if (arch != seccomp_arch_native()) {
        check(seccomp_arch_add(filter, arch), "architecture");
        check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "architecture");
    }
    /* Another ABI (i386, x32, arm) numbers its calls differently, so none of them is made. */
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "other ABIs");
    bool plain[ASB_SYSCALL_COUNT] = { false };
    for (size_t i = 0; i < set->count; i++)
        add_rule(filter, arch, &set->rules[i], plain);
    check(seccomp_export_bpf(filter, fileno(bpf)), "export");
    seccomp_release(filter);

    rewind(bpf);
    printf("static const struct sock_filter part_%d[] = {\n", part);
    print_plain_calls(arch, plain);
    for (struct sock_filter step; fread(&step, sizeof step, 1, bpf) == 1;)
        print_step(step);
    puts("};");
    fclose(bpf);
}

int main(int argc, char **argv)
{
    uint32_t arch = argc > 1 ? seccomp_arch_resolve_name(argv[1]) : seccomp_arch_native();
    require(arch == SCMP_ARCH_X86_64 || arch == SCMP_ARCH_AARCH64, -ENOTSUP, "architecture");
    puts("#include \"core/filter/compiled.h\"");
    for (int part = 0; part < ASB_FILTER_COUNT; part++)
        print_part(arch, part);
    puts("const asb_compiled_filter asb_compiled_filters[] = {");
    for (int part = 0; part < ASB_FILTER_COUNT; part++)
        printf("    { part_%d, ASB_COUNT(part_%d) },\n", part, part);
    printf("};\nconst uint32_t asb_audit_arch = %#x;\n", arch);
    puts("const char asb_syscall_names[ASB_SYSCALL_COUNT][ASB_SYSCALL_NAME_MAX] = {");
    for (int number = 0; number < ASB_SYSCALL_COUNT; number++) {
        char *name = seccomp_syscall_resolve_num_arch(arch, number);
        printf("    \"%s\",\n", name ? name : "");
        free(name);
    }
    puts("};");
    require(fflush(stdout) == 0, -EIO, "write");
    return 0;
}
