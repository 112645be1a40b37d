/* Reads a query that a sandbox wrote, and writes its reply. */
#include "egress/dns.h"

#include "base/util.h"

enum {
    HEADER_SIZE = 12,
    LABEL_MAX = 63,
    TYPE_AND_CLASS_SIZE = 4,
    /* In the header's third byte, and then in its fourth */
    IS_REPLY = 0x80,
    OPCODE = 0x78,
    WANTS_RECURSION = 0x01,
    HAS_RECURSION = 0x80,
};

int asb_dns_read_query(const uint8_t *query, size_t size, asb_dns_question *ret)
{
    char text[ASB_HOST_MAX + 2];
    size_t length = 0, at = HEADER_SIZE;
    bool dotted = false;

    if (size <= HEADER_SIZE || query[2] & (IS_REPLY | OPCODE) || query[4] != 0 || query[5] != 1)
        return -EBADMSG;
    while (query[at] != 0) {
        const size_t label = query[at++];
        /* A larger number is a pointer, and a first name has nothing to point back to. */
        if (label > LABEL_MAX || label >= size - at || length + label >= sizeof text - 1)
            return -EBADMSG;
        dotted |= memchr(query + at, '.', label) != NULL;
        memcpy(text + length, query + at, label);
        length += label;
        text[length++] = '.';
        at += label;
    }
    at++;
    if (size - at < TYPE_AND_CLASS_SIZE)
        return -EBADMSG;
    ret->type = (uint16_t)(query[at] << 8 | query[at + 1]);
    ret->size = at + TYPE_AND_CLASS_SIZE;
    ret->has_name = !dotted && length > 0 && asb_host_parse(text, length, &ret->name) == 0 &&
                    ret->name.kind == ASB_HOST_NAME;
    return 0;
}

size_t asb_dns_write_reply(const uint8_t *query, const asb_dns_question *question,
                           asb_dns_outcome outcome, const asb_host *address,
                           uint8_t out[static ASB_DNS_MESSAGE_MAX])
{
    /* The question's name; type A; class IN; good for 60 seconds; 4 bytes of data. */
    static const uint8_t record[] = {
        0xc0, HEADER_SIZE, 0, ASB_DNS_TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4
    };

    memcpy(out, query, question->size);
    out[2] = IS_REPLY | (query[2] & WANTS_RECURSION);
    out[3] = HAS_RECURSION | outcome;
    memset(out + 6, 0, HEADER_SIZE - 6);
    if (!address)
        return question->size;
    out[7] = 1; /* the count of answers */
    memcpy(out + question->size, record, sizeof record);
    memcpy(out + question->size + sizeof record, address->address, 4);
    return question->size + sizeof record + 4;
}
