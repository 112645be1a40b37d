/*
 * Writing what came out of a sandbox beneath a folder of the host's. No link is followed or made,
 * and a file takes the place of an old one only once it is whole.
 */
#pragma once

#include <limits.h>

#include "sandbox/losses.h"
#include "sandbox/result.h"

typedef struct {
    const char *folder;
    int folder_fd;
    asb_losses losses;

    /* The file being written. */
    char path[PATH_MAX], name[NAME_MAX + 1], draft[32];
    int dir_fd, fd;
} asb_saver;

#define ASB_SAVER_EMPTY ((asb_saver){ .folder_fd = -1, .dir_fd = -1, .fd = -1 })

/* Creates the folder. `policy` may be NULL. */
int asb_saver_open(asb_saver *saver, const asb_policy *policy, const char *folder, asb_error *err);

/* Drops a file that was not ended. */
void asb_saver_free(asb_saver *saver);

/* One file. A failure joins `losses`, and the rest of the three calls then do nothing. */
void asb_saver_begin_file(asb_saver *saver, const char *path, unsigned mode);
void asb_saver_write(asb_saver *saver, const void *data, size_t size);
void asb_saver_end_file(asb_saver *saver, int64_t modified_ns);

/* Last, because each file that is written changes its folder's time. */
void asb_saver_add_folders(asb_saver *saver, const asb_result *result);

/* asb_result_save_files() with the policy that the job ran under, which gets the warnings. */
int asb_result_save_under(const asb_result *result, const asb_policy *policy, const char *folder,
                          asb_error *err);
