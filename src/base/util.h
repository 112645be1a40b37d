/* Small macros, and scope-bound ownership of memory and descriptors. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ASB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ASB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ASB_MAX(a, b) ((a) > (b) ? (a) : (b))
#define ASB_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

#define ASB_KIB ((uint64_t)1 << 10)
#define ASB_MIB ((uint64_t)1 << 20)
#define ASB_GIB ((uint64_t)1 << 30)

#define ASB_AUTO(release) __attribute__((cleanup(release)))
#define ASB_AUTO_CLOSE ASB_AUTO(asb_closep)
#define ASB_AUTO_FREE ASB_AUTO(asb_freep)

/* Moves a resource out of a variable, leaving `empty` so that its scope does not release it. */
#define ASB_TAKE(var, empty)                                                                       \
    ({                                                                                             \
        __auto_type taken_ = (var);                                                                \
        (var) = (empty);                                                                           \
        taken_;                                                                                    \
    })

/* Defines release##p, so that ASB_AUTO(release##p) works on a `type *`. */
#define ASB_DEFINE_AUTO(type, release)                                                             \
    static inline void release##p(__typeof__(type) **pointer)                                      \
    {                                                                                              \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
static inline void asb_closep(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void asb_freep(void *pointer)
{
    free(*(void **)pointer);
}

/* -errno, and never 0, for the line after a failed call. */
static inline int asb_errno(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}

/* A system call's result, with failure as a negative errno. */
static inline int asb_checked(long result)
{
    return result < 0 ? asb_errno() : (int)result;
}

static inline bool asb_streq(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL when it does not start so. */
static inline const char *asb_skip_prefix(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}
