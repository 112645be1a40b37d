/* The unsafe control: the guest as a plain child, with the caller's user, files and network. */
#include "backend/backend.h"
#include "core/plan/root_system.h"

/* The interpreter that a sandbox would run, and not a shim on the caller's PATH. */
static int choose_interpreters(const asb_policy *policy, asb_link *link, asb_error *err)
{
    ASB_AUTO(asb_python_free) asb_python python = { 0 };
    ASB_AUTO_BUF asb_buf folders = { 0 };
    if (policy->python) {
        int r = asb_python_locate(policy->python, &python, err);
        if (r < 0)
            return r;
        *strrchr(python.executable, '/') = '\0';
        asb_link_prepend_path(link, python.executable);
        asb_buf_printf(&folders, "%s:", python.executable);
    }
    asb_buf_add_str(&folders, ASB_HOST_PATH);
    link->interpreter_path = asb_buf_take(&folders);
    return link->interpreter_path ? 0 : asb_no_memory(err);
}

static int open_subprocess(const asb_order *order, asb_link *link, asb_error *err)
{
    int r = asb_backend_check_settings(order->spec, err);
    if (r < 0 || (r = asb_link_use_temp_workdir(order, link, err)) < 0 ||
        (r = choose_interpreters(order->spec->policy, link, err)) < 0)
        return r;
    asb_policy_notify(order->spec->policy,
                      "warning: subprocess is no sandbox: the program has your files, "
                      "your secrets and your network");
    return asb_link_spawn_guest(link, NULL, err);
}

static void close_subprocess(const asb_order *order, asb_link *link, bool orderly)
{
    (void)order;
    /* Only the guest knows the processes and the folder, so even a late one gets time. */
    asb_child_finish(&link->child, orderly ? 60000 : 2000);
}

static int probe_subprocess(const asb_policy *policy, asb_error *err)
{
    (void)policy, (void)err;
    return 0;
}

const asb_backend asb_backend_subprocess = {
    .name = "subprocess",
    .traits = ASB_BACKEND_TAKES_PYTHON | ASB_BACKEND_NO_WALLS | ASB_BACKEND_HOST_PATHS |
              ASB_BACKEND_STARTS_AT_ONCE,
    .probe = probe_subprocess,
    .open = open_subprocess,
    .close = close_subprocess,
};
