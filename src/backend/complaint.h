/* What a tool's standard error says went wrong, as one line that fits in an error's message. */
#pragma once

typedef struct {
    char text[440];
} asb_complaint;

/*
 * Joins the lines, without the warnings, log lines and usual prefixes. Of a long complaint it keeps
 * both ends: Go's programs put what they were doing first, and the cause last.
 */
asb_complaint asb_complaint_in(const char *errors);

/* The same, for what waits in a pipe. It does not block. */
asb_complaint asb_complaint_from(int pipe_fd);
