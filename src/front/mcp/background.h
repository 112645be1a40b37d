/* Commands that go on between tool calls. A thread for each keeps its unread output. */
#pragma once

#include "front/mcp/reply.h"
#include "sandbox/job.h"

enum { ASB_MCP_BACKGROUND_MAX = 32 };

typedef struct asb_mcp_background asb_mcp_background;

/* Starts `job`, whose output callback it sets. */
int asb_mcp_background_start(asb_sandbox *sandbox, asb_job *job, asb_mcp_background **ret,
                             asb_error *err);

/* Waits until it has ended or, with `for_output`, has written something. */
void asb_mcp_background_wait(asb_mcp_background *command, bool for_output, double seconds,
                             int cancel_fd);

/* Kills all that it started, and waits for its end. */
void asb_mcp_background_stop(asb_mcp_background *command);

/* Adds what it has written since the last call, and its state. Returns whether it has ended. */
bool asb_mcp_background_report(asb_mcp_background *command, asb_mcp_reply *reply);

/* Kills it if it still runs. Accepts NULL. */
void asb_mcp_background_free(asb_mcp_background *command);
