/*
 * What the commands share: flag parsing, messages and interruption.
 *
 *     const char *out = NULL;
 *     const asb_flag flags[] = { { "out", ASB_FLAG_TEXT, &out, "FILE", "Write here" }, { 0 } };
 *     ASB_AUTO_CLI asb_cli cli = { .usage = "batch JOBS [flags]", .about = "Run many jobs.",
 *                                  .flags = flags, .max_operands = 1, .profile = "hardened" };
 *     int r = asb_cli_parse(&cli, argc, argv, &err);
 *     if (r != 0)
 *         return asb_cli_exit(r, &err);
 */
#pragma once

#include "core/policy/policy.h"

/* Each takes its own name as argv[0] and returns the exit code. */
int asb_cmd_batch(int argc, char **argv);
int asb_cmd_box(int argc, char **argv);
int asb_cmd_chaos(int argc, char **argv);
int asb_cmd_cleanup(int argc, char **argv);
int asb_cmd_demo(int argc, char **argv);
int asb_cmd_doctor(int argc, char **argv);
int asb_cmd_export(int argc, char **argv);
int asb_cmd_grade(int argc, char **argv);
int asb_cmd_image(int argc, char **argv);
int asb_cmd_latency(int argc, char **argv);
int asb_cmd_mcp(int argc, char **argv);
int asb_cmd_profiles(int argc, char **argv);
int asb_cmd_run(int argc, char **argv);
int asb_cmd_serve(int argc, char **argv);
int asb_cmd_shell(int argc, char **argv);

/* Flags */

typedef enum {
    ASB_FLAG_SWITCH,   /* bool */
    ASB_FLAG_TEXT,     /* const char *, pointing into argv; the last one counts */
    ASB_FLAG_NUMBER,   /* uint64_t, from `min` to `max` */
    ASB_FLAG_SIZE,     /* uint64_t bytes, likewise */
    ASB_FLAG_DURATION, /* uint64_t milliseconds, written in seconds, likewise */
    ASB_FLAG_LIST,     /* asb_strv: one entry each time the flag is given */
    ASB_FLAG_WORDS,    /* asb_strv: every word up to the next flag */
} asb_flag_type;

typedef struct {
    const char *name; /* without dashes; one letter takes one dash or two. NULL ends the list */
    asb_flag_type type;
    void *target;
    const char *value_name, *help;
    uint64_t min, max; /* a `max` of 0 means no bound */
} asb_flag;

typedef struct {
    const char *usage; /* what follows "agent-sandbox " */
    const char *about;
    const asb_flag *flags; /* may be NULL; these win over policy flags of the same name */
    size_t max_operands;
    bool takes_command;  /* what follows `--` goes to `command`, not to `operands` */
    bool streams;        /* it can do without an output limit */
    const char *profile; /* the default profile, replaced by --profile; NULL: no policy flags */

    /* Filled by asb_cli_parse(). */
    asb_strv operands;
    char **command;     /* or NULL */
    asb_strv settings;  /* NAME=VALUE for each policy flag, in order */
    asb_policy *policy; /* `profile` with `settings`, its notices going to stderr */
} asb_cli;

#define ASB_AUTO_CLI ASB_AUTO(asb_cli_free)
void asb_cli_free(asb_cli *cli);

/* Returns 0, ASB_CLI_HELPED when it has printed --help, or a negative errno. */
enum { ASB_CLI_HELPED = 1 };
int asb_cli_parse(asb_cli *cli, int argc, char **argv, asb_error *err);

/* Another profile with the same policy flags on top. */
int asb_cli_policy(const asb_cli *cli, const char *profile, asb_policy **ret, asb_error *err);

/* Messages, on stderr */

/* "agent-sandbox: error: ...", and the hint on a line of its own. */
void asb_cli_error(const asb_error *err);

/* For r < 0 prints the error and returns 2 for usage or else 1. Otherwise returns 0. */
int asb_cli_exit(int r, const asb_error *err);

/* "agent-sandbox: LABEL: ...", with control characters escaped. */
void asb_cli_say(const char *label, const char *format, ...) ASB_PRINTF(2, 3);

/* An asb_notice_fn that prints each distinct notice once. Any thread may call it. */
void asb_cli_notice(void *userdata, const char *text);

/* Report files */

/* Fails now if `path` could not be written later, or exists and `force` is not set. */
int asb_cli_check_out(const char *path, bool force, asb_error *err);

/* Writes a whole report; a regular file is replaced at once, so a failure keeps the old one. */
int asb_cli_write_out(const char *path, const void *data, size_t size, asb_error *err);

/* Interruption */

/*
 * Catches SIGINT, SIGTERM and SIGHUP, without restarting system calls, and ignores SIGPIPE.
 * Returns a descriptor for asb_job_set_cancel_fd() that becomes readable on the first of them, or
 * a negative errno. A second SIGINT ends the process.
 */
int asb_cli_catch_signals(void);

/* The signal that was caught, or 0. */
int asb_cli_interrupted(void);

/* Acts as if this signal had been caught. */
void asb_cli_interrupt(int number);

/* If a signal was caught, dies of it, so that a shell loop around the command stops too. */
void asb_cli_reraise(void);
