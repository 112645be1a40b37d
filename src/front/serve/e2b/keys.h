/* The access token of one sandbox, and the links that are signed with it. */
#pragma once

#include "base/sha256.h"
#include "front/serve/e2b/boxes.h"

typedef struct {
    char text[ASB_BOX_ID_LENGTH + ASB_SHA256_HEX];
} asb_box_key;

/* The id, then a digest that only the server can make. So it is known even once the sandbox ends.
 */
asb_box_key asb_e2b_key(const asb_boxes *boxes, const char *id);

/* What clients send to the address from getHost(). The key cannot be worked out from it. */
asb_box_key asb_e2b_traffic_token(const asb_boxes *boxes, const char *id);

/* Sets request->box_id to the sandbox whose key or signed link the request shows, if it shows one.
 * It answers a link that has expired.
 */
bool asb_e2b_identify(asb_boxes *boxes, asb_request *request);

/* A sandbox has one user. False after answering a request that asks to be another.
 * Where the policy makes that user root, it answers to both names. */
bool asb_e2b_check_user(asb_request *request, const asb_box *box);
