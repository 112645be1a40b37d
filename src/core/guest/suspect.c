/*
 * Telling which command of an open sandbox is to blame when a limit that all share is reached.
 *
 * The kernel would kill the largest process, which is often an idle interpreter. Here one command
 * at a time is the suspect: the last that was given work, until another is seen to grow. The
 * watchdog kills the suspect itself; under a cgroup, oom_score_adj makes it the kernel's choice.
 * The kernel does not wait to be told, so near the limit there are glances between the looks.
 *
 * This chooses the victim and enforces nothing. A program that misleads it gains no memory.
 */
#include "core/guest/suspect.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "core/guest/meter.h"

enum {
    ACCOUNTS_MAX = 128,
    SUSPECT_SCORE = 1000, /* the highest oom_score_adj */
    RUNNER_UP_POINTS = 900,
    BYSTANDER_MARGIN = 10, /* above the guest's own, which must never be the kernel's choice */
    RANKINGS = 4,          /* after each change of suspect: see suspect() */
    BYTES_A_NS = 4,        /* faster than one CPU faults ordinary pages in */
    RESTS_A_GLANCE = 20,   /* so glancing takes at most a twentieth of a CPU */
};

/* Less than this is an idle program's breathing. */
static const uint64_t least_growth_bytes = 256 * ASB_KIB;

typedef struct {
    uint64_t resident_bytes, written_bytes, cpu_ns;
} reading;

/* One command's processes, whether or not its first one still lives. */
typedef struct {
    uint64_t tag; /* 0: this slot is free */
    guest_tree tree;
    reading last, next;
    uint64_t wrote_bytes;  /* between the last two readings */
    uint64_t growth_bytes; /* fades with each look */
    uint64_t ran_ns[2];    /* in each of the last two looks */
    bool seen;
} account;

static struct {
    account accounts[ACCOUNTS_MAX];
    account *suspect; /* or NULL */
    uint64_t file_bytes, cgroup_cpu_ns;
    uint64_t glance_ns, glance_cost_ns; /* when the next is due, or 0; what the last one took */
    unsigned rankings_left;
} state;

static account *account_of(const guest *g, const guest_tree *tree)
{
    const uint64_t tag = guest_tree_tag(g, tree->id);
    account *vacant = NULL;
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++) {
        if (at->tag == tag)
            return at;
        if (at->tag == 0 && !vacant)
            vacant = at;
    }
    if (vacant)
        *vacant = (account){ .tag = tag, .tree = { .leader = -1, .id = tree->id } };
    return vacant;
}

static bool has_rivals(void)
{
    size_t commands = 0;
    for (const account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++)
        commands += at->tag != 0;
    return commands > 1;
}

static uint64_t ran_lately_ns(const account *candidate)
{
    return candidate->ran_ns[0] + candidate->ran_ns[1];
}

typedef struct {
    const guest *g;
    long bystander_score;
} ranking;

static bool is_runner_up(const account *candidate)
{
    return candidate != state.suspect && candidate->growth_bytes >= least_growth_bytes;
}

/*
 * Files keep the memory full after the suspect has died, and the next to go should be a command
 * that is still growing. The kernel adds a point for each thousandth of the limit that a process
 * holds, which is taken off here to keep it behind the suspect.
 */
static long runner_up_score(const guest *g, const guest_process *process)
{
    guest_tree tree;
    if (g->setup.memory_bytes == 0 || !guest_tree_of(g, process, &tree))
        return 0;
    const account *owner = account_of(g, &tree);
    if (!owner || !is_runner_up(owner))
        return 0;
    return RUNNER_UP_POINTS - (long)(process->resident_bytes * 1000 / g->setup.memory_bytes);
}

/* A write may fail, for a process that is not dumpable. That one keeps the score that it had. */
static void rank_process(void *userdata, const guest_process *process)
{
    const ranking *rank = userdata;
    long score = SUSPECT_SCORE;
    if (!state.suspect || !guest_tree_holds(rank->g, &state.suspect->tree, process))
        score = runner_up_score(rank->g, process);
    score = ASB_MAX(score, rank->bystander_score);
    char path[40];
    snprintf(path, sizeof path, "%d/oom_score_adj", process->pid);
    asb_write_text(rank->g->proc_fd, path, "%ld", score);
}

static bool kernel_chooses(const guest *g)
{
    return g->oom_score_fd >= 0 && g->has_children && !guest_does(g, ASB_SETUP_WATCH_MEMORY);
}

static void tell_kernel(const guest *g)
{
    char ours[16] = "";
    if (!kernel_chooses(g))
        return;
    if (pread(g->oom_score_fd, ours, sizeof ours - 1, 0) <= 0)
        return;
    const long score = ASB_MAX(strtol(ours, NULL, 10), 0) + BYSTANDER_MARGIN;
    ranking rank = { g, ASB_MIN(score, SUSPECT_SCORE) };
    guest_processes_each(g, NULL, rank_process, &rank);
}

static void suspect(const guest *g, account *chosen)
{
    if (ASB_TAKE(state.suspect, chosen) == chosen)
        return;
    tell_kernel(g);
    /* A fork() that is under way has copied the old score, and its child is not listed yet. */
    state.rankings_left = RANKINGS;
}

/* While commands compete, the next glance comes before any could take what is left. */
static void plan_glance(const guest *g)
{
    uint64_t used_bytes = state.file_bytes;
    bool active = false;
    for (const account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++) {
        used_bytes += at->last.resident_bytes;
        active |= ran_lately_ns(at) > 0;
    }
    state.glance_ns = 0;
    const uint64_t limit = g->setup.memory_bytes;
    if (!kernel_chooses(g) || limit == 0 || !has_rivals() || !active)
        return;
    const uint64_t cpus = ASB_MAX(g->setup.cpus, 1U);
    const uint64_t filling_ns = (limit - ASB_MIN(limit, used_bytes)) / BYTES_A_NS / cpus;
    const uint64_t rest_ns = ASB_MAX(RESTS_A_GLANCE * state.glance_cost_ns, ASB_MS);
    state.glance_ns = asb_now_ns() + ASB_MAX(filling_ns, rest_ns);
}

/* To files, pipes and sockets alike, and with that of the children that it has waited for. */
static uint64_t written_bytes(const guest *g, const guest_process *process)
{
    char path[32], text[256];
    snprintf(path, sizeof path, "%d/io", process->pid);
    if (asb_read_text(g->proc_fd, path, text, sizeof text) <= 0)
        return 0;
    return asb_keyed_number(text, "wchar:");
}

typedef struct {
    const guest *g;
    bool with_writes;
} survey;

static void read_process(void *userdata, const guest_process *process)
{
    const survey *asked = userdata;
    const guest *g = asked->g;
    guest_tree tree;
    if (process->dead || !guest_tree_of(g, process, &tree))
        return;
    account *owner = account_of(g, &tree);
    if (!owner)
        return;
    owner->seen = true;
    owner->next.resident_bytes += process->resident_bytes;
    /* The clock is exact, and the ticks include children that came and went. */
    owner->next.cpu_ns += guest_process_clock_ns(process->pid) + process->cpu_ns;
    if (asked->with_writes)
        owner->next.written_bytes += written_bytes(g, process);
}

static void read_processes(const guest *g)
{
    survey asked = { g, .with_writes = has_rivals() };
    guest_processes_each(g, NULL, read_process, &asked);
}

/* What grew since the last look did so before the new work began, so it names no suspect. */
static void settle_growth(const guest *g)
{
    read_processes(g);
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++) {
        at->last.resident_bytes = at->next.resident_bytes;
        at->last.written_bytes = at->next.written_bytes;
        at->next = (reading){ 0 };
        at->seen = false;
    }
    state.file_bytes = guest_meter_file_bytes(g);
}

void guest_suspect_name(const guest *g, const guest_tree *tree)
{
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        return;
    /* Commands that came and went between two looks would otherwise fill the table. */
    if (!g->has_children)
        memset(&state, 0, sizeof state);
    account *named = account_of(g, tree);
    if (!named)
        return;
    if (g->has_children && state.suspect != named)
        settle_growth(g);
    for (size_t i = 0; i < ACCOUNTS_MAX; i++)
        state.accounts[i].growth_bytes = 0;
    named->ran_ns[0] += 1; /* it may be over before the next look */
    suspect(g, named);
    /* A stream of input names its command with every frame, and must not put the glance off. */
    const uint64_t planned_ns = state.glance_ns;
    plan_glance(g);
    if (planned_ns != 0)
        state.glance_ns = ASB_MIN(state.glance_ns, planned_ns);
}

static void take_reading(account *at)
{
    const reading before = at->last;
    at->last = ASB_TAKE(at->next, (reading){ 0 });
    const uint64_t grown = at->growth_bytes + at->last.resident_bytes;
    at->growth_bytes = grown - ASB_MIN(grown, before.resident_bytes);
    const uint64_t written = at->last.written_bytes;
    at->wrote_bytes = written - ASB_MIN(written, before.written_bytes);

    /* A sum that fell has lost a process, which is activity too. */
    if (at->last.cpu_ns >= before.cpu_ns)
        at->ran_ns[0] += at->last.cpu_ns - before.cpu_ns;
    else
        at->ran_ns[0] += 1;

    if (ASB_TAKE(at->seen, false) || ran_lately_ns(at) > 0)
        return;
    if (state.suspect == at)
        state.suspect = NULL;
    *at = (account){ 0 };
}

static account *find_active(void)
{
    if (state.suspect && ran_lately_ns(state.suspect) > 0)
        return state.suspect;
    account *busiest = state.accounts;
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++)
        if (ran_lately_ns(at) > ran_lately_ns(busiest))
            busiest = at;
    return ran_lately_ns(busiest) > 0 ? busiest : NULL;
}

/* Files in memory belong to no process. Their growth goes to one that wrote, or else that ran. */
static void charge_files(const guest *g)
{
    const uint64_t bytes = guest_meter_file_bytes(g);
    const uint64_t before = ASB_TAKE(state.file_bytes, bytes);
    const uint64_t added = bytes - ASB_MIN(bytes, before);
    account *writer = state.accounts;
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++)
        if (at->wrote_bytes > writer->wrote_bytes)
            writer = at;
    if (writer->wrote_bytes <= added / 2)
        writer = find_active();
    if (writer)
        writer->growth_bytes += added;
}

static bool cgroup_is_idle(const guest *g)
{
    const uint64_t cpu_ns = guest_meter_cpu_ns(&g->cgroup);
    const uint64_t before = ASB_TAKE(state.cgroup_cpu_ns, cpu_ns);
    return cpu_ns > 0 && cpu_ns == before && !find_active();
}

static void rank_by_growth(const guest *g)
{
    account *fastest = state.accounts;
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++) {
        if (at->growth_bytes > fastest->growth_bytes)
            fastest = at;
        if (is_runner_up(at))
            state.rankings_left = RANKINGS;
    }
    if (fastest != state.suspect && fastest->growth_bytes >= least_growth_bytes) {
        suspect(g, fastest);
    } else if (state.rankings_left > 0) {
        state.rankings_left--;
        tell_kernel(g);
    }
}

static void glance(const guest *g)
{
    const uint64_t cpu_before_ns = guest_process_clock_ns(0);
    read_processes(g);
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++)
        if (at->tag != 0)
            take_reading(at);
    charge_files(g);
    rank_by_growth(g);
    state.glance_cost_ns = guest_process_clock_ns(0) - cpu_before_ns;
    plan_glance(g);
}

bool guest_suspects_weigh(const guest *g)
{
    if (guest_does(g, ASB_SETUP_ONE_SHOT) || cgroup_is_idle(g))
        return false;
    for (account *at = state.accounts; at < state.accounts + ACCOUNTS_MAX; at++) {
        at->growth_bytes = at->growth_bytes * 3 / 4;
        at->ran_ns[1] = ASB_TAKE(at->ran_ns[0], 0);
    }
    glance(g);
    return find_active() != NULL;
}

uint64_t guest_suspects_glance(const guest *g, uint64_t now)
{
    if (state.glance_ns != 0 && now >= state.glance_ns)
        glance(g);
    return state.glance_ns != 0 ? state.glance_ns : ASB_NEVER;
}

bool guest_suspect_find(guest_tree *ret)
{
    const account *found = find_active();
    if (found)
        *ret = found->tree;
    return found != NULL;
}

bool guest_suspect_may_have_written(const guest *g, const guest_tree *tree)
{
    if (guest_does(g, ASB_SETUP_ONE_SHOT))
        return true;
    const account *candidate = account_of(g, tree);
    return !candidate || ran_lately_ns(candidate) > 0;
}
