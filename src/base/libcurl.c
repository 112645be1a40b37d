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
