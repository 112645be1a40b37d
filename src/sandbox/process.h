/* A started job, as process.c drives it and outcome.c reports it. */
#pragma once

#include "sandbox/capture.h"
#include "sandbox/handle.h"

struct asb_process {
    asb_sandbox *sandbox;
    asb_channel *channel; /* NULL when it never ran */
    asb_result *result;   /* until it is given away */
    asb_program program;
    asb_strv files_out;
    char *cwd;
    uint64_t started_ns, wall_ms;
    asb_output_fn *on_output;
    void *output_userdata;
    asb_drop_fn *on_drop;
    uint64_t passed_on[2];
    bool keeps_nothing; /* --output-limit none */
    bool stream_capped, stdin_open, delivered;

    /* Under the session's lock. */
    asb_capture captures[2];
    asb_buf input;
    size_t input_at;
    int stdin_fd, resize_fd, cancel_fd;
    bool input_ended, cancelled, reprieved, flooded, over;
    uint64_t deadline_ns;
    uint64_t stalled_ns; /* since when output has been waiting for the caller, or 0 */
    uint64_t due_ns;     /* when the session should next look at it, or 0 */
    int pid;
    int error; /* from END */
    asb_exit exit;
    bool lap_ended;
    asb_exit lap;
};

/* Whether output is waiting for the callback. */
bool asb_process_has_backlog(const asb_process *process);

/* For a shell, whose commands are laps: see core/guest/lap.h. -EPIPE once it has ended. */
int asb_process_end_lap(asb_process *process, uint32_t exit_code, asb_exit *ret);
void asb_process_signal_lap(asb_process *process, asb_lap_action action, int signal);

/* Gives a result that holds its output the status and limits that the guest reported. */
void asb_result_take_exit(asb_result *result, const asb_exit *exit);

/* Fills in process->result once the command has ended or the sandbox is gone. */
int asb_process_conclude(asb_process *process, asb_error *err);
