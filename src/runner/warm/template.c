/*
 * A started Python interpreter, and the variant of `native` whose sandboxes it can fork into.
 * guest/warm/protocol.h describes the processes.
 */
#include "runner/warm/template.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "backend/native/native.h"
#include "base/embed.h"
#include "base/io.h"
#include "core/plan/cgroup.h"
#include "core/plan/native.h"
#include "core/plan/root.h"
#include "runner/warm/protocol.h"

enum { START_MS = 300000, END_MS = 5000 };

struct asb_template {
    asb_backend backend;
    asb_child launcher;
    int socket_fd, namespace_fds[WARM_NS_COUNT], image_fd;
    asb_root root; /* the jobs share its fixed nodes; empty when each builds its own */
    uint32_t uid;
    asb_buf modules; /* with a comma on both sides of each */
};

/* The resolver's settings and the caller's folders may change while a template lives. */
static bool may_share(const asb_root *root, const asb_policy *policy)
{
    for (size_t i = 0; i < root->count; i++)
        if (root->nodes[i].kind == ASB_NODE_BIND && root->nodes[i].flags & ASB_NODE_CALLERS)
            return false;
    return asb_policy_wants(policy, ASB_P_NETWORK);
}

static int open_warm(const asb_order *order, asb_link *link, asb_error *err)
{
    const asb_template *template = order->context;
    int r = asb_link_spawn_guest_from(link, template->image_fd, "warm", err);
    if (r < 0)
        return r;
    const int fds[] = { template->socket_fd, template->namespace_fds[WARM_USER_NS],
                        template->namespace_fds[WARM_MOUNT_NS] };
    r = asb_send_fds(link->stream_fd, &(char){ WARM_BE_JOB }, 1, fds, ASB_COUNT(fds));
    if (r < 0)
        return asb_fail_errno(err, r, "cannot reach the launcher");
    asb_buf_add(&link->preamble, &template->uid, sizeof template->uid);

    asb_spec spec = *order->spec;
    spec.fixed_root = template->root.count > 0 ? &template->root : NULL;
    ASB_AUTO(asb_plan_free)
    asb_plan plan = { .flags = spec.fixed_root ? ASB_PLAN_SHARED_ROOT : 0 };
    if ((r = asb_native_plan(&spec, link, &plan, err)) < 0 ||
        (r = asb_cgroup_admit(&plan.cgroups, link->child.pid, err)) < 0)
        return r;
    return asb_native_send_plan(link, &plan, err);
}

/* The template keeps its host id, so a module that looks its user up at import must find that. */
static int add_account(asb_plan *plan, const char *home)
{
    for (size_t i = 0; i < plan->root.count; i++) {
        asb_node *node = &plan->root.nodes[i];
        if (node->kind != ASB_NODE_FILE || !asb_streq(node->target, "/etc/passwd"))
            continue;
        char *text;
        if (asprintf(&text, "%ssandbox:x:%u:%u::%s:/bin/sh\n", node->source, plan->uid, plan->gid,
                     home) < 0)
            return -ENOMEM;
        free(node->source);
        node->source = text;
    }
    return 0;
}

static int send_jobs_plan(asb_template *template, const asb_spec *spec, asb_link *link,
                          asb_error *err)
{
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    asb_link job;
    asb_link_init(spec->policy, &job);
    int r = asb_root_plan(spec, &job, &plan.root, err);
    asb_link_free(&job);
    if (!may_share(&plan.root, spec->policy))
        asb_root_free(&plan.root);
    plan.flags = plan.root.count > 0 ? ASB_PLAN_SHARED_ROOT : 0;
    if (r == 0)
        r = asb_native_send_plan(link, &plan, err);
    template->root = ASB_TAKE(plan.root, (asb_root){ 0 });
    return r;
}

static int spawn_and_plan(asb_template *template, const asb_spec *spec, asb_link *link,
                          asb_error *err)
{
    ASB_AUTO(asb_plan_free) asb_plan plan = { 0 };
    int r = asb_link_spawn_guest_from(link, template->image_fd, "warm", err);
    if (r < 0)
        return r;
    template->launcher = link->child;
    template->socket_fd = link->stream_fd;
    /* It gets no cgroup of its own, but its forks must be able to move into their jobs'. */
    if ((r = asb_native_plan(spec, link, &plan, err)) < 0 ||
        (r = asb_cgroup_admit(&plan.cgroups, link->child.pid, err)) < 0)
        return r;
    plan.uid = plan.host_uid;
    plan.gid = plan.host_gid;
    if (add_account(&plan, spec->policy->workdir) < 0)
        return asb_no_memory(err);
    template->uid = plan.uid;
    return asb_native_send_plan(link, &plan, err);
}

/* What to execute, for the launcher; then what to import, for the interpreter. */
static int add_instructions(const asb_policy *policy, asb_link *link, const char *preload,
                            asb_error *err)
{
    asb_strv *env = &link->setup.env;
    for (size_t i = 0; i < policy->env.count; i++)
        asb_strv_put_env(env, policy->env.items[i]);
    if (asb_strv_get_env(env, "LD_PRELOAD"))
        return asb_fail(err, -ENOTSUP, NULL, "warm starts need LD_PRELOAD for themselves");
    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add(&argv, "python3");
    asb_strv_printf(&argv, "%s/" ASB_TEMPLATE_SCRIPT, policy->workdir);

    ASB_AUTO_BUF asb_buf message = { 0 };
    asb_put_strv(&message, &argv);
    asb_put_strv(&message, env);
    asb_put_str(&message, policy->workdir);
    asb_put_u64(&message, link->setup.stack_bytes);
    warm_add_message(&link->preamble, message.data, message.size);
    asb_buf_truncate(&message, 0);
    asb_put_str(&message, asb_embedded_find("src/runner/warm/template.py")->data);
    asb_put_str(&message, preload);
    asb_put_u32(&message, link->setup.cpus);
    warm_add_message(&link->preamble, message.data, message.size);
    bool failed = argv.failed || env->failed || message.failed || link->preamble.failed;
    return failed ? asb_no_memory(err) : 0;
}

static int instruct_launcher(asb_template *template, asb_link *link, asb_error *err)
{
    const asb_embedded *object = asb_embedded_find("warm.so");
    ASB_AUTO_CLOSE int object_fd = asb_memfd("agent-sandbox-warm", object->data, object->size);
    if (object_fd < 0)
        return asb_fail_errno(err, object_fd, "cannot load code from memory");
    int r = asb_send_fds(link->stream_fd, &(char){ WARM_BE_TEMPLATE }, 1, &object_fd, 1);
    if (r == 0)
        r = warm_send_all(link->stream_fd, link->preamble.data, link->preamble.size);

    char kind;
    int fds[ASB_FDS_MAX];
    if (r < 0 || (r = asb_receive_fds(link->stream_fd, &kind, 1, fds)) < 0)
        return asb_fail_errno(err, r, "cannot reach the template's launcher");
    if (r == WARM_NS_COUNT) /* without them, the reason comes next */
        memcpy(template->namespace_fds, fds, sizeof template->namespace_fds);
    return 0;
}

static int launch(asb_template *template, const asb_spec *spec, const char *preload, asb_error *err)
{
    /* A process can enter only PID namespaces below its own, so it stays in the caller's. */
    asb_policy own = *spec->policy;
    own.off = ASB_BIT(ASB_P_PID_NS) | ASB_BIT(ASB_P_PROC) | ASB_BIT(ASB_P_CGROUP_NS);
    asb_spec own_spec = *spec;
    own_spec.policy = &own;
    asb_link link;
    asb_link_init(&own, &link);
    int r = asb_backend_check_settings(spec, err);
    if (r == 0 && (r = send_jobs_plan(template, spec, &link, err)) == 0 &&
        (r = spawn_and_plan(template, &own_spec, &link, err)) == 0 &&
        (r = add_instructions(&own, &link, preload, err)) == 0)
        r = instruct_launcher(template, &link, err);
    asb_buf_free(&link.preamble);
    asb_setup_free(&link.setup);
    return r;
}

/* Returns the report's kind, and leaves its text in `report`. */
static char await_report(const asb_template *template, asb_buf *report)
{
    struct pollfd socket = { template->socket_fd, POLLIN, 0 };
    int ready;
    while ((ready = poll(&socket, 1, START_MS)) < 0 && errno == EINTR)
        continue;
    if (ready <= 0 || warm_receive(template->socket_fd, report) < 0 || report->size == 0) {
        asb_buf_truncate(report, 0);
        asb_buf_add_str(report, "it did not answer");
        return WARM_ENDED;
    }
    char kind = report->data[0];
    asb_buf_drop(report, 1);
    while (report->size > 0 && report->data[report->size - 1] == '\n')
        asb_buf_truncate(report, report->size - 1);
    return kind;
}

static int await_ready(asb_template *template, const char *preload, asb_error *err)
{
    ASB_AUTO_BUF asb_buf report = { 0 };
    char kind = await_report(template, &report);
    bool started = kind == WARM_STARTED;
    if (started)
        kind = await_report(template, &report);
    const char *text = asb_buf_str(&report), *colon = *text ? ": " : "";
    if (kind == WARM_READY && template->namespace_fds[WARM_USER_NS] >= 0) {
        asb_buf_printf(&template->modules, ",%s,", text);
        return template->modules.failed ? asb_no_memory(err) : 0;
    }
    if (!started || !*preload)
        return asb_fail(err, -ENOTSUP, NULL, "python3 cannot be a template%s%s", colon, text);
    if (kind != WARM_BAD_PRELOAD)
        return asb_usage(err, "import it in the job instead",
                         "cannot preload '%s': the interpreter ended%s%s", preload, colon, text);
    return asb_usage(
        err,
        strstr(text, "ModuleNotFoundError")
            ? "install it with --with, or name an interpreter that has it with --python"
            : "import it in the job instead",
        "cannot preload '%s': %s", preload, text);
}

int asb_template_start(const asb_spec *spec, const char *preload, asb_template **ret,
                       asb_error *err)
{
    asb_template *template = malloc(sizeof *template);
    if (!template)
        return asb_no_memory(err);
    *template = (asb_template){
        .backend = asb_backend_native,
        .launcher.pid_fd = -1,
        .socket_fd = -1,
        .namespace_fds = { -1, -1 },
        .image_fd = asb_launcher_image(),
    };
    template->backend.open = open_warm;
    int r = launch(template, spec, preload, err);
    if (r < 0 || (r = await_ready(template, preload, err)) < 0) {
        asb_template_free(template);
        return r;
    }
    *ret = template;
    return 0;
}

void asb_template_free(asb_template *template)
{
    if (!template)
        return;
    /* Closing would not do where the host has forked, and so another process has a copy. */
    if (template->socket_fd >= 0)
        shutdown(template->socket_fd, SHUT_RDWR);
    asb_child_finish(&template->launcher, END_MS);
    asb_closep(&template->socket_fd);
    for (size_t i = 0; i < WARM_NS_COUNT; i++)
        asb_closep(&template->namespace_fds[i]);
    asb_closep(&template->image_fd);
    asb_root_free(&template->root);
    asb_buf_free(&template->modules);
    free(template);
}

bool asb_template_alive(const asb_template *template)
{
    /* After its first reports, the only thing that its launcher says is that it has ended. */
    return poll(&(struct pollfd){ template->socket_fd, POLLIN, 0 }, 1, 0) <= 0;
}

bool asb_template_has_module(const asb_template *template, const char *name)
{
    char needle[NAME_MAX + 3];
    snprintf(needle, sizeof needle, ",%s,", name);
    return strstr(template->modules.data, needle);
}

const asb_backend *asb_template_backend(const asb_template *template)
{
    return &template->backend;
}
