/*
 * Sparing the watchdog its looks while no process of the sandbox runs.
 *
 * A process that uses no CPU time can neither allocate nor fork, and its CPU clock counts in
 * nanoseconds. So while the clocks of all known processes stand still, the last look holds.
 */
#include "core/guest/doze.h"

#include "core/guest/watchdog.h"

enum {
    SLEEPERS_MAX = 64,
    BYTES_A_NS = 4, /* faster than one CPU faults ordinary pages in */
};

/* Longer than the period of the slowest routine measurement, so that each has seen this state. */
static const uint64_t settling_ns = 100 * ASB_MS;
static const uint64_t longest_nap_ns = 100 * ASB_MS;
/* A listing of /proc can miss a process, so a whole look is still taken this often. */
static const uint64_t longest_doze_ns = ASB_SECOND;

typedef struct {
    pid_t pids[SLEEPERS_MAX];
    size_t count;
    uint64_t clocks_ns; /* the sum */
} sleepers;

static struct {
    sleepers known;
    uint64_t rough_use, still_since_ns, heard_ns;
    uint64_t until_ns, nap_ns; /* until_ns is 0 while awake */
} doze;

static void add_sleeper(void *userdata, const guest_process *process)
{
    sleepers *list = userdata;
    if (list->count < SLEEPERS_MAX)
        list->pids[list->count++] = process->pid;
}

static uint64_t read_clocks(const sleepers *list)
{
    uint64_t sum_ns = 0;
    for (size_t i = 0; i < list->count; i++)
        sum_ns += guest_process_clock_ns(list->pids[i]);
    return sum_ns;
}

static bool has_stood_still(const guest *g, const guest_usage *usage)
{
    /* These figures are in hand, so a busy sandbox pays for no second listing. */
    const uint64_t rough_use = usage->cpu_ns + usage->faults;
    if (ASB_TAKE(doze.rough_use, rough_use) != rough_use)
        return false;

    sleepers found = { 0 };
    guest_processes_each(g, NULL, add_sleeper, &found);
    found.clocks_ns = read_clocks(&found);
    const sleepers before = ASB_TAKE(doze.known, found);
    if (found.count == SLEEPERS_MAX || found.clocks_ns == 0)
        return false;
    return found.count == before.count && found.clocks_ns == before.clocks_ns;
}

void guest_doze_consider(const guest *g, const guest_usage *usage, uint64_t room, uint64_t now)
{
    /* gVisor, where hidden memory is not watched either, has only coarse CPU clocks. */
    if (!guest_does(g, ASB_SETUP_WATCH_HIDDEN))
        return;
    const bool host_spoke = ASB_TAKE(doze.heard_ns, g->heard_ns) != g->heard_ns;
    if (!has_stood_still(g, usage) || host_spoke)
        doze.still_since_ns = now;
    if (now < doze.still_since_ns + settling_ns)
        return;

    /* A process that wakes must not be able to pass a limit within one nap. */
    const uint64_t cpus = ASB_MAX(g->setup.cpus, 1U);
    doze.nap_ns = ASB_MIN(room / BYTES_A_NS / cpus, longest_nap_ns);
    if (doze.nap_ns < GUEST_WATCHDOG_PERIOD_NS || guest_does(g, ASB_SETUP_WATCH_PIDS))
        doze.nap_ns = GUEST_WATCHDOG_PERIOD_NS;
    doze.until_ns = now + longest_doze_ns;
}

guest_doze_state guest_doze_check(const guest *g, uint64_t now, uint64_t *ret_wake_ns)
{
    if (doze.until_ns == 0)
        return GUEST_AWAKE;
    /* A frame from the host may bring a file, a command or input. */
    const bool disturbed = g->heard_ns != doze.heard_ns || now >= doze.until_ns;
    if (disturbed || read_clocks(&doze.known) != doze.known.clocks_ns) {
        doze.until_ns = 0;
        return GUEST_ROUSED;
    }
    *ret_wake_ns = now + doze.nap_ns;
    return GUEST_DOZING;
}
