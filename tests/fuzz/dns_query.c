/* Fuzzes the reader of a sandbox's DNS queries, and the reply that is made from one. */
#include <assert.h>

#include "base/util.h"
#include "egress/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const asb_host address = { .kind = ASB_HOST_IPV4, .address = { 127, 64, 0, 1 } };
    uint8_t reply[ASB_DNS_MESSAGE_MAX];
    asb_dns_question question, echoed;

    if (asb_dns_read_query(data, size, &question) < 0)
        return 0;
    assert(question.size <= size);
    /* The name goes into hints, the audit log and the host's own look-up. */
    const char *name = question.name.text;
    assert(!question.has_name || !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_")]);
    const size_t length = asb_dns_write_reply(data, &question, ASB_DNS_FOUND, &address, reply);
    assert(length <= sizeof reply);
    /* Or two resolvers could answer each other for ever. */
    assert(asb_dns_read_query(reply, length, &echoed) < 0);
    return 0;
}
