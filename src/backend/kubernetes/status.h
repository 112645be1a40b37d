/* Reads a Pod's status. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef enum {
    ASB_POD_UNPLACED, /* no node has taken it yet */
    ASB_POD_STARTING, /* its node is pulling the image or mounting volumes */
    ASB_POD_RUNNING,
    ASB_POD_OUT_OF_MEMORY,
    ASB_POD_ENDED, /* or it will never start */
} asb_pod_state;

/* `pod` is NULL when it was deleted. `why` says what to report if the Pod stays as it is. */
asb_pod_state asb_pod_read_status(const json_t *pod, asb_error *why);
