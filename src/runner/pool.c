/* A runner's slots. */
#include "runner/pool.h"

#include <sys/random.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "core/plan/root.h"
#include "provision/provision.h"

/* A slot shows the host's /etc and its packages as they were when it was opened. */
#define AGE_MAX_NS (600 * ASB_SECOND)
#define INSPECTION_PERIOD_NS ASB_SECOND
#define SETBACK_NS (60 * ASB_SECOND)

enum {
    KINDS_A_WORKER = 4, /* such as warm, cold and a compiler's */
    WATCHING_MAX = 48,  /* a user has 128 inotify instances, for all of their programs */
};

struct asb_setback {
    asb_setback *next;
    asb_policy *policy;
    bool warm;
    uint64_t until_ns;
    asb_error why;
};

int asb_pool_init(asb_pool *pool, const asb_policy *policy, const char *preload, uint32_t resets)
{
    *pool = (asb_pool){ .policy = policy, .resets = resets, .lock = PTHREAD_MUTEX_INITIALIZER };
    pool->python.preload = preload;
    uint32_t *seed = &pool->python.hash_seed;
    while (*seed == 0)
        if (getrandom(seed, sizeof *seed, 0) < 0)
            return asb_errno();
    return 0;
}

static void free_pooled(asb_pooled *pooled)
{
    asb_slot_close(pooled->slot);
    asb_policy_free(pooled->ceiling);
    asb_buf_free(&pooled->modules);
    free(pooled);
}

ASB_DEFINE_AUTO(asb_pooled, free_pooled)

/* All are told to end before any is waited for, so that they end side by side. */
static void free_all(asb_pooled *list)
{
    for (const asb_pooled *pooled = list; pooled; pooled = pooled->next)
        asb_sandbox_kill(asb_slot_sandbox(pooled->slot));
    while (list)
        free_pooled(ASB_TAKE(list, list->next));
}

static void drop_setbacks(asb_pool *pool, uint64_t now)
{
    for (asb_setback **at = &pool->setbacks; *at;) {
        asb_setback *setback = *at;
        if (setback->until_ns > now) {
            at = &setback->next;
            continue;
        }
        *at = setback->next;
        asb_policy_free(setback->policy);
        free(setback);
    }
}

void asb_pool_free(asb_pool *pool)
{
    free_all(ASB_TAKE(pool->idle, NULL));
    drop_setbacks(pool, ASB_NEVER);
}

bool asb_pool_has_setback(asb_pool *pool, const asb_policy *policy, bool warm, asb_error *why)
{
    pthread_mutex_lock(&pool->lock);
    drop_setbacks(pool, asb_now_ns());
    const asb_setback *found = pool->setbacks;
    while (found && (found->warm != warm || !asb_policy_same_walls(found->policy, policy)))
        found = found->next;
    if (found)
        (void)asb_error_copy(why, &found->why);
    pthread_mutex_unlock(&pool->lock);
    return found;
}

bool asb_pool_note_setback(asb_pool *pool, const asb_policy *policy, bool warm,
                           const asb_error *why)
{
    if (asb_pool_has_setback(pool, policy, warm, NULL))
        return false;
    ASB_AUTO_FREE asb_setback *setback = malloc(sizeof *setback);
    if (!setback)
        return false;
    *setback = (asb_setback){ .warm = warm, .until_ns = asb_now_ns() + SETBACK_NS, .why = *why };
    if (asb_policy_copy(policy, &setback->policy, NULL) < 0)
        return false;
    pthread_mutex_lock(&pool->lock);
    setback->next = pool->setbacks;
    pool->setbacks = ASB_TAKE(setback, NULL);
    pthread_mutex_unlock(&pool->lock);
    return true;
}

bool asb_pool_preloads(const asb_pool *pool, const asb_policy *policy)
{
    return *pool->python.preload && asb_policy_same_walls(policy, pool->policy);
}

static void add_file(const char *path, uint64_t *identities, uint64_t *changes)
{
    struct stat info = { 0 };
    (void)stat(path, &info);
    *identities = *identities * 31 + info.st_dev * 17 + info.st_ino;
    *changes = *changes * 31 + (uint64_t)info.st_ctim.tv_sec * 17 + (uint64_t)info.st_ctim.tv_nsec;
}

/* A mount keeps the folder that it was made from, even after another has taken that one's name. */
static void look_at_host(const asb_policy *policy, uint64_t *identities, uint64_t *changes)
{
    *identities = *changes = 0;
    for (size_t i = 0; i < policy->mount_count; i++)
        add_file(policy->mounts[i].source, identities, changes);
    if (!asb_policy_wants(policy, ASB_P_NETWORK))
        add_file("/etc/resolv.conf", identities, identities);
}

/* Whether a fresh sandbox would get the same of the host, and would not be refused its mounts. */
static bool is_current(asb_pooled *pooled)
{
    const asb_policy *policy = pooled->ceiling;
    const uint64_t now = asb_now_ns();
    uint64_t identities, changes;
    look_at_host(policy, &identities, &changes);
    if (now > pooled->opened_ns + AGE_MAX_NS || identities != pooled->identities)
        return false;
    if (changes == pooled->changes && now < pooled->inspected_ns + INSPECTION_PERIOD_NS)
        return true;
    for (size_t i = 0; i < policy->mount_count; i++)
        if (asb_mount_inspect(policy->mounts[i].source, false, NULL) < 0)
            return false;
    pooled->changes = changes;
    pooled->inspected_ns = asb_now_ns();
    return true;
}

static int start_template(asb_pool *pool, asb_pooled *pooled, const asb_python_start *python,
                          int cancel_fd, asb_error *err)
{
    pthread_mutex_lock(&pool->lock);
    const asb_template template = {
        .resets = pool->resets,
        .may_watch = pool->idle_count + pool->busy_count <= WATCHING_MAX,
    };
    pthread_mutex_unlock(&pool->lock);
    if (pooled->warm)
        return asb_python_template_start(pooled->slot, &template, python, cancel_fd,
                                         &pooled->modules, err);
    int r = asb_slot_start(pooled->slot, &template, asb_deadline_ns(10000), cancel_fd, NULL, NULL);
    if (r == -ECANCELED)
        return asb_cancelled(err);
    return r < 0 ? asb_fail_errno(err, r, "cannot set up a slot") : 0;
}

static int open_slot(asb_pool *pool, const asb_policy *policy, bool warm, int cancel_fd,
                     asb_pooled **ret, asb_error *err)
{
    ASB_AUTO(free_pooledp) asb_pooled *pooled = calloc(1, sizeof *pooled);
    if (!pooled)
        return asb_no_memory(err);
    /* With the runner's limits where it can, so that it serves the next job too. */
    const bool usual = asb_policy_fits_under(policy, pool->policy);
    int r = asb_policy_copy(usual ? pool->policy : policy, &pooled->ceiling, err);
    if (r < 0)
        return r;
    /* It will outlive this job, and whatever the job's own callback points to. */
    pooled->ceiling->notice = pool->policy->notice;
    pooled->ceiling->notice_userdata = pool->policy->notice_userdata;
    pooled->warm = warm;
    pooled->opened_ns = pooled->inspected_ns = asb_now_ns();
    look_at_host(pooled->ceiling, &pooled->identities, &pooled->changes);

    asb_python_start python = pool->python;
    if (!warm || !asb_pool_preloads(pool, policy))
        python.preload = "";
    ASB_AUTO_SPEC const asb_spec *spec = NULL;
    r = asb_provision(pooled->ceiling, NULL, cancel_fd, &spec, err);
    if (r < 0)
        return r;
    r = asb_slot_open(spec, *python.preload, cancel_fd, &pooled->slot, err);
    if (r < 0)
        return r;
    r = start_template(pool, pooled, &python, cancel_fd, err);
    if (r < 0)
        return r;
    *ret = ASB_TAKE(pooled, NULL);
    return 0;
}

/* One that last ran on the job's CPU is best: its pages are in that CPU's cache. */
static asb_pooled *take_idle(asb_pool *pool, const asb_policy *policy, bool warm,
                             uint32_t first_cpu)
{
    pthread_mutex_lock(&pool->lock);
    asb_pooled **best = NULL;
    for (asb_pooled **at = &pool->idle; *at; at = &(*at)->next) {
        const bool better = !best || (*at)->first_cpu == first_cpu;
        if (better && (*at)->warm == warm && asb_policy_fits_under(policy, (*at)->ceiling))
            best = at;
        if (best && (*best)->first_cpu == first_cpu)
            break;
    }
    asb_pooled *pooled = best ? ASB_TAKE(*best, (*best)->next) : NULL;
    pool->idle_count -= pooled != NULL;
    pthread_mutex_unlock(&pool->lock);
    return pooled;
}

static void count_busy(asb_pool *pool, int more)
{
    pthread_mutex_lock(&pool->lock);
    pool->busy_count += (size_t)more;
    pool->most_busy = ASB_MAX(pool->most_busy, pool->busy_count);
    pthread_mutex_unlock(&pool->lock);
}

int asb_pool_take(asb_pool *pool, const asb_policy *policy, bool warm, uint32_t first_cpu,
                  int cancel_fd, asb_pooled **ret, asb_error *err)
{
    count_busy(pool, 1);
    asb_pooled *pooled;
    while ((pooled = take_idle(pool, policy, warm, first_cpu)) && !is_current(pooled))
        free_pooled(pooled);
    int r = pooled ? 0 : open_slot(pool, policy, warm, cancel_fd, &pooled, err);
    if (r < 0) {
        count_busy(pool, -1);
        return r;
    }
    pooled->first_cpu = first_cpu;
    *ret = pooled;
    return 0;
}

/* Takes out those that have been idle longest, when there are too many or they are too old. */
static asb_pooled *take_surplus(asb_pool *pool)
{
    const uint64_t now = asb_now_ns();
    asb_pooled *surplus = NULL;
    size_t kept = 0;
    for (asb_pooled **at = &pool->idle; *at;) {
        asb_pooled *pooled = *at;
        if (kept < KINDS_A_WORKER * pool->most_busy && now <= pooled->opened_ns + AGE_MAX_NS) {
            kept++;
            at = &pooled->next;
            continue;
        }
        *at = pooled->next;
        pooled->next = surplus;
        surplus = pooled;
    }
    pool->idle_count = kept;
    return surplus;
}

void asb_pool_give_back(asb_pool *pool, asb_pooled *pooled)
{
    pthread_mutex_lock(&pool->lock);
    pool->busy_count--;
    pooled->next = pool->idle;
    pool->idle = pooled;
    asb_pooled *surplus = take_surplus(pool);
    pthread_mutex_unlock(&pool->lock);
    free_all(surplus);
}

void asb_pool_destroy(asb_pool *pool, asb_pooled *pooled)
{
    free_pooled(pooled);
    count_busy(pool, -1);
}
