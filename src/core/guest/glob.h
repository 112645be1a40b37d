/* Finding the names that a pattern matches, or that a folder holds, one at a time. */
#pragma once

#include <dirent.h>
#include <limits.h>

#include "base/strv.h"

enum { GUEST_GLOB_DEPTH = 64, GUEST_GLOB_STEPS = 63 };

/* A zeroed one is a search that has ended with no match. */
typedef struct {
    asb_strv matches;
    char *steps[GUEST_GLOB_STEPS]; /* into `pattern` */
    size_t step_count, visits, depth;
    bool shallow;
    struct {
        DIR *dir;
        uint64_t next_steps; /* bit N: a name here may match step N. Bit `step_count`: any does. */
        size_t path_length;
    } levels[GUEST_GLOB_DEPTH];
    char pattern[PATH_MAX], path[PATH_MAX];
} guest_glob;

/*
 * Starts a search beneath `root_fd`, in which no link is followed. A folder that matches brings all
 * that it holds. Wildcards pass over names that start with a dot, and a pattern that is itself a
 * file's name matches just that file.
 */
int guest_glob_start(guest_glob *search, int root_fd, const char *pattern);

/* Starts a search for every name in one folder. Takes `dir_fd`. */
int guest_glob_start_listing(guest_glob *search, int dir_fd);

static inline bool guest_glob_done(const guest_glob *search)
{
    return search->depth == 0;
}

/* Looks at one more name. After the last, `matches` is sorted. */
int guest_glob_advance(guest_glob *search);

void guest_glob_free(guest_glob *search);
