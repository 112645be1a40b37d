/* Calls to the user's own `docker`, `podman` or `runsc`, so that their settings just work. */
#pragma once

#include "backend/complaint.h"
#include "base/error.h"
#include "base/spawn.h"

/* One call. Its output goes to memory files, so several can run while nobody reads them. */
typedef struct {
    const char *program, *verb;
    asb_child child;
    int out_fd, errors_fd;
    int start_error;
    asb_buf out, errors; /* filled by asb_call_finish() */
} asb_call;

#define ASB_AUTO_CALL ASB_AUTO(asb_call_free)

/* `input` may be NULL. A failure to start is reported by asb_call_finish(). */
asb_call asb_call_start(const char *const *argv, const asb_buf *input);
#define asb_call_of(...) asb_call_start((const char *const[]){ __VA_ARGS__, NULL }, NULL)

/* Waits for the call. Unless it exits 0, fails with the engine's own words. */
int asb_call_finish(asb_call *call, asb_error *err);

/* The same, but it gives up once `cancel_fd` is readable. Only for a call that changes nothing. */
int asb_call_await(asb_call *call, int cancel_fd, asb_error *err);

/* Kills it if it still runs. */
void asb_call_free(asb_call *call);

/* Runs a call whose output does not matter. */
int asb_call_run(const char *const *argv, const asb_buf *input, asb_error *err);
#define asb_call_quietly(err, ...)                                                                 \
    asb_call_run((const char *const[]){ __VA_ARGS__, NULL }, NULL, err)
