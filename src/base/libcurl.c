/* Finds libcurl's functions at run time. */
#include "base/libcurl.h"

#include "base/library.h"

#define INSTALL_HINT "install libcurl 7.68 or later (Debian: libcurl4)"

int asb_libcurl_load(asb_libcurl *ret, asb_error *err)
{
    asb_libcurl curl;
#define SYMBOL(name) { "curl_" #name, &curl.name },
    const asb_symbol symbols[] = { ASB_LIBCURL_FUNCTIONS(SYMBOL) };
#undef SYMBOL
    int r = asb_library_load("libcurl.so.4", symbols, ASB_COUNT(symbols), INSTALL_HINT, err);
    if (r < 0)
        return r;
    if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return asb_fail(err, -ELIBBAD, NULL, "cannot initialise libcurl");
    *ret = curl;
    return 0;
}

CURL *asb_libcurl_new_client(const asb_libcurl *curl, long connect_timeout_s)
{
    const char *authorities = secure_getenv("SSL_CERT_FILE");

    CURL *easy = curl->easy_init();
    if (!easy)
        return NULL;
    curl->easy_setopt(easy, CURLOPT_USERAGENT, "agent-sandbox/" ASB_VERSION);
    curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, connect_timeout_s);
    if (authorities && *authorities)
        curl->easy_setopt(easy, CURLOPT_CAINFO, authorities);
    return easy;
}

uint64_t asb_libcurl_retry_after_ms(const asb_libcurl *curl, CURL *easy)
{
    enum { MOST_S = 60 };
    curl_off_t seconds = 0;

    curl->easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    return seconds > 0 ? (uint64_t)ASB_MIN(seconds, MOST_S) * 1000 : 0;
}
