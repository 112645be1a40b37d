/* The tools that a model may call, and the one sandbox in which they all act. */
#pragma once

#include "agent_sandbox/interpreter.h"
#include "agent_sandbox/shell.h"
#include "front/mcp/background.h"

typedef struct {
    const asb_policy *policy; /* the operator's; no argument of any tool reaches it */
    int cancel_fd;            /* readable while the call in progress is cancelled */
    asb_sandbox *sandbox;     /* NULL until a tool needs it */
    asb_interpreter *interpreter;
    asb_shell *shell; /* NULL unless the policy has a lasting shell */
    struct {
        json_int_t id;
        asb_mcp_background *command; /* NULL: this place is free */
    } background[ASB_MCP_BACKGROUND_MAX];
    json_int_t last_id;
} asb_mcp_session;

typedef enum {
    ASB_MCP_TEXT,
    ASB_MCP_PATH,
    ASB_MCP_LANGUAGE,
    ASB_MCP_SECONDS,
    ASB_MCP_COUNT,
    ASB_MCP_SWITCH
} asb_mcp_type;

typedef struct {
    const char *name;
    asb_mcp_type type;
    bool required;
    const char *description;
} asb_mcp_parameter;

/* One row gives a tool's schema, the check of its arguments and its code. */
typedef struct {
    const char *name, *title, *description;
    /* `arguments` have been checked, and the sandbox is open unless the tool `resets`. */
    int (*call)(asb_mcp_session *session, const json_t *arguments, asb_mcp_reply *reply,
                asb_error *err);
    const char *lasting_description; /* for `description` under a lasting shell, or NULL */
    bool read_only, runs_programs, resets;
    asb_mcp_parameter parameters[6]; /* ended by one without a name */
} asb_mcp_tool;

/* tools.c */

/* Ended by one without a name. */
extern const asb_mcp_tool asb_mcp_tools[];

/* Whether run_command keeps one shell: in a workplace, which is a policy with a home apart. */
bool asb_mcp_has_lasting_shell(const asb_policy *policy);

/* NULL for NULL or an unknown name. */
const asb_mcp_tool *asb_mcp_find_tool(const char *name);

/* Every failure is a result with `isError`, which the model gets to read. NULL without memory. */
json_t *asb_mcp_call_tool(asb_mcp_session *session, const asb_mcp_tool *tool,
                          const json_t *arguments);
void asb_mcp_session_close(asb_mcp_session *session);

/* schema.c */

json_t *asb_mcp_list_tools(const asb_policy *policy);
json_t *asb_mcp_instructions(const asb_policy *policy);
int asb_mcp_check_arguments(const asb_mcp_tool *tool, const asb_policy *policy,
                            const json_t *arguments, asb_error *err);
