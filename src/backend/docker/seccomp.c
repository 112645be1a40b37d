/* The allow-list in the JSON form that Docker, Podman and Kubernetes read. */
#include <jansson.h>

#include "backend/docker/container.h"
#include "core/filter/rules.h"

static json_t *conditions(const asb_rule *rule)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < ASB_COUNT(rule->tests); i++) {
        const asb_arg_test *test = &rule->tests[i];
        if (test->op == ASB_ARG_ANY)
            continue;
        json_t *entry =
            test->op == ASB_ARG_NE
                ? json_pack("{si sI ss}", "index", test->index, "value", (json_int_t)test->value,
                            "op", "SCMP_CMP_NE")
                : json_pack("{si sI sI ss}", "index", test->index, "value", (json_int_t)test->mask,
                            "valueTwo", (json_int_t)test->value, "op", "SCMP_CMP_MASKED_EQ");
        if (json_array_append_new(list, entry) < 0)
            return NULL;
    }
    return json_incref(list);
}

/* Adds the rule for those of its calls that are not `excepted`. */
static int add_rule(json_t *rules, const asb_rule *rule, const asb_strv *excepted)
{
    json_auto_t *names = json_array(), *tests = conditions(rule);
    for (const char *at = rule->syscalls; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        json_auto_t *name = json_stringn(at, length);
        if (!name || (!asb_strv_contains(excepted, json_string_value(name)) &&
                      json_array_append(names, name) < 0))
            return -1;
        at += length;
    }
    if (json_array_size(names) == 0)
        return 0;

    bool allow = rule->answer == ASB_RULE_ALLOW;
    json_auto_t *entry =
        json_pack("{sO ss}", "names", names, "action", allow ? "SCMP_ACT_ALLOW" : "SCMP_ACT_ERRNO");
    if (!tests || (!allow && json_object_set_new(entry, "errnoRet", json_integer(rule->answer))) ||
        (json_array_size(tests) && json_object_set(entry, "args", tests)))
        return -1;
    return json_array_append(rules, entry);
}

static bool is_named(const asb_rule_set *set, const char *call)
{
    size_t length = strlen(call);
    for (size_t i = 0; i < set->count; i++) {
        const char *names = set->rules[i].syscalls;
        for (const char *at = names; (at = strstr(at, call)); at += length)
            if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
                return true;
    }
    return false;
}

static json_t *rules_for(const asb_policy *policy, const asb_rule_set *set)
{
    /* Docker before 23 ignores defaultErrnoRet, and callers of these fall back on ENOSYS only. */
    static const char *const with_fallback[] = { "clone3", "openat2" };
    const asb_strv none = { 0 }, *allowed = &policy->allow_syscalls;
    json_auto_t *rules = json_array();
    int r = 0;
    for (size_t i = 0; i < set->count; i++)
        r |= add_rule(rules, &set->rules[i], allowed);
    for (size_t i = 0; i < ASB_COUNT(with_fallback); i++)
        if (!is_named(set, with_fallback[i]))
            r |= add_rule(rules, &(asb_rule){ with_fallback[i], set->otherwise }, allowed);
    for (size_t i = 0; i < allowed->count; i++)
        r |= add_rule(rules, &(asb_rule){ allowed->items[i], ASB_RULE_ALLOW }, &none);
    return r == 0 ? json_incref(rules) : NULL;
}

static int add_text(const char *text, size_t size, void *out)
{
    asb_buf_add(out, text, size);
    return 0;
}

int asb_container_seccomp(const asb_policy *policy, asb_buf *out, asb_error *err)
{
    if (!asb_policy_wants(policy, ASB_P_SECCOMP))
        return asb_usage(err, "choose hardened or agent",
                         "the profile '%s' keeps the engine's own filter", policy->profile);

    /* An engine would pass over a misspelt name in silence. */
    ASB_AUTO_BUF asb_buf unused = { 0 };
    int r =
        asb_filter_compose(ASB_BIT(ASB_FILTER_ALLOW_LIST), &policy->allow_syscalls, &unused, err);
    if (r < 0)
        return r;

    /* With no "architectures" only the native one is allowed, which shuts out foreign ABIs. */
    const asb_rule_set *set = &asb_filter_rules[ASB_FILTER_ALLOW_LIST];
    json_auto_t *profile = json_pack(
        "{ss ss si so}", "comment",
        "The allow-list of agent-sandbox. It cannot express the rules that agent-sandbox stacks on "
        "top: those that guard its supervisor, and the ban on setuid files in writable mounts.",
        "defaultAction", "SCMP_ACT_ERRNO", "defaultErrnoRet", set->otherwise, "syscalls",
        rules_for(policy, set));
    if (!profile || json_dump_callback(profile, add_text, out, JSON_INDENT(2)) < 0)
        return asb_no_memory(err);
    asb_buf_add_str(out, "\n");
    return out->failed ? asb_no_memory(err) : 0;
}
