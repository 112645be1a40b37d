/* A policy in the terms of other tools. Each exporter adds the text of one file to `out`. */
#pragma once

#include "base/buf.h"
#include "core/policy/policy.h"

/* `command` is ended by NULL. When it is NULL itself, the export runs a Python program. */
typedef int asb_exporter(const asb_policy *policy, const char *const *command, asb_buf *out,
                         asb_error *err);

asb_exporter asb_export_docker, asb_export_compose, asb_export_kubernetes;

/* Checks that the policy can be exported at all, then calls the exporter of that name. */
int asb_export(const char *target, const asb_policy *policy, const char *const *command,
               asb_buf *out, asb_error *err);

/* Adds the opening comment, up to and including the gaps that every target has. */
void asb_export_preface(const asb_policy *policy, const char *target, asb_buf *out);
