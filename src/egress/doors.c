/* The table of a sandbox's doors. See doors.h. */
#include "egress/doors.h"

#include <stdio.h>

enum { DNS_PORT = 53, HTTP_PORT = 80, HTTPS_PORT = 443, NAMES_IN_A_BLOCK = 250 };

static asb_host parsed(const char *address)
{
    asb_host host = { 0 };
    asb_host_parse(address, strlen(address), &host);
    return host;
}

/* With the lock held. */
static int add_door(asb_doors *doors, const asb_host *inside, const asb_endpoint *target)
{
    for (size_t i = 1; i < doors->count; i++)
        if (doors->items[i].target.port == target->port &&
            asb_host_equal(&doors->items[i].target.host, &target->host))
            return 0;
    if (doors->count == ASB_EGRESS_DOORS_MAX)
        return -EMFILE;
    doors->items[doors->count++] = (asb_door){ { *inside, target->port }, *target };
    return 0;
}

/* With the lock held: a door for each port that some rule allows on this host. */
static int add_doors(asb_doors *doors, const asb_host *inside, const asb_host *host)
{
    int r = -EACCES;

    for (size_t i = 0; i < doors->rules->count && r != -EMFILE; i++) {
        const uint16_t ports[] = { doors->rules->items[i].endpoint.port, HTTP_PORT, HTTPS_PORT };
        for (size_t p = 0; p < ASB_COUNT(ports) && r != -EMFILE; p++) {
            const asb_endpoint target = { *host, ports[p] };
            if (target.port != 0 && asb_rules_allow(doors->rules, &target))
                r = add_door(doors, inside, &target);
        }
    }
    return r;
}

/* Without the lock: `listen` takes the session's, under which asb_doors_get() is called. */
static void announce(const asb_doors *doors, size_t first, size_t end, const asb_host *only)
{
    for (size_t i = first; i < end; i++) {
        const asb_endpoint *inside = &doors->items[i].inside;
        const asb_egress_door door = { .index = (uint32_t)i,
                                       .for_queries = i == ASB_RESOLVER_DOOR,
                                       .address = inside->host.address,
                                       .address_size = inside->host.kind == ASB_HOST_IPV4 ? 4 : 16,
                                       .port = inside->port };
        if (!only || asb_host_equal(&inside->host, only))
            doors->listen(doors->context, &door);
    }
}

int asb_doors_open(asb_doors *doors)
{
    asb_door *items = calloc(ASB_EGRESS_DOORS_MAX, sizeof *items);
    if (!items)
        return -ENOMEM;

    pthread_mutex_lock(&doors->lock);
    doors->items = items;
    /* Where every C library asks when resolv.conf names no server. */
    doors->items[doors->count++].inside = (asb_endpoint){ parsed("127.0.0.1"), DNS_PORT };
    for (size_t i = 0; i < doors->rules->count; i++) {
        const asb_host *host = &doors->rules->items[i].endpoint.host;
        if (host->kind != ASB_HOST_NAME)
            add_doors(doors, host, host);
    }
    const size_t count = doors->count;
    pthread_mutex_unlock(&doors->lock);
    announce(doors, 0, count, NULL);
    return 0;
}

/* With the lock held. */
static int place_name(asb_doors *doors, const asb_host *name, asb_host *ret_address)
{
    char address[32];

    for (size_t i = 1; i < doors->count; i++) {
        *ret_address = doors->items[i].inside.host;
        if (asb_host_equal(&doors->items[i].target.host, name))
            return 0;
    }
    snprintf(address, sizeof address, "127.64.%u.%u", doors->names / NAMES_IN_A_BLOCK,
             doors->names % NAMES_IN_A_BLOCK + 1);
    *ret_address = parsed(address);
    int r = add_doors(doors, ret_address, name);
    if (r == 0)
        doors->names++;
    return r;
}

int asb_doors_for_name(asb_doors *doors, const asb_host *name, asb_host *ret_address)
{
    pthread_mutex_lock(&doors->lock);
    int r = place_name(doors, name, ret_address);
    const size_t count = doors->count;
    pthread_mutex_unlock(&doors->lock);
    /* At every look-up, since another thread's answer could overtake the first announcement. */
    if (r == 0)
        announce(doors, 1, count, ret_address);
    return r;
}

const asb_door *asb_doors_get(asb_doors *doors, uint32_t index)
{
    pthread_mutex_lock(&doors->lock);
    const asb_door *door = index < doors->count ? &doors->items[index] : NULL;
    pthread_mutex_unlock(&doors->lock);
    return door;
}
