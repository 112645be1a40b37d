/* What a model is told about the tools and the policy, and the check that it keeps to that. */
#include "base/text.h"
#include "core/policy/json.h"
#include "front/mcp/tools.h"
#include "sandbox/language/language.h"

static const struct {
    const char *schema, *prose;
} type_names[] = {
    [ASB_MCP_TEXT] = { "string", "a string" },
    [ASB_MCP_PATH] = { "string", "a string with no NUL" },
    [ASB_MCP_LANGUAGE] = { "string", "the name of a language" },
    [ASB_MCP_SECONDS] = { "number", "a number above 0" },
    [ASB_MCP_COUNT] = { "integer", "a whole number, 0 or more" },
    [ASB_MCP_SWITCH] = { "boolean", "true or false" },
};

static bool has_network(const asb_policy *policy)
{
    return policy->network ? !asb_streq(policy->network, "none")
                           : !asb_policy_wants(policy, ASB_P_NETWORK);
}

static void describe_size(asb_buf *text, uint64_t bytes, const char *of_what)
{
    if (bytes)
        asb_buf_printf(text, "; %s %s", asb_format_size(bytes).text, of_what);
}

static void describe_list(asb_buf *text, const char *opening, const asb_strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        asb_buf_printf(text, "%s%s%s", i ? ", " : opening, list->items[i],
                       i + 1 == list->count ? "." : "");
}

/* What a call may ask for. Only the operator can do without a timeout. */
static double longest_timeout_s(const asb_policy *policy)
{
    return policy->timeout_ms > 0 ? policy->timeout_ms / 1e3 : 3600;
}

static void describe_limits(asb_buf *text, const asb_policy *policy)
{
    asb_buf_add_str(text, " Limits, which you cannot raise: ");
    if (policy->timeout_ms > 0)
        asb_buf_printf(text, "%g s for each call", policy->timeout_ms / 1e3);
    else
        asb_buf_add_str(text, "none on time");
    describe_size(text, policy->memory_bytes, "of memory");
    if (policy->millicpus)
        asb_buf_printf(text, "; %g CPU", policy->millicpus / 1e3);
    if (policy->pids)
        asb_buf_printf(text, "; %llu processes and threads", (unsigned long long)policy->pids);
    describe_size(text, policy->workspace_bytes, "of files in the working directory");
    describe_size(text, policy->tmp_bytes, "in /tmp");
    asb_buf_printf(text, "; %d bytes shown of each output.", ASB_MCP_SECTION_MAX);

    if (policy->allow_hosts.count > 0)
        describe_list(text, " The network reaches only: ", &policy->allow_hosts);
    else if (!has_network(policy))
        asb_buf_add_str(text, " There is no network, so packages cannot be downloaded.");
    describe_list(text, " Installed for you: ", &policy->packages);
    for (size_t i = 0; i < policy->mount_count; i++)
        asb_buf_printf(text, " The folder %s is shared with you, %s.", policy->mounts[i].target,
                       policy->mounts[i].writable ? "writable" : "read-only");
}

json_t *asb_mcp_instructions(const asb_policy *policy)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    asb_buf_printf(&text,
                   "All tools act in one Linux sandbox, whose working directory is %s. Its files, "
                   "processes and Python variables last from call to call, for up to %g minutes.",
                   policy->workdir ? policy->workdir : "a temporary one",
                   policy->lifetime_ms / 60e3);
    describe_limits(&text, policy);
    return asb_json_text(asb_buf_str(&text));
}

static json_t *input_schema(const asb_mcp_tool *tool, const asb_policy *policy)
{
    json_t *properties = json_object(), *required = json_array();
    for (const asb_mcp_parameter *p = tool->parameters; p->name; p++) {
        json_t *schema =
            json_pack("{ss ss}", "type", type_names[p->type].schema, "description", p->description);
        if (p->type == ASB_MCP_SECONDS)
            json_object_set_new(schema, "maximum", json_real(longest_timeout_s(policy)));
        if (p->type == ASB_MCP_LANGUAGE)
            json_object_set_new(schema, "enum", asb_language_names_json(policy));
        json_object_set_new(properties, p->name, schema);
        if (p->required)
            json_array_append_new(required, json_string(p->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

json_t *asb_mcp_list_tools(const asb_policy *policy)
{
    bool reaches_out = has_network(policy) || policy->allow_hosts.count || policy->gateways.count;
    json_t *tools = json_array();
    for (const asb_mcp_tool *tool = asb_mcp_tools; tool->name; tool++) {
        ASB_AUTO_BUF asb_buf text = { 0 };
        const bool lasting = tool->lasting_description && asb_mcp_has_lasting_shell(policy);
        asb_buf_add_str(&text, lasting ? tool->lasting_description : tool->description);
        if (tool->runs_programs)
            describe_limits(&text, policy);
        /* clang-format off */
        json_array_append_new(tools, json_pack("{ss ss so so s{sb sb}}",
            "name", tool->name,
            "title", tool->title,
            "description", asb_json_text(asb_buf_str(&text)),
            "inputSchema", input_schema(tool, policy),
            "annotations",
                "readOnlyHint", tool->read_only,
                "openWorldHint", tool->runs_programs && reaches_out));
        /* clang-format on */
    }
    return tools;
}

static bool has_type(const json_t *value, asb_mcp_type type)
{
    switch (type) {
    case ASB_MCP_TEXT:
        return json_is_string(value);
    case ASB_MCP_PATH:
    case ASB_MCP_LANGUAGE:
        return json_is_string(value) &&
               strlen(json_string_value(value)) == json_string_length(value);
    case ASB_MCP_SECONDS:
        return json_number_value(value) > 0;
    case ASB_MCP_COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case ASB_MCP_SWITCH:
        return json_is_boolean(value);
    }
    return false;
}

static int check_names(const asb_mcp_tool *tool, const json_t *arguments, asb_error *err)
{
    ASB_AUTO_STRV asb_strv known = { 0 };
    ASB_AUTO_BUF asb_buf hint = { 0 };
    for (const asb_mcp_parameter *p = tool->parameters; p->name; p++)
        asb_strv_add(&known, p->name);
    describe_list(&hint, "Its arguments are: ", &known);

    const char *name;
    json_t *value;
    json_object_foreach((json_t *)arguments, name, value)
        if (!asb_strv_contains(&known, name))
            return asb_usage(err, asb_buf_str(&hint), "%s has no argument '%s'", tool->name, name);
    return 0;
}

int asb_mcp_check_arguments(const asb_mcp_tool *tool, const asb_policy *policy,
                            const json_t *arguments, asb_error *err)
{
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments))
        return asb_usage(err, NULL, "the arguments must be an object");
    int r = check_names(tool, arguments, err);
    for (const asb_mcp_parameter *p = tool->parameters; r == 0 && p->name; p++) {
        const json_t *value = json_object_get(arguments, p->name);
        if ((!value || json_is_null(value)) && !p->required)
            continue;
        if (!has_type(value, p->type))
            return asb_usage(err, NULL, "%s needs '%s' to be %s", tool->name, p->name,
                             type_names[p->type].prose);
        if (p->type == ASB_MCP_SECONDS && json_number_value(value) > longest_timeout_s(policy))
            return asb_usage(err, "Split the work, or start it in the background with &.",
                             "'%s' may be at most %g seconds", p->name, longest_timeout_s(policy));
    }
    return r;
}
