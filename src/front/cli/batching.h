/* What `batch` and `grade` share: their input files, their workers and their file of results. */
#pragma once

#include "front/batch/batch.h"
#include "front/cli/cli.h"

enum { ASB_CLI_WORKERS_MAX = 1024 };

typedef struct {
    const char *out;  /* NULL or "-": standard output */
    uint64_t workers; /* 0: the CPUs */
    bool resume, force, quiet;
    bool discard; /* with no `out`, write the results nowhere */
} asb_cli_batch;

/* Refuses flags that conflict, and results that a job could reach. */
int asb_cli_batch_check(const asb_cli_batch *flags, const asb_cli *cli, asb_error *err);

/* Opens an input, where "-" is standard input, and returns its descriptor. */
int asb_cli_batch_open(const asb_cli *cli, const char *what, const char *path, asb_error *err);

/*
 * Fills in what the flags decide of `options`, and returns as asb_batch_run() does. Call it last,
 * so that a batch that cannot start leaves the file of results as it was.
 */
int asb_cli_batch_run(const asb_cli_batch *flags, asb_batch_options *options, asb_error *err);
