/* What the launcher would be told to build. Planning makes nothing, so this needs no privilege. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <linux/capability.h>
#include <sched.h>

#include "base/path.h"
#include "core/filter/filter.h"
#include "core/plan/native.h"
#include "core/plan/root_etc.h"
#include "core/plan/root_system.h"
#include "core/policy/profile.h"

#define ALL_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* The host that is planned for, and what provisioning found. */
typedef struct {
    asb_protections off;
    bool no_cgroups, on_image;
} circumstances;

typedef struct {
    asb_plan plan;
    asb_link link;
} planned;

static void planned_free(planned *p)
{
    asb_plan_free(&p->plan);
    asb_link_free(&p->link);
}
#define AUTO_PLANNED ASB_AUTO(planned_free) planned

static planned plan_for(const char *profile, circumstances given)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    assert_int_equal(asb_profile_parse("test", profile, strlen(profile), &policy, NULL), 0);
    policy->off = given.off;
    asb_spec spec = { .policy = policy, .layers.whole_root = given.on_image };
    if (given.on_image) {
        asb_layers_add(&spec.layers, "/", "/store/lowest");
        asb_layers_add(&spec.layers, "/", "/store/highest");
    }
    planned p = { .plan = { .flags = ASB_PLAN_PRIVILEGED, .host_uid = 70000, .host_gid = 70000 } };
    for (size_t i = 0; i <= ASB_CGROUP_CPU && !given.no_cgroups; i++) {
        p.plan.cgroups.version = 2;
        p.plan.cgroups.parents[i] = strdup("/sys/fs/cgroup/test");
    }
    asb_link_init(policy, &p.link);
    assert_int_equal(asb_native_plan_with(&spec, &p.link, &p.plan, NULL), 0);
    asb_layers_free(&spec.layers);
    return p;
}

/* The last, since that is the one in sight. */
static const asb_node *find(const planned *p, asb_node_kind kind, const char *target)
{
    for (size_t i = p->plan.root.count; i-- > 0;)
        if (p->plan.root.nodes[i].kind == kind && asb_streq(p->plan.root.nodes[i].target, target))
            return &p->plan.root.nodes[i];
    return NULL;
}

static bool filters(const planned *p, asb_filter_part part)
{
    return p->link.filter_parts & ASB_BIT(part);
}

static void hardened_gets_every_wall(void **state)
{
    (void)state;
    AUTO_PLANNED p = plan_for("", (circumstances){ 0 });
    assert_int_equal(p.plan.namespaces, ALL_NAMESPACES);
    assert_int_equal(p.plan.capabilities, 0);
    assert_int_equal(p.plan.uid, 65534);
    assert_false(p.plan.flags & ASB_PLAN_WRITABLE_ROOT);
    assert_true(filters(&p, ASB_FILTER_ALLOW_LIST) && filters(&p, ASB_FILTER_GUARD));
    assert_false(filters(&p, ASB_FILTER_ONE_USER));
    const uint32_t wanted = ASB_SETUP_SHIELD | ASB_SETUP_NO_NEW_PRIVS | ASB_SETUP_DROP_CAPS;
    assert_int_equal(p.link.setup.flags & wanted, wanted);

    assert_int_equal(find(&p, ASB_NODE_TMPFS, "/work")->size_bytes, 32 * ASB_MIB);
    assert_true(find(&p, ASB_NODE_TMPFS, "/tmp")->flags & ASB_NODE_NOEXEC);
    assert_true(find(&p, ASB_NODE_TMPFS, "/dev/shm")->flags & ASB_NODE_NOEXEC);
    assert_true(find(&p, ASB_NODE_MASK, "/proc/kcore") > find(&p, ASB_NODE_PROC, "/proc"));
    assert_true(find(&p, ASB_NODE_READONLY, "/proc/sys") > find(&p, ASB_NODE_PROC, "/proc"));
}

static void nothing_of_the_hosts_is_mounted_but_its_system(void **state)
{
    (void)state;
    AUTO_PLANNED p = plan_for("extends = agent", (circumstances){ 0 });
    size_t devices = 0;
    for (size_t i = 0; i < p.plan.root.count; i++) {
        const asb_node *node = &p.plan.root.nodes[i];
        if (node->kind != ASB_NODE_BIND)
            continue;
        const char *setting = asb_path_within(node->source, "/etc");
        const bool is_device = node->flags & ASB_NODE_DEVICE;
        devices += is_device;
        assert_false(node->flags & ASB_NODE_WRITABLE);
        assert_true(is_device || asb_root_is_system_path(node->source) ||
                    (setting && asb_etc_is_listed(setting)));
    }
    assert_int_equal(devices, 6);
}

/* Everything that is sent for a sandbox. */
static asb_buf instructions(const planned *p)
{
    asb_buf out = { 0 };
    asb_plan_write(&out, &p->plan);
    asb_setup_write(&out, &p->link.setup);
    asb_put_u32(&out, p->link.filter_parts);
    return out;
}

/* So `enforced` names nothing that is not applied, and a control differs from a run in data alone.
 */
static void each_protection_that_is_named_changes_what_is_built(void **state)
{
    (void)state;
    /* The host applies these two itself. The user namespace comes with `user` as well. */
    const asb_protections elsewhere = ASB_BIT(ASB_P_OUTPUT) | ASB_BIT(ASB_P_USER_NS);
    AUTO_PLANNED whole = plan_for("", (circumstances){ .no_cgroups = true });
    ASB_AUTO_BUF asb_buf with = instructions(&whole);
    size_t tried = 0;
    for (asb_protection which = 0; which < ASB_P_COUNT; which++) {
        if (!whole.link.enforced.by[which] || ASB_BIT(which) & elsewhere)
            continue;
        AUTO_PLANNED p = plan_for("", (circumstances){ ASB_BIT(which), true });
        ASB_AUTO_BUF asb_buf without = instructions(&p);
        assert_null(p.link.enforced.by[which]);
        if (with.size == without.size && memcmp(with.data, without.data, with.size) == 0)
            fail_msg("'%s' changes nothing", asb_protection_name(which));
        tried++;
    }
    assert_in_range(tried, 23, ASB_P_COUNT);
}

static void without_cgroups_the_guest_takes_over_or_the_limit_is_refused(void **state)
{
    (void)state;
    AUTO_PLANNED held = plan_for("", (circumstances){ 0 });
    assert_string_equal(held.link.enforced.by[ASB_P_MEMORY], "cgroup-v2");
    assert_false(held.link.setup.flags & ASB_SETUP_WATCH_MEMORY);

    AUTO_PLANNED p = plan_for("cpus = 0.5", (circumstances){ .no_cgroups = true });
    assert_string_equal(p.link.enforced.by[ASB_P_MEMORY], "watchdog");
    assert_true(p.link.setup.flags & ASB_SETUP_WATCH_MEMORY);
    assert_true(filters(&p, ASB_FILTER_NO_HIDDEN_MEMORY) && filters(&p, ASB_FILTER_KEEP_CPUS));
    assert_null(p.link.enforced.by[ASB_P_CPUS]);
}

static void only_rw_lets_a_write_reach_the_host(void **state)
{
    (void)state;
    AUTO_PLANNED rw = plan_for("mount = /etc/passwd:/data/file:rw", (circumstances){ 0 });
    assert_true(find(&rw, ASB_NODE_BIND, "/data/file")->flags & ASB_NODE_WRITABLE);
    assert_true(filters(&rw, ASB_FILTER_NO_SETID));

    AUTO_PLANNED p = plan_for("mount = /usr:/data:overlay", (circumstances){ 0 });
    assert_null(find(&p, ASB_NODE_BIND, "/data"));
    assert_false(find(&p, ASB_NODE_LAYER, "/data")->flags & ASB_NODE_WRITABLE);
    assert_true(find(&p, ASB_NODE_OVERLAY, "/data")->flags & ASB_NODE_WRITABLE);
    assert_int_equal(p.plan.root.nodes[0].kind, ASB_NODE_STORAGE);
    assert_int_equal(p.plan.root.nodes[0].size_bytes, 32 * ASB_MIB);
}

static void an_image_brings_nothing_of_the_hosts_and_cannot_move_proc(void **state)
{
    (void)state;
    AUTO_PLANNED p = plan_for("mount = /etc/passwd:/data", (circumstances){ .on_image = true });
    assert_string_equal(p.plan.root.nodes[0].source, "/store/lowest");
    assert_string_equal(p.plan.root.nodes[1].source, "/store/highest");
    assert_ptr_equal(find(&p, ASB_NODE_OVERLAY, "/"), &p.plan.root.nodes[2]);
    assert_false(p.plan.root.nodes[2].flags & ASB_NODE_WRITABLE);
    assert_null(find(&p, ASB_NODE_BIND, "/usr"));
    assert_true(find(&p, ASB_NODE_DIR, "/proc")->flags & ASB_NODE_REPLACE);
    assert_true(find(&p, ASB_NODE_TMPFS, "/work")->flags & ASB_NODE_REPLACE);
    assert_true(find(&p, ASB_NODE_PROC, "/proc") > find(&p, ASB_NODE_BIND, "/data"));
}

static void root_inside_keeps_two_capabilities_and_every_wall(void **state)
{
    (void)state;
    AUTO_PLANNED p = plan_for("writable-root = yes\nuser = 0", (circumstances){ .on_image = true });
    assert_int_equal(p.plan.namespaces, ALL_NAMESPACES);
    assert_int_equal(p.plan.uid, 0);
    assert_int_equal(p.plan.capabilities, 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER);
    assert_true(filters(&p, ASB_FILTER_ALLOW_LIST) && filters(&p, ASB_FILTER_ONE_USER));
    assert_non_null(find(&p, ASB_NODE_READONLY, "/dev"));
    assert_null(p.link.enforced.by[ASB_P_READONLY]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hardened_gets_every_wall),
        cmocka_unit_test(nothing_of_the_hosts_is_mounted_but_its_system),
        cmocka_unit_test(each_protection_that_is_named_changes_what_is_built),
        cmocka_unit_test(without_cgroups_the_guest_takes_over_or_the_limit_is_refused),
        cmocka_unit_test(only_rw_lets_a_write_reach_the_host),
        cmocka_unit_test(an_image_brings_nothing_of_the_hosts_and_cannot_move_proc),
        cmocka_unit_test(root_inside_keeps_two_capabilities_and_every_wall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
