/*
 * Keeps the user's kuberc out of our calls to kubectl. That file sets the defaults of any flag, for
 * a person at a terminal: with the suggested one, `delete` asks a question, and exits 0 unanswered.
 */
#pragma once

#include "base/strv.h"

typedef struct {
    asb_strv argv, envp;
} asb_kubectl_line;

#define ASB_AUTO_KUBECTL_LINE ASB_AUTO(asb_kubectl_line_free)

/* How to run `argv`, whose second word is the verb, so that it means what it says. 0 or -ENOMEM. */
int asb_kubectl_line_make(const char *const *argv, asb_kubectl_line *line);
void asb_kubectl_line_free(asb_kubectl_line *line);
