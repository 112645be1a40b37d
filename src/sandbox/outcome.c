/* Turning the end of a command into its result. No status is read from the exit code or output. */
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "sandbox/hints.h"
#include "sandbox/process.h"

/* The limits that only the guest can know of. Output and network are the host's to report. */
static const uint32_t guest_hits = ASB_HIT_WALL | ASB_HIT_CPU_TIME | ASB_HIT_MEMORY | ASB_HIT_PIDS |
                                   ASB_HIT_WORKSPACE | ASB_HIT_FSIZE | ASB_HIT_TMP;

static void take_exit(asb_result *result, const asb_exit *exit)
{
    result->hits |= exit->hits & guest_hits;
    result->timed_out = exit->hits & (ASB_HIT_WALL | ASB_HIT_CPU_TIME);
    result->out_of_memory = exit->hits & ASB_HIT_MEMORY;
    result->signal = (int)exit->signal;
    result->exit_code = result->timed_out ? 124
                        : exit->signal    ? 128 + (int)exit->signal
                                          : (int)exit->code;
    result->program_ns = exit->wall_ns;
    result->cpu_ns = exit->cpu_ns;
    result->peak_memory_bytes = exit->peak_memory_bytes;
    /* Memory first: a parent that waits for a killed worker then times out, but that is not why. */
    if (result->out_of_memory)
        result->status = ASB_STATUS_OUT_OF_MEMORY;
    else if (result->timed_out)
        result->status = ASB_STATUS_TIMED_OUT;
    else if (exit->signal)
        result->status = ASB_STATUS_SIGNALED;
    else
        result->status = exit->code ? ASB_STATUS_EXITED : ASB_STATUS_OK;
}

static bool mentions_no_space(const asb_buf *output)
{
    static const char words[] = "o space left on device"; /* Go and Node start in lower case */
    return memmem(asb_buf_str(output), output->size, words, strlen(words)) != NULL;
}

/* The kernel keeps no record of ENOSPC. A folder that was full before counts if the command says
 * so. */
static void take_full_disks(asb_result *result, const asb_exit *exit)
{
    const uint32_t full = exit->full_disks & (ASB_HIT_WORKSPACE | ASB_HIT_TMP);
    if (full && (mentions_no_space(&result->errors) || mentions_no_space(&result->out)))
        result->hits |= full;
}

void asb_result_take_exit(asb_result *result, const asb_exit *exit)
{
    take_exit(result, exit);
    take_full_disks(result, exit);
}

/* As a shell does: 127 when there is no such command, 126 when it cannot be run. */
static void take_failed_exec(asb_process *process)
{
    const char *name = process->program.argv.items[0];
    char safe[256], line[512];
    /* The kernel gives the same answer when it is a script's interpreter that is missing. */
    const char *doubt = process->error == -ENOENT && *name != '/' && strchr(name, '/')
                            ? " (if it is there, check its #! line, which must not end in CRLF)"
                            : "";
    int length = snprintf(line, sizeof line, "agent-sandbox: cannot run '%s': %s%s\n",
                          asb_escape(safe, sizeof safe, name, strlen(name)),
                          strerror(-process->error), doubt);
    asb_buf_add(&process->result->errors, line, (size_t)length);
    if (process->on_output)
        process->on_output(process->output_userdata, ASB_STDERR, line, (size_t)length);
    process->exit.code = process->error == -ENOENT ? 127 : 126;
}

static int explain_failed_start(const asb_process *process, asb_error *err)
{
    if (process->exit.failed_step == ASB_STEP_CWD)
        return asb_usage(err, "name a folder that --file-in or an earlier command has made",
                         "cannot start in '%s': %s", process->cwd ? process->cwd : ".",
                         strerror(-process->error));
    if (process->exit.failed_step == ASB_STEP_CONFINE)
        return asb_refuse(err, process->error, "see `agent-sandbox doctor`",
                          "cannot confine the program, so it did not run: %s",
                          strerror(-process->error));
    return asb_fail_errno(err, process->error, "cannot start the program");
}

static void take_loss(asb_process *process, const asb_autopsy *report)
{
    const asb_exit killed = { .signal = SIGKILL,
                              .hits = ASB_HIT_MEMORY,
                              .wall_ns = asb_now_ns() - process->started_ns };
    if (report->out_of_memory)
        take_exit(process->result, &killed);
    else
        asb_result_set_error(process->result, &report->error);
    for (size_t i = 0; i < process->files_out.count; i++) {
        asb_result_entry *entry = asb_result_add_file(process->result, process->files_out.items[i]);
        if (entry)
            entry->missing = "the sandbox ended first";
    }
}

static int take_end(asb_process *process, asb_error *err)
{
    asb_sandbox *sandbox = process->sandbox;
    const asb_program *program = &process->program;
    asb_error error;
    if (program->temporary)
        asb_sandbox_remove(sandbox, program->file, NULL);
    if (process->cancelled)
        return asb_cancelled(err);
    if (process->error < 0 && process->exit.failed_step != ASB_STEP_EXEC)
        return explain_failed_start(process, err);
    /* From the guest's report, and not from an exit code: a program must not excuse itself. */
    if (process->error == -ENOENT && program->language.name &&
        asb_language_runtime(&program->language)) {
        asb_language_missing(&program->language, asb_language_runtime(&program->language), &error);
        asb_result_set_error(process->result, &error);
        return 0;
    }
    if (process->error < 0)
        take_failed_exec(process);
    asb_result_take_exit(process->result, &process->exit);
    if (asb_sandbox_collect(sandbox, &process->files_out, program->file, process->result, &error) ==
        0)
        return 0;
    if (error.kind == ASB_ERROR_CANCELLED)
        return asb_error_copy(err, &error);
    asb_result_set_error(process->result, &error);
    return 0;
}

int asb_process_conclude(asb_process *process, asb_error *err)
{
    asb_sandbox *sandbox = process->sandbox;
    asb_result *result = process->result;
    result->backend = sandbox->order.spec->backend->name;
    result->enforced = sandbox->link.enforced;
    result->stdout_truncated = asb_capture_truncated(&process->captures[0]);
    result->output_truncated =
        result->stdout_truncated || asb_capture_truncated(&process->captures[1]);
    if (process->keeps_nothing) /* all of it was streamed */
        result->stdout_truncated = result->output_truncated = false;
    result->hits = result->output_truncated ? ASB_HIT_OUTPUT : 0;
    asb_capture_finish(&process->captures[0], &result->out);
    asb_capture_finish(&process->captures[1], &result->errors);

    asb_error failure = { 0 };
    if (result->out.failed || result->errors.failed) {
        (void)asb_no_memory(&failure);
    } else if (process->over) {
        take_end(process, &failure);
    } else {
        const asb_autopsy report = asb_sandbox_autopsy(sandbox);
        if (report.error.kind == ASB_ERROR_CANCELLED)
            failure = report.error;
        else
            take_loss(process, &report);
    }
    if (failure.code < 0)
        asb_result_set_error(result, &failure); /* for the audit trail */
    asb_result_add_exit_hints(result, sandbox->policy, process->wall_ms, &process->exit);
    if (process->keeps_nothing) {
        asb_buf_free(&result->out);
        asb_buf_free(&result->errors);
    }
    result->duration_ns = asb_now_ns() - process->started_ns;
    asb_sandbox_conclude(sandbox, result);
    return failure.code < 0 ? asb_error_copy(err, &failure) : 0;
}
