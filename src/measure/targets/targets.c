/* Reading the targets that `chaos` and `latency` are given. */
#include "measure/targets/targets.h"

#include "core/policy/profile.h"

int asb_target_read_profile(const char *text, asb_policy **ret, bool *ret_warm, asb_error *err)
{
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = asb_policy_for_target(text, &policy, err);
    if (r < 0)
        return r;
    const bool warm = asb_streq(policy->backend, "warm");
    if (warm) {
        r = asb_policy_set(policy, "backend", "native", err);
        if (r < 0)
            return r;
    }
    *ret = ASB_TAKE(policy, NULL);
    *ret_warm = warm;
    return 0;
}

static char *program_name(const char *command)
{
    const char *end = command + strcspn(command, " \t");
    const char *slash = memrchr(command, '/', (size_t)(end - command));
    const char *name = slash ? slash + 1 : command;
    return strndup(name, (size_t)(end - name));
}

int asb_target_read_wrap(const char *text, char **ret_name, const char **ret_command,
                         asb_error *err)
{
    const size_t length = strcspn(text, "= \t'\"/");
    const bool named = length > 0 && text[length] == '=';
    const char *command = named ? text + length + 1 : text;
    command += strspn(command, " \t");
    if (!*command)
        return asb_usage(err,
                         "give a command that runs the Python program on its input, such as "
                         "'bare=/usr/bin/python3 -'",
                         "--wrap has no command");

    char *name = named ? strndup(text, length) : program_name(command);
    if (!name)
        return asb_no_memory(err);
    *ret_name = name;
    *ret_command = command;
    return 0;
}
