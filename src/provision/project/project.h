/*
 * A folder of the user's that a program may write to in place, but for what the host would later
 * run: those names are snapshots/guard.h's. What exists is mounted read-only. A mount cannot keep a
 * name from being created, so what is new is renamed once the sandbox has ended.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "core/policy/policy.h"

#define ASB_SET_ASIDE ".from-sandbox"

typedef struct {
    char *path; /* beneath the project */
    struct stat info;
    bool is_repository; /* else a guarded name */
} asb_project_item;

/* A zeroed one is empty. */
typedef struct {
    char path[PATH_MAX];     /* canonical */
    asb_project_item *known; /* what was there before the sandbox */
    size_t known_count;
    asb_strv readonly; /* beneath the project */
} asb_project;

#define ASB_AUTO_PROJECT ASB_AUTO(asb_project_free)
void asb_project_free(asb_project *project);

/* protect.c: mounts the canonical `source` at `target`, with its guarded names read-only. */
int asb_project_share(asb_project *project, asb_policy *policy, const char *source,
                      const char *target, asb_error *err);

/* survey.c: fills in `known` and `readonly`. */
int asb_project_survey(asb_project *project, asb_error *err);

/* survey.c: with no program running, sets aside each guarded name that is new, with a notice. */
int asb_project_settle(asb_project *project, const asb_policy *policy, asb_error *err);

/* home.c: mounts, as the policy's home, the folder that the store keeps for this project. */
int asb_project_attach_home(asb_policy *policy, const char *project_path, asb_error *err);
