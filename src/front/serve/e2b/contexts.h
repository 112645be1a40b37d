/* The code interpreter's contexts: each is one Python interpreter in a sandbox, which
 * for another language drives a child (kernels.py). */
#pragma once

#include <limits.h>

#include "agent_sandbox/interpreter.h"
#include "front/serve/e2b/boxes.h"

typedef struct asb_e2b_context {
    char id[33];
    const char *language; /* static */
    char cwd[PATH_MAX];
    asb_interpreter *interpreter;
    int retired_fd; /* readable once it is removed or restarted, which interrupts its cells */
    atomic_uint references;
    LIST_ENTRY(asb_e2b_context) link;
} asb_e2b_context;

/* A reference to the context with this id. A language's default one is made on demand. */
int asb_e2b_context_find(asb_box *box, const char *id, asb_e2b_context **ret, asb_error *err);

/* The caller must still hold the sandbox. */
void asb_e2b_context_release(asb_e2b_context *context);
ASB_DEFINE_AUTO(asb_e2b_context, asb_e2b_context_release)
#define ASB_AUTO_CONTEXT ASB_AUTO(asb_e2b_context_releasep)

/* Frees the contexts of a sandbox that nothing uses any more. */
void asb_e2b_contexts_free(asb_box *box);

/* Makes `*language`, which may be NULL, its usual name. False after answering. */
bool asb_e2b_check_language(asb_request *request, const char **language);

/* The id of a checked language's default context. */
const char *asb_e2b_default_context(const char *language);
