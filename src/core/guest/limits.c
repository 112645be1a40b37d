/* The record of what each command used and which limits it hit, kept up while it runs. */
#include <signal.h>
#include <sys/resource.h>

#include "core/guest/command.h"
#include "core/guest/cpus.h"
#include "core/guest/doze.h"
#include "core/guest/meter.h"
#include "core/guest/storage.h"
#include "core/guest/suspect.h"
#include "core/guest/watchdog.h"

static const uint64_t idle_period_ns = 50 * ASB_MS;
static const uint64_t rebalance_period_ns = 100 * ASB_MS;
/* While commands of an open sandbox run, so that the suspect is known before the kernel kills. */
static const uint64_t weighing_period_ns = 20 * ASB_MS;

/* Whether the counters of its cgroup count this command and no other. */
static bool counted_alone(const guest *g, const guest_command *command)
{
    return guest_does(g, ASB_SETUP_ONE_SHOT) || command->cgroup == &command->own_cgroup;
}

static uint64_t reaped_cpu_ns(void)
{
    struct rusage usage = { 0 };
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * ASB_SECOND +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

void guest_account_start(guest *g, guest_command *command)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); /* the clock that stamps files */
    command->started_realtime_ns = guest_timespec_ns(now);
    if (!guest_does(g, ASB_SETUP_ONE_SHOT))
        command->full_disks = guest_meter_full_disks(g);
    if (guest_does(g, ASB_SETUP_WATCH_MEMORY))
        guest_peak_start(g, &command->peak);

    command->reaped_before_ns = reaped_cpu_ns();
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

static uint64_t cpu_used_ns(const guest *g, const guest_command *command)
{
    if (counted_alone(g, command)) {
        const uint64_t counted_ns = guest_meter_cpu_ns(command->cgroup);
        if (counted_ns > 0)
            return counted_ns - command->cpu_before_ns;
    }
    uint64_t used_ns = 0;
    if (g->has_children)
        used_ns += guest_meter_processes(g, &command->tree).cpu_ns;
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        used_ns += reaped_cpu_ns() - command->reaped_before_ns;
    return used_ns;
}

uint64_t guest_account_stall(guest *g, guest_command *command, uint64_t now)
{
    if (command->doomed)
        return ASB_NEVER;
    const uint64_t due_ns = guest_stall_watch(g, &command->channel, &command->stall, now);
    if (due_ns == ASB_NEVER || (now < due_ns && now < command->term_ns))
        return due_ns;

    uint64_t cpu_ns = cpu_used_ns(g, command);
    if (!counted_alone(g, command))
        cpu_ns += reaped_cpu_ns(); /* or its orphans could work for free */
    const uint64_t held_ns = guest_stall_settle(g, &command->channel, &command->stall, now, cpu_ns);
    command->exit.held_ns += held_ns;
    if (command->term_ns != ASB_NEVER)
        command->term_ns += held_ns;
    return guest_stall_watch(g, &command->channel, &command->stall, now);
}

void guest_account_timeout(guest *g, guest_command *command)
{
    command->exit.hits |= ASB_HIT_WALL;
    command->exit.queued_ns = guest_meter_queued_ns(g, &command->tree, cpu_used_ns(g, command));
}

/* Those that have filled up since the last call. One that was full already is not its doing. */
static uint32_t newly_full(guest_command *command, uint32_t full_disks)
{
    return full_disks & ~ASB_TAKE(command->full_disks, full_disks);
}

/*
 * Python ignores SIGXFSZ, so for it the only record is the file. Searching a large workspace for
 * that takes longer than most commands of an open sandbox do, so brief ones need a sign of it.
 */
static bool met_file_size_limit(const guest *g, const guest_command *command)
{
    const asb_exit *exit = &command->exit;
    const bool failed = exit->code != 0 || exit->signal != 0;
    const bool signalled = exit->signal == SIGXFSZ || exit->code == 128 + SIGXFSZ;
    const bool brief = exit->wall_ns < (failed ? 8 : 500) * ASB_MS;
    if (brief && !signalled && !guest_does(g, ASB_SETUP_ONE_SHOT))
        return false;
    return guest_meter_file_at_limit(g, command->started_realtime_ns);
}

/* The watchdog excuses what an open sandbox held before, up to its mark. */
static bool overfilled_watched_disk(const guest *g)
{
    if (!guest_does(g, ASB_SETUP_WATCH_DISK))
        return false;
    if (g->watch.disk_mark > 0)
        return false;
    return guest_meter_disk(g).bytes > g->setup.workspace_bytes;
}

/* A command that failed as these filled up explains them, so no bystander is told at its own end.
 */
static void claim_full_disks(guest *g, uint32_t filled)
{
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *other = guest_running_command(channel);
        if (other)
            other->full_disks |= filled;
    }
}

void guest_account_end(guest *g, guest_command *command)
{
    asb_exit *exit = &command->exit;
    const uint64_t cpu_ns = cpu_used_ns(g, command);
    exit->cpu_ns = ASB_MAX(exit->cpu_ns, cpu_ns);
    if (counted_alone(g, command)) {
        const uint64_t peak =
            g->host.slot ? g->host.slot->peak_bytes(g) : guest_meter_peak_bytes(command->cgroup);
        if (peak > 0)
            exit->peak_memory_bytes = peak;
    }
    guest_ran_out_of_memory(g, command);
    exit->full_disks = guest_meter_full_disks(g);
    const uint32_t filled = newly_full(command, exit->full_disks);
    exit->hits |= filled;
    if (exit->code != 0 || exit->signal != 0)
        claim_full_disks(g, filled);
    if (overfilled_watched_disk(g) || guest_storage_overfilled(g))
        exit->hits |= ASB_HIT_WORKSPACE;
    if (guest_meter_refused_forks(command->cgroup) > command->refused_forks_before)
        exit->hits |= ASB_HIT_PIDS;
    if (met_file_size_limit(g, command))
        exit->hits |= ASB_HIT_FSIZE;
}

static void check_command(guest *g, guest_command *command, uint32_t full_disks)
{
    const uint32_t filled = newly_full(command, full_disks);
    if (filled && guest_suspect_may_have_written(g, &command->tree))
        command->exit.hits |= filled;
    /* A lone command or a shell goes on, as outside: a parent may have something to say. */
    const bool goes_on = guest_does(g, ASB_SETUP_ONE_SHOT) || command->laps.used;
    if (!goes_on && guest_ran_out_of_memory(g, command))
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

/* Before the watchdog's look, which may kill what is to be measured. */
static void sample_peaks(guest *g)
{
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *command = guest_running_command(channel);
        if (command)
            guest_peak_sample(g, &command->tree, &command->peak);
    }
}

/* Returns when to look again. */
static uint64_t look(guest *g, const guest_command *newest, uint64_t now)
{
    uint64_t due_ns = now + idle_period_ns;
    if (guest_does(g, ASB_SETUP_WATCH_MEMORY))
        sample_peaks(g);
    if (guest_suspects_weigh(g) && g->commands_started > 1)
        due_ns = now + weighing_period_ns;
    if (guest_watchdog_is_on(g))
        due_ns = guest_watchdog_look(g, now);

    const uint32_t full_disks = guest_meter_full_disks(g);
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *command = guest_running_command(channel);
        if (command)
            check_command(g, command, full_disks);
    }
    if (newest)
        rebalance(g, newest, now);
    return due_ns;
}

static uint64_t tick(guest *g)
{
    const bool watching = guest_watchdog_is_on(g);
    guest_command *newest = NULL;
    for (guest_channel *channel = g->channels; channel && !newest; channel = channel->next)
        newest = guest_running_command(channel);
    if (!g->has_children || (!newest && !watching)) {
        g->tick_ns = 0;
        return ASB_NEVER;
    }

    const uint64_t now = asb_now_ns();
    uint64_t wake_ns;
    const guest_doze_state doze = guest_doze_check(g, now, &wake_ns);
    if (doze == GUEST_DOZING)
        return wake_ns;
    if (g->tick_ns == 0)
        g->tick_ns = now + (watching ? GUEST_WATCHDOG_PERIOD_NS : idle_period_ns);
    else if (now >= g->tick_ns || doze == GUEST_ROUSED)
        g->tick_ns = look(g, newest, now);
    const uint64_t glance_ns = guest_suspects_glance(g, now);
    return ASB_MIN(g->tick_ns, glance_ns);
}

uint64_t guest_tick(guest *g)
{
    const uint64_t storage_ns = guest_storage_watch(g);
    const uint64_t tick_ns = tick(g);
    return ASB_MIN(storage_ns, tick_ns);
}
