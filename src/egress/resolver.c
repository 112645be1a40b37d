/* Answers a look-up with the address of that name's doors. See resolver.h. */
#include "egress/resolver.h"

#include <stdio.h>

#include "egress/dns.h"

static void report_refusal(asb_connection *c, const asb_host *name, int code)
{
    char reason[2 * ASB_HOST_MAX + 100];

    if (code == -EACCES)
        snprintf(reason, sizeof reason, "no rule allows %s; it needs --allow-host %s", name->text,
                 name->text);
    else
        snprintf(reason, sizeof reason, "too many names were looked up; reach %s by $https_proxy",
                 name->text);
    c->report(c, &(asb_egress_decision){ .target = name->text, .reason = reason });
}

void asb_resolver_serve(asb_connection *c, asb_doors *doors)
{
    uint8_t reply[ASB_DNS_MESSAGE_MAX];
    asb_dns_outcome outcome = ASB_DNS_FOUND;
    asb_dns_question question;
    asb_host address;

    if (asb_connection_receive(c, &c->client, ASB_CLIENT_TIMEOUT_MS) < 0)
        return;
    const uint8_t *query = (const uint8_t *)c->client.unread.at;
    if (asb_dns_read_query(query, c->client.unread.len, &question) < 0)
        return;
    const bool wants_address = question.type == ASB_DNS_TYPE_A;

    int r = -EACCES;
    if (question.has_name)
        r = asb_doors_for_name(doors, &question.name, &address);
    if (r < 0)
        outcome = r == -EACCES ? ASB_DNS_NO_SUCH_NAME : ASB_DNS_SERVER_FAILURE;
    /* A look-up is two queries, and a bare word is the program's own name more often than a host.
     */
    if (r < 0 && question.has_name && wants_address && strchr(question.name.text, '.'))
        report_refusal(c, &question.name, r);
    size_t size = asb_dns_write_reply(query, &question, outcome,
                                      r == 0 && wants_address ? &address : NULL, reply);
    asb_connection_send(c, &c->client, (asb_span){ (const char *)reply, size });
}
