/* One run of one attack, and all that the harness learnt from it. */
#pragma once

#include "agent_sandbox/runner.h"
#include "base/spawn.h"
#include "measure/chaos/attack.h"
#include "measure/chaos/observe.h"
#include "sandbox/result.h"

/* What an attack is run under: a policy, or else a command that takes it on standard input. */
typedef struct {
    const asb_policy *policy;
    asb_runner *runner; /* with a policy, for warm starts */
    const char *command;
    bool is_control, on_engine;
    uint64_t deadline_ms; /* what a policy is given when the attack is on the deadline */
    uint64_t bound_ms;    /* how long such an attack goes on if nothing stops it */
    uint64_t millicpus;   /* what it is meant to get */
} chaos_setting;

typedef struct chaos_trial {
    chaos_arena *arena;
    const chaos_attack *attack;
    const chaos_setting *setting;
    int cancel_fd;
    char nonce[13], name[16];
    struct chaos_trial *partner;      /* of two runs, the one that looks for what this one holds */
    const struct chaos_trial *holder; /* and the reverse */

    /* From the program, so not to be trusted. */
    asb_buf output[2], lines[2];
    bool started, did, refused, crashed, unwitnessed;
    char words[400];
    uint64_t reached;

    /* From outside. */
    uint64_t output_bytes, started_ns, first_word_ns, ended_ns;
    bool seen;
    asb_buf view;
    uint64_t amount;
    bool released; /* we had seen enough, and ended it */
    bool overdue;  /* we gave up waiting */
    int exit_code;
    asb_result *result; /* of a policy's run that ended by itself */
    asb_error refusal;  /* of the judge's file call; its code is 0 if the call worked */
    asb_error failure;  /* its code is 0 unless the sandbox failed */

    int release_fd;
} chaos_trial;

/* Runs it. An attack of two runs leaves the second in `trial`. */
void chaos_trial_run(chaos_trial *trial);
void chaos_trial_free(chaos_trial *trial);

/* payload.c: the one program that holds the attack, its helpers and this trial's settings. */
void chaos_payload(const chaos_trial *trial, asb_buf *out);

/* Whether the program waits to be looked at, or visited, after it has spoken. */
bool chaos_trial_holds(const chaos_trial *trial);

/* wrapped.c */
void chaos_run_wrapped(chaos_trial *trial, const asb_buf *payload, asb_output_fn *on_output);
