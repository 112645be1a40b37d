/*
 * Pinning commands to as many CPUs as they may use. The scheduler cannot move a pinned process, so
 * two sandboxes could share one CPU beside an idle one, and time out for it. The guest moves them.
 */
#include "core/guest/cpus.h"

#include "base/io.h"
#include "base/path.h"
#include "core/guest/processes.h"

static bool narrows(const guest_cpus *cpus, uint32_t count)
{
    return count > 0 && (uint32_t)CPU_COUNT(&cpus->allowed) > count;
}

bool guest_cpus_are_pinned(const guest *g)
{
    return narrows(&g->cpus, g->setup.cpus);
}

static int starting_cpu(const guest_cpus *cpus)
{
    for (uint32_t cpu = 0, seen = 0; cpus->first > 0 && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus->allowed) && ++seen == cpus->first)
            return (int)cpu;
    return sched_getcpu();
}

static void choose(const guest_cpus *cpus, uint32_t count, cpu_set_t *ret)
{
    int here = starting_cpu(cpus);
    CPU_ZERO(ret);
    for (int i = 0; i < CPU_SETSIZE && count > 0; i++) {
        int cpu = (ASB_MAX(here, 0) + i) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &cpus->allowed)) {
            CPU_SET(cpu, ret);
            count--;
        }
    }
}

void guest_cpus_init(guest *g)
{
    guest_cpus *cpus = &g->cpus;
    sched_getaffinity(0, sizeof cpus->allowed, &cpus->allowed);
    cpus->first = g->setup.first_cpu;
    /* Several commands must share one set. A single one is best placed by the kernel, at fork. */
    cpus->chosen = !guest_does(g, ASB_SETUP_ONE_SHOT);
    if (cpus->chosen)
        choose(cpus, g->setup.cpus, &cpus->pinned);
}

int guest_cpus_pin_process(const guest_cpus *cpus, uint32_t count, pid_t pid)
{
    if (count > 0 && CPU_COUNT(&cpus->allowed) == 0)
        return -ERANGE;
    if (!narrows(cpus, count))
        return 0;
    cpu_set_t set = cpus->pinned;
    if (!cpus->chosen)
        choose(cpus, count, &set);
    return asb_checked(sched_setaffinity(pid, sizeof set, &set));
}

void guest_cpus_of_next_job(const guest *g, cpu_set_t *ret)
{
    *ret = g->cpus.allowed;
    if (g->cpus.first > 0 && guest_cpus_are_pinned(g))
        choose(&g->cpus, g->setup.cpus, ret);
}

int guest_cpus_pin(const guest_cpus *cpus, uint32_t count)
{
    return guest_cpus_pin_process(cpus, count, 0);
}

void guest_cpus_follow(guest *g, pid_t pid)
{
    guest_cpus *cpus = &g->cpus;
    cpu_set_t set = cpus->allowed;
    if (!guest_cpus_are_pinned(g) || (pid == 0 && !cpus->following))
        return;
    if (pid > 0 && sched_getaffinity(pid, sizeof set, &set) < 0)
        return;
    if (sched_setaffinity(0, sizeof set, &set) == 0)
        cpus->following = pid > 0;
}

typedef struct {
    const guest *g;
    cpu_set_t from, to;
} move;

static int move_thread(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    (void)dir_fd, (void)type;
    const move *m = userdata;
    pid_t thread = (pid_t)strtol(name, NULL, 10);
    cpu_set_t now;
    if (thread <= 0 || sched_getaffinity(thread, sizeof now, &now) < 0)
        return 0;
    if (CPU_EQUAL(&now, &m->from))
        sched_setaffinity(thread, sizeof m->to, &m->to);
    return 0;
}

static void move_process(void *userdata, const guest_process *process)
{
    const move *m = userdata;
    guest_process_each_thread(m->g, process, move_thread, userdata);
}

/* Finds one of our CPUs that was never idle since the last sample, and another that mostly was. */
static void sample(guest *g, uint64_t elapsed_ns, int *ret_busy, int *ret_idle)
{
    static char text[128 * CPU_SETSIZE];
    guest_cpus *cpus = &g->cpus;
    *ret_busy = *ret_idle = -1;
    asb_read_text(g->proc_fd, "stat", text, sizeof text);
    for (char *at = strstr(text, "\ncpu"); at; at = strstr(at, "\ncpu")) {
        unsigned long cpu = strtoul(at + 4, &at, 10), idle = 0;
        for (int field = 0; field < 4; field++)
            idle = strtoul(at, &at, 10);
        if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, &cpus->allowed))
            continue;
        uint64_t idle_ns = ((uint32_t)idle - cpus->idle_ticks[cpu]) * 10 * ASB_MS;
        cpus->idle_ticks[cpu] = (uint32_t)idle;
        if (CPU_ISSET(cpu, &cpus->pinned) && idle_ns == 0)
            *ret_busy = (int)cpu;
        else if (!CPU_ISSET(cpu, &cpus->pinned) && idle_ns > elapsed_ns / 2)
            *ret_idle = (int)cpu;
    }
}

void guest_cpus_rebalance(guest *g, pid_t leader, uint64_t cpu_ns)
{
    guest_cpus *cpus = &g->cpus;
    if (!cpus->chosen && sched_getaffinity(leader, sizeof cpus->pinned, &cpus->pinned) == 0)
        cpus->chosen = (uint32_t)CPU_COUNT(&cpus->pinned) == g->setup.cpus;
    uint64_t now = asb_now_ns(), elapsed_ns = now - cpus->sampled_ns;
    if (!cpus->chosen)
        return;
    int busy, idle;
    sample(g, elapsed_ns, &busy, &idle);
    bool starved = cpus->sampled_ns > 0 && cpu_ns >= cpus->sampled_cpu_ns &&
                   cpu_ns - cpus->sampled_cpu_ns < elapsed_ns * g->setup.cpus * 3 / 4;
    cpus->sampled_ns = now;
    cpus->sampled_cpu_ns = cpu_ns;
    /* The toss keeps two sandboxes from moving together for ever. */
    if (!starved || busy < 0 || idle < 0 || (now >> 10 & 1))
        return;
    move m = { g, cpus->pinned, cpus->pinned };
    CPU_CLR(busy, &m.to);
    CPU_SET(idle, &m.to);
    cpus->pinned = m.to;
    /* The second pass catches what was forked behind the first. */
    guest_processes_each(g, NULL, move_process, &m);
    guest_processes_each(g, NULL, move_process, &m);
}
