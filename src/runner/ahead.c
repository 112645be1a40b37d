/*
 * Sandboxes that are started ahead of demand. A berth is a thread that opens a sandbox, offers it,
 * closes it once a job has had it, and begins again. There is one berth more than there have been
 * jobs at once, so that the next sandbox starts while the others work.
 */
#include "runner/ahead.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "core/plan/root.h"
#include "egress/thread.h"
#include "provision/provision.h"
#include "sandbox/handle.h"
#include "sandbox/slot.h"

enum {
    BERTHS_MAX = 8,
    AGE_MAX_MS = 300000, /* a sandbox shows its image and its packages as they were at its start */
    SETBACK_MS = 10000,  /* after a start has failed, none is tried for this long */
    CANCEL_POLL_MS = 20,
};

typedef enum {
    VACANT,  /* it has no thread */
    BUSY,    /* its thread is closing a sandbox or opening one */
    OFFERED, /* the sandbox waits for a job */
    LENT,    /* a job has the sandbox */
    RETIRED, /* its thread has yet to be joined */
} berth_state;

typedef struct {
    asb_ahead *ahead;
    pthread_t thread;
    berth_state state;
    asb_sandbox *sandbox;
    uint64_t mounts; /* identify_mounts(), from before the sandbox was opened */
} berth;

struct asb_ahead {
    const asb_policy *policy;
    uint64_t job_lifetime_ms; /* the most that a job may need */
    int stop_fd;              /* cancels the opens that are under way */

    pthread_mutex_t lock; /* guards what follows, and each berth's state */
    pthread_cond_t changed;
    bool stopping;
    size_t jobs; /* that have a sandbox from here or wait for one */
    size_t manned;
    uint64_t setback_until_ns;
    berth berths[BERTHS_MAX];
};

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

/* `deadline_ns` is on CLOCK_MONOTONIC, as the condition variable is. */
static void await_change(asb_ahead *ahead, uint64_t deadline_ns)
{
    const struct timespec until = { (time_t)(deadline_ns / ASB_SECOND),
                                    (long)(deadline_ns % ASB_SECOND) };
    pthread_cond_timedwait(&ahead->changed, &ahead->lock, &until);
}

static void set_state(berth *b, berth_state state)
{
    b->state = state;
    pthread_cond_broadcast(&b->ahead->changed);
}

/* A mount keeps the folder that it was made from, even after another has taken that one's name. */
static uint64_t identify_mounts(const asb_policy *policy)
{
    uint64_t identities = 0;
    for (size_t i = 0; i < policy->mount_count; i++) {
        struct stat info = { 0 };
        (void)stat(policy->mounts[i].source, &info);
        identities = identities * 31 + info.st_dev * 17 + info.st_ino;
    }
    return identities;
}

/* A Pod's deadline cannot be raised, so the lifetime covers the wait and the job from the start. */
static int open_sandbox(berth *b)
{
    const asb_ahead *ahead = b->ahead;
    const asb_open_options options = {
        .one_shot = true,
        .lifetime_ms = AGE_MAX_MS + ahead->job_lifetime_ms,
        .cancel_fd = ahead->stop_fd,
    };
    asb_error unheard; /* a job's own sandbox will fail the same way, and say why */
    b->mounts = identify_mounts(ahead->policy);
    return asb_provision_open(ahead->policy, NULL, &options, &b->sandbox, &unheard);
}

/* Until a job is done with the sandbox or it is too old. False if the berth is not needed any more.
 */
static bool offer(berth *b)
{
    asb_ahead *ahead = b->ahead;
    const uint64_t too_old_ns = asb_deadline_ns(AGE_MAX_MS);
    set_state(b, OFFERED);
    while (b->state == OFFERED && !ahead->stopping && asb_now_ns() < too_old_ns)
        await_change(ahead, too_old_ns);
    while (b->state == LENT)
        pthread_cond_wait(&ahead->changed, &ahead->lock);

    const bool was_used = b->state == BUSY;
    b->state = BUSY;
    return !ahead->stopping && (was_used || ahead->manned <= ahead->jobs + 1);
}

static void *keep_berth(void *argument)
{
    berth *b = argument;
    asb_ahead *ahead = b->ahead;
    for (bool needed = true; needed;) {
        int r = is_readable(ahead->stop_fd) ? -ECANCELED : open_sandbox(b);
        pthread_mutex_lock(&ahead->lock);
        if (r < 0)
            ahead->setback_until_ns = asb_deadline_ns(SETBACK_MS);
        needed = r == 0 && offer(b);
        if (!needed)
            ahead->manned--;
        pthread_mutex_unlock(&ahead->lock);
        asb_sandbox_close(ASB_TAKE(b->sandbox, NULL));
    }
    pthread_mutex_lock(&ahead->lock);
    set_state(b, RETIRED);
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

static void man_berths(asb_ahead *ahead)
{
    if (asb_now_ns() < ahead->setback_until_ns)
        return;
    for (size_t i = 0; i < BERTHS_MAX && ahead->manned <= ahead->jobs; i++) {
        berth *b = &ahead->berths[i];
        if (b->state != VACANT && b->state != RETIRED)
            continue;
        if (b->state == RETIRED)
            pthread_join(b->thread, NULL);
        *b = (berth){ .ahead = ahead, .state = BUSY };
        if (asb_thread_start(&b->thread, keep_berth, b) < 0) {
            b->state = VACANT;
            return;
        }
        ahead->manned++;
    }
}

static berth *find_offer(asb_ahead *ahead)
{
    for (size_t i = 0; i < BERTHS_MAX; i++)
        if (ahead->berths[i].state == OFFERED)
            return &ahead->berths[i];
    return NULL;
}

/*
 * A start that is under way ends sooner than a new one would, so the job waits for it. It does so
 * only while there is a berth for each job, and so never waits for another job to end.
 */
static berth *borrow(asb_ahead *ahead, int cancel_fd)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->jobs++;
    man_berths(ahead);
    berth *b = find_offer(ahead);
    while (!b && ahead->jobs <= ahead->manned && !is_readable(cancel_fd)) {
        await_change(ahead, asb_deadline_ns(CANCEL_POLL_MS));
        b = find_offer(ahead);
    }
    if (b)
        b->state = LENT;
    else
        ahead->jobs--;
    pthread_mutex_unlock(&ahead->lock);
    return b;
}

static void give_back(berth *b)
{
    asb_ahead *ahead = b->ahead;
    pthread_mutex_lock(&ahead->lock);
    ahead->jobs--;
    set_state(b, BUSY);
    pthread_mutex_unlock(&ahead->lock);
}

/* Whether it still lives, and a new sandbox would get the same mounts and not be refused them. */
static bool is_current(const berth *b)
{
    const asb_policy *policy = b->ahead->policy;
    struct pollfd stream = { asb_sandbox_link(b->sandbox)->stream_fd, POLLRDHUP, 0 };
    if (!asb_sandbox_alive(b->sandbox) || poll(&stream, 1, 0) != 0)
        return false;
    if (identify_mounts(policy) != b->mounts)
        return false;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        if (!mount->volume && asb_mount_inspect(mount->source, false, NULL) < 0)
            return false;
    }
    return true;
}

/* The sandbox outlives this call, so it is left with nothing that it borrowed from the job. */
static int run_in(asb_sandbox *sandbox, const asb_policy *policy, const asb_job *job,
                  asb_result **ret, asb_error *err)
{
    const asb_policy *opened_with = sandbox->policy;
    asb_policy bound = *opened_with; /* it owns nothing */
    bound.timeout_ms = policy->timeout_ms;
    bound.grace_ms = policy->grace_ms;
    bound.cpu_time_ms = policy->cpu_time_ms;
    bound.lifetime_ms = policy->lifetime_ms;
    bound.output_bytes = policy->output_bytes;
    bound.notice = policy->notice;
    bound.notice_userdata = policy->notice_userdata;

    sandbox->policy = &bound;
    int r = asb_process_run(sandbox, job, ret, err);
    sandbox->policy = opened_with;
    (void)asb_sandbox_bind(sandbox, &ASB_JOB_EMPTY, NULL);
    return r;
}

/* Time and output are bounded for each command. Any other limit is built into these walls. */
static bool suits(const asb_ahead *ahead, const asb_policy *policy, const asb_job *job)
{
    const asb_policy *ours = ahead->policy;
    if (job->timeout_ms < 0 || asb_job_lifetime_ms(job, policy) > ahead->job_lifetime_ms)
        return false;
    /* It is among an engine's labels, by which `cleanup --session` finds the sandbox. */
    if (!asb_streq(policy->session ? policy->session : "", ours->session ? ours->session : ""))
        return false;
    return asb_policy_fits_under(policy, ours) && asb_policy_fits_under(ours, policy);
}

int asb_ahead_run(asb_ahead *ahead, const asb_policy *policy, const asb_job *job, asb_result **ret,
                  asb_error *err)
{
    if (!ahead || !suits(ahead, policy, job))
        return ASB_AHEAD_NONE;
    berth *b = borrow(ahead, job->cancel_fd);
    if (!b)
        return ASB_AHEAD_NONE;
    int r = ASB_AHEAD_NONE;
    if (is_current(b))
        r = run_in(b->sandbox, policy, job, ret, err);
    give_back(b);
    return r;
}

static bool may_start_ahead(const asb_policy *policy)
{
    const asb_backend *backend;
    if (asb_provision_choose(policy, &backend, NULL) < 0)
        return false;
    if (asb_backend_has(backend, ASB_BACKEND_BUILT_IN | ASB_BACKEND_HOST_PATHS))
        return false;
    /* The log has each sandbox open for its job and close before the answer, and no others. */
    if (policy->audit_log)
        return false;
    /* A sandbox that waits would hold the host's port. */
    if (policy->publish.count > 0)
        return false;
    /* A result must mean that the sandbox has stopped writing to the host. */
    return policy->off == 0 && !asb_policy_has_writable_mount(policy);
}

int asb_ahead_new(const asb_policy *policy, asb_ahead **ret, asb_error *err)
{
    *ret = NULL;
    if (!may_start_ahead(policy))
        return 0;
    ASB_AUTO_CLOSE int stop_fd = asb_checked(eventfd(0, EFD_CLOEXEC));
    if (stop_fd < 0)
        return asb_fail_errno(err, stop_fd, "cannot start sandboxes ahead");
    asb_ahead *ahead = malloc(sizeof *ahead);
    if (!ahead)
        return asb_no_memory(err);
    *ahead = (asb_ahead){
        .policy = policy,
        /* A job whose output is streamed gets the policy's lifetime on top. */
        .job_lifetime_ms = asb_job_lifetime_ms(&ASB_JOB_EMPTY, policy) + policy->lifetime_ms,
        .stop_fd = ASB_TAKE(stop_fd, -1),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ahead->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    *ret = ahead;
    return 0;
}

void asb_ahead_begin(asb_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    man_berths(ahead);
    pthread_mutex_unlock(&ahead->lock);
}

void asb_ahead_free(asb_ahead *ahead)
{
    if (!ahead)
        return;
    bool has_thread[BERTHS_MAX];
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    eventfd_write(ahead->stop_fd, 1);
    pthread_cond_broadcast(&ahead->changed);
    for (size_t i = 0; i < BERTHS_MAX; i++)
        has_thread[i] = ahead->berths[i].state != VACANT;
    pthread_mutex_unlock(&ahead->lock);

    for (size_t i = 0; i < BERTHS_MAX; i++)
        if (has_thread[i])
            pthread_join(ahead->berths[i].thread, NULL);
    pthread_cond_destroy(&ahead->changed);
    close(ahead->stop_fd);
    free(ahead);
}
