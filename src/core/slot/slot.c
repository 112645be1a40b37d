/* What the guest of a slot does with TEMPLATE, CLAIM, LIMITS and RESET. */
#include "core/slot/slot.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/io.h"
#include "core/guest/channel.h"
#include "core/launcher/mount.h"
#include "core/slot/template.h"

/* The pair over which the template is asked for forks. */
enum { TEMPLATE_SOCKETS = 2 };

static slot the_slot = { .template_fd = -1, .order_fd = -1 };

static int send_start(const guest *g, const slot *s, const asb_reader *template)
{
    ASB_AUTO_CLOSE int pid_fd = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    ASB_AUTO_CLOSE int net_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (pid_fd < 0 || net_fd < 0)
        return asb_errno();
    int fds[ASB_FDS_MAX] = { [SLOT_START_PID_NS] = pid_fd, [SLOT_START_NET_NS] = net_fd };
    size_t count = SLOT_START_CGROUPS;
    for (int i = GUEST_CG_JOIN; i < GUEST_CG_FOLDER; i++)
        if (g->cgroup.fds[i] >= 0)
            fds[count++] = g->cgroup.fds[i];

    ASB_AUTO_BUF asb_buf setup = { 0 }, start = { 0 };
    asb_setup_write(&setup, &g->setup);
    asb_put_bytes(&start, setup.data, setup.size);
    asb_put_u32(&start, (uint32_t)g->tag_resource);
    asb_put_u64(&start, g->tag_base - 2); /* that of a fresh sandbox's first command */
    asb_buf_add(&start, template->at, template->left);
    if (setup.failed || start.failed)
        return -ENOMEM;
    const uint32_t size = (uint32_t)start.size;
    int r = asb_send_fds(s->holder_fd, &size, sizeof size, fds, count);
    if (r < 0)
        return r;
    return asb_write_all(s->holder_fd, start.data, start.size);
}

static int relay(guest *g, const slot *s, uint32_t channel, asb_frame_type type, uint32_t size)
{
    const size_t start = asb_frame_begin(&g->out, channel, type);
    char *room = asb_buf_reserve(&g->out, size);
    if (!room)
        return -ENOMEM;
    int r = asb_read_exact(s->holder_fd, room, size);
    if (r == 0)
        asb_buf_commit(&g->out, size);
    asb_frame_end(&g->out, start, &g->seal);
    return r;
}

/* The template's report goes to the host as DATA, and what it printed as STDERR. */
static int await_start(guest *g, slot *s, uint32_t channel)
{
    /* The host has the deadline. Anything from it now is BYE. */
    struct pollfd events[] = { { s->holder_fd, POLLIN, 0 }, { g->host.in_fd, POLLIN, 0 } };
    if (poll(events, ASB_COUNT(events), -1) < 0 || !events[0].revents)
        return -ECANCELED;
    uint32_t sizes[2];
    int fds[ASB_FDS_MAX];
    const int count = asb_receive_fds(s->holder_fd, sizes, sizeof sizes, fds);
    if (count < 0)
        return count;
    int r = relay(g, s, channel, ASB_F_DATA, sizes[0]);
    if (r < 0)
        return r;
    r = relay(g, s, channel, ASB_F_STDERR, sizes[1]);
    if (r < 0)
        return r;
    if (count != 1)
        return ASB_SLOT_NO_TEMPLATE;
    s->template_fd = fds[0];
    return 0;
}

/* Through a /proc that is mounted nowhere, because the sandbox's own /proc/sys is read-only. */
static int open_kernel_files(slot *s)
{
    ASB_AUTO_CLOSE int proc_fd = mount_new("proc", (const char *[]){ NULL }, MOUNT_HARMLESS);
    if (proc_fd < 0)
        return proc_fd;
    s->last_pid_fd = openat(proc_fd, "sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    if (s->last_pid_fd < 0)
        return asb_errno();
    return slot_traces_open(&s->traces, proc_fd, s->plan->namespaces & CLONE_NEWNET);
}

static int start_template(guest *g, slot *s, asb_frame *frame)
{
    const asb_reader body = frame->body;
    ASB_AUTO(asb_template_free) asb_template template = { 0 };
    int r = asb_template_read(&frame->body, &template);
    if (r < 0)
        return r;
    s->resets = template.resets;
    s->limits = (asb_limits){ .memory_bytes = g->setup.memory_bytes, .pids = g->setup.pids };
    const uint64_t sockets_before = slot_traces_count_sockets();
    r = send_start(g, s, &body);
    if (r < 0)
        return r;
    r = await_start(g, s, frame->channel);
    if (r < 0)
        return r;

    /* The cgroups now hold the template, and the keeper adds room for it to each job's limits. */
    r = s->limit_cgroups(g->host.context, s->limits.memory_bytes, s->limits.pids);
    if (r < 0)
        return r;
    if (s->resets & ASB_RESET_HISTORY) {
        r = slot_mounts_cover_guest();
        if (r < 0)
            return r;
    }
    /* This replaces them all, with whatever the template wrote as it started. */
    r = slot_mounts_open(s->plan, g->setup.workdir, template.may_watch, &s->mounts);
    if (r < 0)
        return r;
    r = slot_reopen_folders(g);
    if (r < 0)
        return r;
    if (s->plan->namespaces & CLONE_NEWNET)
        slot_traces_await_sockets(sockets_before + TEMPLATE_SOCKETS);
    r = open_kernel_files(s);
    if (r < 0)
        return r;
    return slot_reset(g, s);
}

static int bind_limits(guest *g, slot *s, asb_frame *frame)
{
    const asb_limits before = s->limits;
    ASB_AUTO_STRV asb_strv env = { 0 };
    int r = asb_limits_read(&frame->body, &s->limits, &env);
    if (r < 0)
        return r;
    const asb_limits *limits = &s->limits;
    asb_setup *setup = &g->setup;
    asb_strv_free(&setup->env);
    setup->env = ASB_TAKE(env, (asb_strv){ 0 });
    if (setup->nproc > 0)
        setup->nproc = setup->nproc - setup->pids + limits->pids;
    setup->memory_bytes = limits->memory_bytes;
    setup->pids = limits->pids;
    setup->nofile = limits->nofile;
    setup->fsize_bytes = limits->fsize_bytes;
    setup->workspace_bytes = limits->workspace_bytes;

    if (limits->memory_bytes != before.memory_bytes || limits->pids != before.pids) {
        r = s->limit_cgroups(g->host.context, limits->memory_bytes, limits->pids);
        if (r < 0)
            return r;
    }
    if (limits->workspace_bytes == before.workspace_bytes &&
        limits->tmp_bytes == before.tmp_bytes && limits->memory_bytes == before.memory_bytes)
        return 0;
    return slot_renew_mounts(g, s);
}

static int take_claim(guest *g, const slot *s, asb_frame *frame)
{
    const uint32_t first_before = ASB_TAKE(g->cpus.first, asb_get_u32(&frame->body));
    if (g->cpus.first != first_before)
        slot_place_template(g, s);
    return slot_fork_is_ready(s) ? 0 : ASB_SLOT_NO_TEMPLATE;
}

static int answer(guest *g, slot *s, asb_frame *frame)
{
    if (frame->type == ASB_F_TEMPLATE && s->template_fd < 0)
        return start_template(g, s, frame);
    if (s->template_fd < 0)
        return ASB_SLOT_NO_TEMPLATE;
    if (frame->type == ASB_F_CLAIM)
        return take_claim(g, s, frame);
    if (frame->type == ASB_F_LIMITS)
        return bind_limits(g, s, frame);
    if (frame->type != ASB_F_RESET)
        return -EPROTO;
    slot_place_guest(g, s);
    return slot_reset(g, s);
}

static void take_frame(guest *g, asb_frame *frame)
{
    slot *s = &the_slot;
    const int r = answer(g, s, frame);
    /* Whatever the host makes of a failure, nothing more can run here. */
    if (r < 0) {
        slot_fork_discard(s);
        asb_closep(&s->template_fd);
        asb_closep(&s->holder_fd);
    }
    guest_send_end(g, frame->channel, r, NULL);
}

static int spawn(guest *g, const guest_child *child)
{
    /* Before the job runs, or a crowd of its processes could keep the guest from a deadline. */
    slot_release_guest(g, &the_slot);
    return slot_fork_start(g, &the_slot, child);
}

static uint64_t peak_bytes(const guest *g)
{
    return slot_peak_bytes(g, &the_slot);
}

void slot_attach(guest_host *host, const asb_plan *plan, int holder_fd, slot_limit_fn *limit)
{
    static const guest_slot_ops ops = { take_frame, spawn, peak_bytes };
    the_slot.plan = plan;
    the_slot.holder_fd = holder_fd;
    the_slot.limit_cgroups = limit;
    host->slot = &ops;
}
