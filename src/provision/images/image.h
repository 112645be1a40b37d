/*
 * Images in the store. An image's record has, beside what every record has:
 *
 *     "layers"   lowest first
 *     "digest"   of what its name stood for when it was pulled
 *     "env"      its ENV, as NAME=VALUE
 *     "stamp"    for one from a file or folder, which version of that it was
 */
#pragma once

#include "base/strv.h"
#include "provision/images/reference.h"
#include "provision/store/store.h"

#define ASB_IMAGE_KIND "image"

typedef struct {
    const char *name;
    size_t layer, layer_count;       /* the first is 1 */
    uint64_t done_bytes, size_bytes; /* of this layer's download */
    bool unpacking;
} asb_pull_progress;

typedef struct {
    int cancel_fd; /* or -1 */
    /* May be NULL. It is not called for a layer that the store has. */
    void (*on_progress)(void *userdata, const asb_pull_progress *progress);
    void *userdata;
} asb_pull_options;

typedef struct {
    json_t *record;
    asb_strv layers; /* their folders, lowest first */
    asb_strv env;
    int hold_fd; /* no layer is pruned while it is open */
} asb_image;

#define ASB_IMAGE_CLOSED ((asb_image){ .hold_fd = -1 })
#define ASB_AUTO_IMAGE ASB_AUTO(asb_image_close)

/* Whether it needs no registry: it is in the store, or names a file or folder. */
bool asb_image_is_at_hand(const char *name);

/* Takes it from the store. It is pulled first if it is not there, or its file has changed. */
int asb_image_open(const char *name, const asb_pull_options *options, asb_image *ret,
                   asb_error *err);
void asb_image_close(asb_image *image);

/* pull.c: gets what the name stands for now, and records it. Returns a hold on its layers. */
int asb_image_fetch(const asb_store *store, const asb_reference *reference,
                    const asb_pull_options *options, json_t **ret_record, asb_error *err);

/* pull.c: which version of a file or folder is there. Empty for a registry's, or if it is gone. */
enum { ASB_STAMP_SIZE = 96 };
void asb_image_stamp(const asb_reference *reference, char ret_stamp[ASB_STAMP_SIZE]);
