/* What --image and `image pull` name. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define ASB_DIGEST_PREFIX "sha256:"
enum { ASB_DIGEST_SIZE = sizeof ASB_DIGEST_PREFIX + 64 };

typedef enum { ASB_FROM_REGISTRY, ASB_FROM_LAYOUT, ASB_FROM_ARCHIVE } asb_origin;

typedef struct {
    asb_origin origin;
    char name[PATH_MAX + 256];    /* in full, as the store knows it */
    char host[256];               /* of a registry, with its port */
    char path[PATH_MAX];          /* the repository, or the absolute path of the folder or file */
    char tag[256];                /* may be empty */
    char digest[ASB_DIGEST_SIZE]; /* may be empty */
} asb_reference;

/* NAME[:TAG], NAME[:TAG]@DIGEST, oci:DIR[:TAG] or docker-archive:FILE[:NAME:TAG] */
int asb_reference_parse(const char *text, asb_reference *ret, asb_error *err);

bool asb_digest_valid(const char *text);

#define ASB_DEFAULT_REGISTRY "docker.io"
