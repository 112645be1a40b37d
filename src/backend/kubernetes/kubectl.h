/* Talks to the cluster through the user's own kubectl, so contexts and credentials just work. */
#pragma once

#include <jansson.h>

#include "backend/complaint.h"
#include "base/error.h"
#include "base/spawn.h"

#define ASB_KUBECTL_ARGV(...) ((const char *const[]){ "kubectl", __VA_ARGS__, NULL })

/* Refuses, without running anything, when there is no kubectl or nothing names a cluster. */
int asb_kubectl_find(asb_error *err);

/* That, and whether the cluster answers soon and lets this user create Pods. */
int asb_kubectl_probe(asb_error *err);

/*
 * Runs it to its end, with `input` on its standard input; that and `out` may be NULL. A failure
 * reads "cannot DOING: " and kubectl's words, and is -EEXIST when the object is already there.
 */
int asb_kubectl(const char *doing, const char *const *argv, const json_t *input, asb_buf *out,
                asb_error *err);

/* Words a failure from what kubectl wrote to its standard error. */
int asb_kubectl_failure(const char *doing, asb_complaint complaint, asb_error *err);

/* Judges a Pod, or NULL for a deleted one. Returns 0 to go on, and may move the deadline. */
typedef int asb_pod_judge(void *userdata, const json_t *pod, uint64_t *deadline_ns, asb_error *err);

/*
 * Shows `judge` each state of a Pod, and returns the first verdict that is not 0. At the deadline
 * it returns -ETIMEDOUT and leaves `err` alone.
 */
int asb_kubectl_watch(const char *pod_name, uint64_t deadline_ns, int cancel_fd,
                      asb_pod_judge *judge, void *userdata, asb_error *err);
