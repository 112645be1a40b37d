/* The limits that the guest enforces by looking. */
#include "core/guest/watchdog.h"

#include <signal.h>

#include "core/guest/command.h"
#include "core/guest/cpus.h"
#include "core/guest/doze.h"
#include "core/guest/meter.h"
#include "core/guest/storage.h"
#include "core/guest/suspect.h"

enum {
    GATED_FILES_MAX = 256, /* a look at more costs too much to take before each new one */
    CROWD = 12,            /* processes */
    WARY_LOOKS = 20,
    CONFIRMATIONS = 2,
};

/* For a command that clears up after files have filled the memory. */
static const uint64_t rescue_room_bytes = 32 * ASB_MIB;
/* What such a command may write, such as its own script. */
static const uint64_t rescue_file_bytes = ASB_MIB;

bool guest_watchdog_is_on(const guest *g)
{
    return guest_does(g, ASB_SETUP_WATCH_MEMORY | ASB_SETUP_WATCH_PIDS | ASB_SETUP_WATCH_DISK) ||
           g->setup.nproc > 0;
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

/* What grows this fast would be far past its limit by the next ordinary look. */
static void hurry(guest *g)
{
    g->watch.hurry_until_ns = asb_now_ns() + 3 * GUEST_WATCHDOG_PERIOD_NS;
}

/* Kills one command of an open sandbox, with all that it started, and spares the others. */
static void strike(guest *g, const guest_tree *tree, uint32_t hit)
{
    g->watch.victim_id = tree->id;
    g->watch.victim_until_ns = asb_now_ns() + ASB_SECOND;
    for (guest_channel *channel = g->channels; channel; channel = channel->next) {
        guest_command *command = guest_running_command(channel);
        if (command && guest_tree_tag(g, command->tree.id) == guest_tree_tag(g, tree->id))
            guest_command_kill(g, command, hit);
    }
    guest_processes_signal(g, tree, SIGKILL);
}

/* What the last victim still holds is as good as free, and nobody else should die for it. */
static uint64_t dying_bytes(const guest *g)
{
    if (asb_now_ns() >= g->watch.victim_until_ns)
        return 0;
    const guest_tree victim = { .leader = -1, .id = g->watch.victim_id };
    guest_processes_signal(g, &victim, SIGKILL);
    return guest_meter_processes(g, &victim).resident_bytes;
}

/*
 * A fork or an exit during the sum makes shared pages count more than once, so no one reading is
 * proof. Returns the lowest of some more, and leaves the processes paused.
 */
static uint64_t confirm_memory(guest *g, uint64_t bytes, uint64_t ceiling, guest_usage *ret_usage)
{
    guest_processes_pause(g);
    for (int i = 0; i < CONFIRMATIONS && bytes > ceiling; i++) {
        *ret_usage = guest_meter_processes(g, NULL);
        const uint64_t again = guest_meter_memory(g, ret_usage).bytes;
        bytes = ASB_MIN(bytes, again);
    }
    return bytes;
}

/* The largest goes, as the kernel would have it, unless that one alone cannot be enough. */
static void kill_largest(guest *g, const guest_usage *usage, uint64_t excess)
{
    if (excess > usage->largest.resident_bytes)
        blame(g, NULL, ASB_HIT_MEMORY, true);
    else
        blame(g, &usage->largest, ASB_HIT_MEMORY, false);
    kill(usage->largest.pid, SIGKILL);
}

/* Kills if the sandbox is truly above `ceiling`, and says whether it was. */
static bool enforce_memory(guest *g, uint64_t bytes, uint64_t ceiling)
{
    if (bytes <= ceiling)
        return false;
    ceiling += dying_bytes(g);
    if (bytes <= ceiling)
        return false;
    guest_usage usage = { 0 };
    bytes = confirm_memory(g, bytes, ceiling, &usage);
    if (bytes <= ceiling || usage.largest.pid == 0)
        return false;

    guest_tree culprit;
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        kill_largest(g, &usage, bytes - ceiling);
    else if (guest_suspect_find(&culprit) || guest_tree_of(g, &usage.largest, &culprit))
        strike(g, &culprit, ASB_HIT_MEMORY);
    else
        kill_largest(g, &usage, bytes - ceiling);
    return true;
}

/*
 * Files outlive the command that overfilled the memory with them, and would have every later one
 * killed, `rm` too. So their excess and some room are excused, until they are deleted. A command
 * that adds to them gets no excuse.
 */
static void judge_open_memory(guest *g, const guest_memory_use *use)
{
    guest_watch *watch = &g->watch;
    const uint64_t limit = g->setup.memory_bytes;
    const uint64_t deleted = watch->file_mark - ASB_MIN(watch->file_mark, use->file_bytes);
    const uint64_t added = use->file_bytes - ASB_MIN(watch->file_mark, use->file_bytes);
    watch->excused_bytes -= ASB_MIN(watch->excused_bytes, deleted);

    const bool is_adding = added > (watch->excused_bytes > 0 ? rescue_file_bytes : 0);
    if (is_adding || watch->excused_bytes == 0 || deleted > 0)
        watch->file_mark = use->file_bytes;
    if (!is_adding || use->bytes <= limit) {
        enforce_memory(g, use->bytes, limit + watch->excused_bytes);
        return;
    }

    /* If no command has run, the files came from the host. */
    guest_tree writer;
    if (guest_suspect_find(&writer) && !enforce_memory(g, use->bytes, limit))
        return;
    const uint64_t room = ASB_MIN(rescue_room_bytes, limit / 4);
    const uint64_t spilled = ASB_MIN(added, use->bytes - limit);
    watch->excused_bytes = ASB_MIN(ASB_MAX(watch->excused_bytes, room) + spilled, use->file_bytes);
}

static void watch_memory(guest *g, const guest_usage *usage)
{
    guest_watch *watch = &g->watch;
    const guest_memory_use use = guest_meter_memory(g, usage);
    watch->memory_bytes = use.bytes;
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        enforce_memory(g, use.bytes, g->setup.memory_bytes);
    else
        judge_open_memory(g, &use);
    watch->filling_looks -= watch->filling_looks > 0;
    if (use.buffer_bytes <= g->setup.memory_bytes / 4)
        watch->filling_looks = 0;
    else if (use.buffer_bytes > watch->buffer_bytes + ASB_MIB)
        watch->filling_looks = WARY_LOOKS;
    watch->buffer_bytes = use.buffer_bytes;
}

/* A pool that only replaces its workers sets no new record, and is left alone. */
static void watch_crowd(guest_watch *watch, uint64_t processes)
{
    watch->forking_looks -= watch->forking_looks > 0;
    if (processes < CROWD)
        watch->forking_looks = 0;
    else if (processes > watch->most_processes)
        watch->forking_looks = WARY_LOOKS;
    watch->most_processes = processes < CROWD ? 0 : ASB_MAX(watch->most_processes, processes);
}

/* Whether it has killed the commands. */
static bool watch_tasks(guest *g, uint64_t tasks)
{
    /* RLIMIT_NPROC keeps no record of a refusal, so being at the limit stands for one. */
    if (g->setup.pids > 0 && tasks >= g->setup.pids && g->setup.nproc > 0)
        blame(g, NULL, ASB_HIT_PIDS, false);
    if (!guest_does(g, ASB_SETUP_WATCH_PIDS))
        return false;
    if (tasks > g->watch.tasks + 1)
        hurry(g);
    g->watch.tasks = tasks;
    if (tasks > g->setup.pids)
        blame(g, NULL, ASB_HIT_PIDS, true);
    return tasks > g->setup.pids;
}

void guest_watchdog_note_disk(guest *g, const guest_disk_use *use, uint64_t seen_ns)
{
    g->watch.disk_bytes = use->bytes;
    g->watch.files = use->files;
    g->watch.disk_seen_ns = seen_ns;
}

static uint64_t measure_disk(guest *g)
{
    const uint64_t before = asb_now_ns();
    const guest_disk_use use = guest_meter_disk(g);
    const uint64_t after = asb_now_ns();
    if (use.bytes > g->watch.disk_bytes && use.bytes - g->watch.disk_bytes > ASB_MIB / 2)
        hurry(g);
    guest_watchdog_note_disk(g, &use, before);
    /* A large tree must not starve the other checks. */
    g->watch.disk_due_ns = after + 4 * (after - before);
    return use.bytes;
}

/* Whether a command has ended since the last call. */
static bool has_lost_a_command(guest *g)
{
    static uint32_t ended_before;
    uint32_t ended = g->commands_started;
    for (guest_channel *channel = g->channels; channel; channel = channel->next)
        ended -= guest_running_command(channel) != NULL;
    return ASB_TAKE(ended_before, ended) != ended;
}

/* As with memory, an open sandbox's excess is held against the command that adds to it. */
bool guest_watchdog_enforce_disk(guest *g, uint64_t bytes)
{
    guest_watch *watch = &g->watch;
    const bool writer_may_be_gone = has_lost_a_command(g);
    if (bytes <= g->setup.workspace_bytes) {
        watch->disk_mark = 0;
        return false;
    }
    if (guest_does(g, ASB_SETUP_ONE_SHOT) || bytes == UINT64_MAX) {
        blame(g, NULL, ASB_HIT_WORKSPACE, true);
        return true;
    }
    if (watch->disk_mark > 0 && bytes <= watch->disk_mark + rescue_file_bytes) {
        watch->disk_mark = ASB_MIN(watch->disk_mark, bytes);
        return false;
    }
    watch->disk_mark = bytes;
    if (writer_may_be_gone) /* if it is not, the next look finds more */
        return false;
    guest_tree writer;
    if (guest_suspect_find(&writer))
        strike(g, &writer, ASB_HIT_WORKSPACE);
    else
        blame(g, NULL, ASB_HIT_WORKSPACE, true);
    return true;
}

/* Whether it is adding to a crowd of processes, or filling buffers that are large already. */
static bool is_growing(const guest *g)
{
    return g->watch.filling_looks > 0 || g->watch.forking_looks > 0;
}

/*
 * A look at many descriptors, or at many processes that share their pages, takes longer than making
 * as many again. A program that is doing that must wait for it.
 */
static bool could_outrun_look(const guest *g, const guest_usage *usage)
{
    const bool reads_shares =
        guest_does(g, ASB_SETUP_WATCH_MEMORY) && usage->resident_bytes > g->setup.memory_bytes;
    return g->watch.filling_looks > 0 || (g->watch.forking_looks > 0 && reads_shares);
}

static void watch_space(guest *g, const guest_usage *usage, uint64_t now)
{
    guest_watch *watch = &g->watch;
    const bool pause = could_outrun_look(g, usage);
    const bool memory = guest_does(g, ASB_SETUP_WATCH_MEMORY) && now >= watch->memory_due_ns;
    if (pause && !memory)
        return;
    if (pause)
        guest_processes_pause(g);
    if (memory)
        watch_memory(g, usage);
    if (guest_does(g, ASB_SETUP_WATCH_DISK) && now >= watch->disk_due_ns)
        guest_watchdog_enforce_disk(g, measure_disk(g));
    guest_processes_resume();
    if (memory)
        watch->memory_due_ns = (pause ? asb_now_ns() : now) + GUEST_WATCHDOG_PERIOD_NS;
}

/* What is left under the nearest limit on space. */
static uint64_t room_left(const guest *g)
{
    const uint64_t memory = g->setup.memory_bytes;
    const uint64_t disk = g->setup.workspace_bytes;
    const uint64_t room = memory - ASB_MIN(memory, g->watch.memory_bytes);
    if (!guest_does(g, ASB_SETUP_WATCH_DISK))
        return room;
    return ASB_MIN(room, disk - ASB_MIN(disk, g->watch.disk_bytes));
}

uint64_t guest_watchdog_look(guest *g, uint64_t now)
{
    /* Tasks first: adding up shared memory is slow, and slower for each that is let start. */
    const guest_usage usage = guest_meter_processes(g, NULL);
    const bool killed = watch_tasks(g, usage.tasks);
    if (guest_does(g, ASB_SETUP_WATCH_PIDS))
        watch_crowd(&g->watch, usage.processes);
    /*
     * On the program's own CPUs, whatever load delays the guest delays the program too. But a crowd
     * of busy tasks would leave the guest too small a share there.
     */
    const bool follow = is_growing(g) && usage.busy_tasks < CROWD;
    guest_cpus_follow(g, follow ? usage.largest.pid : 0);
    if (!killed)
        watch_space(g, &usage, now);
    guest_doze_consider(g, &usage, room_left(g), now);
    const bool has_disk = guest_does(g, ASB_SETUP_WATCH_DISK);
    if (now < g->watch.hurry_until_ns)
        return now + ASB_MS;
    /* A whole workspace can be written in less than the usual period. */
    return now + GUEST_WATCHDOG_PERIOD_NS / (has_disk ? 3 : 1);
}

static int admit_file(guest *g)
{
    const guest_watch *watch = &g->watch;
    const uint64_t limit = g->setup.workspace_bytes,
                   room = limit - ASB_MIN(limit, watch->disk_bytes);
    if (watch->files > GATED_FILES_MAX ||
        asb_now_ns() - watch->disk_seen_ns < room / GUEST_BYTES_A_NS_MAX)
        return 0;
    const bool has_storage = guest_does(g, ASB_SETUP_WATCH_STORAGE);
    const uint64_t bytes = has_storage ? guest_storage_measure(g) : measure_disk(g);
    /* A folder may be closed for a moment, to see that this very call is refused. That does not
     * stop the walk of a storage. */
    if (bytes == UINT64_MAX && !has_storage)
        return 0;
    const bool killed = guest_watchdog_enforce_disk(g, bytes);
    /* In an open sandbox, a caller that lives on is not the one to blame. */
    if (killed && guest_does(g, ASB_SETUP_ONE_SHOT))
        return -ENOSPC;
    return 0;
}

int guest_watchdog_admit(guest *g, guest_gate_call call)
{
    if (call == GUEST_GATE_FILE)
        return admit_file(g);
    if (guest_meter_processes(g, NULL).tasks < g->setup.pids)
        return 0;
    blame(g, NULL, ASB_HIT_PIDS, false);
    return -EAGAIN;
}
