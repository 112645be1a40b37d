/* The verdicts that follow from how a program ended. */
#include <stdarg.h>
#include <stdio.h>

#include "runner/grading/steps.h"

asb_verdict asb_verdict_of_limits(const asb_result *result)
{
    switch (result->status) {
    case ASB_STATUS_ERROR:
        return ASB_VERDICT_ERROR;
    case ASB_STATUS_COMPILE_ERROR:
        return ASB_VERDICT_COMPILE_ERROR;
    case ASB_STATUS_OUT_OF_MEMORY:
        return ASB_VERDICT_MEMORY_LIMIT;
    case ASB_STATUS_TIMED_OUT:
        return ASB_VERDICT_TIME_LIMIT;
    default:
        return ASB_VERDICT_NONE;
    }
}

/* A program can print the same words, which only exchanges one failure for another. */
bool asb_is_python_syntax_error(const asb_job *job, const asb_result *result)
{
    const char *errors = asb_buf_str(&result->errors);
    if (!job->language || !asb_streq(job->language, "python") || result->exit_code != 1)
        return false;
    return asb_skip_prefix(errors, "  File \"") &&
           (strstr(errors, "\nSyntaxError: ") || strstr(errors, "\nIndentationError: ") ||
            strstr(errors, "\nTabError: "));
}

void asb_verdict_blame_us(asb_result *result, const char *hint, const char *format, ...)
{
    asb_error error;
    char message[sizeof error.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)asb_fail(&error, -EINVAL, hint, "%s", message);
    asb_result_set_error(result, &error);
    result->verdict = ASB_VERDICT_ERROR;
}
