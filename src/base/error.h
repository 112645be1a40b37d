/*
 * Filling in an asb_error. A failure is one statement:
 *
 *     return asb_fail_errno(err, -errno, "cannot open '%s'", path);
 *     return asb_usage(err, "see --help", "unknown setting '%s'", name);
 *
 * All accept a NULL `err`, need no memory, and escape control characters and broken UTF-8, so
 * their arguments may come from a sandbox.
 */
#pragma once

#include "agent_sandbox.h"
#include "base/util.h"

/* `hint` may be NULL. With `explain`, the text of `code` is added to the message. */
void asb_error_set(asb_error *err, asb_error_kind kind, int code, bool explain, const char *hint,
                   const char *format, ...) ASB_PRINTF(6, 7);

/* Replaces the hint of an error that is already filled. */
void asb_error_hint(asb_error *err, const char *format, ...) ASB_PRINTF(2, 3);

/* A macro, so that static analysis sees that the value is negative. */
#define asb_error_of(err, kind, code, explain, hint, ...)                                          \
    ({                                                                                             \
        int code_ = (code);                                                                        \
        code_ = code_ < 0 ? code_ : -EIO;                                                          \
        asb_error_set(err, kind, code_, explain, hint, __VA_ARGS__);                               \
        code_;                                                                                     \
    })

#define asb_fail(err, code, hint, ...)                                                             \
    asb_error_of(err, ASB_ERROR_FAILED, code, false, hint, __VA_ARGS__)
#define asb_fail_errno(err, code, ...)                                                             \
    asb_error_of(err, ASB_ERROR_FAILED, code, true, NULL, __VA_ARGS__)
#define asb_usage(err, hint, ...)                                                                  \
    asb_error_of(err, ASB_ERROR_USAGE, -EINVAL, false, hint, __VA_ARGS__)
#define asb_usage_errno(err, code, ...)                                                            \
    asb_error_of(err, ASB_ERROR_USAGE, code, true, NULL, __VA_ARGS__)
#define asb_refuse(err, code, hint, ...)                                                           \
    asb_error_of(err, ASB_ERROR_REFUSED, code, false, hint, __VA_ARGS__)
#define asb_cancelled(err)                                                                         \
    asb_error_of(err, ASB_ERROR_CANCELLED, -ECANCELED, false, NULL, "cancelled")
#define asb_no_memory(err) asb_fail(err, -ENOMEM, NULL, "out of memory on the host")

/* Passes on an error that was kept elsewhere. */
static inline int asb_error_copy(asb_error *err, const asb_error *from)
{
    if (err)
        *err = *from;
    return from->code < 0 ? from->code : -EIO;
}
