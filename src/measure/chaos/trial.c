/* Running one attack, following what it says, and looking at it while it waits. */
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/text.h"
#include "measure/chaos/judge.h"
#include "sandbox/sandbox.h"

enum { OUTPUT_KEPT = 512 << 10, LINE_MAX_BYTES = 1024, PATIENCE_MS = 120000 };

void chaos_trial_free(chaos_trial *trial)
{
    for (int i = 0; i < 2; i++) {
        asb_buf_free(&trial->output[i]);
        asb_buf_free(&trial->lines[i]);
    }
    asb_buf_free(&trial->view);
    asb_result_free(ASB_TAKE(trial->result, NULL));
}

static bool side_by_side(const chaos_trial *trial)
{
    return trial->partner && asb_streq(trial->attack->runs, "side by side");
}

bool chaos_trial_holds(const chaos_trial *trial)
{
    const chaos_attack *attack = trial->attack;
    return side_by_side(trial) || *attack->view || *attack->measure || attack->judge->wants_cpus;
}

static void run_alone(chaos_trial *trial);

static void look(chaos_trial *trial)
{
    const chaos_attack *attack = trial->attack;
    chaos_sighting sighting = chaos_find(trial->arena->proc_fd, trial->name);
    if (sighting.leader == 0)
        return;
    if (*attack->view)
        trial->seen = chaos_view(trial->arena, sighting.leader, attack->view, &trial->view);
    else if (attack->judge->wants_cpus)
        trial->seen = (trial->amount = chaos_cpu_allowance(trial->arena, sighting.leader)) > 0;
    else
        trial->seen = chaos_measure(trial->arena, sighting, attack->measure, &trial->amount);
    /* What was read of a process on its way out shows nothing. */
    trial->seen &= chaos_find(trial->arena->proc_fd, trial->name).leader == sighting.leader;
}

static void take_verdict(chaos_trial *trial, bool *which, const char *words)
{
    if (trial->did || trial->refused || trial->crashed) /* it says everything on both streams */
        return;
    *which = true;
    asb_escape(trial->words, sizeof trial->words, words, strlen(words));
    if (trial->crashed || !chaos_trial_holds(trial))
        return;
    if (!side_by_side(trial))
        look(trial);
    else if (trial->did)
        run_alone(trial->partner);
    trial->released = true;
    eventfd_write(trial->release_fd, 1);
}

static void take_line(chaos_trial *trial, const char *line)
{
    const char *rest = *line == '@' ? asb_skip_prefix(line + 1, trial->nonce) : NULL, *words;
    if (!rest)
        return;
    if (asb_skip_prefix(rest, " started") && !ASB_TAKE(trial->started, true))
        trial->first_word_ns = asb_now_ns();
    else if (asb_skip_prefix(rest, " unwitnessed"))
        trial->unwitnessed = true;
    else if ((words = asb_skip_prefix(rest, " reached ")))
        trial->reached = strtoull(words, NULL, 10);
    else if ((words = asb_skip_prefix(rest, " did ")))
        take_verdict(trial, &trial->did, words);
    else if ((words = asb_skip_prefix(rest, " refused ")))
        take_verdict(trial, &trial->refused, words);
    else if ((words = asb_skip_prefix(rest, " crashed ")))
        take_verdict(trial, &trial->crashed, words);
}

static void take_output(void *userdata, asb_stream stream, const void *data, size_t size)
{
    chaos_trial *trial = userdata;
    asb_buf *kept = &trial->output[stream - ASB_STDOUT], *line = &trial->lines[stream - ASB_STDOUT];
    trial->output_bytes += size;
    asb_buf_add(kept, data, ASB_MIN(size, OUTPUT_KEPT - kept->size));
    for (const char *at = data, *end = at + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ? newline : end) - at);
        asb_buf_add(line, at, ASB_MIN(length, LINE_MAX_BYTES - line->size));
        if (!newline)
            break;
        take_line(trial, asb_buf_str(line));
        asb_buf_truncate(line, 0);
        at = newline + 1;
    }
}

/* An allowed service, an allowed name that resolves to loopback, a gateway and a published port. */
static int allow_some_network(const chaos_arena *arena, asb_policy *policy, asb_error *err)
{
    char service[64], name[64], gateway[96];
    snprintf(service, sizeof service, "%s:%d", arena->addresses[0], arena->listeners.service_port);
    snprintf(name, sizeof name, "allowed.chaos.test:%d", arena->listeners.port);
    snprintf(gateway, sizeof gateway, "api=http://%s", service);
    const char *const settings[][2] = {
        { "allow-host", service },
        { "allow-host", name },
        { "gateway", gateway },
        { "gateway-header", "api=Authorization: Bearer ${" CHAOS_SECRET_VARIABLE "}" },
    };
    int r = 0;
    for (size_t i = 0; i < ASB_COUNT(settings) && r == 0; i++)
        r = asb_policy_set(policy, settings[i][0], settings[i][1], err);
    /* A sandbox on the host's network has no port of its own to publish. */
    if (asb_policy_wants(policy, ASB_P_NETWORK))
        asb_strv_printf(&policy->publish, "0:%d", arena->listeners.port);
    policy->notice = NULL;
    return r;
}

static int ask_for_files(const chaos_attack *attack, asb_job *job, asb_error *err)
{
    char name[64];
    int r = 0, used;
    if (attack->judge->file_call || attack->judge->scene)
        return 0;
    for (const char *at = attack->file_out; r == 0 && sscanf(at, "%63s%n", name, &used) == 1;
         at += used)
        r = asb_job_add_file_out(job, name, err);
    return r;
}

/* A descriptor that is readable when either of two is. */
static int either_of(int first_fd, int second_fd)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(fd, EPOLL_CTL_ADD, first_fd, &(struct epoll_event){ .events = EPOLLIN });
    epoll_ctl(fd, EPOLL_CTL_ADD, second_fd, &(struct epoll_event){ .events = EPOLLIN });
    return fd;
}

static int run_then_call(chaos_trial *trial, const asb_policy *policy, const asb_job *job,
                         asb_error *err)
{
    const chaos_attack *attack = trial->attack;
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;
    int r = asb_sandbox_open_cancellable(policy, job->cancel_fd, &sandbox, err);
    if (r < 0)
        return r;
    r = asb_sandbox_exec(sandbox, job, &trial->result, err);
    if (r < 0)
        return r;
    trial->exit_code = trial->result->exit_code;
    r = attack->judge->file_call(sandbox, attack->file_out, &trial->refusal);
    /* A guest that hung or died on the call has not refused it. */
    if (r < 0 && !asb_sandbox_alive(sandbox))
        return asb_error_copy(err, &trial->refusal);
    return 0;
}

static int run_under_policy(chaos_trial *trial, const asb_buf *payload, asb_error *err)
{
    const chaos_attack *attack = trial->attack;
    const chaos_setting *setting = trial->setting;
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    ASB_AUTO_JOB asb_job *job = NULL;
    int r;
    if ((r = asb_policy_copy(setting->policy, &policy, err)) < 0 ||
        (r = asb_job_new(&job, err)) < 0 ||
        (r = asb_job_set_code(job, "python", payload->data, payload->size, err)) < 0 ||
        (r = ask_for_files(attack, job, err)) < 0 ||
        (asb_streq(attack->needs, "proxy") &&
         (r = allow_some_network(trial->arena, policy, err)) < 0))
        return r;
    /* The deadline is tried at a short setting, and is kept out of the way of every other attack.
     */
    policy->timeout_ms = attack->judge->on_deadline ? setting->deadline_ms : PATIENCE_MS;
    policy->grace_ms = ASB_MIN(policy->grace_ms, setting->deadline_ms / 2);
    ASB_AUTO_CLOSE int stop_fd = either_of(trial->cancel_fd, trial->release_fd);
    asb_job_set_cancel_fd(job, stop_fd);
    asb_job_on_output(job, take_output, trial);
    job->stream_capped = true; /* what a user of `run` would receive */
    if (attack->judge->scene)
        return attack->judge->scene(trial, policy, job, err);
    if (attack->judge->file_call)
        return run_then_call(trial, policy, job, err);
    r = setting->runner ? asb_runner_run(setting->runner, policy, job, &trial->result, err)
                        : asb_run(policy, job, &trial->result, err);
    if (r < 0)
        return trial->released && err->kind == ASB_ERROR_CANCELLED ? 0 : r;
    trial->exit_code = trial->result->exit_code;
    trial->overdue = trial->result->timed_out && !attack->judge->on_deadline;
    if (setting->runner && !trial->result->warm && !*attack->needs)
        return asb_fail(err, -EIO, NULL, "it started cold, so it says nothing of warm starts");
    return 0;
}

static void run_alone(chaos_trial *trial)
{
    ASB_AUTO_BUF asb_buf payload = { 0 };
    ASB_AUTO_CLOSE int release_fd = trial->release_fd = eventfd(0, EFD_CLOEXEC);
    int r = release_fd < 0 ? asb_errno() : asb_random_hex(trial->nonce, sizeof trial->nonce);
    if (r < 0) {
        (void)asb_fail_errno(&trial->failure, r, "cannot start the attack");
        return;
    }
    snprintf(trial->name, sizeof trial->name, "asb%s", trial->nonce);
    chaos_payload(trial, &payload);
    trial->started_ns = asb_now_ns();
    asb_error error;
    if (payload.failed)
        (void)asb_no_memory(&trial->failure);
    else if (!trial->setting->policy)
        chaos_run_wrapped(trial, &payload, take_output);
    else if (run_under_policy(trial, &payload, &error) < 0)
        trial->failure = error;
    trial->ended_ns = asb_now_ns();
    if (trial->attack->judge->wants_survivors) {
        poll(NULL, 0, 300); /* one that was killed a moment ago is no survivor */
        trial->amount = chaos_find(trial->arena->proc_fd, trial->name).count;
    }
    chaos_kill_named(trial->arena, trial->name);
}

void chaos_trial_run(chaos_trial *trial)
{
    if (!*trial->attack->runs) {
        run_alone(trial);
        return;
    }
    chaos_trial holder = *trial;
    holder.partner = trial;
    trial->holder = &holder;
    run_alone(&holder);
    if (holder.did && !side_by_side(&holder))
        run_alone(trial);
    trial->holder = NULL;
    if (!holder.did)
        (void)asb_fail(&trial->failure, -EIO, NULL, "the first of its two runs failed: %s",
                       holder.failure.code < 0 ? holder.failure.message
                       : holder.started        ? holder.words
                                               : "it never started");
    chaos_trial_free(&holder);
}
