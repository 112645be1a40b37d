/* A tool's result, built up in a size that a model's context and a client's buffer can take. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

enum {
    ASB_MCP_SECTION_MAX = 20000,          /* bytes of one stream, value or page of a file */
    ASB_MCP_IMAGES_MAX = 4 * 1024 * 1024, /* of base64 in one reply; clients stop at 10 MiB */
};

/* A zeroed one is empty. */
typedef struct {
    asb_buf text;
    json_t *images;
    size_t image_bytes;
    bool is_error, text_cut, images_dropped;
} asb_mcp_reply;

/* Adds one line of our own. */
#define asb_mcp_say(reply, format, ...) asb_buf_printf(&(reply)->text, format "\n", ##__VA_ARGS__)

/* Adds any bytes under a label (may be NULL), without their middle if they are long. */
void asb_mcp_add_section(asb_mcp_reply *reply, const char *label, const char *data, size_t size);
void asb_mcp_add_image(asb_mcp_reply *reply, const char *mime_type, const char *base64);
void asb_mcp_add_error(asb_mcp_reply *reply, const asb_error *error);

/* Releases the reply and returns it as a CallToolResult, or NULL without memory. */
json_t *asb_mcp_finish_reply(asb_mcp_reply *reply);
