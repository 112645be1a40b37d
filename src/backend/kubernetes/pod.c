/* Builds the Pod and the NetworkPolicy for a policy. */
#include "backend/kubernetes/pod.h"

#include <inttypes.h>

#include "backend/backend.h"
#include "base/json_unexpanded.h"
#include "core/wire/plan.h"

static json_t *quantity(uint64_t bytes)
{
    return bytes % ASB_MIB ? json_sprintf("%" PRIu64, bytes)
                           : json_sprintf("%" PRIu64 "Mi", bytes / ASB_MIB);
}

static json_t *pod_security(const asb_policy *policy)
{
    bool root = policy->off & ASB_BIT(ASB_P_USER);
    json_int_t uid = root ? 0 : policy->uid, gid = root ? 0 : policy->gid;
    /* A profile of our own would have to be installed on every node. */
    const char *filter = policy->off & ASB_BIT(ASB_P_SECCOMP) ? "Unconfined" : "RuntimeDefault";
    return json_pack("{sb sI sI sI s{ss}}", "runAsNonRoot", uid != 0, "runAsUser", uid,
                     "runAsGroup", gid, "fsGroup", gid, "seccompProfile", "type", filter);
}

static json_t *container_security(const asb_policy *policy)
{
    json_t *capabilities =
        asb_policy_wants(policy, ASB_P_CAPABILITIES) ? json_pack("{s[s]}", "drop", "ALL")
        : policy->off & ASB_BIT(ASB_P_CAPABILITIES)  ? json_pack("{s[s]}", "add", "ALL")
                                                     : json_object();
    return json_pack("{sb sb so}", "allowPrivilegeEscalation",
                     !asb_policy_wants(policy, ASB_P_NO_NEW_PRIVS), "readOnlyRootFilesystem",
                     asb_policy_wants(policy, ASB_P_READONLY), "capabilities", capabilities);
}

/* Requests equal to the limits put the Pod in the Guaranteed class, which gets no swap. */
static json_t *resources(const asb_policy *policy)
{
    json_auto_t *amounts = json_object();
    if (asb_policy_wants(policy, ASB_P_MEMORY) &&
        json_object_set_new(amounts, "memory", quantity(policy->memory_bytes)) < 0)
        return NULL;
    if (asb_policy_wants(policy, ASB_P_CPUS) &&
        json_object_set_new(amounts, "cpu", json_sprintf("%" PRIu64 "m", policy->millicpus)) < 0)
        return NULL;
    return json_pack("{sO so}", "limits", amounts, "requests", json_deep_copy(amounts));
}

static int add_scratch(json_t *volumes, json_t *mounts, const char *name, const char *path,
                       uint64_t bytes)
{
    json_t *folder = bytes ? json_pack("{ss so}", "medium", "Memory", "sizeLimit", quantity(bytes))
                           : json_pack("{ss}", "medium", "Memory");
    return json_array_append_new(volumes, json_pack("{ss so}", "name", name, "emptyDir", folder)) |
           json_array_append_new(mounts, json_pack("{ss ss}", "name", name, "mountPath", path));
}

json_t *asb_pod_new(const asb_policy *policy, const char *name, const char *const *command)
{
    uint64_t work_bytes = asb_policy_wants(policy, ASB_P_WORKSPACE) ? policy->workspace_bytes : 0;
    uint64_t tmp_bytes = asb_policy_wants(policy, ASB_P_TMP) ? policy->tmp_bytes : 0;
    json_auto_t *volumes = json_array(), *mounts = json_array();
    if (add_scratch(volumes, mounts, "work", policy->workdir, work_bytes) < 0 ||
        add_scratch(volumes, mounts, "tmp", "/tmp", tmp_bytes) < 0 ||
        add_scratch(volumes, mounts, "shm", "/dev/shm", tmp_bytes) < 0)
        return NULL;
    const char *home = asb_policy_home(policy);
    if (!asb_streq(home, policy->workdir) &&
        add_scratch(volumes, mounts, "home", home, work_bytes) < 0)
        return NULL;

    json_t *container = json_pack("{ss ss so ss so so sO}", "name", "sandbox", "image",
                                  policy->image ? policy->image : ASB_DEFAULT_IMAGE, "command",
                                  asb_json_unexpanded_list(command), "workingDir", policy->workdir,
                                  "securityContext", container_security(policy), "resources",
                                  resources(policy), "volumeMounts", mounts);
    json_t *spec = json_pack("{ss sb sb ss ss* sI so s[o] sO}", "restartPolicy", "Never",
                             "automountServiceAccountToken", false, "enableServiceLinks", false,
                             "hostname", ASB_HOSTNAME, "runtimeClassName", policy->runtime,
                             "terminationGracePeriodSeconds",
                             (json_int_t)(policy->grace_ms + 999) / 1000, "securityContext",
                             pod_security(policy), "containers", container, "volumes", volumes);
    return json_pack("{ss ss s{ss s{ss}} so}", "apiVersion", "v1", "kind", "Pod", "metadata",
                     "name", name, "labels", ASB_POD_LABEL, name, "spec", spec);
}

json_t *asb_network_policy_new(const char *pod_name)
{
    /* A selector that matches no Pod is accepted and denies nothing, hence the shared label. */
    return json_pack("{ss ss s{ss} s{s{s{ss}} s[ss]}}", "apiVersion", "networking.k8s.io/v1",
                     "kind", "NetworkPolicy", "metadata", "name", pod_name, "spec", "podSelector",
                     "matchLabels", ASB_POD_LABEL, pod_name, "policyTypes", "Ingress", "Egress");
}
