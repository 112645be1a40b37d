/* Copying what a sandbox has written to one of its folders, in the form of a lower layer. */
#pragma once

#include "provision/snapshots/reading.h"
#include "provision/store/store.h"

/* Fills `fs` in `staging`. Returns 1, or 0 when nothing was written there. */
int asb_capture(asb_reading *reading, const char *target, const asb_staging *staging,
                uint64_t *ret_bytes, asb_error *err);
