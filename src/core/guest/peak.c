/*
 * Estimating the most memory that a command used, as a cgroup would count it, where none does.
 *
 * Resident sizes count libraries, which the host has loaded already, and count a page once for each
 * process that shares it. Samples leave both out, and ru_maxrss catches a spike between two.
 */
#include "core/guest/peak.h"

#include <stdio.h>

#include "base/io.h"
#include "core/guest/meter.h"

/* A process's kernel stack, page tables and mappings, roughly. */
static const uint64_t process_overhead_bytes = 96 * ASB_KIB;
static const uint64_t small_bytes = 16 * ASB_MIB;

enum { REST_FACTOR = 30 }; /* sampling rests this many times as long as it took */

typedef struct {
    const guest *g;
    uint64_t processes, pid_sum, faults;
    uint64_t own_bytes, largest_own_bytes, mapped_file_bytes;
} census;

static void count_process(void *userdata, const guest_process *process)
{
    census *sum = userdata;
    if (process->resident_bytes == 0)
        return;
    char path[32], text[2048];
    snprintf(path, sizeof path, "%d/status", process->living_thread);
    uint64_t mapped_bytes = 0;
    if (asb_read_text(sum->g->proc_fd, path, text, sizeof text) > 0)
        mapped_bytes = asb_keyed_number(text, "RssFile:") * ASB_KIB;
    const uint64_t own_bytes =
        process->resident_bytes - ASB_MIN(mapped_bytes, process->resident_bytes);
    sum->processes++;
    sum->pid_sum += (uint64_t)process->pid;
    sum->faults += process->faults;
    sum->own_bytes += own_bytes;
    sum->largest_own_bytes = ASB_MAX(sum->largest_own_bytes, own_bytes);
    sum->mapped_file_bytes = ASB_MAX(sum->mapped_file_bytes, mapped_bytes);
}

static census take_census(const guest *g, const guest_tree *tree)
{
    census sum = { .g = g };
    guest_processes_each(g, tree, count_process, &sum);
    return sum;
}

/*
 * Each page of its own cost a fault, so this leaves out what a brief program had mapped or was
 * forked with. A large program may use huge pages, for which that does not hold.
 */
static uint64_t bound_by_faults(uint64_t bytes, uint64_t faults)
{
    if (bytes > small_bytes || faults == 0)
        return bytes;
    return ASB_MIN(bytes, faults * (uint64_t)sysconf(_SC_PAGESIZE));
}

static uint64_t written_bytes(const guest *g, const guest_peak *peak)
{
    const uint64_t bytes = guest_meter_file_bytes(g);
    return bytes - ASB_MIN(bytes, peak->file_bytes_before);
}

static uint64_t measure(const guest *g, const guest_tree *tree, const census *before,
                        uint64_t file_bytes)
{
    const guest_shares shares = guest_meter_shares(g, tree);
    /* A fork or an exit changes every share, so a sum that was taken across one is wrong. */
    const census after = take_census(g, tree);
    if (after.pid_sum != before->pid_sum)
        return ASB_MAX(before->largest_own_bytes, file_bytes);
    /* Shared pages that are mapped from a file are in both figures. */
    return bound_by_faults(shares.private_bytes, after.faults) +
           ASB_MAX(shares.shared_bytes, file_bytes);
}

void guest_peak_start(const guest *g, guest_peak *peak)
{
    *peak = (guest_peak){ .file_bytes_before = guest_meter_file_bytes(g) };
}

void guest_peak_sample(const guest *g, const guest_tree *tree, guest_peak *peak)
{
    const uint64_t started_ns = asb_now_ns();
    if (started_ns < peak->due_ns)
        return;
    const census sum = take_census(g, tree);
    const uint64_t file_bytes = written_bytes(g, peak);
    const uint64_t overhead_bytes = sum.processes * process_overhead_bytes;
    peak->mapped_file_bytes = ASB_MAX(peak->mapped_file_bytes, sum.mapped_file_bytes);

    /* Adding up shares is slow, so it waits for a change that could set a record. A fault may be
     * the copy of a shared page, which changes no resident size. */
    const uint64_t most_bytes = sum.own_bytes + file_bytes + overhead_bytes;
    const uint64_t rough_bytes = most_bytes + sum.faults;
    if (most_bytes <= peak->bytes + peak->bytes / 16 || rough_bytes == peak->rough_bytes)
        return;
    peak->rough_bytes = rough_bytes;
    if (sum.processes == 1 && sum.own_bytes > small_bytes && file_bytes < ASB_MIB) {
        peak->bytes = most_bytes; /* nothing is counted twice */
        return;
    }
    const uint64_t bytes = measure(g, tree, &sum, file_bytes) + overhead_bytes;
    peak->bytes = ASB_MAX(peak->bytes, bytes);
    const uint64_t finished_ns = asb_now_ns();
    peak->due_ns = finished_ns + ASB_MIN(REST_FACTOR * (finished_ns - started_ns), 200 * ASB_MS);
}

uint64_t guest_peak_finish(const guest *g, const guest_peak *peak, const struct rusage *usage)
{
    const uint64_t resident_bytes = (uint64_t)usage->ru_maxrss * ASB_KIB;
    const uint64_t own_bytes = resident_bytes - ASB_MIN(resident_bytes, peak->mapped_file_bytes);
    const uint64_t faults = (uint64_t)(usage->ru_minflt + usage->ru_majflt);
    const uint64_t largest_bytes = bound_by_faults(own_bytes, faults);
    const uint64_t last_bytes =
        ASB_MAX(largest_bytes, written_bytes(g, peak)) + process_overhead_bytes;
    return ASB_MAX(peak->bytes, last_bytes);
}
