/* Finds libmicrohttpd's functions at run time. */
#include "front/serve/http/libmhd.h"

#include "base/library.h"

#define INSTALL_HINT "install libmicrohttpd 0.9.71 or later (Debian: libmicrohttpd12)"

int asb_libmhd_load(asb_libmhd *ret, asb_error *err)
{
    asb_libmhd mhd;
#define SYMBOL(name) { "MHD_" #name, &mhd.name },
    const asb_symbol symbols[] = { ASB_LIBMHD_FUNCTIONS(SYMBOL) };
#undef SYMBOL
    int r = asb_library_load("libmicrohttpd.so.12", symbols, ASB_COUNT(symbols), INSTALL_HINT, err);
    if (r < 0)
        return r;
    *ret = mhd;
    return 0;
}
