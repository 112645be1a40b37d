/* What a request must show before it reaches a handler. */
#pragma once

#include "front/serve/http/request.h"
#include "front/serve/serve.h"

/* Compares in a time that depends on neither text. `shown` may be NULL. */
bool asb_secret_matches(const char *shown, const char *secret);

/*
 * Whether the Host header names this server. A page on another site can point its own name at
 * 127.0.0.1, and the browser then counts the server as part of that site.
 */
bool asb_access_host_allowed(const asb_serve_config *config, const char *host);

/* Whether the Origin header, which may be NULL, is that of the server's own page. */
bool asb_access_origin_allowed(const char *origin, const char *host);

bool asb_access_has_token(const asb_request *request, const char *token);
