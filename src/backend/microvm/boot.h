/* The two files that the machine boots from, built once and kept in the caller's cache. */
#pragma once

#include "backend/microvm/kernel.h"

typedef struct {
    char kernel[PATH_MAX], initramfs[PATH_MAX];
} asb_boot_files;

int asb_boot_files_get(const asb_kernel *kernel, asb_boot_files *ret, asb_error *err);
