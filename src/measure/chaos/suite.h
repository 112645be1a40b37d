/* Running the attacks against several targets, into one report. docs/chaos.md gives its form. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "measure/chaos/attack.h"
#include "measure/chaos/target.h"

typedef struct {
    chaos_target *targets;
    size_t target_count;
    chaos_catalogue catalogue;
    uint64_t reps;
    bool ablate;
    int cancel_fd;
    /* Optional. Told of each cell as it is decided. */
    void (*on_cell)(void *userdata, const chaos_target *target, const chaos_attack *attack,
                    json_t *cell);
    void *userdata;
} chaos_suite;

void chaos_suite_free(chaos_suite *suite);

/* Takes the target, and makes its name unique. */
int chaos_suite_add(chaos_suite *suite, chaos_target *target, asb_error *err);

/* Adds subprocess, docker-baseline and hardened. `left_out` is told of each whose engine is absent.
 */
int chaos_suite_add_defaults(chaos_suite *suite, asb_notice_fn *left_out, asb_error *err);

/* Forks, so the caller must have one thread. */
int chaos_suite_run(const chaos_suite *suite, json_t **ret_report, asb_error *err);

/* report.c */

/* A member's text, or "". */
const char *chaos_text(const json_t *object, const char *key);

/* Adds "network, user", as measured if it was and else as the attack's header says. */
void chaos_closed_by(const json_t *report, const char *attack, asb_buf *out);

/* Whether the report has all of the first 30 attacks, so that their total means something. */
bool chaos_has_first_30(const json_t *report);
void chaos_print_matrix(const json_t *report, bool every_evidence, FILE *to);

/* html.c */
void chaos_render_html(const json_t *report, asb_buf *out);

/* expect.c */
int chaos_read_expected(const char *path, json_t **ret, asb_error *err);

/* Adds a line for each cell that `expected` has as blocked and `report` does not. */
void chaos_compare(const json_t *expected, const json_t *report, asb_strv *regressions);
