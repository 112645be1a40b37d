/* The host's end of a slot: a sandbox that serves one job after another. See core/slot/slot.h. */
#pragma once

#include "core/wire/slot.h"
#include "sandbox/sandbox.h"

/* For one thread at a time. After any failure it can only be closed. */
typedef struct asb_slot asb_slot;

/* The spec's limits are the most that a job can have. -ENOTSUP: this spec cannot be reset. */
int asb_slot_open(const asb_spec *spec, bool limits_later, int cancel_fd, asb_slot **ret,
                  asb_error *err);
void asb_slot_close(asb_slot *slot);

ASB_DEFINE_AUTO(asb_slot, asb_slot_close)
#define ASB_AUTO_SLOT ASB_AUTO(asb_slot_closep)

asb_sandbox *asb_slot_sandbox(const asb_slot *slot);

/*
 * Comes first, and once. Adds the template's report, and the end of what it printed, even on a
 * failure. ASB_SLOT_NO_TEMPLATE means that it ended.
 */
int asb_slot_start(asb_slot *slot, const asb_template *template, uint64_t deadline_ns,
                   int cancel_fd, asb_buf *report, asb_buf *printed);

/*
 * Waits until the slot has been shown clean, and gives it to a job. `policy` is the spec's but for
 * lower limits, and must last until asb_slot_reset(). A job that is cancelled leaves it usable.
 * Fails with ASB_SLOT_NO_TEMPLATE if its processes were stopped or killed, and else with
 * ASB_SLOT_UNCLEAN.
 */
int asb_slot_bind(asb_slot *slot, const asb_policy *policy, uint32_t first_cpu);

/* Starts the reset, and does not wait for it. */
int asb_slot_reset(asb_slot *slot);

/* Whether the two differ only in limits that asb_slot_bind() can change, and in their names. */
bool asb_policy_same_walls(const asb_policy *a, const asb_policy *b);

/* Whether a slot that was opened for `ceiling` can be bound to `policy`. */
bool asb_policy_fits_under(const asb_policy *policy, const asb_policy *ceiling);
