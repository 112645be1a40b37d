/* Runs kubectl and turns its complaints into errors that name a remedy. */
#include "backend/kubernetes/kubectl.h"

#include <fcntl.h>
#include <poll.h>

#include "backend/kubernetes/kuberc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"

#define ROLE_HINT "ask for the role in deploy/kubernetes/sandbox-role.yaml"
#define ADMISSION_HINT "choose settings that the rule allows, or ask for a namespace without it"
#define GENERAL_HINT "check that `kubectl get pods` works"

enum { PROBE_MS = 10000, READ_SIZE = 16 << 10, STATE_MAX = 4 << 20 };

static const struct {
    const char *words;
    int code;
    const char *hint;
} complaints[] = {
    /* First, because the rest of these two is in the words of a webhook or a policy. */
    { "denied the request", -EPERM, ADMISSION_HINT },
    { "denied request", -EPERM, ADMISSION_HINT },
    { "(AlreadyExists)", -EEXIST, NULL },
    { "(NotFound)", -ENOENT, NULL },
    { "exceeded quota", -EDQUOT,
      "run fewer at once, lower --memory or --cpus, or raise the namespace's ResourceQuota" },
    { "violates PodSecurity", -EPERM, "use the hardened or agent profile" },
    { "RuntimeClass", -ENOENT, "--runtime takes a name from `kubectl get runtimeclass`" },
    { "cannot create resource", -EACCES, ROLE_HINT },
    { "cannot get resource", -EACCES, ROLE_HINT },
    { "(Forbidden)", -EPERM, NULL },
    { "", -EIO, GENERAL_HINT },
};

static bool names_a_cluster(void)
{
    const char *config = secure_getenv("KUBECONFIG"), *home = secure_getenv("HOME");
    char path[PATH_MAX];
    return (config && *config) || secure_getenv("KUBERNETES_SERVICE_HOST") ||
           (home && asb_path_format(path, "%s/.kube/config", home) >= 0 && access(path, F_OK) == 0);
}

int asb_kubectl_find(asb_error *err)
{
    char path[PATH_MAX];
    if (asb_find_program("kubectl", NULL, path) < 0)
        return asb_refuse(err, -ENOENT, "install kubectl, or choose another --backend",
                          "kubectl is not on PATH");
    /* kubectl would then try port 8080 of this host, whatever listens there. */
    if (!names_a_cluster())
        return asb_refuse(err, -ENOENT, "set KUBECONFIG, or put one in ~/.kube/config",
                          "kubectl has no cluster to talk to");
    return 0;
}

int asb_kubectl_failure(const char *doing, asb_complaint complaint, asb_error *err)
{
    size_t i = 0;
    while (!strstr(complaint.text, complaints[i].words))
        i++;
    if (!complaint.text[0])
        return asb_fail(err, -EIO, complaints[i].hint, "cannot %s: kubectl ended", doing);
    const char *cause = strstr(complaint.text, "\"STDIN\": ");
    cause = cause ? cause + strlen("\"STDIN\": ") : complaint.text;
    return asb_fail(err, complaints[i].code, complaints[i].hint, "cannot %s: %s", doing, cause);
}

static int run(asb_command command)
{
    ASB_AUTO_KUBECTL_LINE asb_kubectl_line line = { 0 };
    int r = asb_kubectl_line_make(command.argv, &line);
    if (r < 0)
        return r;
    command.argv = asb_strv_items(&line.argv);
    command.envp = asb_strv_items(&line.envp);
    return asb_command_run(&command);
}

/* Not --request-timeout: with it, a kubectl inside a Pod forgets which cluster it is in. */
int asb_kubectl_probe(asb_error *err)
{
    int r = asb_kubectl_find(err);
    if (r < 0)
        return r;
    ASB_AUTO_BUF asb_buf answer = { 0 }, errors = { 0 };
    r = run((asb_command){ .argv = ASB_KUBECTL_ARGV("auth", "can-i", "create", "pods"),
                           .timeout_ms = PROBE_MS,
                           .out = &answer,
                           .errors = &errors });
    if (r < 0)
        return asb_fail(err, r, GENERAL_HINT, "the cluster does not answer");
    if (asb_skip_prefix(asb_buf_str(&answer), "no"))
        return asb_refuse(err, -EACCES, ROLE_HINT, "kubectl's user may not create Pods");
    if (r > 0)
        return asb_kubectl_failure("reach the cluster", asb_complaint_in(asb_buf_str(&errors)),
                                   err);
    return 0;
}

int asb_kubectl(const char *doing, const char *const *argv, const json_t *input, asb_buf *out,
                asb_error *err)
{
    ASB_AUTO_FREE char *text = input ? json_dumps(input, JSON_COMPACT) : NULL;
    if (input && !text)
        return asb_no_memory(err);
    ASB_AUTO_BUF asb_buf errors = { 0 };
    int r = run((asb_command){ .argv = argv,
                               .input = text,
                               .input_size = text ? strlen(text) : 0,
                               .out = out,
                               .errors = &errors });
    if (r < 0)
        return asb_fail_errno(err, r, "cannot %s: kubectl", doing);
    if (r > 0)
        return asb_kubectl_failure(doing, asb_complaint_in(asb_buf_str(&errors)), err);
    return 0;
}

typedef struct {
    asb_child child;
    int states_fd, errors_fd;
    asb_buf unread;
} watch;

static void watch_end(watch *self)
{
    asb_child_finish(&self->child, 0);
    asb_closep(&self->states_fd);
    asb_closep(&self->errors_fd);
    asb_buf_free(&self->unread);
}

static int watch_begin(watch *self, const char *pod_name)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return asb_errno();
    self->states_fd = ends[0];
    ASB_AUTO_CLOSE int states_fd = ends[1];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return asb_errno();
    self->errors_fd = ends[0];
    ASB_AUTO_CLOSE int errors_fd = ends[1];
    ASB_AUTO_KUBECTL_LINE asb_kubectl_line line = { 0 };
    int r = asb_kubectl_line_make(ASB_KUBECTL_ARGV("get", "pod", pod_name, "--watch",
                                                   "--output-watch-events", "--output=json"),
                                  &line);
    if (r < 0)
        return r;
    const asb_spawn_request request = {
        .argv = asb_strv_items(&line.argv),
        .envp = asb_strv_items(&line.envp),
        .fds = (const int[]){ -1, states_fd, errors_fd },
        .fd_count = 3,
    };
    return asb_spawn(&request, &self->child);
}

/* Takes the next whole event off what has been read. */
static json_t *watch_take(watch *self)
{
    json_error_t end;
    json_t *event =
        json_loadb(asb_buf_str(&self->unread), self->unread.size, JSON_DISABLE_EOF_CHECK, &end);
    if (event)
        asb_buf_drop(&self->unread, (size_t)end.position);
    return event;
}

static int watch_read(watch *self, uint64_t deadline_ns, int cancel_fd, asb_error *err)
{
    struct pollfd fds[] = { { self->states_fd, POLLIN }, { cancel_fd, POLLIN } };
    int ready = poll(fds, ASB_COUNT(fds), asb_timeout_ms(deadline_ns));
    if (ready <= 0)
        return ready == 0 ? -ETIMEDOUT : 0;
    if (fds[1].revents)
        return asb_cancelled(err);

    char *room = self->unread.size < STATE_MAX ? asb_buf_reserve(&self->unread, READ_SIZE) : NULL;
    if (!room)
        return asb_fail(err, -EMSGSIZE, NULL, "cannot make sense of kubectl's account of the Pod");
    ssize_t size = read(self->states_fd, room, READ_SIZE);
    if (size > 0) {
        asb_buf_commit(&self->unread, (size_t)size);
        return 0;
    }
    return asb_kubectl_failure("watch the Pod", asb_complaint_from(self->errors_fd), err);
}

int asb_kubectl_watch(const char *pod_name, uint64_t deadline_ns, int cancel_fd,
                      asb_pod_judge *judge, void *userdata, asb_error *err)
{
    ASB_AUTO(watch_end) watch self = { .child.pid_fd = -1, .states_fd = -1, .errors_fd = -1 };
    int r = watch_begin(&self, pod_name);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start kubectl");
    while (r == 0) {
        json_auto_t *event = watch_take(&self);
        if (!event) {
            r = watch_read(&self, deadline_ns, cancel_fd, err);
            if (r == -ENOENT)
                return judge(userdata, NULL, &deadline_ns, err);
            continue;
        }
        r = judge(userdata, json_object_get(event, "object"), &deadline_ns, err);
        const char *type = json_string_value(json_object_get(event, "type"));
        if (r == 0 && type && asb_streq(type, "DELETED"))
            return judge(userdata, NULL, &deadline_ns, err);
    }
    return r;
}
