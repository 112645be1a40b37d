/* Address ranges that are not the public Internet. */
#pragma once

#include "egress/host.h"

/* What kind of special address this is, such as "private", or NULL for a public one or a name. */
const char *asb_special_range(const asb_host *address);

/* Whether address and network are of one family and share their first bits. */
bool asb_range_contains(const asb_host *network, unsigned bits, const asb_host *address);
