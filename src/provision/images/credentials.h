/* The caller's login to a registry, from Docker's configuration or a credential helper. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Both are empty when there is no login. */
typedef struct {
    asb_buf basic;         /* USER:PASSWORD in base64 */
    asb_buf refresh_token; /* what Docker calls an identity token */
} asb_credentials;

int asb_credentials_find(const char *host, asb_credentials *ret, asb_error *err);
void asb_credentials_free(asb_credentials *credentials);
