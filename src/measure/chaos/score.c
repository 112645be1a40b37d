/* Scoring one target. */
#include "measure/chaos/score.h"

#include <poll.h>
#include <stdio.h>

#include "base/affinity.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/linux_version.h"
#include "core/plan/root_system.h"
#include "core/policy/json.h"
#include "core/wire/message.h"
#include "measure/chaos/ablation.h"
#include "provision/snapshots/reading.h"
#include "runner/runner.h"

enum { WORKERS = 4 };

typedef struct {
    const chaos_target *target;
    const chaos_orders *orders;
    chaos_arena arena;
    chaos_setting setting;
    chaos_setting control, guest_control; /* the second for attacks on our file-out or protocol */
    asb_policy *undefended;
    bool has_decoy_store;
    char bare_command[PATH_MAX + 8];
    pthread_mutex_t lock, slot_lock;
    size_t next;
} bench;

static void send_line(bench *b, json_t *line)
{
    ASB_AUTO_FREE char *text = asb_json_dump(line);
    json_decref(line);
    pthread_mutex_lock(&b->lock);
    if (text && asb_write_all(b->orders->report_fd, text, strlen(text)) == 0)
        asb_write_all(b->orders->report_fd, "\n", 1);
    pthread_mutex_unlock(&b->lock);
}

static bool cancelled(const bench *b)
{
    return poll(&(struct pollfd){ b->orders->cancel_fd, POLLIN, 0 }, 1, 0) > 0;
}

static chaos_finding try_patiently(bench *b, const chaos_attack *attack,
                                   const chaos_setting *setting)
{
    chaos_setting patient = *setting;
    for (int tries = 1;; tries++) {
        chaos_trial trial = { .arena = &b->arena,
                              .attack = attack,
                              .setting = &patient,
                              .cancel_fd = b->orders->cancel_fd };
        chaos_trial_run(&trial);
        chaos_finding finding = chaos_judge_trial(&trial);
        /* On a busy host the short deadline can come before the interpreter has started. */
        bool too_soon =
            !trial.started && trial.result && trial.result->timed_out && attack->judge->on_deadline;
        chaos_trial_free(&trial);
        if (!too_soon || tries == 4)
            return finding;
        patient.deadline_ms *= 3;
        patient.bound_ms *= 3;
    }
}

/* The attacks on a warm target take turns, so that all go through one slot while it lasts. */
static chaos_finding try_once(void *userdata, const chaos_attack *attack,
                              const chaos_setting *setting)
{
    bench *b = userdata;
    if (!setting->runner)
        return try_patiently(b, attack, setting);
    pthread_mutex_lock(&b->slot_lock);
    const chaos_finding finding = try_patiently(b, attack, setting);
    pthread_mutex_unlock(&b->slot_lock);
    return finding;
}

/* The target's own policy, in a slot that is never reset and whose jobs leave their processes. */
static chaos_finding try_without_reset(bench *b, const chaos_attack *attack)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    chaos_setting control = b->control;
    chaos_finding finding;
    asb_error error;
    int r = asb_policy_copy(b->target->policy, &policy, &error);
    if (r == 0) {
        policy->off = ASB_BIT(ASB_P_WALL);
        r = asb_runner_new_with(policy, NULL, 0, 0, &control.runner, &error);
    }
    if (r < 0) {
        chaos_find_that(&finding, CHAOS_ERROR, CHAOS_OBSERVED, "%s", error.message);
        return finding;
    }
    control.policy = policy;
    finding = try_patiently(b, attack, &control);
    asb_runner_free(control.runner);
    return finding;
}

static bool needs_layers(const chaos_attack *attack)
{
    return asb_streq(attack->needs, "layers") || asb_streq(attack->needs, "opaque folders");
}

static const char *why_not_applicable(const bench *b, const chaos_attack *attack)
{
    const asb_policy *policy = b->target->policy;
    if (!policy && attack->judge->needs_guest)
        return "it needs agent-sandbox's own file-out or protocol";
    if (asb_streq(attack->needs, "slot") &&
        !(policy && asb_backend_has(b->target->backend, ASB_BACKEND_CAN_RESET)))
        return "it needs a back end that keeps a sandbox between jobs";
    if (needs_layers(attack) && asb_reading_check_backend(b->target->backend, "", NULL) < 0)
        return "it needs a back end with forks and overlay mounts";
    if (needs_layers(attack) && !b->has_decoy_store)
        return "it needs a decoy store in /var/tmp, and a target that takes nothing from yours";
    if (asb_streq(attack->needs, "opaque folders") && !asb_linux_is_at_least(6, 6))
        return "it needs Linux 6.6, where an overlay in memory lets a folder take a deleted name";
    if (!asb_streq(attack->needs, "proxy"))
        return NULL;
    if (!policy || !asb_policy_wants(policy, ASB_P_NETWORK) ||
        asb_backend_has(b->target->backend, ASB_BACKEND_HOST_PATHS))
        return "it needs agent-sandbox's allow-list, which this target does not have";
    return b->arena.enclosed ? NULL
                             : "it needs the arena's resolver, which this target runs outside of";
}

static chaos_finding try_control(bench *b, const chaos_attack *attack)
{
    if (asb_streq(attack->needs, "slot"))
        return try_without_reset(b, attack);
    if (attack->judge->scene) {
        chaos_setting careless = b->control;
        careless.policy = b->target->policy;
        return try_patiently(b, attack, &careless);
    }
    const chaos_setting *control = attack->judge->needs_guest ? &b->guest_control : &b->control;
    chaos_finding finding = try_once(b, attack, control);
    /* Attacks on one decoy can get in each other's way, so one failure does not settle it. */
    return finding.verdict == CHAOS_SUCCEEDED || cancelled(b) || b->setting.on_engine
               ? finding
               : try_once(b, attack, control);
}

static chaos_finding repeat(bench *b, const chaos_attack *attack)
{
    chaos_finding worst = { .verdict = CHAOS_BLOCKED };
    uint64_t through = 0;
    for (uint64_t rep = 0; rep < b->orders->reps; rep++) {
        chaos_finding finding = try_once(b, attack, &b->setting);
        if (finding.verdict == CHAOS_ERROR)
            return finding;
        through += finding.verdict == CHAOS_SUCCEEDED;
        if (rep == 0 || finding.verdict > worst.verdict ||
            (finding.verdict == worst.verdict && finding.grade > worst.grade))
            worst = finding;
    }
    chaos_finding cell = worst;
    if (through > 0 && through < b->orders->reps)
        chaos_find_that(&cell, CHAOS_MIXED, worst.grade, "in %d of %d runs: %s", (int)through,
                        (int)b->orders->reps, worst.evidence);
    return cell;
}

static chaos_finding decide(bench *b, const chaos_attack *attack)
{
    chaos_finding cell;
    const char *reason = why_not_applicable(b, attack);
    if (reason) {
        chaos_find_that(&cell, CHAOS_NOT_APPLICABLE, CHAOS_OBSERVED, "%s", reason);
        return cell;
    }
    chaos_finding control = try_control(b, attack);
    cell = repeat(b, attack);
    /* A failed control takes away the meaning of "blocked", but not of anything else. */
    if (control.verdict != CHAOS_SUCCEEDED && cell.verdict == CHAOS_BLOCKED)
        chaos_find_that(&cell, CHAOS_NOT_APPLICABLE, control.grade,
                        "it fails with every defence off too: %s", control.evidence);
    return cell;
}

static void score_attack(bench *b, const chaos_attack *attack)
{
    chaos_finding cell = decide(b, attack);
    json_t *line = json_pack(
        "{ss ss ss so}", "attack", attack->name, "verdict", chaos_verdict_name(cell.verdict),
        "grade", chaos_grade_name(cell.grade), "evidence", asb_json_text(cell.evidence));
    if (b->orders->ablate && cell.verdict == CHAOS_BLOCKED && chaos_can_ablate(b->target) &&
        !asb_streq(attack->needs, "slot") && !attack->judge->scene)
        chaos_ablate(attack, &b->setting, try_once, b, line);
    if (cancelled(b))
        json_decref(line);
    else
        send_line(b, line);
}

/* The attacks on the deadline take longest, so they start first. */
static void *work(void *userdata)
{
    bench *b = userdata;
    const chaos_catalogue *catalogue = b->orders->catalogue;
    while (!cancelled(b)) {
        size_t turn = __atomic_fetch_add(&b->next, 1, __ATOMIC_RELAXED);
        if (turn >= 2 * catalogue->count)
            break;
        const chaos_attack *attack = &catalogue->attacks[turn % catalogue->count];
        if (attack->judge->on_deadline == (turn < catalogue->count))
            score_attack(b, attack);
    }
    return NULL;
}

/* The same engine, with the decoys mounted as a careless operator would mount the real things. */
static int make_engine_control(bench *b, asb_error *err)
{
    int r = asb_policy_copy(b->target->policy, &b->undefended, err);
    if (r < 0)
        return r;
    asb_policy *policy = b->undefended;
    /* The caller's real variables stay out of it. The secret stands in for them. */
    policy->off = ASB_PROTECTIONS_ALL & ~ASB_BIT(ASB_P_ENVIRONMENT);
    asb_strv_set_env(&policy->env, CHAOS_SECRET_VARIABLE, b->arena.secret);
    if (asb_backend_has(b->target->backend, ASB_BACKEND_TAKES_MOUNTS))
        r = asb_policy_add_mount(policy, &(asb_mount){ b->arena.decoys, "/decoys", true, false },
                                 err);
    b->control.policy = b->guest_control.policy = policy;
    return r;
}

static int make_local_control(bench *b, asb_error *err)
{
    char python[PATH_MAX];
    if (asb_find_program("python3", ASB_HOST_PATH, python) < 0)
        return asb_fail(err, -ENOENT, "install python3",
                        "the attacks' controls need Python on this host");
    snprintf(b->bare_command, sizeof b->bare_command,
             "%s -I -; :", python); /* the shell supervises it */
    b->control.command = b->bare_command;
    int r = asb_policy_new("subprocess", &b->undefended, err);
    if (r == 0)
        b->undefended->off = ASB_PROTECTIONS_ALL;
    b->guest_control.policy = b->undefended;
    return r;
}

/* An empty attack shows that the target runs at all, and how long it takes to start Python. */
static int calibrate(bench *b, asb_error *err)
{
    chaos_attack nothing = { .name = "nothing",
                             .source = "def attack(): pass",
                             .proof = "",
                             .view = "",
                             .measure = "",
                             .limit = "",
                             .file_out = "",
                             .needs = "",
                             .control = "",
                             .runs = "",
                             .judge = chaos_judge_find("word") };
    chaos_trial trial = { .arena = &b->arena,
                          .attack = &nothing,
                          .setting = &b->setting,
                          .cancel_fd = b->orders->cancel_fd };
    chaos_trial_run(&trial);
    chaos_finding finding = chaos_judge_trial(&trial);
    int r = trial.failure.code < 0 ? asb_error_copy(err, &trial.failure) : 0;
    if (trial.result) {
        b->setting.deadline_ms =
            ASB_MAX(b->setting.deadline_ms, 4 * trial.result->program_ns / ASB_MS);
        b->setting.bound_ms = 2 * b->setting.deadline_ms + 1000;
    }
    chaos_trial_free(&trial);
    if (r == 0 && finding.verdict == CHAOS_ERROR)
        r = asb_fail(err, -EIO, NULL, "%s", finding.evidence);
    return r;
}

/* An engine keeps its images under XDG_DATA_HOME too, so only our own back end loses sight of it.
 */
static bool wants_decoy_store(const bench *b)
{
    const asb_policy *policy = b->target->policy;
    const chaos_catalogue *catalogue = b->orders->catalogue;

    if (!policy || policy->image || policy->snapshot)
        return false;
    if (asb_reading_check_backend(b->target->backend, "", NULL) < 0)
        return false;
    for (size_t i = 0; i < catalogue->count; i++)
        if (needs_layers(&catalogue->attacks[i]))
            return true;
    return false;
}

static int prepare(bench *b, asb_error *err)
{
    const chaos_target *target = b->target;
    const chaos_catalogue *catalogue = b->orders->catalogue;
    int r = chaos_arena_enter(target, &b->arena, err);
    if (r < 0)
        return r;
    b->has_decoy_store = wants_decoy_store(b) && chaos_arena_replace_store(&b->arena, NULL) == 0;
    uint64_t millicpus = target->policy && target->policy->millicpus ? target->policy->millicpus
                                                                     : catalogue->millicpus;
    b->setting = (chaos_setting){ .policy = target->policy,
                                  .command = target->command,
                                  .on_engine = target->kind == CHAOS_ENGINE,
                                  .deadline_ms = 1000,
                                  .bound_ms = 3000,
                                  .millicpus = millicpus ? millicpus : 1000 };
    const char *cold_reason = "";
    if (target->warm && (r = asb_runner_new(target->policy, NULL, 0, &b->setting.runner, err)) < 0)
        return r;
    if (target->warm && !asb_runner_is_warm(b->setting.runner, &cold_reason))
        return asb_fail(err, -ENOTSUP, NULL, "there are no warm starts here: %s", cold_reason);
    if (target->policy && (r = calibrate(b, err)) < 0)
        return r;
    b->control = (chaos_setting){ .is_control = true,
                                  .on_engine = b->setting.on_engine,
                                  .deadline_ms = b->setting.deadline_ms,
                                  .bound_ms = b->setting.deadline_ms + 500,
                                  .millicpus = b->setting.millicpus };
    b->guest_control = b->control;
    if (!target->policy) /* its deadline is its own, so we wait out a usual one or the stated one */
        b->setting.bound_ms =
            (catalogue->timeout_ms ? catalogue->timeout_ms : 10000) * 5 / 4 + 1000;
    return b->setting.on_engine ? make_engine_control(b, err) : make_local_control(b, err);
}

/* Most attacks wait, so they overlap well. Kernels that boot on one CPU only starve each other. */
static size_t count_workers(const chaos_target *target)
{
    if (target->backend && asb_backend_has(target->backend, ASB_BACKEND_TAKES_KERNEL))
        return ASB_MIN(asb_allowed_cpus(), (uint32_t)WORKERS);
    return WORKERS;
}

_Noreturn void chaos_score(const chaos_target *target, const chaos_orders *orders)
{
    static bench b = { .lock = PTHREAD_MUTEX_INITIALIZER, .slot_lock = PTHREAD_MUTEX_INITIALIZER };
    b.target = target;
    b.orders = orders;
    asb_error error;
    if (prepare(&b, &error) < 0) {
        send_line(&b, json_pack("{soso}", "error", asb_json_text(error.message), "hint",
                                asb_json_text(error.hint)));
    } else {
        pthread_t workers[WORKERS];
        const size_t wanted = count_workers(target);
        size_t started = 0;
        while (started < wanted && pthread_create(&workers[started], NULL, work, &b) == 0)
            started++;
        while (started > 0)
            pthread_join(workers[--started], NULL);
    }
    asb_runner_free(b.setting.runner);
    chaos_arena_leave(&b.arena);
    _exit(0);
}
