/* Choosing the cgroups that a sandbox nests under. cgroup.h lists the routes. */
#include "core/plan/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/path.h"
#include "core/plan/cgroup_tree.h"

static const char *const controller_names[ASB_CGROUP_COUNT] = { "memory", "pids", "cpu",
                                                                "cpuacct" };

/* A set of controllers, with the bit 1 << asb_controller for each. */
typedef uint32_t controllers;

static controllers wanted_controllers(const asb_policy *policy)
{
    controllers wanted = 0;
    if (asb_policy_wants(policy, ASB_P_MEMORY))
        wanted |= ASB_BIT(ASB_CGROUP_MEMORY);
    if (asb_policy_wants(policy, ASB_P_PIDS))
        wanted |= ASB_BIT(ASB_CGROUP_PIDS);
    if (asb_policy_wants(policy, ASB_P_CPUS))
        wanted |= ASB_BIT(ASB_CGROUP_CPU);
    return wanted;
}

static int open_folder(const char *path)
{
    return asb_checked(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int check_writable(int dir_fd, const char *path)
{
    return asb_checked(faccessat(dir_fd, path, W_OK, AT_EACCESS));
}

static int set_parent(asb_cgroup_plan *plan, size_t controller, const char *path)
{
    plan->parents[controller] = strdup(path);
    if (!plan->parents[controller])
        return -ENOMEM;
    return 0;
}

/* Takes each wanted controller that this v2 cgroup can pass on. Fails if that is none. */
static int nest_v2(const char *path, controllers wanted, asb_cgroup_plan *plan)
{
    ASB_AUTO_CLOSE int dir_fd = open_folder(path);
    if (dir_fd < 0)
        return dir_fd;
    int r = check_writable(dir_fd, "cgroup.procs");
    if (r < 0)
        return r;
    /*
     * Where only pids or cpu is asked for, the kernel would accept it beside processes, and turn
     * the cgroup into a threaded one whose children can hold none. Only the root has no type.
     */
    char text[32];
    if (faccessat(dir_fd, "cgroup.type", F_OK, 0) == 0 &&
        asb_read_text(dir_fd, "cgroup.procs", text, sizeof text) != 0)
        return -EBUSY;
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++) {
        if (!(wanted & ASB_BIT(i)) || asb_cgroup_enable(dir_fd, controller_names[i]) < 0)
            continue;
        plan->version = 2;
        r = set_parent(plan, i, path);
        if (r < 0)
            return r;
    }
    if (plan->version == 0)
        return -EOPNOTSUPP;
    return 0;
}

/* Cuts our leaf off the end of a path, if it is there. */
static bool strip_leaf(char *path)
{
    char *last = strrchr(path, '/');
    if (!asb_streq(last + 1, ASB_CGROUP_LEAF))
        return false;
    *last = '\0';
    return true;
}

static int find_v2(controllers wanted, asb_cgroup_plan *plan)
{
    char path[PATH_MAX];
    int r = asb_cgroup_own_folder(NULL, path);
    if (r == 0) {
        strip_leaf(path);
        r = nest_v2(path, wanted, plan);
    }
    if (r < 0 && r != -ENOMEM && asb_scope_open(path) == 0)
        r = nest_v2(path, wanted, plan);
    if (r == -ENOMEM)
        return r;
    return 0; /* with no cgroup, the guest polls */
}

/* `parent` is a path within each hierarchy; NULL stands for the caller's own cgroup. */
static int nest_v1(const char *parent, size_t controller, asb_cgroup_plan *plan)
{
    char path[PATH_MAX];
    int r;
    if (parent)
        r = asb_path_format(path, ASB_CGROUP_MOUNT "/%s/%s", controller_names[controller], parent);
    else
        r = asb_cgroup_own_folder(controller_names[controller], path);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int dir_fd = open_folder(path);
    if (dir_fd < 0)
        return dir_fd;
    r = check_writable(dir_fd, "tasks");
    if (r < 0)
        return r;
    plan->version = 1;
    return set_parent(plan, controller, path);
}

/* A parent that was named must serve for every limit. cpuacct only measures, so it may be absent.
 */
static int find_v1(const char *parent, controllers wanted, asb_cgroup_plan *plan)
{
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++) {
        const bool limits = wanted & ASB_BIT(i);
        if (!limits && i != ASB_CGROUP_CPUACCT)
            continue;
        int r = nest_v1(parent, i, plan);
        if (r == -ENOMEM || (r < 0 && parent && limits))
            return r;
    }
    return 0;
}

static const char *remedy_for_parent(int code, bool v2)
{
    if (code == -EBUSY)
        return "on cgroup v2 the parent must hold no process itself";
    if (code == -EOPNOTSUPP)
        return "add memory, pids and cpu to cgroup.subtree_control in the cgroup above it";
    if (v2)
        return "name a cgroup that exists and that you may write to";
    return "name a path that you may write to in the memory, pids and cpu hierarchies";
}

static int nest_under(const char *inside, bool v2, controllers wanted, asb_cgroup_plan *plan)
{
    if (!v2)
        return find_v1(inside, wanted, plan);
    char path[PATH_MAX];
    int r = asb_path_format(path, ASB_CGROUP_MOUNT "/%s", inside);
    if (r < 0)
        return r;
    return nest_v2(path, wanted, plan);
}

/* Takes a path as /proc/self/cgroup shows it or, on v2, the folder itself. */
static int use_parent(const char *parent, controllers wanted, asb_cgroup_plan *plan, asb_error *err)
{
    const bool v2 = asb_cgroup_is_v2(ASB_CGROUP_MOUNT);
    const char *inside = asb_path_within(parent, ASB_CGROUP_MOUNT);
    if (!v2 || !inside)
        inside = parent + strspn(parent, "/");
    if (*inside && !asb_path_is_beneath(inside))
        return asb_usage(err, "name it without '..'", "bad --cgroup-parent '%s'", parent);
    int r = nest_under(inside, v2, wanted, plan);
    if (r < 0)
        return asb_refuse(err, r, remedy_for_parent(r, v2), "cannot use --cgroup-parent '%s': %s",
                          parent, strerror(-r));
    return 0;
}

static int find_parents(const asb_policy *policy, asb_cgroup_plan *plan, asb_error *err)
{
    const controllers wanted = wanted_controllers(policy);
    if (wanted == 0)
        return 0;
    if (policy->cgroup_parent)
        return use_parent(policy->cgroup_parent, wanted, plan, err);
    if (asb_cgroup_is_v2(ASB_CGROUP_MOUNT))
        return find_v2(wanted, plan);
    return find_v1(NULL, wanted, plan);
}

int asb_cgroup_plan_make(const asb_policy *policy, asb_cgroup_plan *ret, asb_error *err)
{
    ASB_AUTO(asb_cgroup_plan_free) asb_cgroup_plan plan = { 0 };
    int r = find_parents(policy, &plan, err);
    if (r == -ENOMEM)
        return asb_no_memory(err);
    if (r < 0)
        return r;
    if (plan.parents[ASB_CGROUP_MEMORY])
        plan.memory_bytes = policy->memory_bytes;
    if (plan.parents[ASB_CGROUP_PIDS])
        plan.pids = policy->pids;
    if (plan.parents[ASB_CGROUP_CPU])
        plan.millicpus = policy->millicpus;
    *ret = ASB_TAKE(plan, (asb_cgroup_plan){ 0 });
    return 0;
}

/*
 * Moving a process takes write access to the nearest cgroup above both ends. Between a login
 * session and the user's scope that is one of root's, so systemd has to make the first move.
 */
int asb_cgroup_admit(const asb_cgroup_plan *cgroups, pid_t launcher, asb_error *err)
{
    const char *parent = NULL;
    for (size_t i = 0; i < ASB_CGROUP_COUNT && !parent; i++)
        parent = cgroups->parents[i];
    if (cgroups->version != 2 || !parent || !asb_scope_is_ours(parent))
        return 0;
    ASB_AUTO_CLOSE int dir_fd = open_folder(parent);
    int r = dir_fd;
    if (dir_fd >= 0)
        r = asb_cgroup_move_to_leaf(dir_fd, launcher);
    if (r == -EACCES)
        r = asb_scope_attach(launcher);
    if (r < 0)
        return asb_refuse(err, r, "start it with `systemd-run --user --scope -p Delegate=yes`",
                          "cannot move the launcher into '%s': %s", parent, strerror(-r));
    return 0;
}

void asb_cgroup_enter_scope(const asb_policy *policy)
{
    ASB_AUTO(asb_cgroup_plan_free) asb_cgroup_plan plan = { 0 };
    if (asb_cgroup_plan_make(policy, &plan, NULL) == 0)
        asb_cgroup_admit(&plan, getpid(), NULL);
}

static int remove_child(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)userdata;
    if (type == DT_DIR)
        unlinkat(dir_fd, name, AT_REMOVEDIR);
    return 0;
}

/* The kernel keeps a cgroup that holds a process, and a lock shows a launcher that we cannot see.
 */
static bool remove_cgroup(int parent_fd, const char *name)
{
    ASB_AUTO_CLOSE int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    /* Another sweep may have removed this one, and its launcher made a new one of the same name. */
    if (faccessat(fd, "cgroup.procs", F_OK, 0) < 0)
        return false;
    asb_each_entry(fd, remove_child, NULL);
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
}

static int remove_if_stray(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)type;
    asb_sweeping *state = userdata;
    const char *number = asb_skip_prefix(name, ASB_CGROUP_PREFIX);
    if (!number)
        return 0;
    char *end;
    const long launcher = strtol(number, &end, 10);
    if (launcher <= 0 || launcher > INT_MAX || *end != '-' || strchr(end, '.'))
        return 0;
    /* A live launcher's cgroup is empty between commands. */
    if (kill((pid_t)launcher, 0) == 0 || errno != ESRCH || !remove_cgroup(dir_fd, name))
        return 0;
    asb_sweeping_note(state, "cgroup", name);
    return 0;
}

int asb_cgroup_sweep(const asb_cgroup_plan *cgroups, const asb_sweep *sweep)
{
    asb_sweeping state = { .sweep = sweep };
    for (size_t i = 0; i < ASB_CGROUP_COUNT; i++) {
        const char *parent = cgroups->parents[i];
        if (!parent || (state.parent && asb_streq(parent, state.parent)))
            continue;
        state.parent = parent;
        ASB_AUTO_CLOSE int dir_fd = open_folder(parent);
        if (dir_fd >= 0)
            asb_each_entry(dir_fd, remove_if_stray, &state);
    }
    return state.count;
}

static bool is_alone(int dir_fd, const char *procs_path)
{
    char text[64], own[32];
    snprintf(own, sizeof own, "%d\n", (int)getpid());
    return asb_read_text(dir_fd, procs_path, text, sizeof text) > 0 && asb_streq(text, own);
}

void asb_cgroup_step_aside(void)
{
    char path[PATH_MAX];
    if (!asb_cgroup_is_v2(ASB_CGROUP_MOUNT) || asb_cgroup_own_folder(NULL, path) < 0 ||
        strip_leaf(path))
        return;
    ASB_AUTO_CLOSE int dir_fd = open_folder(path);
    if (dir_fd >= 0 && is_alone(dir_fd, "cgroup.procs") &&
        asb_cgroup_lists(dir_fd, "cgroup.controllers", "memory") &&
        asb_cgroup_move_to_leaf(dir_fd, getpid()) < 0)
        unlinkat(dir_fd, ASB_CGROUP_LEAF, AT_REMOVEDIR);
}

/* While the controllers stay enabled, the cgroup's owner can put no process into it again. */
void asb_cgroup_step_back(void)
{
    char path[PATH_MAX], stat[128];
    if (!asb_cgroup_is_v2(ASB_CGROUP_MOUNT) || asb_cgroup_own_folder(NULL, path) < 0 ||
        !strip_leaf(path))
        return;
    ASB_AUTO_CLOSE int dir_fd = open_folder(path);
    /* With any other cgroup there, disabling the controllers would lift somebody's limits. */
    if (dir_fd < 0 || !is_alone(dir_fd, ASB_CGROUP_LEAF "/cgroup.procs") ||
        asb_read_text(dir_fd, "cgroup.stat", stat, sizeof stat) <= 0 ||
        asb_keyed_number(stat, "nr_descendants") != 1)
        return;
    if (asb_write_text(dir_fd, "cgroup.subtree_control", "-memory -pids -cpu") == 0 &&
        asb_write_text(dir_fd, "cgroup.procs", "0") == 0)
        unlinkat(dir_fd, ASB_CGROUP_LEAF, AT_REMOVEDIR);
}
