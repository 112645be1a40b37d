/* Carries out the rules of wire/landlock.h. All calls return 0 or a negative errno. */
#pragma once

#include <stddef.h>

/* In the guest, once, before it creates any file: gives up root. */
int asb_guest_landlock_prepare(const void *rules, size_t size);

/* In the guest, once it has made the private folder: adds the links to Python. */
int asb_guest_landlock_furnish(const void *rules, size_t size, const char *scratch);

/* In each command, after no_new_privs. Makes system calls only. */
int asb_guest_landlock_apply(const void *rules, size_t size, const char *workdir,
                             const char *tmpdir);
