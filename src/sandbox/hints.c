/* One sentence for each limit that was hit, for a person or a model to act on. */
#include "sandbox/hints.h"

#include "base/clock.h"
#include <signal.h>

#include "core/policy/value.h"
#include "sandbox/refusals.h"

/* The top-level module that Python's last line of stderr could not find. */
static bool missing_module(const asb_buf *errors, const char **ret_name, size_t *ret_length)
{
    if (errors->size == 0)
        return false;
    const char *newline = memrchr(errors->data, '\n', errors->size - 1);
    const char *name = asb_skip_prefix(newline ? newline + 1 : errors->data,
                                       "ModuleNotFoundError: No module named '");
    if (!name)
        return false;
    /* The program wrote this line, so only a short identifier gets into a hint. */
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    *ret_name = name;
    *ret_length = length;
    return length > 0 && length <= 40 && (name[length] == '\'' || name[length] == '.');
}

bool asb_result_stalled_at_memory_limit(const asb_result *result, const asb_policy *policy)
{
    const uint64_t limit = policy->memory_bytes, peak = result->peak_memory_bytes;
    return result->timed_out && !result->out_of_memory && asb_policy_wants(policy, ASB_P_MEMORY) &&
           peak >= limit - limit / 128 && peak <= limit + limit / 128;
}

/* A program's own threads and its CPU quota make it queue too, but then it has had its share. */
static bool was_starved(const asb_policy *policy, uint64_t timeout_ms, const asb_exit *exit)
{
    const uint64_t wall_ns = timeout_ms * ASB_MS;
    const uint64_t millicpus = policy->millicpus > 0 ? ASB_MIN(policy->millicpus, 1000) : 1000;
    const uint64_t share_ns = wall_ns / 1000 * millicpus;
    return exit->queued_ns > wall_ns / 3 && exit->cpu_ns < share_ns / 3 * 2;
}

/* Words a timeout that was not the program's doing alone. False for any other. */
static bool add_waiting_hint(asb_result *result, const asb_policy *policy, uint64_t timeout_ms,
                             const asb_exit *exit)
{
    if (was_starved(policy, timeout_ms, exit)) {
        asb_strv_printf(&result->hints,
                        "The program was stopped at its time limit of %s, but got only %.2f s of "
                        "CPU in that time because the host was busy; run less at once, or raise "
                        "--timeout.",
                        asb_format_quantity(ASB_UNIT_MS, timeout_ms).text,
                        (double)exit->cpu_ns / ASB_SECOND);
        return true;
    }
    if (exit->held_ns > timeout_ms * ASB_MS) {
        asb_strv_printf(&result->hints,
                        "The program was stopped at its time limit of %s, after a further %.1f s "
                        "spent waiting for its output to be read; print less, read faster, or "
                        "raise --timeout.",
                        asb_format_quantity(ASB_UNIT_MS, timeout_ms).text,
                        (double)exit->held_ns / ASB_SECOND);
        return true;
    }
    return false;
}

/* The kernel keeps no record of it, but a full stack is memory in use when SIGSEGV comes. */
static bool overflowed_its_stack(const asb_result *result, const asb_policy *policy)
{
    const uint64_t limit = policy->stack_bytes;
    return result->signal == SIGSEGV && limit > 0 && result->peak_memory_bytes >= limit - limit / 8;
}

void asb_result_add_hints(asb_result *result, const asb_policy *policy, uint64_t timeout_ms)
{
    asb_result_add_exit_hints(result, policy, timeout_ms, &(asb_exit){ 0 });
}

void asb_result_add_exit_hints(asb_result *result, const asb_policy *policy, uint64_t timeout_ms,
                               const asb_exit *exit)
{
    uint32_t hits = result->hits;
    if (hits & ASB_HIT_WALL && add_waiting_hint(result, policy, timeout_ms, exit))
        hits &= ~(uint32_t)ASB_HIT_WALL;

    const struct {
        uint32_t bit;
        asb_unit unit;
        uint64_t limit;
        const char *before, *after;
    } hints[] = {
        { ASB_HIT_WALL, ASB_UNIT_MS, timeout_ms, "The program was stopped at its time limit of ",
          "; look for an endless loop or a wait, do less in one run, or raise --timeout." },
        { ASB_HIT_CPU_TIME, ASB_UNIT_MS, policy->cpu_time_ms, "The program used up its ",
          " of CPU time; use a faster algorithm, or raise --cpu-time." },
        { ASB_HIT_MEMORY, ASB_UNIT_BYTES, policy->memory_bytes,
          "A process was killed at the memory limit of ",
          ", which counts files written too; work in smaller pieces, or raise --memory." },
        { ASB_HIT_PIDS, ASB_UNIT_COUNT, policy->pids, "The program reached its limit of ",
          " processes and threads; use a smaller pool, or raise --pids." },
        { ASB_HIT_WORKSPACE, ASB_UNIT_BYTES, policy->workspace_bytes,
          "The working directory is full at ",
          "; write less, delete files as you go, or raise --workspace." },
        { ASB_HIT_TMP, ASB_UNIT_BYTES, policy->tmp_bytes, "/tmp or /dev/shm is full at ",
          "; write to the working directory instead, or raise --tmp." },
        { ASB_HIT_FSIZE, ASB_UNIT_BYTES, policy->fsize_bytes, "A file reached the size limit of ",
          "; split or compress it, or raise --fsize." },
        { ASB_HIT_OUTPUT, ASB_UNIT_BYTES, policy->output_bytes, "Output was cut at ",
          "; print less, write it to a file, or raise --output-limit." },
    };
    for (size_t i = 0; i < ASB_COUNT(hints); i++)
        if (hits & hints[i].bit)
            asb_strv_printf(&result->hints, "%s%s%s", hints[i].before,
                            asb_format_quantity(hints[i].unit, hints[i].limit).text,
                            hints[i].after);
    if (asb_result_stalled_at_memory_limit(result, policy))
        asb_strv_printf(&result->hints,
                        "It had also filled its memory limit of %s, which can slow a program to a "
                        "crawl; hold less at once, or raise --memory.",
                        asb_format_quantity(ASB_UNIT_BYTES, policy->memory_bytes).text);
    if (overflowed_its_stack(result, policy))
        asb_strv_printf(&result->hints,
                        "The program probably overflowed its stack of %s; recurse less deeply, "
                        "keep large arrays off the stack, or raise --stack.",
                        asb_format_quantity(ASB_UNIT_BYTES, policy->stack_bytes).text);

    asb_result_add_refusal_hints(result, policy);

    const char *module;
    size_t length;
    if (result->exit_code != 0 && missing_module(&result->errors, &module, &length))
        asb_strv_printf(&result->hints,
                        "The module '%.*s' is not in the sandbox; name its package in --with, or "
                        "use --python with an interpreter that has it.",
                        (int)length, module);
}
