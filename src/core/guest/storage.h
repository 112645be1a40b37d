/* The bound on a storage that lies on the host's disk, which has no size to set. */
#pragma once

#include "core/guest/guest.h"

/* Measures if it is time, and kills what has overfilled it. Returns when to call again. */
uint64_t guest_storage_watch(guest *g);

/* Walks it now. Gives UINT64_MAX where it cannot be measured, or has taken the disk's reserve. */
uint64_t guest_storage_measure(guest *g);

/* As a command ends: whether it has taken the storage past its bound since the last look. */
bool guest_storage_overfilled(guest *g);
