/* The host's end of a slot. */
#include "sandbox/slot.h"

#include <signal.h>

#include "core/policy/settings.h"
#include "sandbox/handle.h"

/* Longer than the guest waits for its template. */
enum { PATIENCE_MS = 5000, DAY_MS = 86400000 };

/* A slot that was reset longer ago than this is asked whether it still lives. */
#define TRUSTED_NS (20 * ASB_MS)

struct asb_slot {
    asb_sandbox *sandbox;
    asb_channel *resetting; /* until its answer has been read */
    uint64_t reset_ns;
    asb_policy bound; /* the spec's policy with the job's limits; it owns nothing */
    asb_limits limits;
    uint32_t first_cpu;
};

/* The limits that a job brings with it. The guest applies the first group to the open sandbox. */
static const size_t lowered[] = {
    offsetof(asb_policy, memory_bytes),    offsetof(asb_policy, pids),
    offsetof(asb_policy, nofile),          offsetof(asb_policy, fsize_bytes),
    offsetof(asb_policy, workspace_bytes), offsetof(asb_policy, tmp_bytes),
};
static const size_t per_command[] = {
    offsetof(asb_policy, timeout_ms),   offsetof(asb_policy, grace_ms),
    offsetof(asb_policy, cpu_time_ms),  offsetof(asb_policy, lifetime_ms),
    offsetof(asb_policy, output_bytes),
};

static uint64_t number_at(const asb_policy *policy, size_t offset)
{
    return *(const uint64_t *)(const void *)((const char *)policy + offset);
}

static bool is_among(size_t offset, const size_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (offsets[i] == offset)
            return true;
    return false;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? asb_streq(a, b) : a == b;
}

static bool same_list(const asb_strv *a, const asb_strv *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = asb_streq(a->items[i], b->items[i]);
    return same;
}

static bool same_mounts(const asb_policy *a, const asb_policy *b)
{
    bool same = a->mount_count == b->mount_count;
    for (size_t i = 0; same && i < a->mount_count; i++) {
        const asb_mount *x = &a->mounts[i], *y = &b->mounts[i];
        same = asb_streq(x->source, y->source) && asb_streq(x->target, y->target) &&
               x->writable == y->writable && x->overlay == y->overlay && x->volume == y->volume;
    }
    return same;
}

static bool same_setting(const asb_setting *setting, const asb_policy *a, const asb_policy *b)
{
    const void *x = asb_setting_field(setting, a), *y = asb_setting_field(setting, b);
    switch (setting->type) {
    case ASB_SETTING_QUANTITY:
    case ASB_SETTING_LIMIT:
        return *(const uint64_t *)x == *(const uint64_t *)y;
    case ASB_SETTING_SWITCH:
        return *(const bool *)x == *(const bool *)y;
    case ASB_SETTING_TEXT:
    case ASB_SETTING_PATH:
        return same_text(*(char *const *)x, *(char *const *)y);
    case ASB_SETTING_USER:
        return a->uid == b->uid && a->gid == b->gid;
    case ASB_SETTING_MOUNT:
        return same_mounts(a, b);
    case ASB_SETTING_LIST:
    case ASB_SETTING_COMMAS:
    case ASB_SETTING_ENV:
        return same_list(x, y);
    }
    return false;
}

bool asb_policy_same_walls(const asb_policy *a, const asb_policy *b)
{
    if (a->level != b->level || a->off != b->off || !same_list(&a->path_prefix, &b->path_prefix))
        return false;
    for (const asb_setting *setting = asb_settings; setting->name; setting++) {
        if (is_among(setting->offset, lowered, ASB_COUNT(lowered)) ||
            is_among(setting->offset, per_command, ASB_COUNT(per_command)) ||
            setting->offset == offsetof(asb_policy, session))
            continue;
        if (!same_setting(setting, a, b))
            return false;
    }
    return true;
}

bool asb_policy_fits_under(const asb_policy *policy, const asb_policy *ceiling)
{
    for (size_t i = 0; i < ASB_COUNT(lowered); i++) {
        const uint64_t wanted = number_at(policy, lowered[i]),
                       most = number_at(ceiling, lowered[i]);
        /* With no limit, there may be no mechanism for one either. */
        if (wanted > most || (wanted == 0) != (most == 0))
            return false;
    }
    return asb_policy_same_walls(policy, ceiling);
}

static asb_limits limits_of(const asb_policy *policy)
{
    return (asb_limits){ policy->memory_bytes,    policy->pids,
                         policy->nofile,          policy->fsize_bytes,
                         policy->workspace_bytes, policy->tmp_bytes };
}

int asb_slot_open(const asb_spec *spec, bool limits_later, int cancel_fd, asb_slot **ret,
                  asb_error *err)
{
    ASB_AUTO_FREE asb_slot *slot = calloc(1, sizeof *slot);
    if (!slot)
        return asb_no_memory(err);
    const asb_open_options options = {
        .one_shot = true,
        .lifetime_ms = 366 * (uint64_t)DAY_MS, /* it ends with its stream */
        .cancel_fd = cancel_fd,
        .plan_flags = ASB_PLAN_SLOT | (limits_later ? ASB_PLAN_LIMITS_LATER : 0),
    };
    int r = asb_sandbox_open_spec(spec, &options, &slot->sandbox, err);
    if (r < 0)
        return r;
    slot->limits = limits_of(spec->policy);
    if (!slot->sandbox->session.threaded)
        slot->sandbox->session.corked = true;
    *ret = ASB_TAKE(slot, NULL);
    return 0;
}

void asb_slot_close(asb_slot *slot)
{
    if (!slot)
        return;
    asb_channel_close(slot->resetting);
    slot->sandbox->policy = asb_sandbox_spec(slot->sandbox)->policy;
    /* A keeper that has been stopped could not clean up. */
    asb_child_signal(&slot->sandbox->link.child, SIGCONT);
    asb_sandbox_close(slot->sandbox);
    free(slot);
}

asb_sandbox *asb_slot_sandbox(const asb_slot *slot)
{
    return slot->sandbox;
}

static void set_cancel_fd(asb_slot *slot, int cancel_fd)
{
    asb_session *session = &slot->sandbox->session;
    pthread_mutex_lock(&session->lock);
    session->cancel_fd = cancel_fd;
    asb_session_wake(session);
    pthread_mutex_unlock(&session->lock);
}

static int give_up(asb_slot *slot)
{
    const asb_autopsy report = asb_sandbox_autopsy(slot->sandbox);
    return report.error.kind == ASB_ERROR_CANCELLED ? -ECANCELED : ASB_SLOT_NO_TEMPLATE;
}

/* Returns the guest's answer. What comes before it goes to `data` and `errors`, if they are given.
 */
static int await_answer(asb_slot *slot, asb_channel *channel, uint64_t deadline_ns, asb_buf *data,
                        asb_buf *errors)
{
    for (int frames = 0; frames < 3; frames++) {
        asb_frame frame;
        if (asb_channel_next(channel, deadline_ns, &frame) < 0)
            break;
        if (frame.type == ASB_F_END) {
            const uint32_t code = asb_get_u32(&frame.body);
            return frame.body.failed || code > ASB_ERRNO_MAX ? -EBADMSG : -(int)code;
        }
        asb_buf *kept = frame.type == ASB_F_DATA ? data : errors;
        if (kept)
            asb_buf_add(kept, frame.body.at, frame.body.left);
    }
    return give_up(slot);
}

static int ask(asb_slot *slot, asb_frame_type type, const asb_buf *body)
{
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    if (asb_channel_open(&slot->sandbox->session, type, body, NULL, NULL, &channel) < 0)
        return give_up(slot);
    return await_answer(slot, channel, asb_deadline_ns(PATIENCE_MS), NULL, NULL);
}

int asb_slot_start(asb_slot *slot, const asb_template *template, uint64_t deadline_ns,
                   int cancel_fd, asb_buf *report, asb_buf *printed)
{
    ASB_AUTO_BUF asb_buf body = { 0 };
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    asb_template_write(&body, template);
    int r = asb_channel_open(&slot->sandbox->session, ASB_F_TEMPLATE, &body, NULL, NULL, &channel);
    if (r < 0)
        return r;
    set_cancel_fd(slot, cancel_fd);
    r = await_answer(slot, channel, deadline_ns, report, printed);
    set_cancel_fd(slot, -1);
    slot->reset_ns = asb_now_ns();
    return r;
}

static void take_policy(asb_slot *slot, const asb_policy *policy)
{
    asb_policy *bound = &slot->bound;
    *bound = *asb_sandbox_spec(slot->sandbox)->policy;
    for (size_t i = 0; i < ASB_COUNT(lowered); i++)
        memcpy((char *)bound + lowered[i], (const char *)policy + lowered[i], sizeof(uint64_t));
    for (size_t i = 0; i < ASB_COUNT(per_command); i++)
        memcpy((char *)bound + per_command[i], (const char *)policy + per_command[i],
               sizeof(uint64_t));
    bound->profile = policy->profile;
    bound->notice = policy->notice;
    bound->notice_userdata = policy->notice_userdata;
    slot->sandbox->policy = bound;

    const char **by = slot->sandbox->link.enforced.by;
    by[ASB_P_CPU_TIME] = asb_policy_wants(bound, ASB_P_CPU_TIME) ? "supervisor" : NULL;
    by[ASB_P_OUTPUT] = asb_policy_wants(bound, ASB_P_OUTPUT) ? "supervisor" : NULL;
    by[ASB_P_WALL] = asb_policy_wants(bound, ASB_P_WALL) ? "supervisor" : NULL;
}

/* The sandbox's variables, with those that follow from a limit as a fresh sandbox would have them.
 */
static void adjust_variables(const asb_slot *slot, asb_strv *env)
{
    asb_link opened = { 0 }, wanted = { 0 };
    asb_link_init(asb_sandbox_spec(slot->sandbox)->policy, &opened);
    asb_link_init(&slot->bound, &wanted);
    const asb_strv *own = &slot->sandbox->link.setup.env;
    for (size_t i = 0; i < own->count; i++)
        if (!asb_strv_contains(&opened.setup.env, own->items[i]) ||
            asb_strv_contains(&wanted.setup.env, own->items[i]))
            asb_strv_add(env, own->items[i]);
    for (size_t i = 0; i < wanted.setup.env.count; i++)
        if (!asb_strv_contains(&opened.setup.env, wanted.setup.env.items[i]))
            asb_strv_put_env(env, wanted.setup.env.items[i]);
    env->failed |= opened.setup.env.failed || wanted.setup.env.failed;
    asb_link_free(&opened);
    asb_link_free(&wanted);
}

static int send_limits(asb_slot *slot)
{
    const asb_limits limits = limits_of(&slot->bound);
    if (memcmp(&limits, &slot->limits, sizeof limits) == 0)
        return 0;
    slot->limits = limits;
    slot->sandbox->link.setup.workspace_bytes = limits.workspace_bytes;
    ASB_AUTO_STRV asb_strv env = { 0 };
    ASB_AUTO_BUF asb_buf body = { 0 };
    adjust_variables(slot, &env);
    asb_limits_write(&body, &limits, &env);
    if (env.failed || body.failed)
        return -ENOMEM;
    return ask(slot, ASB_F_LIMITS, &body);
}

static int claim(asb_slot *slot, uint32_t first_cpu)
{
    if (first_cpu == slot->first_cpu && asb_now_ns() < slot->reset_ns + TRUSTED_NS)
        return 0;
    slot->first_cpu = first_cpu;
    ASB_AUTO_BUF asb_buf body = { 0 };
    asb_put_u32(&body, first_cpu);
    return ask(slot, ASB_F_CLAIM, &body);
}

int asb_slot_bind(asb_slot *slot, const asb_policy *policy, uint32_t first_cpu)
{
    ASB_AUTO_CHANNEL asb_channel *resetting = ASB_TAKE(slot->resetting, NULL);
    take_policy(slot, policy);
    int r = 0;
    if (resetting)
        r = await_answer(slot, resetting, asb_deadline_ns(PATIENCE_MS), NULL, NULL);
    if (r == 0)
        r = claim(slot, first_cpu);
    if (r == 0)
        r = send_limits(slot);
    return r == 0 || r == ASB_SLOT_NO_TEMPLATE ? r : ASB_SLOT_UNCLEAN;
}

int asb_slot_reset(asb_slot *slot)
{
    slot->sandbox->policy = asb_sandbox_spec(slot->sandbox)->policy;
    slot->reset_ns = asb_now_ns();
    asb_session *session = &slot->sandbox->session;
    int r = asb_channel_open(session, ASB_F_RESET, &(asb_buf){ 0 }, NULL, NULL, &slot->resetting);
    pthread_mutex_lock(&session->lock);
    asb_session_flush(session);
    pthread_mutex_unlock(&session->lock);
    return r;
}
