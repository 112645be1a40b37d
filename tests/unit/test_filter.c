/* The compiled filter, run by an interpreter here, against the rules that it was compiled from. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <linux/seccomp.h>
#include <stdio.h>

#include "core/filter/compiled.h"
#include "core/filter/rules.h"

static uint32_t interpret(const asb_buf *program, const struct seccomp_data *call)
{
    const struct sock_filter *code = (const struct sock_filter *)(const void *)program->data;
    uint32_t value = 0;
    for (size_t at = 0; at < program->size / sizeof *code; at++) {
        const struct sock_filter step = code[at];
        if (step.code == (BPF_RET | BPF_K))
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)call + step.k, sizeof value);
        else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (step.code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGE | BPF_K))
            at += value >= step.k ? step.jt : step.jf;
        else
            fail_msg("unknown step %#x", step.code);
    }
    fail_msg("the program runs off its end");
    return 0;
}

static bool names(const asb_rule *rule, int number)
{
    const char *name = number < ASB_SYSCALL_COUNT ? asb_syscall_names[number] : "";
    size_t length = strlen(name);
    for (const char *at = rule->syscalls; length > 0 && (at = strstr(at, name)); at++)
        if ((at == rule->syscalls || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static bool matches(const asb_rule *rule, const struct seccomp_data *call)
{
    for (size_t i = 0; i < ASB_COUNT(rule->tests); i++) {
        const asb_arg_test *test = &rule->tests[i];
        uint64_t value = call->args[test->index];
        if ((test->op == ASB_ARG_NE && value == test->value) ||
            (test->op == ASB_ARG_MASKED_EQ && (value & test->mask) != test->value))
            return false;
    }
    return names(rule, call->nr);
}

static void assert_as_ruled(const asb_buf *program, const asb_rule_set *set,
                            const struct seccomp_data *call)
{
    int answer = set->otherwise;
    for (size_t i = 0; i < set->count; i++)
        if (matches(&set->rules[i], call))
            answer = set->rules[i].answer;
    uint32_t expected =
        answer == ASB_RULE_ALLOW ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | (uint32_t)answer;
    if (interpret(program, call) != expected)
        fail_msg("call %d (%#llx, %#llx, %#llx) is not answered with %#x", call->nr, call->args[0],
                 call->args[1], call->args[2], expected);
}

/* Arguments that satisfy the rule, and then each of those with one bit changed. */
static void try_near(const asb_buf *program, const asb_rule_set *set, const asb_rule *rule, int nr)
{
    struct seccomp_data call = { .nr = nr, .arch = asb_audit_arch };
    size_t count = 0;
    for (; count < ASB_COUNT(rule->tests) && rule->tests[count].op != ASB_ARG_ANY; count++) {
        const asb_arg_test *test = &rule->tests[count];
        call.args[test->index] = test->op == ASB_ARG_NE ? ~test->value : test->value;
    }
    assert_as_ruled(program, set, &call);
    for (size_t bit = 0; bit < 64 * count; bit++) {
        struct seccomp_data changed = call;
        changed.args[rule->tests[bit / 64].index] ^= 1ULL << bit % 64;
        assert_as_ruled(program, set, &changed);
    }
}

static void every_part_answers_every_call_as_its_rules_say(void **state)
{
    (void)state;
    for (int part = 0; part < ASB_FILTER_COUNT; part++) {
        const asb_rule_set *set = &asb_filter_rules[part];
        ASB_AUTO_BUF asb_buf program = { 0 };
        assert_int_equal(asb_filter_compose(1U << part, NULL, &program, NULL), 0);
        for (int nr = 0; nr < 2 * ASB_SYSCALL_COUNT; nr++) {
            assert_as_ruled(&program, set, &(struct seccomp_data){ nr, asb_audit_arch });
            for (size_t i = 0; i < set->count; i++)
                if (names(&set->rules[i], nr))
                    try_near(&program, set, &set->rules[i], nr);
        }
    }
}

static uint32_t answer_of(uint32_t parts, const asb_strv *allowed, const struct seccomp_data *call)
{
    ASB_AUTO_BUF asb_buf program = { 0 };
    assert_int_equal(asb_filter_compose(parts, allowed, &program, NULL), 0);
    return interpret(&program, call);
}

static void joined_parts_give_the_first_refusal(void **state)
{
    (void)state;
    const uint32_t all = (1U << ASB_FILTER_COUNT) - 1;
    for (int nr = 0; nr < ASB_SYSCALL_COUNT; nr++) {
        for (uint64_t value = 0; value < 5; value++) {
            const struct seccomp_data call = { nr, asb_audit_arch, 0, { value, value, value } };
            uint32_t expected = SECCOMP_RET_ALLOW;
            for (int part = 0; part < ASB_FILTER_COUNT && expected == SECCOMP_RET_ALLOW; part++)
                expected = answer_of(1U << part, NULL, &call);
            assert_int_equal(answer_of(all, NULL, &call), expected);
        }
    }
}

static void an_exception_skips_the_allow_list_and_no_other_part(void **state)
{
    (void)state;
    ASB_AUTO_STRV asb_strv allowed = { 0 };
    asb_strv_add(&allowed, "io_uring_setup");
    struct seccomp_data call = { asb_syscall_number("io_uring_setup"), asb_audit_arch };
    const uint32_t list = 1U << ASB_FILTER_ALLOW_LIST, refused = SECCOMP_RET_ERRNO | ENOSYS;
    assert_int_equal(answer_of(list, NULL, &call), refused);
    assert_int_equal(answer_of(list, &allowed, &call), SECCOMP_RET_ALLOW);
    assert_int_equal(answer_of(list | 1U << ASB_FILTER_NO_INET, &allowed, &call), refused);
    call.arch = ~asb_audit_arch;
    assert_int_equal(answer_of(list, &allowed, &call), refused);
}

static void no_call_of_another_abi_is_made(void **state)
{
    (void)state;
    const int x32 = 0x40000000;
    ASB_AUTO_BUF asb_buf program = { 0 };
    assert_int_equal(asb_filter_compose(1U << ASB_FILTER_ALLOW_LIST, NULL, &program, NULL), 0);
    for (int nr = 0; nr < ASB_SYSCALL_COUNT; nr++) {
        const struct seccomp_data calls[] = { { nr, ~asb_audit_arch },
                                              { nr | x32, asb_audit_arch } };
        for (size_t i = 0; i < ASB_COUNT(calls); i++)
            assert_int_equal(interpret(&program, &calls[i]), SECCOMP_RET_ERRNO | ENOSYS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_answers_every_call_as_its_rules_say),
        cmocka_unit_test(joined_parts_give_the_first_refusal),
        cmocka_unit_test(an_exception_skips_the_allow_list_and_no_other_part),
        cmocka_unit_test(no_call_of_another_abi_is_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
