/* The running kernel's version, for behaviour that cannot be asked about. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/utsname.h>

static inline bool asb_linux_is_at_least(unsigned major, unsigned minor)
{
    struct utsname host;
    unsigned its_major = 0, its_minor = 0;
    if (uname(&host) < 0 || sscanf(host.release, "%u.%u", &its_major, &its_minor) != 2)
        return false;
    return its_major > major || (its_major == major && its_minor >= minor);
}
