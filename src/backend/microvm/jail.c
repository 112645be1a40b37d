/* The native sandbox that QEMU runs in. */
#include "backend/microvm/jail.h"

#include <poll.h>
#include <sys/socket.h>

#include "backend/complaint.h"
#include "backend/microvm/machine.h"
#include "backend/microvm/program.h"
#include "base/clock.h"
#include "core/filter/filter.h"
#include "core/plan/cgroup.h"
#include "core/plan/native.h"

enum { QEMU_CHANNEL = 1, FILE_SERVER_THREADS = 64, OTHER_THREADS = 32, LOG_MAX = 64 << 10 };

static asb_policy policy_for_qemu(const asb_policy *inner, const asb_machine *machine)
{
    return (asb_policy){
        .profile = inner->profile,
        .backend = inner->backend,
        .level = ASB_LEVEL_HARDENED,
        .uid = ASB_JAIL_ID,
        .gid = ASB_JAIL_ID,
        .workdir = "/work",
        .network = "none",
        .workspace_bytes = ASB_MIB,
        .tmp_bytes = ASB_MIB,
        .memory_bytes = machine->host_memory_bytes,
        .millicpus = (machine->cpus + 1) * 1000, /* one more, for the file server */
        .pids = machine->cpus + FILE_SERVER_THREADS + OTHER_THREADS,
        .nofile = 65536,
        .cgroup_parent = inner->cgroup_parent,
    };
}

static void add_machine_files(asb_root *root, const asb_machine *machine,
                              const asb_boot_files *boot, const asb_root *shared)
{
    const uint32_t cached_file = ASB_NODE_CALLERS | ASB_NODE_IS_FILE;
    asb_root_add(root, ASB_NODE_BIND, cached_file, ASB_QEMU_KERNEL, boot->kernel, 0);
    asb_root_add(root, ASB_NODE_BIND, cached_file, ASB_QEMU_INITRAMFS, boot->initramfs, 0);
    if (machine->kvm)
        asb_root_add(root, ASB_NODE_BIND, ASB_NODE_DEVICE | ASB_NODE_IS_FILE, "/dev/kvm",
                     "/dev/kvm", 0);
    asb_root_add(root, ASB_NODE_DIR, 0, "/" ASB_VM_SHARE_CACHED, NULL, 0);
    asb_root_add(root, ASB_NODE_DIR, 0, "/" ASB_VM_SHARE_LIVE, NULL, 0);
    for (size_t i = 0; i < shared->count; i++) {
        const asb_node *node = &shared->nodes[i];
        asb_root_add(root, node->kind, node->flags, node->target, node->source, 0);
    }
}

static int queue_command(asb_link *link, const asb_machine *machine, asb_error *err)
{
    /* The machine's own filter refuses setuid bits too, but a hostile kernel need not ask it. */
    int r = asb_filter_compose(link->filter_parts | 1U << ASB_FILTER_NO_SETID, NULL,
                               &link->setup.filter, err);
    if (r < 0)
        return r;
    size_t start = asb_frame_begin(&link->preamble, 0, ASB_F_HELLO);
    asb_setup_write(&link->preamble, &link->setup);
    asb_frame_end(&link->preamble, start, NULL);

    ASB_AUTO(asb_exec_free) asb_exec exec = { .flags = ASB_EXEC_BY_HOST };
    asb_machine_argv(machine, &exec.argv);
    start = asb_frame_begin(&link->preamble, QEMU_CHANNEL, ASB_F_EXEC);
    asb_exec_write(&link->preamble, &exec);
    asb_frame_end(&link->preamble, start, NULL);
    return link->preamble.failed || exec.argv.failed ? asb_no_memory(err) : 0;
}

/* A launcher that will not read has failed, and asb_jail_explain() will find its reason. */
static void send_queued(const asb_link *link)
{
    ssize_t sent = 0;
    for (size_t at = 0; at < link->preamble.size && sent >= 0; at += (size_t)sent)
        sent = TEMP_FAILURE_RETRY(send(link->stream_fd, link->preamble.data + at,
                                       link->preamble.size - at, MSG_NOSIGNAL));
}

int asb_jail_start(asb_jail *jail, const asb_policy *policy, const asb_machine *machine,
                   const asb_boot_files *boot, const asb_root *shared, int stream_fd,
                   asb_error *err)
{
    asb_link *link = &jail->link;
    const asb_policy own = policy_for_qemu(policy, machine);
    const asb_spec spec = { .policy = &own };
    asb_link_init(&own, link);
    link->setup.flags |= ASB_SETUP_ONE_SHOT;
    link->setup.workdir = own.workdir;
    jail->started = true;
    memcpy(jail->program, machine->program, sizeof jail->program);
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    int r = asb_native_start(&spec, link, "vm-host", stream_fd, &plan, err);
    if (r < 0)
        return r;
    if (machine->kvm_gid != 0 && plan.flags & ASB_PLAN_PRIVILEGED)
        plan.host_gid = machine->kvm_gid;
    add_machine_files(&plan.root, machine, boot, shared);
    if ((r = asb_native_send_plan(link, &plan, err)) < 0 ||
        (r = queue_command(link, machine, err)) < 0)
        return r;
    send_queued(link);
    return 0;
}

/* The line that says most: init's complaint, else a panic, else whatever came last. */
static const char *telling_line(asb_buf *log)
{
    static const char *const markers[] = { ASB_VM_LOG_PREFIX, "Kernel panic" };
    while (log->size > 0 && strchr("\r\n", log->data[log->size - 1]))
        asb_buf_truncate(log, log->size - 1);
    if (log->size == 0)
        return "it gave no reason";
    char *line = NULL;
    for (size_t i = 0; i < ASB_COUNT(markers) && !line; i++)
        line = memmem(log->data, log->size, markers[i], strlen(markers[i]));
    if (!line) {
        line = memrchr(log->data, '\n', log->size);
        line = line ? line + 1 : log->data;
    }
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

/* What QEMU has written: the machine's console, and its own errors. */
typedef struct {
    const char *program;
    asb_buf console, errors;
} transcript;

static void transcript_free(transcript *said)
{
    asb_buf_free(&said->console);
    asb_buf_free(&said->errors);
}

static void explain_failure(const transcript *said, asb_error *err)
{
    if (asb_qemu_check(said->program, err) == -ENOTSUP)
        return;
    const asb_complaint complaint = asb_complaint_in(asb_buf_str(&said->errors));
    asb_fail(err, -EIO, NULL, "QEMU failed: %s",
             complaint.text[0] ? complaint.text : "it gave no reason");
}

static void explain_end(asb_reader *body, transcript *said, asb_error *err)
{
    int error = (int)(asb_get_u32(body) % ASB_ERRNO_MAX);
    asb_exit exit = { 0 };
    asb_exit_read(body, &exit);
    if (error != 0)
        asb_fail_errno(err, -error, "cannot start QEMU");
    else if (exit.hits & ASB_HIT_MEMORY)
        asb_fail(err, -ENOMEM, NULL, "the host ended QEMU for its use of memory");
    else if (exit.signal != 0)
        asb_fail(err, -EIO, NULL, "QEMU was ended by signal %u", exit.signal);
    else if (exit.code != 0)
        explain_failure(said, err);
    else
        asb_fail(err, -EIO, NULL, "the microVM stopped: %s", telling_line(&said->console));
}

/* True for a frame that settles the matter. */
static bool explain_frame(asb_frame *frame, transcript *said, asb_error *err)
{
    if (frame->type == ASB_F_DATA || frame->type == ASB_F_STDERR) {
        asb_buf *log = frame->type == ASB_F_DATA ? &said->console : &said->errors;
        asb_buf_add(log, frame->body.at, frame->body.left);
        if (log->size > LOG_MAX)
            asb_buf_drop(log, log->size - LOG_MAX);
    } else if (frame->type == ASB_F_END) {
        explain_end(&frame->body, said, err);
    } else if (frame->type == ASB_F_FATAL) {
        bool refused = asb_get_u32(&frame->body) == ASB_ERROR_REFUSED;
        int code = -(int)(asb_get_u32(&frame->body) % ASB_ERRNO_MAX);
        const char *message = asb_get_str(&frame->body), *hint = asb_get_str(&frame->body);
        asb_error_of(err, refused ? ASB_ERROR_REFUSED : ASB_ERROR_FAILED, code, false, hint,
                     "cannot confine QEMU: %s", message);
    }
    return frame->type == ASB_F_END || frame->type == ASB_F_FATAL;
}

/*
 * Nobody reads the console while all is well: its credit window bounds what piles up. A machine
 * that hangs sends no END, so this waits only briefly.
 */
void asb_jail_explain(asb_jail *jail, asb_error *err)
{
    ASB_AUTO_BUF asb_buf in = { 0 };
    ASB_AUTO(transcript_free) transcript said = { .program = jail->program };
    struct pollfd guest = { jail->link.stream_fd, POLLIN, 0 };
    uint64_t deadline_ns = asb_deadline_ns(2000);
    while (asb_now_ns() < deadline_ns && poll(&guest, 1, asb_timeout_ms(deadline_ns)) > 0) {
        char *room = asb_buf_reserve(&in, ASB_CHUNK);
        ssize_t got = room ? read(guest.fd, room, ASB_CHUNK) : -1;
        if (got <= 0)
            return;
        asb_buf_commit(&in, (size_t)got);
        asb_reader frames = { (const uint8_t *)in.data, in.size, false };
        for (asb_frame frame; asb_frame_read(&frames, NULL, &frame) == 0;)
            if (explain_frame(&frame, &said, err))
                return;
        asb_buf_drop(&in, in.size - frames.left);
    }
}

void asb_jail_close(asb_jail *jail)
{
    asb_link *link = &jail->link;
    if (!jail->started)
        return;
    /* The guest kills QEMU when its stream ends. Mounts are written through, so nothing is lost. */
    asb_closep(&link->stream_fd);
    asb_native_finish(link, true);
    asb_link_free(link);
}
