/* Listing the files that a --file-out pattern names. */
#pragma once

#include "base/strv.h"

/*
 * Adds, sorted, the paths beneath `root_fd` that match and are not folders; a folder stands for all
 * that it holds. No link is followed. Wildcards pass over names that start with a dot, and a
 * pattern that is itself a file's name matches just that file.
 */
int guest_glob(int root_fd, const char *pattern, asb_strv *matches);

void guest_sort_names(asb_strv *names);
