/*
 * The kubernetes back end: one Pod for each sandbox. The guest arrives in a ConfigMap and is the
 * Pod's command, and `kubectl attach` is the stream. kubectl drops what a Pod writes before it has
 * attached and just before the Pod ends; the guest writes at neither time.
 */
#include <fcntl.h>
#include <stdio.h>

#include "backend/kubernetes/kubectl.h"
#include "backend/kubernetes/kuberc.h"
#include "backend/kubernetes/manifest.h"
#include "backend/kubernetes/status.h"
#include "base/clock.h"
#include "core/policy/value.h"

#define PENDING_VARIABLE "AGENT_SANDBOX_PENDING_TIMEOUT"
#define MANAGED_SELECTOR "--selector=" ASB_KUBE_MANAGED_KEY "=" ASB_KUBE_MANAGED_VALUE

enum { AUTOPSY_MS = 10000, KUBECTL_EXIT_MS = 2000 };

typedef struct {
    bool created;  /* or it may have been: the answer was lost */
    int errors_fd; /* what `kubectl attach` complains of */
} pod_link;

/* What is known of a Pod that is being watched. */
typedef struct {
    const asb_policy *policy;
    asb_pod_state state;
    asb_error why;
    bool told;
} sighting;

static int kubernetes_probe(const asb_policy *policy, asb_error *err)
{
    (void)policy;
    return asb_kubectl_probe(err);
}

static int check_settings(const asb_order *order, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    const char *network = policy->network ?: "full";
    if (!asb_streq(network, "none") && !asb_streq(network, "full") && !asb_streq(network, "policy"))
        return asb_usage(err, "use --network none, policy or full",
                         "a Pod cannot join network '%s'", network);
    if (asb_streq(network, "none") && asb_policy_wants(policy, ASB_P_NETWORK) &&
        (policy->allow_hosts.count || policy->gateways.count))
        return asb_refuse(err, -ENOTSUP,
                          "add --network policy if the cluster's plug-in enforces NetworkPolicy",
                          "--allow-host and --gateway need loopback, which the filter that keeps "
                          "a Pod off the network blocks too");
    return asb_backend_check_settings(order->spec, err);
}

static int read_pending_timeout(uint64_t *ret_ms, asb_error *err)
{
    const char *text = secure_getenv(PENDING_VARIABLE);
    return asb_parse_quantity(PENDING_VARIABLE, text && *text ? text : "60",
                              (asb_range){ ASB_UNIT_MS, 1, 86400000 }, ret_ms, err);
}

static int submit(const char *doing, const char *verb, json_t *new_object, asb_error *err)
{
    json_auto_t *object = new_object;
    if (!object)
        return asb_fail(err, -EINVAL, NULL, "cannot %s: a setting is not UTF-8", doing);
    return asb_kubectl(doing, ASB_KUBECTL_ARGV(verb, "--validate=false", "--filename=-"), object,
                       NULL, err);
}

/* Named by its hash and immutable, so every sandbox of this build shares it. */
static int provide_guest(asb_error *err)
{
    const asb_kube_name name = asb_kube_guest_name();
    ASB_AUTO_BUF asb_buf found = { 0 };
    int r = asb_kubectl(
        "look for the guest's ConfigMap",
        ASB_KUBECTL_ARGV("get", "configmap", name.text, "--ignore-not-found", "--no-headers"), NULL,
        &found, err);
    if (r == 0 && found.size == 0)
        r = submit("create the guest's ConfigMap", "create", asb_kube_guest_map(), err);
    return r == -EEXIST ? 0 : r;
}

/* Applied each time, in case it was edited. Two first runs may race to create it. */
static int provide_isolation(asb_error *err)
{
    int r = submit("apply the NetworkPolicy", "apply", asb_kube_isolation(), err);
    return r == -EEXIST ? 0 : r;
}

static int until_running(void *userdata, const json_t *pod, uint64_t *deadline_ns, asb_error *err)
{
    sighting *seen = userdata;
    const asb_pod_state before = seen->state;
    seen->state = asb_pod_read_status(pod, &seen->why);
    if (seen->state == ASB_POD_RUNNING)
        return 1;
    if (seen->state > ASB_POD_RUNNING)
        return asb_error_copy(err, &seen->why);
    if (seen->state == ASB_POD_STARTING && before == ASB_POD_UNPLACED)
        *deadline_ns = asb_now_ns() + ASB_KUBE_START_S * ASB_SECOND;
    if (!seen->told && strstr(seen->why.message, "Unschedulable")) {
        seen->told = true;
        asb_policy_notify(seen->policy, "waiting for a node with room for the Pod");
    }
    return 0;
}

static int await_pod(const asb_order *order, uint64_t pending_ms, asb_error *err)
{
    sighting seen = { .policy = order->spec->policy, .state = ASB_POD_UNPLACED };
    asb_fail(&seen.why, -ETIMEDOUT, NULL, "the Pod is still Pending");
    int r = asb_kubectl_watch(asb_kube_pod_name(order).text, asb_deadline_ns((int64_t)pending_ms),
                              order->cancel_fd, until_running, &seen, err);
    return r == -ETIMEDOUT ? asb_error_copy(err, &seen.why) : ASB_MIN(r, 0);
}

static int attach(const asb_order *order, asb_link *link, pod_link *pod, asb_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return asb_fail_errno(err, asb_errno(), "cannot make a pipe for kubectl");
    pod->errors_fd = ends[0];
    ASB_AUTO_CLOSE int write_fd = ends[1];
    const asb_kube_name name = asb_kube_pod_name(order);
    ASB_AUTO_KUBECTL_LINE asb_kubectl_line line = { 0 };
    int r = asb_kubectl_line_make(
        ASB_KUBECTL_ARGV("attach", name.text, "--container=sandbox", "--stdin", "--quiet"), &line);
    if (r < 0)
        return asb_no_memory(err);
    return asb_link_spawn(link, NULL, asb_strv_items(&line.argv), asb_strv_items(&line.envp),
                          write_fd, err);
}

static int kubernetes_open(const asb_order *order, asb_link *link, asb_error *err)
{
    uint64_t pending_ms = 0;
    int r = read_pending_timeout(&pending_ms, err);
    if (r == 0)
        r = check_settings(order, err);
    if (r == 0)
        r = asb_kubectl_find(err);
    if (r == 0)
        r = provide_guest(err);
    if (r == 0 && asb_kube_trusts_plugin(order->spec->policy))
        r = provide_isolation(err);
    if (r < 0)
        return r;

    pod_link *pod = link->state = malloc(sizeof *pod);
    if (!pod)
        return asb_no_memory(err);
    r = submit("create the Pod", "create", asb_kube_plan_pod(order, link), err);
    *pod = (pod_link){ .created = r == 0 || r == -EIO || r == -ETIMEDOUT, .errors_fd = -1 };
    if (r == 0)
        r = await_pod(order, pending_ms, err);
    return r < 0 ? r : attach(order, link, pod, err);
}

static int until_ended(void *userdata, const json_t *pod, uint64_t *deadline_ns, asb_error *err)
{
    (void)deadline_ns, (void)err;
    sighting *seen = userdata;
    seen->state = asb_pod_read_status(pod, &seen->why);
    return seen->state > ASB_POD_RUNNING;
}

/* The stream ends a second or two before the node reports why. */
static void kubernetes_autopsy(const asb_order *order, asb_link *link, asb_autopsy *report)
{
    const pod_link *pod = link->state;
    if (!pod || pod->errors_fd < 0)
        return;
    sighting seen = { .state = ASB_POD_UNPLACED };
    asb_kubectl_watch(asb_kube_pod_name(order).text, asb_deadline_ns(AUTOPSY_MS), -1, until_ended,
                      &seen, NULL);
    const asb_complaint complaint = asb_complaint_from(pod->errors_fd);
    if (seen.state <= ASB_POD_RUNNING && complaint.text[0])
        asb_kubectl_failure("stay attached to the Pod", complaint, &report->error);
    else if (seen.state >= ASB_POD_RUNNING)
        report->error = seen.why;
    report->out_of_memory = seen.state == ASB_POD_OUT_OF_MEMORY;
}

/*
 * Runs a `kubectl delete --output=name`, and returns how many Pods it names. kubectl also exits 0
 * when it has asked a question and deleted nothing, so any other output is a failure.
 */
static int run_delete(const char *doing, const char *const *argv, const asb_sweep *sweep,
                      asb_error *err)
{
    ASB_AUTO_BUF asb_buf out = { 0 };
    int r = asb_kubectl(doing, argv, NULL, &out, err);
    if (r < 0)
        return r;
    const asb_complaint said = asb_complaint_in(asb_buf_str(&out));
    int count = 0;
    for (char *rest = out.data, *line; (line = strsep(&rest, "\n"));) {
        if (!*line || asb_streq(line, "No resources found"))
            continue;
        if (!asb_skip_prefix(line, "pod/"))
            return asb_fail(err, -EIO, NULL, "cannot %s: kubectl said: %s", doing, said.text);
        count++;
        if (sweep->removed)
            sweep->removed(sweep->userdata, line);
    }
    return count;
}

static void delete_pod(const asb_order *order, bool has_ended)
{
    const asb_kube_name name = asb_kube_pod_name(order);
    /* The node takes a second or two to confirm an end, which is not worth it if we saw it. */
    const char *const *argv =
        ASB_KUBECTL_ARGV("delete", "pod", name.text, "--ignore-not-found", "--output=name",
                         "--timeout=30s", has_ended ? "--force" : "--now");
    asb_error failure;
    if (run_delete("delete the Pod", argv, &(asb_sweep){ 0 }, &failure) < 0)
        asb_policy_notify(
            order->spec->policy,
            "the Pod %s may remain (%s); `agent-sandbox cleanup` removes it once it has ended",
            name.text, failure.message);
}

static void kubernetes_close(const asb_order *order, asb_link *link, bool orderly)
{
    ASB_AUTO_FREE pod_link *pod = ASB_TAKE(link->state, NULL);
    const int status = asb_child_finish(&link->child, orderly ? KUBECTL_EXIT_MS : 0);
    if (!pod)
        return;
    asb_closep(&pod->errors_fd);
    if (pod->created)
        delete_pod(order, orderly && status == 0);
}

static int delete_pods(const asb_sweep *sweep, const char *selector, const char *fields,
                       asb_error *err)
{
    return run_delete("delete stray Pods",
                      ASB_KUBECTL_ARGV("delete", "pods", selector, fields, "--now", "--output=name",
                                       "--timeout=30s"),
                      sweep, err);
}

/* A guest ends when its owner goes, so a Pod that has not ended still has one, on some host. */
static int kubernetes_cleanup(const asb_sweep *sweep, asb_error *err)
{
    if (asb_kubectl_find(NULL) < 0)
        return 0;
    if (asb_kubectl_probe(err) < 0)
        return -ENOTCONN;
    if (!sweep->session)
        return delete_pods(sweep, MANAGED_SELECTOR,
                           "--field-selector=status.phase!=Running,status.phase!=Pending", err);
    char selector[160];
    snprintf(selector, sizeof selector, MANAGED_SELECTOR "," ASB_KUBE_SESSION_KEY "=%s",
             asb_kube_session_label(sweep->session).text);
    return delete_pods(sweep, selector, "--field-selector=", err);
}

static const char *const node_address_query[] = {
    "kubectl", "get", "nodes", "-o", "jsonpath={.items[*].status.addresses[*].address}", NULL,
};

const asb_backend asb_backend_kubernetes = {
    .name = "kubernetes",
    .traits = ASB_BACKEND_TAKES_IMAGE | ASB_BACKEND_TAKES_HOME | ASB_BACKEND_ON_ENGINE |
              ASB_BACKEND_REMOTE,
    /* A Pod cannot ask for a cgroup namespace, and most nodes cannot give it a user namespace. */
    .never = ASB_BIT(ASB_P_USER_NS) | ASB_BIT(ASB_P_CGROUP_NS),
    .host_address_query = node_address_query,
    .probe = kubernetes_probe,
    .open = kubernetes_open,
    .autopsy = kubernetes_autopsy,
    .close = kubernetes_close,
    .cleanup = kubernetes_cleanup,
};
