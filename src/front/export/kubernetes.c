/* `export kubernetes`: a Pod that runs without the guest, and its NetworkPolicy. */
#include <inttypes.h>

#include "backend/docker/container.h"
#include "backend/kubernetes/pod.h"
#include "base/json_unexpanded.h"
#include "front/export/export.h"
#include "front/export/yaml.h"

#define POD_NAME "agent-sandbox"
#define INPUT_NAME "agent-sandbox-input"
#define INPUT_PATH "/work-input"

/* activeDeadlineSeconds also counts the pull of the image. */
enum { START_ALLOWANCE_S = 60 };

static const char *const run_input[] = {
    "sh", "-c",
    "if [ -e " INPUT_PATH "/main.py ]; then exec python3 " INPUT_PATH "/main.py; fi; "
    "echo 'nothing to run: the ConfigMap " INPUT_NAME " has no main.py' >&2",
    NULL
};

static json_t *variables(const asb_policy *policy)
{
    ASB_AUTO_STRV asb_strv env = { 0 };
    asb_container_environment(policy, &env);
    json_auto_t *list = json_array();
    for (size_t i = 0; i < env.count; i++) {
        size_t name_length = strcspn(env.items[i], "=");
        json_t *entry = json_pack("{ss% so}", "name", env.items[i], name_length, "value",
                                  asb_json_unexpanded(env.items[i] + name_length + 1));
        if (json_array_append_new(list, entry) < 0)
            return NULL;
    }
    return env.failed ? NULL : json_incref(list);
}

static int make_standalone(const asb_policy *policy, json_t *pod)
{
    json_t *spec = json_object_get(pod, "spec");
    json_t *container = json_array_get(json_object_get(spec, "containers"), 0);
    json_int_t deadline_s = (json_int_t)(policy->timeout_ms + 999) / 1000 + START_ALLOWANCE_S;
    int r = 0;
    if (policy->timeout_ms > 0)
        r = json_object_set_new(spec, "activeDeadlineSeconds", json_integer(deadline_s));
    return r | json_object_set_new(container, "env", variables(policy)) |
           json_array_append_new(json_object_get(spec, "volumes"),
                                 json_pack("{ss s{ss sb}}", "name", "input", "configMap", "name",
                                           INPUT_NAME, "optional", true)) |
           json_array_append_new(
               json_object_get(container, "volumeMounts"),
               json_pack("{ss ss sb}", "name", "input", "mountPath", INPUT_PATH, "readOnly", true));
}

static void add_comment(const asb_policy *policy, bool closed, asb_buf *out)
{
    asb_export_preface(policy, "Kubernetes", out);
    asb_buf_printf(out,
                   "#   - the exact deadline: the Pod's counts its start, so it has %d s more\n",
                   START_ALLOWANCE_S);
    asb_buf_add_str(out,
                    "#   - the limit on processes (see the kubelet's podPidsLimit), open files, "
                    "file size and CPU time\n");
    if (policy->level == ASB_LEVEL_HARDENED)
        asb_buf_add_str(out,
                        "#   - noexec on /tmp, a user namespace, and our system-call filter in "
                        "place of the runtime's\n");
    if (policy->mount_count)
        asb_buf_add_str(out, "#   - --mount: a restricted Pod may not have a host's folders\n");
    if (policy->level != ASB_LEVEL_HARDENED || policy->uid == 0)
        asb_buf_add_str(out, "# This Pod does not meet the restricted Pod Security Standard.\n");
    asb_buf_add_str(out, closed ? "# Many network plug-ins accept a NetworkPolicy and ignore it. "
                                  "Test yours.\n"
                                : "# The Pod has the cluster's whole network.\n");
    asb_buf_add_str(out, "# Files for " INPUT_PATH ": kubectl create configmap " INPUT_NAME
                         " --from-file main.py\n");
}

int asb_export_kubernetes(const asb_policy *policy, const char *const *command, asb_buf *out,
                          asb_error *err)
{
    if (asb_container_joins_network(policy) && !asb_streq(policy->network, "policy"))
        return asb_usage(err, "use --network none or full", "a Pod cannot join the network '%s'",
                         policy->network);
    bool closed = asb_policy_wants(policy, ASB_P_NETWORK);
    json_auto_t *pod = asb_pod_new(policy, POD_NAME, command ? command : run_input);
    json_auto_t *fence = asb_network_policy_new(POD_NAME);
    if (!pod || !fence || make_standalone(policy, pod) < 0)
        return asb_not_utf8(err);

    add_comment(policy, closed, out);
    /* First, so that the Pod never runs without it. */
    if (closed) {
        asb_yaml_write(out, fence);
        asb_buf_add_str(out, "---\n");
    }
    asb_yaml_write(out, pod);
    return 0;
}
