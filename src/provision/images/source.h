/* Where an image's documents and layers come from: a registry, an OCI layout or an archive. */
#pragma once

#include "provision/images/image.h"
#include "provision/images/registry.h"

typedef struct {
    char digest[ASB_DIGEST_SIZE];
    uint64_t size;    /* as its manifest declares; 0 in an archive, which declares none */
    const char *file; /* in an archive, its path there; else NULL */
} asb_blob;

typedef struct {
    const asb_reference *reference;
    const asb_pull_options *options;
    asb_registry *registry; /* or NULL, and then `dir_fd` has the files */
    int dir_fd;
    asb_staging unpacked; /* an archive's files */
} asb_source;

#define ASB_SOURCE_CLOSED ((asb_source){ .dir_fd = -1, .unpacked = ASB_STAGING_CLOSED })

/* Close it after a failure too. */
int asb_source_open(asb_source *source, const asb_store *store, asb_error *err);
void asb_source_close(asb_source *source);

/* The document that the rest hangs from: what the tag names, index.json or manifest.json. */
int asb_source_read_top(asb_source *source, json_t **ret, char ret_digest[ASB_DIGEST_SIZE],
                        asb_error *err);

/* A JSON document that has matched its digest, or given it. `kind` is "manifests" or "blobs". */
int asb_source_read(asb_source *source, const char *kind, asb_blob *blob, json_t **ret,
                    asb_error *err);

/* A descriptor at the start of a layer that has matched its digest. A download goes in `staging`.
 */
int asb_source_open_layer(asb_source *source, const asb_blob *blob, const asb_staging *staging,
                          asb_pull_progress *progress, asb_error *err);
