/* libcurl, loaded on demand so that commands which speak no HTTP start without it. */
#pragma once

/* The type-checking macros would capture the member names below. */
#define CURL_DISABLE_TYPECHECK 1
#include <curl/curl.h>
#include <stdint.h>

struct asb_error;

#define ASB_LIBCURL_FUNCTIONS(X)                                                                   \
    X(global_init)                                                                                 \
    X(easy_init)                                                                                   \
    X(easy_cleanup)                                                                                \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_perform)                                                                                \
    X(easy_pause)                                                                                  \
    X(easy_strerror)                                                                               \
    X(multi_init)                                                                                  \
    X(multi_cleanup)                                                                               \
    X(multi_add_handle)                                                                            \
    X(multi_remove_handle)                                                                         \
    X(multi_perform)                                                                               \
    X(multi_poll)                                                                                  \
    X(multi_wakeup)                                                                                \
    X(multi_info_read)                                                                             \
    X(slist_append)                                                                                \
    X(slist_free_all)

/* `curl->easy_init()` is `curl_easy_init()`, and so on. */
typedef struct {
#define ASB_LIBCURL_MEMBER(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-*)
    ASB_LIBCURL_FUNCTIONS(ASB_LIBCURL_MEMBER)
#undef ASB_LIBCURL_MEMBER
} asb_libcurl;

/* Fills `ret`. The library stays loaded: its TLS libraries leave handlers that run at exit. */
int asb_libcurl_load(asb_libcurl *ret, struct asb_error *err);

/* A handle for requests of our own, which trusts the caller's $SSL_CERT_FILE. NULL without memory.
 */
CURL *asb_libcurl_new_client(const asb_libcurl *curl, long connect_timeout_s);

/* The wait that the last answer's Retry-After asks for, up to a minute; or 0. */
uint64_t asb_libcurl_retry_after_ms(const asb_libcurl *curl, CURL *easy);
