/* Finds libmicrohttpd's functions at run time. */
#include "front/serve/http/libmhd.h"

#include <dlfcn.h>

#define INSTALL_HINT "install libmicrohttpd 0.9.71 or later (Debian: libmicrohttpd12)"

int asb_libmhd_load(asb_libmhd *ret, asb_error *err)
{
    void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return asb_fail(err, -ELIBACC, INSTALL_HINT, "cannot load libmicrohttpd.so.12");

    asb_libmhd mhd;
    const char *missing = NULL;
#define FIND(name)                                                                                 \
    mhd.name = (__typeof__(mhd.name))dlsym(library, "MHD_" #name);                                 \
    missing = mhd.name ? missing : "MHD_" #name;
    ASB_LIBMHD_FUNCTIONS(FIND)
#undef FIND
    dlclose(library);

    if (missing)
        return asb_fail(err, -ELIBBAD, INSTALL_HINT, "libmicrohttpd lacks %s", missing);
    *ret = mhd;
    return 0;
}
