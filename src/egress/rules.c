/* The allow-list and the decisions made from it. */
#include "egress/rules.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "egress/ranges.h"

static const struct {
    const char *service, *host;
} services[] = {
    { "@pypi", "pypi.org" },
    { "@pypi", "files.pythonhosted.org" },
    { "@pypi", "pypi.python.org" },
    { "@npm", "registry.npmjs.org" },
    { "@npm", "registry.yarnpkg.com" },
    { "@github", "github.com" },
    { "@github", "*.github.com" },
    { "@github", "*.githubusercontent.com" },
};

/* Returns NULL, or how to put the text right. */
static const char *parse_rule(const char *text, asb_rule *ret)
{
    ret->subdomains = strncmp(text, "*.", 2) == 0;
    if (ret->subdomains)
        text += 2;

    if (strchr(text, '/'))
        return "name one host, without a scheme, path or prefix length: example.com:8443";
    if (strchr(text, '*'))
        return "a wildcard is written *.example.com; to allow everything, use --network full";
    if (strpbrk(text, ", "))
        return "give --allow-host once for each host";
    if (asb_endpoint_parse(text, strlen(text), &ret->endpoint) < 0)
        return "write HOST or HOST:PORT in ASCII, with an IPv6 address in brackets";

    const asb_host *host = &ret->endpoint.host;
    if (ret->subdomains && host->kind != ASB_HOST_NAME)
        return "a wildcard needs a domain name, not an address";
    /* Whoever writes 010.0.0.1 hardly means 8.0.0.1. */
    if (host->kind == ASB_HOST_IPV4 && !strstr(text, host->text))
        return "write an IPv4 address as four decimal numbers without leading zeros";
    return NULL;
}

static int add_rule(asb_rules *rules, const char *text, asb_error *err)
{
    asb_rule rule;
    const char *remedy = parse_rule(text, &rule);
    if (remedy)
        return asb_usage(err, remedy, "bad --allow-host '%s'", text);

    asb_rule *items = reallocarray(rules->items, rules->count + 1, sizeof *items);
    if (!items)
        return asb_no_memory(err);
    items[rules->count++] = rule;
    rules->items = items;
    return 0;
}

int asb_rules_add(asb_rules *rules, const char *text, asb_error *err)
{
    if (text[0] != '@')
        return add_rule(rules, text, err);

    size_t before = rules->count;
    for (size_t i = 0; i < ASB_COUNT(services); i++) {
        int r = strcmp(services[i].service, text) == 0 ? add_rule(rules, services[i].host, err) : 0;
        if (r < 0)
            return r;
    }
    if (rules->count == before)
        return asb_usage(err, "the services are @pypi, @npm and @github",
                         "unknown service in --allow-host '%s'", text);
    return 0;
}

void asb_rules_clear(asb_rules *rules)
{
    free(rules->items);
    *rules = (asb_rules){ 0 };
}

static bool matches(const asb_rule *rule, const asb_endpoint *target)
{
    bool port_matches = rule->endpoint.port != 0 ? target->port == rule->endpoint.port
                                                 : target->port == 80 || target->port == 443;
    if (!port_matches)
        return false;
    return rule->subdomains ? asb_host_is_below(&target->host, &rule->endpoint.host)
                            : asb_host_equal(&target->host, &rule->endpoint.host);
}

bool asb_rules_allow(const asb_rules *rules, const asb_endpoint *target)
{
    for (size_t i = 0; i < rules->count; i++)
        if (matches(&rules->items[i], target))
            return true;
    return false;
}

const char *asb_rules_filter(const asb_rules *rules, asb_addresses *addresses)
{
    size_t found = ASB_TAKE(addresses->count, 0);

    for (size_t i = 0; i < found; i++) {
        const asb_endpoint *address = &addresses->items[i];
        if (!asb_special_range(&address->host) || asb_rules_allow(rules, address))
            addresses->items[addresses->count++] = *address;
    }
    return found > 0 && addresses->count == 0 ? asb_special_range(&addresses->items[0].host) : NULL;
}

bool asb_rules_mention(const asb_rules *rules, const char *canonical_host)
{
    for (size_t i = 0; i < rules->count; i++)
        if (strcmp(rules->items[i].endpoint.host.text, canonical_host) == 0)
            return true;
    return false;
}
