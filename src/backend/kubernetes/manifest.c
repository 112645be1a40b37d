/* Turns the Pod of `export kubernetes` into one that runs the guest. */
#include "backend/kubernetes/manifest.h"

#include <stdio.h>

#include "backend/kubernetes/pod.h"
#include "backend/stock_user.h"
#include "base/embed.h"
#include "base/sha256.h"
#include "base/text.h"
#include "core/filter/filter.h"

#define GUEST_FOLDER "/.agent-sandbox"
#define ISOLATED "agent-sandbox-isolated"

#if defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

enum { DAY_S = 24 * 3600 };

asb_kube_name asb_kube_pod_name(const asb_order *order)
{
    asb_kube_name name;
    snprintf(name.text, sizeof name.text, "agent-sandbox-%s", order->id);
    return name;
}

asb_kube_name asb_kube_guest_name(void)
{
    asb_kube_name name;
    snprintf(name.text, sizeof name.text, "agent-sandbox-guest-%s",
             asb_embedded_find("guest")->hash);
    return name;
}

asb_kube_name asb_kube_session_label(const char *session)
{
    char digest[ASB_SHA256_HEX];
    asb_kube_name name;
    const size_t length = strlen(session);
    const bool fits =
        length > 0 && length < sizeof name.text && !strchr("_.-", session[length - 1]);
    snprintf(name.text, sizeof name.text, "%.63s",
             fits ? session : asb_sha256_hex(digest, session, length));
    return name;
}

bool asb_kube_trusts_plugin(const asb_policy *policy)
{
    return asb_policy_wants(policy, ASB_P_NETWORK) && policy->network &&
           asb_streq(policy->network, "policy");
}

json_t *asb_kube_guest_map(void)
{
    const asb_embedded *guest = asb_embedded_find("guest");
    ASB_AUTO_BUF asb_buf encoded = { 0 };
    asb_buf_add_base64(&encoded, guest->data, guest->size);
    if (encoded.failed)
        return NULL;
    return json_pack("{ss ss s{ss s{ss}} sb s{ss}}", "apiVersion", "v1", "kind", "ConfigMap",
                     "metadata", "name", asb_kube_guest_name().text, "labels", ASB_KUBE_MANAGED_KEY,
                     ASB_KUBE_MANAGED_VALUE, "immutable", true, "binaryData", "guest",
                     encoded.data);
}

/* One for all Pods, so that the plug-in knows it before a Pod starts. */
json_t *asb_kube_isolation(void)
{
    return asb_network_policy_new(ISOLATED);
}

/* The parts of a Pod that are edited here. `failed` gathers the edits' results. */
typedef struct {
    json_t *labels, *annotations, *spec, *container;
    bool failed;
} draft;

static void set(draft *pod, json_t *object, const char *key, json_t *value)
{
    pod->failed |= json_object_set_new(object, key, value) < 0;
}

static void append(draft *pod, json_t *object, const char *key, json_t *value)
{
    pod->failed |= json_array_append_new(json_object_get(object, key), value) < 0;
}

static void add_labels(draft *pod, const asb_policy *policy)
{
    set(pod, pod->labels, ASB_KUBE_MANAGED_KEY, json_string(ASB_KUBE_MANAGED_VALUE));
    if (policy->session)
        set(pod, pod->labels, ASB_KUBE_SESSION_KEY,
            json_string(asb_kube_session_label(policy->session).text));
    if (asb_kube_trusts_plugin(policy))
        set(pod, pod->labels, ASB_POD_LABEL, json_string(ISOLATED));
    /* A mesh's sidecar would share the Pod's network and keep the Pod alive. */
    set(pod, pod->labels, "sidecar.istio.io/inject", json_string("false"));
    set(pod, pod->annotations, "linkerd.io/inject", json_string("disabled"));
}

static void add_guest(draft *pod, const asb_order *order)
{
    append(pod, pod->spec, "volumes",
           json_pack("{ss s{ss si}}", "name", "guest", "configMap", "name",
                     asb_kube_guest_name().text, "defaultMode", 0555));
    append(pod, pod->container, "volumeMounts",
           json_pack("{ss ss sb}", "name", "guest", "mountPath", GUEST_FOLDER, "readOnly", true));
    set(pod, pod->spec, "nodeSelector",
        json_pack("{ss ss}", "kubernetes.io/os", "linux", "kubernetes.io/arch", ARCHITECTURE));

    /* With stdinOnce the guest's input closes when kubectl goes away, and the guest then ends. */
    set(pod, pod->container, "stdin", json_true());
    set(pod, pod->container, "stdinOnce", json_true());

    /* The last resort. It can never be raised, so it leaves an open sandbox room to be extended. */
    const uint64_t lifetime_s = order->lifetime_ms / 1000 + 1;
    const uint64_t deadline_s = order->one_shot ? lifetime_s : lifetime_s + DAY_S;
    set(pod, pod->spec, "activeDeadlineSeconds",
        json_integer((json_int_t)ASB_MIN(deadline_s + ASB_KUBE_START_S, INT32_MAX)));
}

/* A file with no object behind it: kubelet copies it from one of the Pod's own annotations. */
static void add_account_file(draft *pod, const char *name, json_t *text)
{
    char annotation[32];
    snprintf(annotation, sizeof annotation, "agent-sandbox/%s", name);
    set(pod, pod->annotations, annotation, text);
    append(pod, pod->spec, "volumes",
           json_pack("{ss s{s[{ss s{so}}]}}", "name", name, "downwardAPI", "items", "path", name,
                     "fieldRef", "fieldPath",
                     json_sprintf("metadata.annotations['%s']", annotation)));
    append(pod, pod->container, "volumeMounts",
           json_pack("{ss so ss sb}", "name", name, "mountPath", json_sprintf("/etc/%s", name),
                     "subPath", name, "readOnly", true));
}

/*
 * RLIMIT_NPROC counts a user's tasks across the node, so it is a limit on this Pod only if no
 * other has that user. One that the caller chose is kept, since a cluster may insist on it.
 */
static bool add_own_user(draft *pod, const asb_order *order)
{
    const asb_policy *policy = order->spec->policy;
    if (!asb_policy_wants(policy, ASB_P_USER) || !asb_has_stock_user(policy))
        return false;
    const unsigned id = (1U << 30) + (unsigned)(strtoull(order->id, NULL, 16) % (1U << 29));
    json_t *security = json_object_get(pod->spec, "securityContext");
    set(pod, security, "runAsUser", json_integer(id));
    set(pod, security, "runAsGroup", json_integer(id));
    add_account_file(pod, "passwd",
                     json_sprintf("root:x:0:0::/root:/bin/sh\nsandbox:x:%u:%u::%s:/bin/sh\n", id,
                                  id, asb_policy_home(policy)));
    add_account_file(pod, "group", json_sprintf("root:x:0:\nsandbox:x:%u:\n", id));
    return true;
}

static void limit_processes(const asb_policy *policy, asb_link *link, bool own_user)
{
    if (!asb_policy_wants(policy, ASB_P_PIDS))
        return;
    if (own_user)
        link->setup.nproc = policy->pids + 1;
    else
        link->setup.flags |= ASB_SETUP_WATCH_PIDS;
    link->enforced.by[ASB_P_PIDS] = own_user ? "guest-rlimit" : "guest-watchdog";
}

static void limit_network(const asb_policy *policy, asb_link *link)
{
    if (asb_kube_trusts_plugin(policy)) {
        link->enforced.by[ASB_P_NETWORK] = "network-policy";
        link->private_loopback = true;
    } else if (asb_policy_wants(policy, ASB_P_NETWORK)) {
        link->filter_parts |= ASB_BIT(ASB_FILTER_NO_INET);
        /* Below this level the program can take over the guest, which has no such filter. */
        if (policy->level == ASB_LEVEL_HARDENED)
            link->enforced.by[ASB_P_NETWORK] = "guest-seccomp";
    }
}

/* For chaos's controls. The node's PID and IPC namespaces are real, so no Pod ever joins them. */
static void open_walls(draft *pod, const asb_policy *policy)
{
    /* The one way to unmask /proc and /dev takes all of these with it. */
    const asb_protections privileged = ASB_BIT(ASB_P_PROC) | ASB_BIT(ASB_P_DEV) |
                                       ASB_BIT(ASB_P_CAPABILITIES) | ASB_BIT(ASB_P_SECCOMP) |
                                       ASB_BIT(ASB_P_NO_NEW_PRIVS);
    if ((policy->off & privileged) == privileged)
        set(pod, json_object_get(pod->container, "securityContext"), "privileged", json_true());
}

static void report_pod(const asb_policy *policy, asb_link *link)
{
    static const asb_enforced by_pod = { {
        [ASB_P_USER] = "pod",
        [ASB_P_CAPABILITIES] = "pod",
        [ASB_P_FILESYSTEM] = "pod",
        [ASB_P_READONLY] = "pod",
        [ASB_P_DEV] = "pod",
        [ASB_P_PROC] = "pod",
        [ASB_P_PID_NS] = "pod",
        [ASB_P_IPC_NS] = "pod",
        [ASB_P_UTS_NS] = "pod",
        [ASB_P_WORKSPACE] = "pod-tmpfs",
        [ASB_P_TMP] = "pod-tmpfs-without-noexec",
        [ASB_P_MEMORY] = "pod-cgroup",
        [ASB_P_CPUS] = "pod-cgroup",
    } };
    for (asb_protection p = 0; p < ASB_P_COUNT; p++)
        if (by_pod.by[p] && asb_policy_wants(policy, p))
            link->enforced.by[p] = by_pod.by[p];
}

json_t *asb_kube_plan_pod(const asb_order *order, asb_link *link)
{
    const asb_policy *policy = order->spec->policy;
    json_auto_t *object = asb_pod_new(policy, asb_kube_pod_name(order).text,
                                      (const char *const[]){ GUEST_FOLDER "/guest", NULL });
    json_t *metadata = json_object_get(object, "metadata");
    json_t *spec = json_object_get(object, "spec");
    if (json_object_set_new(metadata, "annotations", json_object()) < 0)
        return NULL;
    draft pod = { .labels = json_object_get(metadata, "labels"),
                  .annotations = json_object_get(metadata, "annotations"),
                  .spec = spec,
                  .container = json_array_get(json_object_get(spec, "containers"), 0) };

    /* Anyone may write to an emptyDir already, and this would make every new folder setgid. */
    json_object_del(json_object_get(spec, "securityContext"), "fsGroup");
    /* The working directory belongs to root, so git would distrust a repository there. */
    asb_strv_add_all(&link->setup.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory",
                     "GIT_CONFIG_VALUE_0=*");
    add_labels(&pod, policy);
    add_guest(&pod, order);
    limit_processes(policy, link, add_own_user(&pod, order));
    limit_network(policy, link);
    open_walls(&pod, policy);
    report_pod(policy, link);

    link->setup.flags |= ASB_SETUP_OWN_CGROUP | ASB_SETUP_INHERIT_ENV;
    /* The node's runtime may be gVisor, where a program can write into the guest's pipes. */
    if (asb_policy_wants(policy, ASB_P_SUPERVISOR))
        link->setup.flags |= ASB_SETUP_SEAL;
    return pod.failed ? NULL : ASB_TAKE(object, NULL);
}
