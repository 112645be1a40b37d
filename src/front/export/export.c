/* Chooses an exporter, and writes the parts that all of them share. */
#include "front/export/export.h"

#include "backend/docker/container.h"
#include "base/text.h"

static int export_seccomp(const asb_policy *policy, const char *const *command, asb_buf *out,
                          asb_error *err)
{
    if (command)
        return asb_usage(err, NULL, "a seccomp profile holds no command");
    return asb_container_seccomp(policy, out, err);
}

static const struct {
    const char *name;
    asb_exporter *write;
} exporters[] = {
    { "docker", asb_export_docker },
    { "compose", asb_export_compose },
    { "kubernetes", asb_export_kubernetes },
    { "seccomp", export_seccomp },
};

int asb_export(const char *target, const asb_policy *policy, const char *const *command,
               asb_buf *out, asb_error *err)
{
    size_t i = 0;
    while (i < ASB_COUNT(exporters) && !asb_streq(exporters[i].name, target))
        i++;
    if (i == ASB_COUNT(exporters))
        return asb_usage(err, "choose docker, compose, kubernetes or seccomp",
                         "cannot export to '%s'", target);
    if (policy->level == ASB_LEVEL_NONE)
        return asb_usage(err, "choose hardened, agent, judge, coding or docker-baseline",
                         "the profile '%s' has no boundary to export", policy->profile);

    int r = asb_policy_check(policy, err);
    if (r >= 0)
        r = exporters[i].write(policy, command, out, err);
    return r >= 0 && out->failed ? asb_no_memory(err) : r;
}

static void list_own_settings(const asb_policy *policy, asb_buf *out)
{
    const struct {
        bool set;
        const char *what;
    } settings[] = {
        { policy->allow_hosts.count > 0, "--allow-host, so those hosts stay out of reach" },
        { policy->gateways.count > 0, "--gateway" },
        { policy->publish.count > 0, "--publish" },
        { policy->packages.count > 0 || policy->requirements,
          "--with and --requirements: put the packages in the image" },
        { policy->python || policy->rootfs, "--python and --rootfs: the image is the root" },
        { policy->tools.count > 0, "--tool: put the toolchain in the image" },
        { asb_policy_stores_on_disk(policy), "--storage disk: its files are in memory here" },
        { policy->audit_log != NULL, "--audit-log" },
        { policy->cgroup_parent != NULL, "--cgroup-parent: the engine places the container" },
    };
    for (size_t i = 0; i < ASB_COUNT(settings); i++)
        if (settings[i].set)
            asb_buf_printf(out, "#   - %s\n", settings[i].what);
}

void asb_export_preface(const asb_policy *policy, const char *target, asb_buf *out)
{
    /* A line break in the name would end the comment. */
    char profile[128];
    asb_escape(profile, sizeof profile, policy->profile, strlen(policy->profile));

    asb_buf_printf(out, "# The agent-sandbox profile '%s' for %s, which cannot express:\n", profile,
                   target);
    if (policy->output_bytes)
        asb_buf_printf(out, "#   - the cap of %s on each output stream\n",
                       asb_format_size(policy->output_bytes).text);
    asb_buf_add_str(out, "#   - the check that files taken out are regular files, not links\n");
    list_own_settings(policy, out);
}
