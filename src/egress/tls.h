/* Reads the server name out of a TLS ClientHello. No I/O, no allocation. */
#pragma once

#include "egress/host.h"

enum { ASB_TLS_HELLO_MAX = 16384 };

typedef enum {
    ASB_TLS_INCOMPLETE, /* ask again with more bytes */
    ASB_TLS_OTHER,      /* some other protocol */
    ASB_TLS_MALFORMED,  /* TLS, but not one well-formed ClientHello with at most one name */
    ASB_TLS_UNNAMED,
    ASB_TLS_NAMED, /* ret_name is set */
} asb_tls_hello;

/* Classify the first bytes that a client sent. The hello may be split over many records. */
asb_tls_hello asb_tls_read_hello(const uint8_t *data, size_t len, asb_host *ret_name);
