/*
 * What differs between MCP's revisions. Up to 2025-11-25 a client opens with `initialize`. From
 * 2026-07-28 there is no handshake: each request names its revision in `_meta`, and each result
 * says what kind it is. The server remembers the revision only for what is not one readable
 * request.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum {
    ASB_RPC_PARSE = -32700,
    ASB_RPC_INVALID_REQUEST = -32600,
    ASB_RPC_NO_METHOD = -32601,
    ASB_RPC_INVALID_PARAMS = -32602,
    ASB_RPC_INTERNAL = -32603,
    ASB_RPC_UNSUPPORTED_REVISION = -32022,
};

/* A JSON-RPC error object. `message` may hold any bytes. */
json_t *asb_mcp_error(int code, const char *message);

/* NULL, or the error for a request in a revision that this server does not speak. */
json_t *asb_mcp_check_revision(const json_t *request);

/* The revision that `request` agrees on or names, else `current`. It starts as NULL. */
const char *asb_mcp_revision_after(const json_t *request, const char *current);

/* Only 2025-03-26 has JSON-RPC's batches. */
bool asb_mcp_takes_batches(const char *revision);

/* Whether an error that answers no known request has a null id. From 2026-07-28 it has none. */
bool asb_mcp_sends_null_id(const char *revision);

/* The result of `initialize` or `server/discover`. Takes `instructions`. */
json_t *asb_mcp_introduce(const json_t *request, json_t *instructions);

/* Adds what the request's revision wants in every result, and returns the result. */
json_t *asb_mcp_dress_result(const json_t *request, json_t *result);
