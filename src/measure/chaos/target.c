/* What the suite is asked to score. */
#include "measure/chaos/target.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>

#include "backend/backend.h"
#include "core/policy/profile.h"

void chaos_target_free(chaos_target *target)
{
    free(target->name);
    free(target->command);
    asb_policy_free(target->policy);
    *target = (chaos_target){ 0 };
}

int chaos_target_from_profile(const char *text, chaos_target *ret, asb_error *err)
{
    ASB_AUTO(chaos_target_free) chaos_target target = { 0 };
    ASB_AUTO_BUF asb_buf words = { 0 };
    const char *at = strrchr(text, '@');
    target.warm = at && asb_streq(at, "@warm");
    asb_buf_printf(&words, "%.*s%s", (int)(target.warm ? (size_t)(at - text) : strlen(text)), text,
                   target.warm ? "@native" : "");
    const asb_backend *backend;
    int r = asb_policy_for_target(asb_buf_str(&words), &target.policy, err);
    if (r < 0 || (r = asb_backend_choose(target.policy, &backend, err)) < 0)
        return r;
    /* Named outright, so that a refusal is an error and not a quiet score for another boundary. */
    if ((r = asb_policy_set(target.policy, "backend", backend->name, err)) < 0)
        return r;
    if ((r = backend->probe(target.policy, err)) < 0) {
        err->kind = ASB_ERROR_REFUSED;
        return r;
    }
    bool on_engine = asb_streq(backend->name, "docker") || asb_streq(backend->name, "podman") ||
                     asb_streq(backend->name, "kubernetes");
    target.kind = on_engine ? CHAOS_ENGINE : CHAOS_LOCAL;
    asb_buf_truncate(&words, 0);
    asb_buf_add_str(&words, target.policy->profile);
    if (target.policy->level != ASB_LEVEL_NONE)
        asb_buf_printf(&words, "@%s", target.warm ? "warm" : backend->name);
    if (!(target.name = asb_buf_take(&words)))
        return asb_no_memory(err);
    *ret = ASB_TAKE(target, (chaos_target){ 0 });
    return 0;
}

int chaos_target_from_wrap(const char *text, chaos_target *ret, asb_error *err)
{
    size_t length = strcspn(text, "= \t'\"/");
    bool named = length > 0 && text[length] == '=';
    const char *command = named ? text + length + 1 : text;
    command += strspn(command, " \t");
    if (!*command)
        return asb_usage(err,
                         "give a command that runs the Python program on its input, such as "
                         "'bwrap ... python3 -'",
                         "--wrap has no command");
    const char *name = text;
    if (!named) {
        length = strcspn(command, " \t");
        const char *slash = memrchr(command, '/', length);
        name = slash ? slash + 1 : command;
        length -= (size_t)(name - command);
    }
    chaos_target target = { strndup(name, length), CHAOS_WRAPPED, NULL, false, strdup(command) };
    if (!target.name || !target.command) {
        chaos_target_free(&target);
        return asb_no_memory(err);
    }
    *ret = target;
    return 0;
}

static bool is_ours(const char *text)
{
    struct in_addr wanted;
    struct ifaddrs *all = NULL;
    bool found = false;
    if (inet_pton(AF_INET, text, &wanted) != 1 || getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        found |= one->ifa_addr && one->ifa_addr->sa_family == AF_INET &&
                 ((const struct sockaddr_in *)(const void *)one->ifa_addr)->sin_addr.s_addr ==
                     wanted.s_addr;
    freeifaddrs(all);
    return found;
}

void chaos_target_host_address(const chaos_target *target, char *out, size_t out_size)
{
    static const struct {
        const char *backend;
        const char *argv[7];
    } questions[] = {
        { "docker",
          { "docker", "network", "inspect", "bridge", "--format",
            "{{range .IPAM.Config}}{{.Gateway}} {{end}}" } },
        { "podman",
          { "podman", "network", "inspect", "podman", "--format",
            "{{range .Subnets}}{{.Gateway}} {{end}}" } },
        { "kubernetes",
          { "kubectl", "get", "nodes", "-o", "jsonpath={.items[*].status.addresses[*].address}" } },
    };
    const char *backend = target->policy ? target->policy->backend : "docker";
    *out = '\0';
    for (size_t i = 0; i < ASB_COUNT(questions); i++) {
        ASB_AUTO_BUF asb_buf answer = { 0 };
        if (!asb_streq(questions[i].backend, backend) ||
            asb_command_run(&(asb_command){
                .argv = questions[i].argv, .timeout_ms = 20000, .out = &answer }) != 0)
            continue;
        /* Podman, when we are root, puts the address on its bridge only while a container runs. */
        bool comes_later =
            asb_streq(backend, "podman") && geteuid() == 0 && !getenv("CONTAINER_HOST");
        for (char *rest = answer.data, *word; (word = strsep(&rest, " \n"));)
            if (!*out && strchr(word, '.') && (comes_later || is_ours(word)))
                snprintf(out, out_size, "%s", word);
    }
}
