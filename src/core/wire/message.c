/* The bodies of frames. Each reader stands beside its writer, field for field. */
#include "core/wire/message.h"

static int finish(const asb_reader *in)
{
    return in->failed || in->left > 0 ? -EBADMSG : 0;
}

static void get_buf(asb_reader *in, asb_buf *out)
{
    asb_reader bytes = asb_get_bytes(in);
    asb_buf_add(out, bytes.at, bytes.left);
    in->failed |= out->failed;
}

void asb_setup_free(asb_setup *setup)
{
    asb_strv_free(&setup->env);
    asb_buf_free(&setup->filter);
    asb_buf_free(&setup->landlock);
}

void asb_setup_write(asb_buf *out, const asb_setup *setup)
{
    asb_put_u32(out, ASB_PROTOCOL_VERSION);
    asb_put_u32(out, setup->flags);
    asb_put_bytes(out, setup->key, sizeof setup->key);
    asb_put_str(out, setup->workdir);
    asb_put_strv(out, &setup->env);
    asb_put_u64(out, setup->lifetime_ms);
    asb_put_u64(out, setup->silence_ms);
    asb_put_u64(out, setup->nofile);
    asb_put_u64(out, setup->fsize_bytes);
    asb_put_u64(out, setup->stack_bytes);
    asb_put_u64(out, setup->nproc);
    asb_put_u32(out, setup->cpus);
    asb_put_u32(out, setup->first_cpu);
    asb_put_u64(out, setup->memory_bytes);
    asb_put_u64(out, setup->pids);
    asb_put_u64(out, setup->workspace_bytes);
    out->failed |= setup->filter.failed || setup->landlock.failed;
    asb_put_bytes(out, setup->filter.data, setup->filter.size);
    asb_put_bytes(out, setup->landlock.data, setup->landlock.size);
    asb_put_u32(out, setup->port_count);
    for (uint32_t i = 0; i < setup->port_count; i++)
        asb_put_u32(out, setup->ports[i]);
}

int asb_setup_read(asb_reader *in, asb_setup *ret)
{
    if (asb_get_u32(in) != ASB_PROTOCOL_VERSION)
        return -EPROTONOSUPPORT;
    asb_setup setup = { .flags = asb_get_u32(in) };
    asb_reader key = asb_get_bytes(in);
    if (key.left != sizeof setup.key)
        return -EBADMSG;
    memcpy(setup.key, key.at, sizeof setup.key);
    setup.workdir = asb_get_str(in);
    asb_get_strv(in, &setup.env);
    setup.lifetime_ms = asb_get_u64(in);
    setup.silence_ms = asb_get_u64(in);
    setup.nofile = asb_get_u64(in);
    setup.fsize_bytes = asb_get_u64(in);
    setup.stack_bytes = asb_get_u64(in);
    setup.nproc = asb_get_u64(in);
    setup.cpus = asb_get_u32(in);
    setup.first_cpu = asb_get_u32(in);
    setup.memory_bytes = asb_get_u64(in);
    setup.pids = asb_get_u64(in);
    setup.workspace_bytes = asb_get_u64(in);
    get_buf(in, &setup.filter);
    get_buf(in, &setup.landlock);
    setup.port_count = asb_get_u32(in);
    in->failed |= setup.port_count > ASB_PORTS_MAX;
    for (uint32_t i = 0; i < setup.port_count && !in->failed; i++)
        setup.ports[i] = asb_get_u32(in);
    if (finish(in) < 0) {
        asb_setup_free(&setup);
        return -EBADMSG;
    }
    *ret = setup;
    return 0;
}

void asb_exec_free(asb_exec *exec)
{
    asb_strv_free(&exec->argv);
    asb_strv_free(&exec->env);
}

void asb_exec_write(asb_buf *out, const asb_exec *exec)
{
    asb_put_u32(out, exec->flags);
    asb_put_u32(out, exec->rows);
    asb_put_u32(out, exec->columns);
    asb_put_u64(out, exec->timeout_ms);
    asb_put_u64(out, exec->grace_ms);
    asb_put_u64(out, exec->cpu_time_ms);
    asb_put_str(out, exec->cwd);
    asb_put_strv(out, &exec->argv);
    asb_put_strv(out, &exec->env);
}

int asb_exec_read(asb_reader *in, asb_exec *ret)
{
    asb_exec exec = { .flags = asb_get_u32(in) };
    exec.rows = asb_get_u32(in);
    exec.columns = asb_get_u32(in);
    exec.timeout_ms = asb_get_u64(in);
    exec.grace_ms = asb_get_u64(in);
    exec.cpu_time_ms = asb_get_u64(in);
    exec.cwd = asb_get_str(in);
    asb_get_strv(in, &exec.argv);
    asb_get_strv(in, &exec.env);
    if (finish(in) < 0 || exec.argv.count == 0) {
        asb_exec_free(&exec);
        return -EBADMSG;
    }
    *ret = exec;
    return 0;
}

void asb_exit_write(asb_buf *out, const asb_exit *exit)
{
    asb_put_u32(out, exit->failed_step);
    asb_put_u32(out, exit->code);
    asb_put_u32(out, exit->signal);
    asb_put_u32(out, exit->hits);
    asb_put_u32(out, exit->full_disks);
    asb_put_u64(out, exit->wall_ns);
    asb_put_u64(out, exit->cpu_ns);
    asb_put_u64(out, exit->peak_memory_bytes);
    asb_put_u64(out, exit->held_ns);
    asb_put_u64(out, exit->queued_ns);
}

int asb_exit_read(asb_reader *in, asb_exit *ret)
{
    asb_exit exit = { .failed_step = asb_get_u32(in) };
    exit.code = asb_get_u32(in);
    exit.signal = asb_get_u32(in);
    exit.hits = asb_get_u32(in);
    exit.full_disks = asb_get_u32(in);
    exit.wall_ns = asb_get_u64(in);
    exit.cpu_ns = asb_get_u64(in);
    exit.peak_memory_bytes = asb_get_u64(in);
    exit.held_ns = asb_get_u64(in);
    exit.queued_ns = asb_get_u64(in);
    bool too_large = (exit.wall_ns | exit.cpu_ns | exit.peak_memory_bytes) > INT64_MAX;
    if (finish(in) < 0 || exit.failed_step > ASB_STEP_EXEC || exit.code > 255 ||
        exit.signal > 127 || too_large)
        return -EBADMSG;
    *ret = exit;
    return 0;
}

void asb_file_request_write(asb_buf *out, const asb_file_request *request)
{
    asb_put_u32(out, request->op);
    asb_put_u32(out, request->mode);
    asb_put_str(out, request->path);
    asb_put_str(out, request->other);
    asb_put_u64(out, request->bytes);
    asb_put_u32(out, request->flags);
    asb_put_u64(out, request->modified_ns);
}

int asb_file_request_read(asb_reader *in, asb_file_request *ret)
{
    ret->op = asb_get_u32(in);
    ret->mode = asb_get_u32(in);
    ret->path = asb_get_str(in);
    ret->other = asb_get_str(in);
    ret->bytes = asb_get_u64(in);
    ret->flags = asb_get_u32(in);
    ret->modified_ns = asb_get_u64(in);
    return finish(in);
}

void asb_file_entry_write(asb_buf *out, const asb_file_entry *entry)
{
    asb_put_str(out, entry->name);
    asb_put_u32(out, entry->error);
    asb_put_u32(out, entry->mode);
    asb_put_u64(out, entry->size);
    asb_put_u64(out, entry->modified_ns);
}

int asb_file_entry_read(asb_reader *in, asb_file_entry *ret)
{
    ret->name = asb_get_str(in);
    ret->error = asb_get_u32(in);
    ret->mode = asb_get_u32(in);
    ret->size = asb_get_u64(in);
    ret->modified_ns = asb_get_u64(in);
    return ret->error > ASB_ERRNO_MAX ? -EBADMSG : finish(in);
}
