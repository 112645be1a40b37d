/* Makes and checks the keys of sandboxes. */
#include "front/serve/e2b/keys.h"

#include <stdio.h>

#include "base/text.h"
#include "front/serve/access.h"

enum { KEY = 'k', TRAFFIC_TOKEN = 't' };

static asb_box_key derive(const asb_boxes *boxes, const char *id, char purpose)
{
    /* The input has a fixed length, so a digest cannot be extended into that of another id. */
    asb_box_key key = { "" };
    snprintf(key.text, ASB_BOX_ID_LENGTH + 1, "%s", id);
    asb_sha256 hash;
    asb_sha256_init(&hash);
    asb_sha256_add(&hash, boxes->secret, strlen(boxes->secret));
    asb_sha256_add(&hash, key.text, ASB_BOX_ID_LENGTH);
    asb_sha256_add(&hash, &purpose, 1);
    asb_sha256_finish(&hash, key.text + ASB_BOX_ID_LENGTH);
    return key;
}

asb_box_key asb_e2b_key(const asb_boxes *boxes, const char *id)
{
    return derive(boxes, id, KEY);
}

asb_box_key asb_e2b_traffic_token(const asb_boxes *boxes, const char *id)
{
    return derive(boxes, id, TRAFFIC_TOKEN);
}

static bool identify_by_key(const asb_boxes *boxes, asb_request *request, const char *shown,
                            char purpose)
{
    const char *named = asb_request_header(request, "E2b-Sandbox-Id");
    char id[ASB_BOX_ID_LENGTH + 1];
    snprintf(id, sizeof id, "%s", shown);
    if (strlen(id) < ASB_BOX_ID_LENGTH || (named && !asb_streq(named, id)) ||
        !asb_secret_matches(shown, derive(boxes, id, purpose).text))
        return false;
    memcpy(request->box_id, id, sizeof id);
    return true;
}

typedef struct {
    const asb_boxes *boxes;
    asb_request *request;
    const char *expiry;
    char digest[ASB_SHA256_HEX];
} signed_link;

/* A link does not name its sandbox, so each one's key is tried. */
static void try_signer(void *userdata, asb_box *box)
{
    const signed_link *link = userdata;
    asb_request *request = link->request;
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text, "%s:%s:%s:%s", asb_request_query(request, "path") ?: "",
                   asb_streq(request->method, "POST") ? "write" : "read",
                   asb_request_query(request, "username") ?: "",
                   asb_e2b_key(link->boxes, box->id).text);
    if (link->expiry)
        asb_buf_printf(&text, ":%s", link->expiry);
    char digest[ASB_SHA256_HEX];
    if (!text.failed &&
        asb_secret_matches(link->digest, asb_sha256_hex(digest, text.data, text.size)))
        memcpy(request->box_id, box->id, sizeof box->id);
}

static bool has_expired(const char *expiry)
{
    /* Digits alone: anything after them could be the padding of an extended digest. */
    return expiry[strspn(expiry, "0123456789")] ||
           strtoll(expiry, NULL, 10) < asb_calendar_ms() / 1000;
}

static bool identify_by_signature(asb_boxes *boxes, asb_request *request)
{
    signed_link link = { boxes, request, asb_request_query(request, "signature_expiration") };
    const char *given = asb_skip_prefix(asb_request_query(request, "signature") ?: "", "v1_");
    if (!given || !asb_streq(request->path, "/files"))
        return false;
    /* A colon in the name could pass off the end of a signed path as the operation. */
    if (strchr(asb_request_query(request, "username") ?: "", ':'))
        return false;
    ASB_AUTO_BUF asb_buf digest = { 0 };
    if (asb_buf_decode_base64(&digest, given, strlen(given)) < 0 ||
        digest.size != ASB_SHA256_HEX / 2)
        return false;
    asb_hex(link.digest, digest.data, digest.size);
    asb_boxes_visit(boxes, try_signer, &link);
    if (request->box_id[0] && link.expiry && has_expired(link.expiry))
        asb_reply_problem(request, MHD_HTTP_UNAUTHORIZED, "signature is already expired");
    return request->box_id[0] && !request->status;
}

bool asb_e2b_identify(asb_boxes *boxes, asb_request *request)
{
    /* The Host may have named a sandbox, which proves nothing. */
    request->box_id[0] = '\0';
    const char *key = asb_request_header(request, "X-Access-Token");
    if (key)
        return identify_by_key(boxes, request, key, KEY);
    /*
     * The code interpreter's client sends only the traffic token with its calls on contexts. Users
     * hand that token to others, so it opens no call that runs their code or reaches a file.
     */
    const char *token = asb_request_header(request, "E2B-Traffic-Access-Token");
    if (token && asb_skip_prefix(request->path, "/contexts"))
        return identify_by_key(boxes, request, token, TRAFFIC_TOKEN);
    return identify_by_signature(boxes, request);
}

bool asb_e2b_check_user(asb_request *request, const asb_box *box)
{
    const char *basic =
        asb_skip_prefix(asb_request_header(request, "Authorization") ?: "", "Basic ");
    ASB_AUTO_BUF asb_buf credentials = { 0 };
    const char *user = asb_request_query(request, "username") ?: "user";
    if (basic && asb_buf_decode_base64(&credentials, basic, strlen(basic)) == 0 &&
        credentials.size) {
        credentials.data[strcspn(credentials.data, ":")] = '\0';
        user = credentials.data;
    }
    request->as_root = asb_streq(user, "root");
    if (asb_streq(user, "user") ||
        (request->as_root && asb_policy_is_root_inside(asb_sandbox_policy(box->sandbox))))
        return true;
    asb_reply_problem(
        request, MHD_HTTP_NOT_IMPLEMENTED, "acting as '%.40s' is not supported: %s", user,
        request->as_root ? "the server would need --writable-root" : "a sandbox has one user");
    return false;
}
