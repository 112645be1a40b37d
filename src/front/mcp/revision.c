/* What differs between MCP's revisions. See revision.h. */
#include "front/mcp/revision.h"

#include "agent_sandbox.h"
#include "base/text.h"

#define STATELESS_REVISION "2026-07-28"

/* Newest first. */
static const char *const handshake_revisions[] = {
    "2025-11-25",
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
};

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && asb_streq(json_string_value(value), text);
}

static bool asks(const json_t *request, const char *method)
{
    return is_text(json_object_get(request, "method"), method);
}

static json_t *named_revision(const json_t *request)
{
    json_t *meta = json_object_get(json_object_get(request, "params"), "_meta");
    return json_object_get(meta, "io.modelcontextprotocol/protocolVersion");
}

static json_t *every_revision(void)
{
    json_t *all = json_pack("[s]", STATELESS_REVISION);
    for (size_t i = 0; i < ASB_COUNT(handshake_revisions); i++)
        json_array_append_new(all, json_string(handshake_revisions[i]));
    return all;
}

static const char *handshake_revision(const json_t *wanted)
{
    for (size_t i = 0; i < ASB_COUNT(handshake_revisions); i++)
        if (is_text(wanted, handshake_revisions[i]))
            return handshake_revisions[i];
    return NULL;
}

static json_t *identity(void)
{
    return json_pack("{ss ss}", "name", "agent-sandbox", "version", asb_version());
}

json_t *asb_mcp_error(int code, const char *message)
{
    char shown[256];
    asb_escape(shown, sizeof shown, message, strlen(message));
    return json_pack("{si ss}", "code", code, "message", shown);
}

json_t *asb_mcp_check_revision(const json_t *request)
{
    json_t *named = named_revision(request);
    if (!named || is_text(named, STATELESS_REVISION) || handshake_revision(named))
        return NULL;
    json_t *error = asb_mcp_error(ASB_RPC_UNSUPPORTED_REVISION, "unsupported protocol version");
    json_object_set_new(error, "data",
                        json_pack("{so sO}", "supported", every_revision(), "requested", named));
    return error;
}

static const char *agreed_revision(const json_t *initialize)
{
    const char *wanted = handshake_revision(
        json_object_get(json_object_get(initialize, "params"), "protocolVersion"));
    return wanted ? wanted : handshake_revisions[0];
}

const char *asb_mcp_revision_after(const json_t *request, const char *current)
{
    if (asks(request, "initialize"))
        return agreed_revision(request);
    if (is_text(named_revision(request), STATELESS_REVISION))
        return STATELESS_REVISION;
    const char *named = handshake_revision(named_revision(request));
    return named ? named : current;
}

bool asb_mcp_takes_batches(const char *revision)
{
    return revision && asb_streq(revision, "2025-03-26");
}

bool asb_mcp_sends_null_id(const char *revision)
{
    /* A client of any earlier revision would have opened with `initialize`. */
    return revision && !asb_streq(revision, STATELESS_REVISION);
}

json_t *asb_mcp_introduce(const json_t *request, json_t *instructions)
{
    json_t *result =
        json_pack("{s{s{}} so}", "capabilities", "tools", "instructions", instructions);
    if (!asks(request, "initialize")) {
        json_object_set_new(result, "supportedVersions", every_revision());
        return result;
    }
    json_object_set_new(result, "protocolVersion", json_string(agreed_revision(request)));
    json_object_set_new(result, "serverInfo", identity());
    return result;
}

json_t *asb_mcp_dress_result(const json_t *request, json_t *result)
{
    bool discovery = asks(request, "server/discover");
    if (!discovery && !is_text(named_revision(request), STATELESS_REVISION))
        return result;
    json_object_set_new(result, "resultType", json_string("complete"));
    json_object_set_new(result, "_meta",
                        json_pack("{so}", "io.modelcontextprotocol/serverInfo", identity()));
    if (discovery || asks(request, "tools/list")) {
        /* These state the policy, which the next start of the server may change. */
        json_object_set_new(result, "ttlMs", json_integer(0));
        json_object_set_new(result, "cacheScope", json_string("private"));
    }
    return result;
}
