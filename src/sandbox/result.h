/* A result as plain data. */
#pragma once

#include <jansson.h>

#include "agent_sandbox/runner.h"
#include "base/buf.h"
#include "core/policy/policy.h"
#include "core/wire/message.h"

typedef struct {
    char *name;
    asb_buf data;
    unsigned mode;
    int64_t modified_ns;
    const char *missing; /* NULL, or in a static string why it was not returned */
} asb_result_entry;

struct asb_result {
    const char *backend; /* static; NULL when none was chosen */
    char *profile;
    asb_policy *policy; /* a copy, for saving files, if the program could write to the host */
    asb_status status;
    int exit_code;
    int signal; /* 0: none */
    bool timed_out, out_of_memory, output_truncated;
    bool stdout_truncated;
    char *error;
    asb_buf out, errors; /* stdout and stderr */
    asb_result_entry *files;
    size_t file_count;
    asb_result_entry *folders; /* those that came out with the files, empty or not */
    size_t folder_count;
    uint64_t duration_ns, program_ns, cpu_ns, peak_memory_bytes;
    uint32_t hits; /* ASB_HIT_* */
    asb_strv hints;
    asb_enforced enforced;
    asb_strv enforced_texts; /* what that points to, where its strings are not static */

    char *id_json, *meta_json; /* JSON text, or NULL */
    bool has_cases;
    asb_result **cases; /* each with its verdict */
    size_t case_count, passed;
    bool is_case;
    asb_verdict verdict;
    bool needs_one_process; /* an `error`: the test cannot run apart from the code */
    bool warm;              /* forked from a started interpreter */
    bool reused;            /* it ran in a sandbox that was reset */
};

ASB_DEFINE_AUTO(asb_result, asb_result_free)
#define ASB_AUTO_RESULT ASB_AUTO(asb_result_freep)

/* An empty result that names the policy's profile (`policy` may be NULL). NULL without memory. */
asb_result *asb_result_new(const asb_policy *policy);

/* Copies the strings of `enforced`, so that the result may outlive them. */
void asb_result_own_enforced(asb_result *result);

/* Makes it an `error` with exit code 125; the error's hint joins `hints`. */
void asb_result_set_error(asb_result *result, const asb_error *error);

/* A new, zeroed entry with this name, valid until the next is added. NULL without memory. */
asb_result_entry *asb_result_add_file(asb_result *result, const char *name);
asb_result_entry *asb_result_add_folder(asb_result *result, const char *name);

/*
 * Adds a hint for each bit of `hits` but ASB_HIT_NETWORK, whose hint comes from the proxy, and
 * one that names --with after a Python ModuleNotFoundError. `timeout_ms` is what applied.
 */
void asb_result_add_hints(asb_result *result, const asb_policy *policy, uint64_t timeout_ms);

/* The result as a new JSON object, or NULL. */
json_t *asb_result_json(const asb_result *result);

/*
 * Whether it timed out with its memory full. The kernel kills nothing while it can still evict the
 * program's own code and read it again.
 */
bool asb_result_stalled_at_memory_limit(const asb_result *result, const asb_policy *policy);
