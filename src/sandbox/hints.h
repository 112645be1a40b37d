/* Hints for a command whose end the guest has reported. */
#pragma once

#include "sandbox/result.h"

/* asb_result_add_hints(), which here can also tell a slow program from one that was kept waiting.
 */
void asb_result_add_exit_hints(asb_result *result, const asb_policy *policy, uint64_t timeout_ms,
                               const asb_exit *exit);
