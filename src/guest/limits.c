/* The limits that the guest enforces by looking, and the record of which ones a command hit. */
#include "guest/hits.h"

#include <signal.h>
#include <sys/resource.h>

#include "guest/command.h"
#include "guest/cpus.h"
#include "guest/meter.h"

static const uint64_t watchdog_period_ns = 10 * ASB_MS, idle_period_ns = 50 * ASB_MS,
                      rebalance_period_ns = 100 * ASB_MS;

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
    if (guest_does(g, ASB_SETUP_WATCH_DISK) && guest_meter_disk_bytes(g) > g->setup.workspace_bytes)
        exit->hits |= ASB_HIT_WORKSPACE;
    if (guest_meter_refused_forks(command->cgroup) > command->refused_forks_before)
        exit->hits |= ASB_HIT_PIDS;
    /* Python ignores SIGXFSZ, so for it the only record is the file. */
    if (guest_meter_file_at_limit(g))
        exit->hits |= ASB_HIT_FSIZE;
}

/* Marks the command that owns `process` (NULL: every command), and kills it if asked. */
static void blame(guest *g, const guest_process *process, uint32_t hit, bool fatal)
{
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *command = guest_running_command(channel);
        if (!command || (process && !guest_tree_holds(g, &command->tree, process)))
            continue;
        command->exit.hits |= hit;
        if (fatal)
            guest_command_kill(g, command, hit);
    }
    if (fatal && !process)
        guest_processes_signal(g, NULL, SIGKILL);
}

void guest_note_hit(guest *g, uint32_t hit)
{
    blame(g, NULL, hit, false);
}

static void watch_memory(guest *g, const guest_usage *usage)
{
    uint64_t bytes = guest_meter_memory(g, usage);
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *command = guest_running_command(channel);
        if (command && guest_does(g, ASB_SETUP_ONE_SHOT))
            command->exit.peak_memory_bytes = ASB_MAX(command->exit.peak_memory_bytes, bytes);
    }
    if (bytes <= g->setup.memory_bytes || usage->largest.pid == 0)
        return;
    /* The largest goes, as the kernel would have it, unless that one alone cannot be enough. */
    bool hopeless = bytes > g->setup.memory_bytes + usage->largest.resident_bytes;
    blame(g, hopeless ? NULL : &usage->largest, ASB_HIT_MEMORY, hopeless);
    kill(usage->largest.pid, SIGKILL);
}

/* Whether it has killed the commands. */
static bool watch_tasks(guest *g, uint64_t tasks, uint64_t now)
{
    static uint64_t last_tasks, hurry_until_ns;
    /* RLIMIT_NPROC keeps no record of a refusal, so being at the limit stands for one. */
    if (g->setup.pids > 0 && tasks >= g->setup.pids && g->setup.nproc > 0)
        blame(g, NULL, ASB_HIT_PIDS, false);
    if (!guest_does(g, ASB_SETUP_WATCH_PIDS))
        return false;
    /* A program that forks in a loop would be far past the limit by the next ordinary look. */
    if (tasks > last_tasks + 1)
        hurry_until_ns = now + 2 * watchdog_period_ns;
    if (now < hurry_until_ns)
        g->tick_ns = now + ASB_MS;
    last_tasks = tasks;
    if (tasks > g->setup.pids)
        blame(g, NULL, ASB_HIT_PIDS, true);
    return tasks > g->setup.pids;
}

/* Tasks first: adding up shared memory is slow, and slower for each process that is let start. */
static void watch_processes(guest *g, uint64_t now)
{
    guest_usage usage = guest_meter_processes(g, NULL);
    if (watch_tasks(g, usage.tasks, now) || !guest_does(g, ASB_SETUP_WATCH_MEMORY) ||
        now < g->memory_check_ns)
        return;
    g->memory_check_ns = now + watchdog_period_ns;
    watch_memory(g, &usage);
}

static void watch_disk(guest *g, uint64_t now)
{
    static uint64_t last_bytes, hurry_until_ns;
    if (now < g->disk_check_ns)
        return;
    const uint64_t bytes = guest_meter_disk_bytes(g);
    if (bytes > g->setup.workspace_bytes)
        blame(g, NULL, ASB_HIT_WORKSPACE, true);
    /* A fast writer would be far past the limit by the next ordinary look. */
    if (bytes > last_bytes && bytes - last_bytes > ASB_MIB / 2)
        hurry_until_ns = now + 5 * watchdog_period_ns;
    if (now < hurry_until_ns)
        g->tick_ns = now + ASB_MS / 2;
    else /* a whole workspace can be written in less than the usual period */
        g->tick_ns = ASB_MIN(g->tick_ns, now + watchdog_period_ns / 3);
    last_bytes = bytes;
    uint64_t after = asb_now_ns();
    g->disk_check_ns =
        after + 4 * (after - now); /* a large tree must not starve the other checks */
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
    const uint32_t watchdogs = ASB_SETUP_WATCH_MEMORY | ASB_SETUP_WATCH_PIDS | ASB_SETUP_WATCH_DISK;
    bool watching = guest_does(g, watchdogs) || g->setup.nproc > 0;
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
    g->tick_ns = now + (watching ? watchdog_period_ns : idle_period_ns);
    if (first)
        return g->tick_ns;

    if (watching)
        watch_processes(g, now);
    if (guest_does(g, ASB_SETUP_WATCH_DISK))
        watch_disk(g, now);
    uint32_t full_disks = guest_meter_full_disks(g);
    for (guest_channel *channel = g->channels; channel; channel = channel->next)
        if (guest_running_command(channel))
            check_command(g, (guest_command *)channel, full_disks);
    if (newest)
        rebalance(g, newest, now);
    return g->tick_ns;
}
