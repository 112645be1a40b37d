/* What the suite is asked to score. */
#include "measure/chaos/target.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>

#include "measure/targets/targets.h"
#include "provision/provision.h"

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
    int r = asb_target_read_profile(text, &target.policy, &target.warm, err);
    if (r == 0)
        r = asb_provision_choose(target.policy, &target.backend, err);
    if (r < 0)
        return r;
    const asb_backend *backend = target.backend;
    /* Named outright, so that a refusal is an error and not a quiet score for another boundary. */
    if ((r = asb_policy_set(target.policy, "backend", backend->name, err)) < 0)
        return r;
    if ((r = backend->probe(target.policy, err)) < 0) {
        err->kind = ASB_ERROR_REFUSED;
        return r;
    }
    target.kind = asb_backend_has(backend, ASB_BACKEND_ON_ENGINE) ? CHAOS_ENGINE : CHAOS_LOCAL;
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
    ASB_AUTO(chaos_target_free) chaos_target target = { .kind = CHAOS_WRAPPED };
    const char *command;
    int r = asb_target_read_wrap(text, &target.name, &command, err);
    if (r < 0)
        return r;
    if (!(target.command = strdup(command)))
        return asb_no_memory(err);
    *ret = ASB_TAKE(target, (chaos_target){ 0 });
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
    /* A wrapped command that starts a container most likely uses Docker. */
    const asb_backend *backend = target->backend ? target->backend : asb_backend_find("docker");
    ASB_AUTO_BUF asb_buf answer = { 0 };
    const asb_command query = { .argv = backend->host_address_query,
                                .timeout_ms = 20000,
                                .out = &answer };
    *out = '\0';
    if (!query.argv || asb_command_run(&query) != 0)
        return;
    /* Podman, when we are root, puts the address on its bridge only while a container runs. */
    bool comes_later = asb_backend_has(backend, ASB_BACKEND_DAEMONLESS) && geteuid() == 0 &&
                       !getenv("CONTAINER_HOST");
    for (char *rest = answer.data, *word; (word = strsep(&rest, " \n"));)
        if (!*out && strchr(word, '.') && (comes_later || is_ours(word)))
            snprintf(out, out_size, "%s", word);
}
