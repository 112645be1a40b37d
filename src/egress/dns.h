/* The little of DNS (RFC 1035) that it takes to answer one question. No I/O, no allocation. */
#pragma once

#include "egress/host.h"

enum {
    ASB_DNS_MESSAGE_MAX = 512,
    ASB_DNS_TYPE_A = 1,
};

typedef enum {
    ASB_DNS_FOUND = 0,
    ASB_DNS_SERVER_FAILURE = 2,
    ASB_DNS_NO_SUCH_NAME = 3,
} asb_dns_outcome;

typedef struct {
    bool has_name; /* false when it asks for what no host could be called */
    asb_host name;
    uint16_t type;
    size_t size; /* of the header and the question together */
} asb_dns_question;

/* -EBADMSG for anything but a standard query with one question. */
int asb_dns_read_query(const uint8_t *query, size_t size, asb_dns_question *ret);

/* Writes the reply, with an A record if `address` is not NULL, and returns its size. */
size_t asb_dns_write_reply(const uint8_t *query, const asb_dns_question *question,
                           asb_dns_outcome outcome, const asb_host *address,
                           uint8_t out[static ASB_DNS_MESSAGE_MAX]);
