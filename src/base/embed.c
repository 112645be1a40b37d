/* Looking up the files that the build puts into the binary. */
#include "base/embed.h"

#include "base/util.h"

const asb_embedded *asb_embedded_next(const char *prefix, const asb_embedded *previous)
{
    for (const asb_embedded *file = previous ? previous + 1 : asb_embedded_files; file->name;
         file++)
        if (asb_skip_prefix(file->name, prefix))
            return file;
    return NULL;
}

const asb_embedded *asb_embedded_find(const char *name)
{
    const asb_embedded *file = asb_embedded_next(name, NULL);
    return file && asb_streq(file->name, name) ? file : NULL;
}
