/* Ending and stopping a command's laps. See lap.h. */
#include "core/guest/lap.h"

#include <signal.h>

#include "core/guest/command.h"

enum { ANCESTORS_MAX = 64 };

static void note_elder(void *userdata, const guest_process *process)
{
    guest_command *command = userdata;
    guest_laps *laps = &command->laps;
    if (process->dead || process->pid == command->tree.leader)
        return;
    if (laps->elder_count < GUEST_ELDERS_MAX)
        laps->elders[laps->elder_count++] = process->pid;
}

static void end_lap(guest *g, guest_command *command, uint32_t exit_code)
{
    guest_laps *laps = &command->laps;
    const uint64_t now = asb_now_ns();
    command->exit.code = exit_code;
    command->exit.wall_ns = now - command->started_ns;
    guest_account_end(g, command);

    asb_exit record = command->exit;
    record.cpu_ns -= laps->cpu_before_ns;
    const size_t start = asb_frame_begin(&g->out, command->channel.id, ASB_F_LAP);
    asb_exit_write(&g->out, &record);
    guest_channel_send(g, &command->channel, start);

    /* The CPU counter runs on, since not every boundary can start it again. The limit moves. */
    const uint64_t counter_start_ns = command->cpu_before_ns;
    guest_account_start(g, command);
    command->cpu_before_ns = counter_start_ns;
    if (command->cpu_limit_ns > 0)
        command->cpu_limit_ns += record.cpu_ns;
    laps->cpu_before_ns = command->exit.cpu_ns;
    command->exit = (asb_exit){ .cpu_ns = laps->cpu_before_ns };
    command->started_ns = now;

    laps->used = true;
    laps->elder_count = 0;
    guest_processes_each(g, &command->tree, note_elder, command);
}

static bool is_elder(const guest_laps *laps, pid_t pid)
{
    for (size_t i = 0; i < laps->elder_count; i++)
        if (laps->elders[i] == pid)
            return true;
    return false;
}

typedef struct {
    const guest *g;
    const guest_command *command;
    int signal;
} volley;

static void signal_newcomer(void *userdata, const guest_process *process)
{
    const volley *v = userdata;
    const pid_t leader = v->command->tree.leader;
    if (process->pid == leader)
        return;
    guest_process ancestor = *process;
    for (int step = 0; step < ANCESTORS_MAX; step++) {
        if (is_elder(&v->command->laps, ancestor.pid))
            return;
        if (ancestor.parent == leader || !guest_process_read(v->g, ancestor.parent, &ancestor))
            break;
    }
    kill(process->pid, v->signal);
}

void guest_lap_control(guest *g, guest_channel *channel, asb_frame *frame)
{
    guest_command *command = guest_running_command(channel);
    const uint32_t action = asb_get_u32(&frame->body);
    const uint32_t number = asb_get_u32(&frame->body);
    /* A doomed command's record belongs to its END. */
    if (!command || command->doomed)
        return;
    if (action == ASB_LAP_END)
        end_lap(g, command, number);
    else if (action == ASB_LAP_SIGNAL_LEADER)
        kill(command->tree.leader, (int)number);
    else if (action == ASB_LAP_SIGNAL_NEWCOMERS)
        guest_processes_each(g, &command->tree, signal_newcomer,
                             &(volley){ g, command, (int)number });
}
