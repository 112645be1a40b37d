/* Reviews of a named sandbox, which its holder makes: only that can reach the sandbox's files. */
#pragma once

#include "agent_sandbox/snapshot.h"
#include "sandbox/named/request.h"

void asb_changes_write(asb_buf *out, const asb_change *changes, size_t count);

/* For ASB_ASK_CHANGES and ASB_ASK_APPLY. */
int asb_remote_changes(const asb_holder *holder, const asb_request *request, asb_change **ret,
                       size_t *ret_count, asb_error *err);

int asb_remote_diff(const asb_holder *holder, const char *mount, char **ret_text, size_t *ret_size,
                    asb_error *err);
