/* Carries out the rules of wire/landlock.h. Both calls return 0 or a negative errno. */
#pragma once

#include <stddef.h>

/* In the guest, once, before it creates any file: gives up root. */
int asb_guest_landlock_prepare(const void *rules, size_t size);

/* In each command, after no_new_privs. Makes system calls only. */
int asb_guest_landlock_apply(const void *rules, size_t size, const char *workdir,
                             const char *tmpdir);
