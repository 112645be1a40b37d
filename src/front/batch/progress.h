/* What a batch tells its operator on standard error: a bar on a terminal, and a summary. */
#pragma once

#include "agent_sandbox/runner.h"
#include "base/buf.h"

typedef struct {
    bool show_bar;
    uint64_t start_ns;
    uint64_t total_bytes; /* of the jobs; 0 when it is not known */

    uint64_t by_status[ASB_STATUS_ERROR + 1];
    uint64_t by_verdict[ASB_VERDICT_ERROR + 1];
    uint64_t finished, finished_bytes;
    uint64_t earlier, earlier_bytes; /* the part of those that an earlier run finished */
    uint64_t warm;
    bool bar_shown;
} asb_progress;

/* Adds counts such as ": 5 passed, 1 wrong_answer". */
void asb_progress_add_verdicts(asb_buf *text, const uint64_t by_verdict[ASB_VERDICT_ERROR + 1]);

void asb_progress_draw(asb_progress *progress);

/* Clears the bar, so that something else can be printed. */
void asb_progress_erase(asb_progress *progress);
void asb_progress_summarise(asb_progress *progress);
