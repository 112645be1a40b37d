/* A spec's list of lower layers. */
#include "core/plan/layers.h"

#include <sys/stat.h>

#include "base/path.h"

void asb_layers_add(asb_layers *layers, const char *target, const char *folder)
{
    asb_layer *items = reallocarray(layers->items, layers->count + 1, sizeof *items);
    if (!items) {
        layers->failed = true;
        return;
    }
    layers->items = items;
    const asb_layer layer = { strdup(target), strdup(folder) };
    if (!layer.target || !layer.folder) {
        free(layer.target);
        free(layer.folder);
        layers->failed = true;
        return;
    }
    items[layers->count++] = layer;
}

void asb_layers_hold(asb_layers *layers, int fd)
{
    int *fds = reallocarray(layers->hold_fds, layers->hold_count + 1, sizeof *fds);
    if (!fds) {
        close(fd);
        layers->failed = true;
        return;
    }
    layers->hold_fds = fds;
    fds[layers->hold_count++] = fd;
}

void asb_layers_free(asb_layers *layers)
{
    for (size_t i = 0; i < layers->hold_count; i++)
        close(layers->hold_fds[i]);
    free(layers->hold_fds);
    if (layers->on_release)
        layers->on_release(layers->userdata);
    for (size_t i = 0; i < layers->count; i++) {
        free(layers->items[i].target);
        free(layers->items[i].folder);
    }
    free(layers->items);
    free(layers->host_etc);
    *layers = (asb_layers){ 0 };
}

/* A layer's links are followed on the host here, so the answer may decide nothing of weight. */
bool asb_layers_may_have(const asb_layers *layers, const char *path)
{
    for (size_t i = 0; i < layers->count; i++) {
        const asb_layer *layer = &layers->items[i];
        char joined[PATH_MAX];
        struct stat info;
        if (!asb_streq(layer->target, "/") ||
            asb_path_format(joined, "%s%s", layer->folder, path) < 0)
            continue;
        if (lstat(joined, &info) == 0)
            return true;
    }
    return false;
}
