/*
 * Doors, for programs that ignore the proxy variables. A door is an address and port inside on
 * which the guest listens, and it stands for one target. What comes in by it is treated as a
 * CONNECT to that target. An allowed address is its own door. An allowed name gets its doors, on a
 * loopback address of its own, when a program first looks it up.
 */
#pragma once

#include <pthread.h>

#include "egress/egress.h"
#include "egress/rules.h"

enum { ASB_RESOLVER_DOOR = 0 };

typedef struct {
    asb_endpoint inside, target;
} asb_door;

typedef struct {
    const asb_rules *rules;
    asb_egress_listen_fn *listen;
    void *context;

    pthread_mutex_t lock; /* guards what follows. A door never changes once it is counted. */
    asb_door *items;
    size_t count;
    uint32_t names;
} asb_doors;

/* Opens the resolver's door, and one for each address that a rule names. */
int asb_doors_open(asb_doors *doors);

/* Opens the doors of a name. -EACCES if no rule allows it, -EMFILE if there are too many. */
int asb_doors_for_name(asb_doors *doors, const asb_host *name, asb_host *ret_address);

/* NULL for a number that is no door's. */
const asb_door *asb_doors_get(asb_doors *doors, uint32_t index);
