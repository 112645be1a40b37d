/* Tells a cluster's faults (no node, no image, an eviction) apart, each with its remedy. */
#include "backend/kubernetes/status.h"

#define IMAGE_HINT "check --image, and that the nodes may pull it"
#define RETRY_HINT "the cluster ended it, not the program: run it again"

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static const json_t *condition(const json_t *status, const char *type, const char *value)
{
    const json_t *conditions = json_object_get(status, "conditions");
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *entry = json_array_get(conditions, i);
        if (asb_streq(text(entry, "type"), type) && asb_streq(text(entry, "status"), value))
            return entry;
    }
    return NULL;
}

static asb_pod_state explain(asb_pod_state state, const char *what, const json_t *record,
                             const char *hint, asb_error *why)
{
    const char *reason = text(record, "reason"), *message = text(record, "message");
    asb_fail(why, -EIO, hint, "%s%s%s%s%s", what, *reason ? ": " : "", reason, *message ? ": " : "",
             message);
    return state;
}

static asb_pod_state read_waiting(const json_t *waiting, asb_error *why)
{
    const char *reason = text(waiting, "reason");
    if (strstr(reason, "Image") || asb_streq(reason, "RegistryUnavailable"))
        return explain(ASB_POD_ENDED, "cannot pull the image", waiting, IMAGE_HINT, why);
    if (strstr(reason, "Error"))
        return explain(ASB_POD_ENDED, "the Pod cannot start", waiting, NULL, why);
    return explain(ASB_POD_STARTING, "the Pod is still starting", waiting,
                   "`kubectl get events` shows what its node was waiting for", why);
}

static asb_pod_state read_terminated(const json_t *terminated, asb_error *why)
{
    const char *reason = text(terminated, "reason");
    if (asb_streq(reason, "StartError") || asb_streq(reason, "ContainerCannotRun"))
        return explain(ASB_POD_ENDED, "the Pod cannot start", terminated, NULL, why);
    /* From here on `message` is /dev/termination-log, which the program can write. */
    asb_fail(why, -EIO, NULL, "the Pod ended: %s, status %d", reason,
             (int)json_integer_value(json_object_get(terminated, "exitCode")));
    return asb_streq(reason, "OOMKilled") ? ASB_POD_OUT_OF_MEMORY : ASB_POD_ENDED;
}

asb_pod_state asb_pod_read_status(const json_t *pod, asb_error *why)
{
    const json_t *status = json_object_get(pod, "status");
    const json_t *container = json_array_get(json_object_get(status, "containerStatuses"), 0);
    const json_t *state = json_object_get(container, "state");
    const json_t *record;

    /* The cluster's reasons first: the container's own then says only that it was killed. */
    if (asb_streq(text(status, "reason"), "Evicted"))
        return explain(ASB_POD_ENDED, "the Pod was evicted", status, RETRY_HINT, why);
    if ((record = condition(status, "DisruptionTarget", "True")))
        return explain(ASB_POD_ENDED, "the Pod was evicted", record, RETRY_HINT, why);
    if (asb_streq(text(status, "phase"), "Failed") && *text(status, "reason"))
        return explain(ASB_POD_ENDED, "the node ended the Pod", status, RETRY_HINT, why);
    if (!pod || json_object_get(json_object_get(pod, "metadata"), "deletionTimestamp"))
        return explain(ASB_POD_ENDED, "the Pod was deleted", NULL, RETRY_HINT, why);

    if ((record = json_object_get(state, "terminated")))
        return read_terminated(record, why);
    if (json_object_get(state, "running"))
        return explain(ASB_POD_RUNNING, "the connection to the Pod was lost", NULL, RETRY_HINT,
                       why);
    if (condition(status, "PodScheduled", "True"))
        return read_waiting(json_object_get(state, "waiting"), why);
    return explain(ASB_POD_UNPLACED, "the Pod is still Pending",
                   condition(status, "PodScheduled", "False"),
                   "lower --memory or --cpus, run fewer at once, or add nodes", why);
}
