/* Filling in an asb_error. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void asb_error_set(asb_error *err, asb_error_kind kind, int code, bool explain, const char *hint,
                   const char *format, ...)
{
    if (!err)
        return;
    char raw[sizeof err->message];
    asb_error filled = { .code = code, .kind = kind }; /* the arguments may point into *err */
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    size_t used = strlen(raw);
    if (explain)
        snprintf(raw + used, sizeof raw - used, ": %s", strerror(-code));
    asb_escape(filled.message, sizeof filled.message, raw, strlen(raw));
    if (hint)
        asb_escape(filled.hint, sizeof filled.hint, hint, strlen(hint));
    *err = filled;
}

void asb_error_hint(asb_error *err, const char *format, ...)
{
    if (!err)
        return;
    char raw[sizeof err->hint];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    asb_escape(err->hint, sizeof err->hint, raw, strlen(raw));
}
