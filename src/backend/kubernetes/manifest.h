/* Plans a sandbox in a Pod: the objects to create, and what the guest does that they cannot. */
#pragma once

#include <jansson.h>

#include "backend/backend.h"

/* Every sandbox's Pod has the first label, and the second when it belongs to a session. */
#define ASB_KUBE_MANAGED_KEY "app.kubernetes.io/managed-by"
#define ASB_KUBE_MANAGED_VALUE "agent-sandbox"
#define ASB_KUBE_SESSION_KEY "agent-sandbox/session"

/* The longest that a Pod may take to start once it has a node, which includes pulling its image. */
enum { ASB_KUBE_START_S = 600 };

typedef struct {
    char text[64];
} asb_kube_name;

asb_kube_name asb_kube_pod_name(const asb_order *order);
asb_kube_name asb_kube_guest_name(void);

/* The session's name, or its hash where that is too long for a label or ends wrongly for one. */
asb_kube_name asb_kube_session_label(const char *session);

/* These return NULL when memory runs out. The first also fills in the link's setup and enforced. */
json_t *asb_kube_plan_pod(const asb_order *order, asb_link *link);
json_t *asb_kube_guest_map(void);
json_t *asb_kube_isolation(void);

/* Whether the operator vouches that the network plug-in enforces a NetworkPolicy. */
bool asb_kube_trusts_plugin(const asb_policy *policy);
