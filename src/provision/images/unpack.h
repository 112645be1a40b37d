/* Unpacking a tar archive that nobody trusts, in a sandbox. */
#pragma once

#include "base/strv.h"
#include "core/policy/policy.h"
#include "provision/store/store.h"

typedef struct {
    int archive_fd;
    const char *what;       /* for messages: "layer 2 of NAME" */
    const asb_strv *lowers; /* the folders of the layers below, lowest first */
    int cancel_fd;
} asb_unpack_request;

/* Fills the new folder `fs` in `staging`, and gives the bytes that its files take. */
int asb_unpack_layer(const asb_unpack_request *request, const asb_staging *staging,
                     uint64_t *ret_bytes, asb_error *err);
