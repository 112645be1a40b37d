/* Folders of the host's that lie beneath the sandbox's own, as the lower layers of overlays. */
#pragma once

#include "base/util.h"

typedef struct {
    char *target; /* "/", the working directory, the home or the target of an :overlay mount */
    char *folder; /* absolute, the caller's own, and unchanging while a sandbox is open */
} asb_layer;

/* A zeroed one is empty. Sets `failed` when memory runs out. */
typedef struct {
    asb_layer *items; /* for each target, lowest first */
    size_t count;
    bool whole_root; /* those at "/" are an image: the host's system folders stay out */
    char *host_etc;  /* a folder whose `etc` is the public part of the host's, or NULL */
    int *hold_fds;   /* what keeps the folders from being pruned; closed with the list */
    size_t hold_count;
    void (*on_release)(void *userdata); /* or NULL: called once those are closed */
    void *userdata;
    bool failed;
} asb_layers;

void asb_layers_add(asb_layers *layers, const char *target, const char *folder);

/* Takes `fd`, even when it fails. */
void asb_layers_hold(asb_layers *layers, int fd);
void asb_layers_free(asb_layers *layers);

/* Whether one of those at "/" has something at this absolute path. It is only a guess. */
bool asb_layers_may_have(const asb_layers *layers, const char *path);
