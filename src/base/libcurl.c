/* Finds libcurl's functions at run time. */
#include "base/libcurl.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/error.h"

#define INSTALL_HINT "install libcurl 7.68 or later (Debian: libcurl4)"

int asb_libcurl_load(asb_libcurl *ret, asb_error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return asb_fail(err, -ELIBACC, INSTALL_HINT, "cannot load libcurl: %s", dlerror());

    asb_libcurl curl;
    const char *missing = NULL;
#define FIND(name)                                                                                 \
    curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name);                              \
    missing = curl.name ? missing : "curl_" #name;
    ASB_LIBCURL_FUNCTIONS(FIND)
#undef FIND
    dlclose(library);

    if (missing)
        return asb_fail(err, -ELIBBAD, INSTALL_HINT, "libcurl lacks %s", missing);
    if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return asb_fail(err, -ELIBBAD, NULL, "cannot initialise libcurl");
    *ret = curl;
    return 0;
}
