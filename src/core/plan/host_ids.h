/* Choosing who a root caller's sandbox is on the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Picks host ids that nobody else uses, when the caller may become any user. False when it may
 * not, and the ids are then the caller's own.
 */
bool asb_pick_host_ids(uint32_t *ret_uid, uint32_t *ret_gid);
