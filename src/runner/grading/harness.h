/*
 * Running code under a harness, the program of ours in harness/ that loads it and reports.
 *
 * A report is a mark that is new for each run, and one letter, on stderr. Code in the harness's
 * process can find the mark, so a report is only as good as the code beside it.
 */
#pragma once

#include "runner/grading/grading.h"

typedef enum {
    ASB_REPORT_NONE = 0, /* the harness never started */
    ASB_REPORT_STARTED = 's',
    ASB_REPORT_PASSED = 'p',
    ASB_REPORT_WRONG = 'w',
    ASB_REPORT_INCOMPLETE = 'i',
    ASB_REPORT_CRASHED = 'r',
    ASB_REPORT_BAD_SYNTAX = 'c',
    ASB_REPORT_TOO_LARGE = 'o',
    ASB_REPORT_BAD_TEST = 't',
    ASB_REPORT_NO_TESTS = 'n',
    ASB_REPORT_NOT_APART = 'a', /* the test needs more of the code than plain data */
    ASB_REPORT_CANDIDATE_GONE = 'g',
} asb_report;

/* What the harness is told. A list of them ends with one that has no name. */
typedef struct {
    const char *name;
    const char *data;
    size_t size;
} asb_harness_field;

typedef struct {
    asb_harness_role role;
    const asb_harness_field *fields;
    const asb_policy *policy;
    asb_job job;              /* borrowed, and all but the code. Its callback gets no reports. */
    asb_output_fn *on_stdout; /* or NULL. With it, stdin and stdout are the harness's. */
    void *userdata;
    asb_report report; /* the last, once it has run */
} asb_harness;

int asb_harness_run(const asb_grader *grader, asb_harness *harness, asb_result **ret,
                    asb_error *err);

/* Gives `result`, of a run that hit no limit, the verdict that follows from this report. */
void asb_harness_conclude(asb_report report, asb_result *result);
