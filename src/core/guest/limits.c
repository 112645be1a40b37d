/* The record of what each command used and which limits it hit, kept up while it runs. */
#include <sys/resource.h>

#include "core/guest/command.h"
#include "core/guest/cpus.h"
#include "core/guest/meter.h"
#include "core/guest/watchdog.h"

static const uint64_t idle_period_ns = 50 * ASB_MS, rebalance_period_ns = 100 * ASB_MS;

/* Whether the counters of its cgroup count this command and no other. */
static bool counted_alone(const guest *g, const guest_command *command)
{
    return guest_does(g, ASB_SETUP_ONE_SHOT) || command->cgroup == &command->own_cgroup;
}

void guest_account_start(guest *g, guest_command *command)
{
    bool fresh = g->host.open_cgroup && guest_does(g, ASB_SETUP_ONE_SHOT);
    if (fresh)
        return;
    command->cpu_before_ns = guest_meter_cpu_ns(command->cgroup);
    command->oom_kills_before = guest_meter_oom_kills(command->cgroup);
    command->refused_forks_before = guest_meter_refused_forks(command->cgroup);
}

bool guest_ran_out_of_memory(guest *g, guest_command *command)
{
    uint64_t kills = guest_meter_oom_kills(command->cgroup);
    /* A counter that commands share blames the first of them to end after the kill. */
    bool unclaimed = counted_alone(g, command) ||
                     (command->phase != GUEST_RUNNING && kills > g->oom_kills_claimed);
    if (kills > command->oom_kills_before && unclaimed) {
        g->oom_kills_claimed = kills;
        command->exit.hits |= ASB_HIT_MEMORY;
    }
    return command->exit.hits & ASB_HIT_MEMORY;
}

static uint64_t reaped_cpu_ns(void)
{
    struct rusage usage = { 0 };
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * ASB_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static uint64_t cpu_used_ns(const guest *g, const guest_command *command)
{
    uint64_t counted = counted_alone(g, command) ? guest_meter_cpu_ns(command->cgroup) : 0;
    if (counted > 0)
        return counted - command->cpu_before_ns;
    uint64_t living = g->has_children ? guest_meter_processes(g, &command->tree).cpu_ns : 0;
    return living + (guest_does(g, ASB_SETUP_ONE_SHOT) ? reaped_cpu_ns() : 0);
}

void guest_account_end(guest *g, guest_command *command)
{
    asb_exit *exit = &command->exit;
    uint64_t cpu_ns = cpu_used_ns(g, command);
    uint64_t peak = counted_alone(g, command) ? guest_meter_peak_bytes(command->cgroup) : 0;
    exit->cpu_ns = ASB_MAX(exit->cpu_ns, cpu_ns);
    if (peak > 0)
        exit->peak_memory_bytes = peak;
    guest_ran_out_of_memory(g, command);
    exit->hits |= guest_meter_full_disks(g);
    if (guest_does(g, ASB_SETUP_WATCH_DISK) && guest_meter_disk(g).bytes > g->setup.workspace_bytes)
        exit->hits |= ASB_HIT_WORKSPACE;
    if (guest_meter_refused_forks(command->cgroup) > command->refused_forks_before)
        exit->hits |= ASB_HIT_PIDS;
    /* Python ignores SIGXFSZ, so for it the only record is the file. */
    if (guest_meter_file_at_limit(g))
        exit->hits |= ASB_HIT_FSIZE;
}

static void check_command(guest *g, guest_command *command, uint32_t full_disks)
{
    command->exit.hits |= full_disks;
    /* A lone command goes on, as it would outside: its parent may have something to say. */
    if (!guest_does(g, ASB_SETUP_ONE_SHOT) && guest_ran_out_of_memory(g, command))
        guest_command_kill(g, command, ASB_HIT_MEMORY);
    if (command->cpu_limit_ns == 0)
        return;
    uint64_t cpu_ns = cpu_used_ns(g, command);
    command->exit.cpu_ns = ASB_MAX(command->exit.cpu_ns, cpu_ns);
    if (cpu_ns > command->cpu_limit_ns)
        guest_command_kill(g, command, ASB_HIT_CPU_TIME);
}

static void rebalance(guest *g, const guest_command *command, uint64_t now)
{
    if (!guest_cpus_are_pinned(g) || now < g->cpus.sampled_ns + rebalance_period_ns)
        return;
    uint64_t cpu_ns = guest_meter_cpu_ns(&g->cgroup);
    if (cpu_ns == 0)
        cpu_ns = guest_meter_processes(g, NULL).cpu_ns + reaped_cpu_ns();
    guest_cpus_rebalance(g, command->tree.leader, cpu_ns);
}

uint64_t guest_tick(guest *g)
{
    bool watching = guest_watchdog_is_on(g);
    guest_command *newest = NULL;
    for (guest_channel *channel = g->channels; channel && !newest; channel = channel->next)
        newest = guest_running_command(channel);
    if (!g->has_children || (!newest && !watching)) {
        g->tick_ns = 0;
        return ASB_NEVER;
    }
    uint64_t now = asb_now_ns();
    if (now < g->tick_ns)
        return g->tick_ns;
    bool first = g->tick_ns == 0;
    g->tick_ns = now + (watching ? GUEST_WATCHDOG_PERIOD_NS : idle_period_ns);
    if (first)
        return g->tick_ns;

    if (watching)
        g->tick_ns = guest_watchdog_look(g, now);
    uint32_t full_disks = guest_meter_full_disks(g);
    for (guest_channel *channel = g->channels; channel; channel = channel->next)
        if (guest_running_command(channel))
            check_command(g, (guest_command *)channel, full_disks);
    if (newest)
        rebalance(g, newest, now);
    return g->tick_ns;
}
