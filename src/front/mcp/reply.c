/* Builds a tool's result. See reply.h. */
#include "front/mcp/reply.h"

#include "core/policy/json.h"
#include "sandbox/capture.h"

enum { IMAGE_COUNT_MAX = 16 };

void asb_mcp_add_section(asb_mcp_reply *reply, const char *label, const char *data, size_t size)
{
    if (size == 0)
        return;
    asb_capture capture = { .limit = ASB_MCP_SECTION_MAX };
    ASB_AUTO_BUF asb_buf kept = { 0 };
    asb_capture_add(&capture, data, size);
    reply->text_cut |= asb_capture_truncated(&capture);
    asb_capture_finish(&capture, &kept);
    asb_capture_free(&capture);

    if (label)
        asb_mcp_say(reply, "[%s]", label);
    asb_buf_add(&reply->text, asb_buf_str(&kept), kept.size);
    if (data[size - 1] != '\n')
        asb_buf_add_str(&reply->text, "\n");
}

void asb_mcp_add_image(asb_mcp_reply *reply, const char *mime_type, const char *base64)
{
    size_t size = strlen(base64);
    if (size > ASB_MCP_IMAGES_MAX - reply->image_bytes ||
        json_array_size(reply->images) == IMAGE_COUNT_MAX) {
        reply->images_dropped = true;
        return;
    }
    if (!reply->images)
        reply->images = json_array();
    reply->image_bytes += size;
    json_array_append_new(reply->images, json_pack("{ss ss ss}", "type", "image", "mimeType",
                                                   mime_type, "data", base64));
}

void asb_mcp_add_error(asb_mcp_reply *reply, const asb_error *error)
{
    reply->is_error = true;
    asb_mcp_say(reply, "Error: %s", error->message);
    if (error->hint[0])
        asb_mcp_say(reply, "Hint: %s", error->hint);
}

json_t *asb_mcp_finish_reply(asb_mcp_reply *reply)
{
    if (reply->text_cut)
        asb_mcp_say(reply,
                    "Hint: Only the start and end of long output are shown, %d bytes in all. "
                    "Print less, or write it to a file and read that in parts.",
                    ASB_MCP_SECTION_MAX);
    if (reply->images_dropped)
        asb_mcp_say(reply,
                    "Hint: Some images were left out: one result holds %d, and 3 MiB of them. "
                    "Show fewer or smaller ones.",
                    IMAGE_COUNT_MAX);
    if (reply->text.size == 0)
        asb_mcp_say(reply, "(no output)");

    json_t *text = asb_json_bytes(reply->text.data, reply->text.size);
    json_t *content = json_pack("[{ss so}]", "type", "text", "text", text);
    json_array_extend(content, reply->images);
    json_decref(reply->images);
    asb_buf_free(&reply->text);
    return json_pack("{so sb}", "content", content, "isError", reply->is_error);
}
