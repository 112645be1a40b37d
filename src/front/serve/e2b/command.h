/*
 * A command in an open sandbox. A thread of its own passes its output to every client that
 * watches it, and drops the output while none does, so it runs on after a client disconnects.
 */
#pragma once

#include "front/serve/e2b/boxes.h"
#include "sandbox/job.h"

enum { ASB_E2B_MOST_WATCHERS = 8 };

typedef struct asb_e2b_command {
    asb_box *box;
    asb_process *process;
    json_t *info; /* as process.Process/List shows it */
    bool on_terminal;
    atomic_uint references;
    LIST_ENTRY(asb_e2b_command) link;

    pthread_mutex_t lock; /* for the rest, and held while writing to a watcher */
    int watcher_fds[ASB_E2B_MOST_WATCHERS];
    size_t watcher_count;
    bool ended;
} asb_e2b_command;

/* Starts the job, and answers with the stream of its events. `info` gains its "pid". */
int asb_e2b_command_start(asb_box *box, asb_tasks *tasks, asb_job *job, json_t *info,
                          asb_request *request, asb_error *err);

/* Answers with the stream of its events from now on. */
int asb_e2b_command_watch(asb_e2b_command *command, asb_request *request, asb_error *err);

/* A reference to the running command with the "pid" or "tag" of `selector`, or NULL. */
asb_e2b_command *asb_e2b_command_find(asb_box *box, const json_t *selector);

void asb_e2b_command_release(asb_e2b_command *command);
ASB_DEFINE_AUTO(asb_e2b_command, asb_e2b_command_release)
#define ASB_AUTO_COMMAND ASB_AUTO(asb_e2b_command_releasep)
