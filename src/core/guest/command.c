/* A command, from its start to its END. */
#include "core/guest/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/io.h"
#include "core/guest/child.h"
#include "core/guest/suspect.h"
#include "core/wire/patience.h"

/* More than two pipes can hold, so only what is written after the command's end is cut off. */
static const size_t drain_max = 2 * ASB_MIB + ASB_CHUNK;

static void signal_tree(guest *g, guest_command *command, int signal)
{
    const bool found = guest_processes_signal(g, &command->tree, signal);
    /* Just after fork() the first process has neither its session nor its tag. */
    if (!found || signal == SIGKILL)
        kill(command->tree.leader, signal);
}

void guest_command_kill(guest *g, guest_command *command, uint32_t hits)
{
    command->exit.hits |= hits;
    command->doomed = true;
    command->term_ns = command->kill_ns = ASB_NEVER;
    signal_tree(g, command, SIGKILL);
}

static void resize(int terminal_fd, uint32_t rows, uint32_t columns)
{
    const struct winsize size = { (unsigned short)rows, (unsigned short)columns, 0, 0 };
    ioctl(terminal_fd, TIOCSWINSZ, &size);
}

static void signal_group(const guest_command *command, int signal)
{
    if (kill(-command->tree.leader, signal) < 0) /* it has not called setsid() yet */
        kill(command->tree.leader, signal);
}

static void control(guest *g, guest_channel *channel, asb_frame *frame)
{
    if (frame->type == ASB_F_LAP) {
        guest_lap_control(g, channel, frame);
        return;
    }
    guest_command *command = guest_running_command(channel);
    uint32_t number = asb_get_u32(&frame->body);
    if (!command)
        return;
    if (frame->type == ASB_F_RESIZE && command->tty)
        resize(channel->source_fds[0], number, asb_get_u32(&frame->body));
    else if (frame->type == ASB_F_SIGNAL && number == SIGKILL)
        guest_command_kill(g, command, 0);
    else if (frame->type == ASB_F_SIGNAL)
        signal_group(command, (int)number);
}

static void end_input(guest_command *command)
{
    guest_channel *channel = &command->channel;
    if (channel->sink_fd < 0 || !channel->got_eof || !guest_channel_sink_idle(channel))
        return;
    /* A terminal has no end but Ctrl-D, which takes two when a line is half written. */
    if (command->tty && write(channel->sink_fd, "\4\4", 2) < 0 && errno == EAGAIN)
        return;
    asb_closep(&channel->sink_fd);
}

static uint64_t step_running(guest *g, guest_command *command)
{
    end_input(command);
    const uint64_t now = asb_now_ns();
    const uint64_t stall_due_ns = guest_account_stall(g, command, now);
    if (now >= command->kill_ns || (command->channel.cancelled && !command->doomed)) {
        guest_command_kill(g, command, 0);
    } else if (now >= command->term_ns) {
        guest_account_timeout(g, command);
        command->doomed = true;
        command->term_ns = ASB_NEVER;
        command->kill_ns = now + command->grace_ns;
        signal_tree(g, command, SIGTERM);
    }
    return ASB_MIN(stall_due_ns, ASB_MIN(command->term_ns, command->kill_ns));
}

static bool swept(guest *g, guest_command *command)
{
    if (!g->has_children)
        return true;
    bool found = guest_processes_signal(g, &command->tree, SIGKILL);
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        return false; /* until waitpid() says that there is no child */
    /* A listing can miss a process that forks and exits behind it, so it takes two empty ones. */
    return !found && !guest_processes_signal(g, &command->tree, SIGKILL);
}

static bool drained(guest *g, guest_command *command)
{
    guest_channel *channel = &command->channel;
    for (bool progress = true; progress && command->drained < drain_max && !channel->cancelled;) {
        progress = false;
        for (int source = 0; source < 2; source++) {
            if (!guest_channel_may_send(g, channel))
                return false;
            int got = guest_channel_relay(g, channel, source, ASB_CHUNK);
            command->drained += (size_t)ASB_MAX(got, 0);
            progress |= got > 0;
        }
    }
    return true;
}

static void release_cgroup(guest *g, guest_command *command)
{
    if (command->cgroup != &command->own_cgroup)
        return;
    guest_cgroup_close(&command->own_cgroup);
    g->host.release_cgroup(g->host.context, command->tree.id);
    command->cgroup = &g->cgroup;
}

static void send_end(guest *g, guest_command *command)
{
    guest_channel *channel = &command->channel;
    guest_child_report report = { ASB_STEP_NONE, 0 };
    const bool reported = read(command->report_fd, &report, sizeof report) == sizeof report;
    if (!reported && channel->inbox.failed)
        report = (guest_child_report){ ASB_STEP_CONFINE, -ENOMEM };
    command->exit.failed_step = report.step;
    guest_send_end(g, channel->id, report.error, &command->exit);
    channel->ended = true;
    asb_closep(&command->report_fd);
    asb_closep(&channel->sink_fd);
    release_cgroup(g, command);
}

static void step_filling(guest *g, guest_command *command);

static uint64_t step(guest *g, guest_channel *channel)
{
    guest_command *command = (guest_command *)channel;
    if (command->phase == GUEST_FILLING)
        step_filling(g, command);
    if (channel->finished || command->phase == GUEST_FILLING)
        return ASB_NEVER;
    if (command->phase == GUEST_RUNNING)
        return step_running(g, command);
    if (command->phase == GUEST_SWEEPING) {
        if (command->doomed && !swept(g, command))
            return asb_now_ns() + 2 * ASB_MS;
        guest_account_end(g, command);
        command->phase = GUEST_DRAINING;
    }
    if (command->phase == GUEST_DRAINING && drained(g, command)) {
        send_end(g, command);
        command->phase = GUEST_LINGERING;
    }
    channel->finished = channel->ended && channel->source_fds[0] < 0 && channel->source_fds[1] < 0;
    return ASB_NEVER;
}

static void destroy(guest *g, guest_channel *channel)
{
    guest_command *command = (guest_command *)channel;
    asb_closep(&command->report_fd);
    asb_buf_free(&command->exec_body);
    release_cgroup(g, command);
}

static const guest_channel_ops command_ops = { control, step, destroy };

guest_command *guest_running_command(guest_channel *channel)
{
    guest_command *command = (guest_command *)channel;
    bool running =
        channel->ops == &command_ops && !channel->ended && command->phase == GUEST_RUNNING;
    return running ? command : NULL;
}

static uint64_t to_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * ASB_SECOND + (uint64_t)time.tv_usec * 1000;
}

static void note_exit(guest *g, guest_command *command, int status, const struct rusage *usage)
{
    command->exit.code = WIFEXITED(status) ? (uint32_t)WEXITSTATUS(status) : 0;
    command->exit.signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
    command->exit.wall_ns = asb_now_ns() - command->started_ns - command->exit.held_ns;
    command->exit.cpu_ns =
        ASB_MAX(command->exit.cpu_ns, to_ns(usage->ru_utime) + to_ns(usage->ru_stime));
    if (guest_does(g, ASB_SETUP_WATCH_MEMORY))
        command->exit.peak_memory_bytes = guest_peak_finish(g, &command->peak, usage);
    else
        command->exit.peak_memory_bytes = (uint64_t)usage->ru_maxrss * ASB_KIB;
    command->phase = GUEST_SWEEPING;
    if (guest_ran_out_of_memory(g, command))
        command->doomed = true;
    if (guest_does(g, ASB_SETUP_ONE_SHOT) && !guest_does(g, ASB_SETUP_LEAVE_ORPHANS))
        command->doomed = true;
}

void guest_reap(guest *g)
{
    struct signalfd_siginfo pending[4];
    if (read(g->signal_fd, pending, sizeof pending) < 0 && errno != EAGAIN)
        return;
    /* Bounded, so that a stream of orphans cannot keep us from the deadline. */
    for (int turns = 0; turns < 256; turns++) {
        int status;
        struct rusage usage;
        pid_t pid = wait4(-1, &status, WNOHANG | __WALL, &usage);
        g->has_children = pid >= 0;
        if (pid <= 0)
            return;
        for (guest_channel *channel = g->channels; channel; channel = channel->next) {
            guest_command *command = guest_running_command(channel);
            if (command && command->tree.leader == pid)
                note_exit(g, command, status, &usage);
        }
    }
    kill(getpid(), SIGCHLD);
}

static int open_terminal(guest_channel *channel, const asb_exec *exec, int child_fds[3])
{
    const int master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master_fd < 0)
        return asb_errno();
    channel->source_fds[0] = master_fd;
    if (unlockpt(master_fd) < 0)
        return asb_errno();
    char name[64];
    const int error = ptsname_r(master_fd, name, sizeof name);
    if (error != 0)
        return -error;
    resize(master_fd, exec->rows, exec->columns);
    for (int i = 0; i < 3; i++) {
        child_fds[i] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (child_fds[i] < 0)
            return asb_errno();
    }
    channel->sink_fd = fcntl(master_fd, F_DUPFD_CLOEXEC, 3);
    if (channel->sink_fd < 0)
        return asb_errno();
    return asb_set_nonblocking(master_fd);
}

/* Pipes, because a program may open /dev/stdout again, which it cannot do with a socket. */
static int open_pipes(guest_channel *channel, int child_fds[3])
{
    int *const ours[] = { &channel->sink_fd, &channel->source_fds[0], &channel->source_fds[1] };
    /* A sink that is there already is the input file. */
    child_fds[0] = ASB_TAKE(channel->sink_fd, -1);
    for (int i = child_fds[0] >= 0 ? 1 : 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return asb_errno();
        child_fds[i] = ends[i > 0];
        *ours[i] = ends[i == 0];
        if (fcntl(*ours[i], F_SETFL, O_NONBLOCK) < 0)
            return asb_errno();
    }
    return 0;
}

/* The child inherits oom_score_adj, so the kernel kills it before the guest or an older command. */
static int spawn_as_first_victim(guest *g, const guest_child *child)
{
    if (g->oom_score_fd < 0)
        return guest_child_spawn(child);
    char ours[16];
    const ssize_t size = pread(g->oom_score_fd, ours, sizeof ours, 0);
    if (size <= 0 || pwrite(g->oom_score_fd, "1000", 4, 0) < 0)
        return guest_child_spawn(child);
    const int pid = guest_child_spawn(child);
    if (pwrite(g->oom_score_fd, ours, (size_t)size, 0) < 0)
        asb_closep(&g->oom_score_fd);
    return pid;
}

static int spawn(guest *g, const guest_child *child, pid_t *ret)
{
    if (child->exec->flags & ASB_EXEC_BY_HOST) {
        if (!g->host.spawn_by_host)
            return -ENOTSUP;
        return g->host.spawn_by_host(g->host.context, child, ret);
    }
    const int pid = g->host.slot ? g->host.slot->spawn(g, child) : spawn_as_first_victim(g, child);
    if (pid < 0)
        return pid;
    *ret = pid;
    return 0;
}

static int start_process(guest *g, guest_command *command, guest_child *child)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC | O_NONBLOCK) < 0)
        return asb_errno();
    command->report_fd = report[0];
    child->report_fd = report[1];
    int r;
    if (command->tty)
        r = open_terminal(&command->channel, child->exec, child->stdio_fds);
    else
        r = open_pipes(&command->channel, child->stdio_fds);
    if (r < 0)
        return r;
    guest_suspect_name(g, &command->tree);
    guest_account_start(g, command);
    command->started_ns = asb_now_ns();
    return spawn(g, child, &command->tree.leader);
}

static int launch(guest *g, guest_command *command, const asb_exec *exec)
{
    if (g->host.open_cgroup && !guest_does(g, ASB_SETUP_ONE_SHOT)) {
        int r = g->host.open_cgroup(g->host.context, command->tree.id, &command->own_cgroup, NULL);
        if (r < 0)
            return r;
        command->cgroup = &command->own_cgroup;
    }
    ASB_AUTO_STRV asb_strv env = { 0 };
    asb_strv_extend(&env, asb_strv_items(&g->setup.env));
    for (size_t i = 0; i < exec->env.count; i++)
        asb_strv_put_env(&env, exec->env.items[i]);
    if (env.failed)
        return -ENOMEM;
    guest_child child = {
        .setup = &g->setup,
        .exec = exec,
        .env = env.items,
        .stdio_fds = { -1, -1, -1 },
        .report_fd = -1,
        .cgroup = command->cgroup,
        .cpus = &g->cpus,
        .tag_resource = g->tag_resource,
        .tag = guest_tree_tag(g, command->tree.id),
        .scratch = g->scratch,
        .keep_caps = g->host.keep_caps,
    };
    int r = start_process(g, command, &child);
    asb_closep(&child.report_fd);
    for (int i = 0; i < 3; i++)
        asb_closep(&child.stdio_fds[i]);
    return r;
}

static void begin(guest *g, guest_command *command, const asb_exec *exec)
{
    command->phase = GUEST_RUNNING;
    command->tree.id = ++g->commands_started;
    command->tty = exec->flags & ASB_EXEC_TTY;
    const int r = launch(g, command, exec);
    if (r < 0) {
        guest_channel_finish(g, &command->channel, r);
        return;
    }
    g->has_children = true;
    command->term_ns =
        exec->timeout_ms ? command->started_ns + exec->timeout_ms * ASB_MS : ASB_NEVER;
    command->kill_ns = ASB_NEVER;
    command->stall.allowance_ns = asb_slow_reader_allowance_ns(exec->timeout_ms);
    command->grace_ns = exec->grace_ms * ASB_MS;
    command->cpu_limit_ns = exec->cpu_time_ms * ASB_MS;
    /* A slot's host has no use for the pid, and waking it would hold up the job. */
    if (g->host.slot)
        return;
    size_t start = asb_frame_begin(&g->out, command->channel.id, ASB_F_STARTED);
    asb_put_u32(&g->out, (uint32_t)command->tree.leader);
    guest_channel_send(g, &command->channel, start);
}

static int open_input_file(guest_command *command, const asb_reader *body)
{
    asb_buf_add(&command->exec_body, body->at, body->left);
    if (command->exec_body.failed)
        return -ENOMEM;
    command->channel.sink_fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return command->channel.sink_fd < 0 ? asb_errno() : 0;
}

/* Unsealed, the file would be memory that the program could fill, and no limit would count. */
static int finish_input_file(const guest_channel *channel)
{
    if (channel->sink_error < 0)
        return channel->sink_error;
    if (channel->cancelled)
        return -ECANCELED;
    const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
    if (fcntl(channel->sink_fd, F_ADD_SEALS, seals) < 0)
        return asb_errno();
    return asb_checked(lseek(channel->sink_fd, 0, SEEK_SET));
}

static void step_filling(guest *g, guest_command *command)
{
    guest_channel *channel = &command->channel;
    if (!channel->got_eof && !channel->cancelled)
        return;
    asb_reader body = { (const uint8_t *)command->exec_body.data, command->exec_body.size, false };
    ASB_AUTO(asb_exec_free) asb_exec exec = { 0 };
    int r = finish_input_file(channel);
    if (r == 0)
        r = asb_exec_read(&body, &exec);
    if (r < 0)
        guest_channel_finish(g, channel, r);
    else
        begin(g, command, &exec);
}

void guest_command_start(guest *g, asb_frame *frame)
{
    guest_command *command = guest_channel_new(g, frame->channel, &command_ops, sizeof *command);
    if (!command)
        return;
    command->report_fd = -1;
    command->cgroup = &g->cgroup;
    const asb_reader whole_body = frame->body;
    ASB_AUTO(asb_exec_free) asb_exec exec = { 0 };
    int r = asb_exec_read(&frame->body, &exec);
    const bool waits_for_input = exec.flags & ASB_EXEC_INPUT_FILE;
    if (r == 0 && waits_for_input)
        r = open_input_file(command, &whole_body);
    if (r < 0)
        guest_channel_finish(g, &command->channel, r);
    else if (!waits_for_input)
        begin(g, command, &exec);
}
