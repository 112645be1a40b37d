/* What the files of this folder share about an open sandbox. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "core/policy/reach.h"
#include "core/session/session.h"
#include "sandbox/language/language.h"
#include "sandbox/sandbox.h"
#include "sandbox/tunnel.h"

struct asb_sandbox {
    asb_order order;          /* holds a reference to its spec */
    const asb_policy *policy; /* the spec's, for short */
    asb_link link;
    asb_session session;

    /* A process may be waited for while another thread closes its sandbox. This guards the rest. */
    pthread_mutex_t lock;
    unsigned references, jobs_started;
    bool closed, examined;
    asb_autopsy autopsy;
    asb_audit *audit;
    asb_tunnels *tunnels;
    struct asb_ports *ports; /* NULL until one is published */

    /* For snapshots and reviews, which read its files from outside, one at a time. */
    pthread_mutex_t reading_lock;
    uint64_t opened_ns; /* since 1970, as a file's times are */
    json_t *applied;    /* what has been written to the host's folders, or NULL */

    /* For a handle to a named sandbox, whose walls are another process's; else NULL and empty. */
    struct asb_holder *holder;
    asb_buf description; /* link.enforced points into it */
};

void asb_sandbox_hold(asb_sandbox *sandbox);
void asb_sandbox_release(asb_sandbox *sandbox);

/* Why the session ended, from the back end if it knows better. A stalled session is ended first. */
asb_autopsy asb_sandbox_autopsy(asb_sandbox *sandbox);

/* Reports that a channel call failed with `code`: as the sandbox's end, if that is the cause. */
int asb_sandbox_explain(asb_sandbox *sandbox, int code, asb_error *err);

/* The audit trail's entries. Each does nothing without a trail. */
int asb_sandbox_log_command(asb_sandbox *sandbox, const asb_job *job, const asb_strv *argv,
                            asb_error *err);
int asb_sandbox_log_file(asb_sandbox *sandbox, bool inward, const char *name, const void *data,
                         size_t size, asb_error *err);
int asb_sandbox_log_hashed_file(asb_sandbox *sandbox, bool inward, const char *name, uint64_t size,
                                const char *sha256, asb_error *err);

/* Adds what the proxy refused, and logs the result. */
void asb_sandbox_conclude(asb_sandbox *sandbox, asb_result *result);

/* file_request.c */

int asb_file_begin(asb_sandbox *sandbox, const asb_file_request *request, asb_channel **ret,
                   asb_error *err);

/* The next frame of a transfer. At END it gives 1, and the guest's answer in *ret_code. */
int asb_file_next(asb_sandbox *sandbox, asb_channel *channel, asb_frame *ret, int *ret_code,
                  asb_error *err);

/* Waits for END, and words a failure: "cannot VERB 'PATH' ...". */
int asb_file_finish(asb_sandbox *sandbox, asb_channel *channel, const char *verb, const char *path,
                    asb_error *err);
int asb_file_fail(const asb_sandbox *sandbox, int code, const char *verb, const char *path,
                  asb_error *err);

/* Why a file cannot be had, in a static string. */
const char *asb_file_reason(int code);

/* files_in.c: a file that is ours and not the user's, so the audit trail does not list it. */
int asb_sandbox_put_program(asb_sandbox *sandbox, const char *path, const asb_buf *data,
                            unsigned mode, asb_error *err);

/* files_in.c: fills `folder` with a link to each thing in `source`. Both are inside. */
int asb_sandbox_mirror(asb_sandbox *sandbox, const char *source, const char *folder,
                       asb_error *err);

/* files_out.c: adds the matches, or the reason that there are none. A wildcard skips `program`. */
int asb_sandbox_collect(asb_sandbox *sandbox, const asb_strv *patterns, const char *program,
                        asb_result *result, asb_error *err);

/* program.c */

/* A job made ready to start: its files are inside, and this is what to execute. */
typedef struct {
    asb_language language; /* empty for a command */
    asb_strv argv, env;
    char *file;     /* what we wrote for its code, or NULL */
    bool temporary; /* remove that afterwards */
} asb_program;

void asb_program_free(asb_program *program);

/* `compiled` is what asb_compile() made of its code, or NULL. */
int asb_program_prepare(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                        asb_program *ret, asb_error *err);

/* The name that a job's code gets inside a sandbox of its own. Release it with free(). */
char *asb_program_file_name(const asb_job *job, const char *usual);

/* code_folder.c: for a sandbox whose working directory is a folder of the user's. */

bool asb_code_needs_folder(const asb_sandbox *sandbox);

/*
 * Writes the code or executable outside the working directory, and gives its path. `program->file`
 * comes in as the name that it would have had there, and becomes what to remove afterwards.
 */
int asb_code_folder_fill(asb_sandbox *sandbox, asb_program *program, const asb_buf *content,
                         bool compiled, char ret_path[PATH_MAX], asb_error *err);

/* Changes Python's command so that the code at `path` runs as if it were at `seen_path`. */
void asb_code_folder_disguise(asb_program *program, const char *path, const char *seen_path);

/* process.c */
int asb_process_start(asb_sandbox *sandbox, const asb_job *job, const asb_buf *compiled,
                      asb_process **ret, asb_error *err);

/* Binds the job, which is compiled already, starts it and waits for its result. */
int asb_process_run(asb_sandbox *sandbox, const asb_job *job, asb_result **ret, asb_error *err);

/* A process that never ran, and whose result this is. Takes the result. */
int asb_process_from_result(asb_sandbox *sandbox, asb_result *result, asb_process **ret,
                            asb_error *err);
