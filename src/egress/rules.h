/* The allow-list and the decisions made from it. Nothing here touches the network. */
#pragma once

#include "base/error.h"
#include "egress/host.h"

typedef struct {
    asb_endpoint endpoint; /* port 0 stands for 80 and 443 */
    bool subdomains;       /* *.example.com, which leaves out example.com itself */
} asb_rule;

/* Zeroed, it is an empty list, which allows nothing. */
typedef struct {
    asb_rule *items;
    size_t count;
} asb_rules;

/* Add one --allow-host value: HOST[:PORT], *.DOMAIN[:PORT] or @SERVICE. */
int asb_rules_add(asb_rules *rules, const char *text, asb_error *err);
void asb_rules_clear(asb_rules *rules);

/* The first decision: may the program ask for this? Only then is a name resolved. */
bool asb_rules_allow(const asb_rules *rules, const asb_endpoint *target);

enum { ASB_ADDRESSES_MAX = 16 };

typedef struct {
    asb_endpoint items[ASB_ADDRESSES_MAX];
    size_t count;
} asb_addresses;

/*
 * The second: of the addresses that an allowed target resolved to, drop the special ones that no
 * rule names. Returns NULL if any is left, else the kind of range that holds items[0].
 */
const char *asb_rules_filter(const asb_rules *rules, asb_addresses *addresses);

/* Whether any rule names this host, on whatever port. */
bool asb_rules_mention(const asb_rules *rules, const char *canonical_host);
