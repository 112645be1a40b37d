/* Loading a shared library when it is needed. */
#include "base/library.h"

#include <dlfcn.h>

int asb_library_load(const char *file, const asb_symbol *symbols, size_t count, const char *hint,
                     asb_error *err)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return asb_fail(err, -ELIBACC, hint, "cannot load %s: %s", file, dlerror());

    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address)
            memcpy(symbols[i].slot, &address, sizeof address);
        else
            r = asb_fail(err, -ELIBBAD, hint, "%s lacks %s", file, symbols[i].name);
    }
    dlclose(library);
    return r;
}
