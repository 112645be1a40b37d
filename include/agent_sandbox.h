/*
 * agent-sandbox: run code that nobody has read under a named hardening profile.
 *
 * A policy says what is allowed, a job says what to run, and a result says what happened.
 * asb_run() does all of it in one call; asb_sandbox_open() keeps a sandbox for many commands.
 *
 * Conventions, unless an entry says otherwise:
 *  - A function that returns int gives 0 or a negative errno, and fills `err`, which may be NULL.
 *  - `ret` arguments are written only on success, and the caller owns what they receive.
 *  - Strings and buffers that are passed in are copied.
 *  - Every *_free() accepts NULL.
 *  - Any number of threads may read a policy, job or result at once; none may then change it.
 *  - The library keeps no global state, installs no signal handler, never prints and never exits.
 *
 * Link with `pkg-config --cflags --libs agent-sandbox`.
 */
#ifndef AGENT_SANDBOX_H
#define AGENT_SANDBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASB_PUBLIC __attribute__((visibility("default")))

/** The library's version, such as "0.1.0". */
ASB_PUBLIC const char *asb_version(void);

/* Errors */

/** Whose fault a failure is. */
typedef enum asb_error_kind {
    ASB_ERROR_FAILED,    /**< The sandbox or a file operation failed. */
    ASB_ERROR_USAGE,     /**< A setting, profile or job is wrong. */
    ASB_ERROR_REFUSED,   /**< A protection cannot be applied on this host, so nothing ran. */
    ASB_ERROR_CANCELLED, /**< The caller cancelled. */
    ASB_ERROR_CLOSED,    /**< The sandbox has ended. */
} asb_error_kind;

/** A failure. Its text holds no control characters, so it is safe to print. */
typedef struct asb_error {
    int code; /**< The negative errno that the function returned. */
    asb_error_kind kind;
    char message[512]; /**< What failed, on what, and why. */
    char hint[512];    /**< The remedy, or "". */
} asb_error;

/* Policies */

/** A profile with any overrides. */
typedef struct asb_policy asb_policy;

/** Load a profile by name or from a file. NULL means "hardened". */
ASB_PUBLIC int asb_policy_new(const char *profile, asb_policy **ret, asb_error *err);
ASB_PUBLIC int asb_policy_copy(const asb_policy *policy, asb_policy **ret, asb_error *err);
ASB_PUBLIC void asb_policy_free(asb_policy *policy);

/**
 * Change one setting. `name` is a policy flag of `agent-sandbox run` without its dashes, and
 * `value` is spelled as on the command line ("true" or "false" for a switch). A setting that can
 * be repeated, such as "mount", gains one entry for each call.
 */
ASB_PUBLIC int asb_policy_set(asb_policy *policy, const char *name, const char *value,
                              asb_error *err);

/** Every setting as a JSON object, or NULL without memory. Release it with free(). */
ASB_PUBLIC char *asb_policy_to_json(const asb_policy *policy);

/** Receives one sentence for the operator: a warning, or what a slow start is waiting for. */
typedef void asb_notice_fn(void *userdata, const char *text);

/** Send notices to `fn`, on the thread that opens the sandbox. By default they are dropped. */
ASB_PUBLIC void asb_policy_on_notice(asb_policy *policy, asb_notice_fn *fn, void *userdata);

/* Jobs */

/** One program with its input and the files to bring back. It can be run many times. */
typedef struct asb_job asb_job;

typedef enum asb_stream { ASB_STDOUT = 1, ASB_STDERR = 2 } asb_stream;

/** Receives output on the thread that waits for the program, which stalls while this blocks. */
typedef void asb_output_fn(void *userdata, asb_stream stream, const void *data, size_t size);

ASB_PUBLIC int asb_job_new(asb_job **ret, asb_error *err);
ASB_PUBLIC void asb_job_free(asb_job *job);

/** Read a job from one JSON object, in the form that `batch` takes. */
ASB_PUBLIC int asb_job_from_json(const char *text, size_t size, asb_job **ret, asb_error *err);

/**
 * Run source code in one of the languages of docs/languages.md; NULL means python. A policy can add
 * languages, so an unknown name is refused when the job is run.
 */
ASB_PUBLIC int asb_job_set_code(asb_job *job, const char *language, const void *code, size_t size,
                                asb_error *err);

/** Run a command, found on the sandbox's PATH. `argv` ends with NULL. */
ASB_PUBLIC int asb_job_set_argv(asb_job *job, const char *const *argv, asb_error *err);

/** Give the program these bytes as input. The default is an empty input. */
ASB_PUBLIC int asb_job_set_stdin(asb_job *job, const void *data, size_t size, asb_error *err);

/** Feed the program from `fd` as it runs. The caller keeps `fd` open until it has ended. */
ASB_PUBLIC void asb_job_set_stdin_fd(asb_job *job, int fd);

/** Keep the program's input open for asb_process_write(). */
ASB_PUBLIC void asb_job_keep_stdin_open(asb_job *job);

ASB_PUBLIC int asb_job_set_env(asb_job *job, const char *name, const char *value, asb_error *err);

/** Start in this folder, relative to the working directory. */
ASB_PUBLIC int asb_job_set_cwd(asb_job *job, const char *path, asb_error *err);

/**
 * Give this job its own wall time in place of the policy's. In an open sandbox, ASB_NO_TIMEOUT
 * lets it run until the sandbox ends.
 *
 * asb_run() and an open sandbox take a longer time than the policy's. asb_runner_run(), whose jobs
 * may be a client's, refuses one, and so does asb_run() for a job that has `limits` from JSON.
 */
ASB_PUBLIC int asb_job_set_timeout(asb_job *job, double seconds, asb_error *err);
#define ASB_NO_TIMEOUT (-1.0)

/** Run on a terminal of this size. All output then arrives as ASB_STDOUT. */
ASB_PUBLIC void asb_job_set_tty(asb_job *job, unsigned rows, unsigned columns);

/** Create a file, and the folders above it, in the working directory before the program starts. */
ASB_PUBLIC int asb_job_add_file(asb_job *job, const char *name, const void *data, size_t size,
                                unsigned mode, asb_error *err);

/** Copy in the host's file or folder `local`, as `name` or, for NULL, under its own name. */
ASB_PUBLIC int asb_job_add_path(asb_job *job, const char *local, const char *name, asb_error *err);

/** Bring back the regular files and folders that match a name or glob (`**` too). */
ASB_PUBLIC int asb_job_add_file_out(asb_job *job, const char *pattern, asb_error *err);

/**
 * Stream all output to `fn`. The policy's output limit bounds only what the result keeps; with
 * "none" it keeps nothing. Time for which the program waits on `fn` is kept off its deadline.
 */
ASB_PUBLIC void asb_job_on_output(asb_job *job, asb_output_fn *fn, void *userdata);

/**
 * Cancel the job when `fd` becomes readable or hangs up. It is never read, so one eventfd can
 * cancel many jobs, and a signal handler can write to it.
 */
ASB_PUBLIC void asb_job_set_cancel_fd(asb_job *job, int fd);

/* Results */

/** How a program ended, what it wrote and what was enforced. */
typedef struct asb_result asb_result;

typedef enum asb_status {
    ASB_STATUS_OK,
    ASB_STATUS_EXITED,
    ASB_STATUS_SIGNALED,
    ASB_STATUS_TIMED_OUT,
    ASB_STATUS_OUT_OF_MEMORY,
    ASB_STATUS_COMPILE_ERROR,
    ASB_STATUS_ERROR,
} asb_status;

ASB_PUBLIC void asb_result_free(asb_result *result);
ASB_PUBLIC asb_status asb_result_status(const asb_result *result);

/** The status as JSON spells it, such as "timed_out". */
ASB_PUBLIC const char *asb_status_name(asb_status status);

/** The code that `agent-sandbox run` would exit with. */
ASB_PUBLIC int asb_result_exit_code(const asb_result *result);

/** The bytes kept from a stream, followed by a NUL. They live as long as the result. */
ASB_PUBLIC const char *asb_result_output(const asb_result *result, asb_stream stream,
                                         size_t *ret_size);

/** The returned file number `index`, or false past the last. It lives as long as the result. */
ASB_PUBLIC bool asb_result_file(const asb_result *result, size_t index, const char **ret_name,
                                const void **ret_data, size_t *ret_size);

/**
 * Write the returned files beneath `folder`, creating it. No link is followed inside it, nor on the
 * way to it if the link lies in one of the run's writable mounts.
 */
ASB_PUBLIC int asb_result_save_files(const asb_result *result, const char *folder, asb_error *err);

/** The whole result as one line of JSON, or NULL without memory. Release it with free(). */
ASB_PUBLIC char *asb_result_to_json(const asb_result *result);

/* One-shot runs */

/**
 * Run a job in a fresh sandbox, blocking until nothing of the sandbox is left.
 *
 * A program that fails, times out or runs out of memory is a result. So is a sandbox that is lost
 * while the program runs: its status is ASB_STATUS_ERROR, and it keeps the output so far.
 * @return 0, or a negative errno when the program never started or the job was cancelled.
 */
ASB_PUBLIC int asb_run(const asb_policy *policy, const asb_job *job, asb_result **ret,
                       asb_error *err);

/* Sandboxes that stay open */

/**
 * A live sandbox. Any number of threads may use it at once, and it outlives the thread that
 * opened it. Paths are relative to its working directory, or absolute, and lead where they would
 * for a command inside, through links and `..`, but never into /proc/PID. On the subprocess and
 * landlock back ends they must stay beneath the working directory or /tmp.
 */
typedef struct asb_sandbox asb_sandbox;

/** Start a sandbox, blocking until every protection is in place. The policy is copied. */
ASB_PUBLIC int asb_sandbox_open(const asb_policy *policy, asb_sandbox **ret, asb_error *err);

/** The same, but it gives up, even in a download, once `cancel_fd` is readable. */
ASB_PUBLIC int asb_sandbox_open_cancellable(const asb_policy *policy, int cancel_fd,
                                            asb_sandbox **ret, asb_error *err);

/** End everything inside, and make every blocked or later call fail with ASB_ERROR_CLOSED. */
ASB_PUBLIC void asb_sandbox_kill(asb_sandbox *sandbox);

/**
 * End everything inside, wait until nothing is left and release the handle. No call on it may be
 * in progress. Its processes stay valid until they are freed. Accepts NULL.
 */
ASB_PUBLIC void asb_sandbox_close(asb_sandbox *sandbox);

/** False once the sandbox was killed, was lost or reached the end of its lifetime. */
ASB_PUBLIC bool asb_sandbox_alive(asb_sandbox *sandbox);

/** End the sandbox this long from now, in place of the policy's "lifetime". */
ASB_PUBLIC int asb_sandbox_set_lifetime(asb_sandbox *sandbox, double seconds, asb_error *err);

/**
 * Offer the sandbox's TCP port `port` at 127.0.0.1:`host_port` until the sandbox closes. A
 * `host_port` of 0 picks a free one. Every user of the host can connect to it.
 */
ASB_PUBLIC int asb_sandbox_forward(asb_sandbox *sandbox, unsigned port, unsigned host_port,
                                   unsigned *ret_host_port, asb_error *err);

/** The working directory's path inside. It lives as long as the handle. */
ASB_PUBLIC const char *asb_sandbox_workdir(const asb_sandbox *sandbox);

/**
 * Create or replace a file, and the folders above it. With `mode` 0, a new file gets 0644 and an
 * old one keeps its own. -ENOSPC when it does not fit, and the old file is then whole.
 */
ASB_PUBLIC int asb_sandbox_put(asb_sandbox *sandbox, const char *path, const void *data,
                               size_t size, unsigned mode, asb_error *err);

/**
 * Copy in the host's file or folder `local`, with its times, as `path` or, for NULL, under its own
 * name. It goes on past a file that fails, and the error names each.
 */
ASB_PUBLIC int asb_sandbox_upload(asb_sandbox *sandbox, const char *local, const char *path,
                                  asb_error *err);

/** Read one regular file; a NUL follows its bytes. Release `*ret_data` with free(). */
ASB_PUBLIC int asb_sandbox_get(asb_sandbox *sandbox, const char *path, void **ret_data,
                               size_t *ret_size, asb_error *err);

/**
 * Write the regular files and folders that match a name or glob beneath the host's `folder`. No
 * link is followed or made, and each thing left out is a notice. -ENOENT when there is none.
 */
ASB_PUBLIC int asb_sandbox_download(asb_sandbox *sandbox, const char *pattern, const char *folder,
                                    asb_error *err);

/** What a sandbox says of one of its files. The name may hold any bytes but '/' and NUL. */
typedef struct asb_entry {
    char name[256];
    uint32_t mode; /**< Type and permissions, as in struct stat. */
    uint64_t size;
    int64_t modified_ns;
} asb_entry;

/** List a folder, sorted by name. Release `*ret_entries` with free(). */
ASB_PUBLIC int asb_sandbox_list(asb_sandbox *sandbox, const char *path, asb_entry **ret_entries,
                                size_t *ret_count, asb_error *err);
ASB_PUBLIC int asb_sandbox_stat(asb_sandbox *sandbox, const char *path, asb_entry *ret,
                                asb_error *err);

/** Create a folder and those above it. -EEXIST when it is there already. */
ASB_PUBLIC int asb_sandbox_mkdir(asb_sandbox *sandbox, const char *path, asb_error *err);

/** Remove a file, or a folder with all that it holds. */
ASB_PUBLIC int asb_sandbox_remove(asb_sandbox *sandbox, const char *path, asb_error *err);
ASB_PUBLIC int asb_sandbox_rename(asb_sandbox *sandbox, const char *from, const char *to,
                                  asb_error *err);

/**
 * Run a job and wait for it. What it leaves running stays, unless it times out, runs out of memory
 * or is cancelled: those end all that it started, and nothing else.
 */
ASB_PUBLIC int asb_sandbox_exec(asb_sandbox *sandbox, const asb_job *job, asb_result **ret,
                                asb_error *err);

/* Background commands */

/** A started job. One thread at a time may wait for it; the other calls are open to any. */
typedef struct asb_process asb_process;

/** Start a job without waiting for it. The job may be freed afterwards. */
ASB_PUBLIC int asb_sandbox_start(asb_sandbox *sandbox, const asb_job *job, asb_process **ret,
                                 asb_error *err);

/** Its process id inside the sandbox, or 0 when it never started. */
ASB_PUBLIC int asb_process_pid(const asb_process *process);

/** Write to its input, blocking while it does not read. Needs asb_job_keep_stdin_open(). */
ASB_PUBLIC int asb_process_write(asb_process *process, const void *data, size_t size,
                                 asb_error *err);
ASB_PUBLIC int asb_process_close_stdin(asb_process *process, asb_error *err);

/** Signal its process group. SIGKILL ends all that it started. */
ASB_PUBLIC int asb_process_signal(asb_process *process, int signal, asb_error *err);
ASB_PUBLIC int asb_process_resize(asb_process *process, unsigned rows, unsigned columns,
                                  asb_error *err);

/**
 * Wait up to `timeout_ms` (-1: no bound) for output, and pass what there is to the job's callback.
 * @return 1 once it has ended and all output is delivered, 0 while it runs.
 */
ASB_PUBLIC int asb_process_poll(asb_process *process, int timeout_ms);

/**
 * Wait up to `timeout_ms` (-1: no bound) for it to end. The result is given once.
 * @return 0, -ETIMEDOUT while it still runs, or -ECANCELED.
 */
ASB_PUBLIC int asb_process_wait(asb_process *process, int timeout_ms, asb_result **ret,
                                asb_error *err);

/** Release the handle. A command that still runs goes on, and its output is dropped. */
ASB_PUBLIC void asb_process_free(asb_process *process);

#ifdef __cplusplus
}
#endif

#endif
