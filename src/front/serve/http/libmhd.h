/* libmicrohttpd, loaded on demand: with its TLS library it takes longer to load than a run. */
#pragma once

#include <microhttpd.h>

#include "base/error.h"

#define ASB_LIBMHD_FUNCTIONS(X)                                                                    \
    X(start_daemon)                                                                                \
    X(stop_daemon)                                                                                 \
    X(get_connection_info)                                                                         \
    X(get_connection_values)                                                                       \
    X(lookup_connection_value_n)                                                                   \
    X(create_response_from_buffer)                                                                 \
    X(create_response_from_callback)                                                               \
    X(create_response_for_upgrade)                                                                 \
    X(upgrade_action)                                                                              \
    X(add_response_header)                                                                         \
    X(queue_response)                                                                              \
    X(destroy_response)                                                                            \
    X(http_unescape)

typedef struct {
#define ASB_LIBMHD_MEMBER(name) __typeof__(MHD_##name) *(name);
    ASB_LIBMHD_FUNCTIONS(ASB_LIBMHD_MEMBER)
#undef ASB_LIBMHD_MEMBER
} asb_libmhd;

/* The library then stays loaded. */
int asb_libmhd_load(asb_libmhd *ret, asb_error *err);
