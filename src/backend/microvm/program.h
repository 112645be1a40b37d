/* The host's QEMU: where it is, and whether it was built with what the machine needs. */
#pragma once

#include <limits.h>

#include "base/error.h"

int asb_qemu_find(char ret_path[PATH_MAX], asb_error *err);

/* Asks QEMU, which takes two processes. So a run asks only after QEMU has failed. */
int asb_qemu_check(const char *path, asb_error *err);
