/* A policy as Kubernetes objects, for `export kubernetes` and the kubernetes back end. */
#pragma once

#include <jansson.h>

#include "core/policy/policy.h"

/* The label, with the Pod's name as its value, by which a NetworkPolicy selects its Pod. */
#define ASB_POD_LABEL "agent-sandbox/pod"

/*
 * A Pod with one container, "sandbox", that runs `command` (ended by NULL). With the hardened
 * protections it passes the restricted Pod Security Standard. It has the policy's image, runtime,
 * user, memory and CPUs, and memory-backed volumes; it has no variables and no deadline.
 * NULL when memory runs out or some text is not UTF-8.
 */
json_t *asb_pod_new(const asb_policy *policy, const char *name, const char *const *command);

/* A NetworkPolicy that allows no traffic to or from the Pod of that name. NULL as above. */
json_t *asb_network_policy_new(const char *pod_name);
