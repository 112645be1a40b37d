/* A job as plain data. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/json_document.h"
#include "base/strv.h"

typedef struct {
    char *name;  /* beneath the working directory */
    char *local; /* the host's file or folder; NULL when `data` is the content */
    asb_buf data;
    unsigned mode;
} asb_job_file;

typedef struct {
    asb_buf input,
        expected;       /* stdin and stdout, or with an entry point `args` and `expected` as JSON */
    int64_t timeout_ms; /* 0: the job's */
} asb_job_case;

typedef enum {
    ASB_COMPARE_EXACT,
    ASB_COMPARE_TRIM,
    ASB_COMPARE_TOKENS,
    ASB_COMPARE_FLOAT
} asb_compare;

typedef void asb_drop_fn(void *userdata, asb_stream stream);

struct asb_job {
    /* Either code in a language, or argv. */
    char *language; /* NULL for argv */
    asb_buf code;
    char *code_name; /* the file's name inside; NULL: "main" with the language's extension */
    asb_strv argv;
    const asb_buf *executable; /* borrowed: what asb_compile() made of the code; NULL before that */
    /* Borrowed, or NULL: the code and input that do the same where a template holds the grading
     * harnesses. */
    const asb_buf *harnessed_code, *harnessed_input;

    asb_buf input;
    int stdin_fd; /* or -1 */
    bool stdin_open;
    asb_strv env; /* NAME=VALUE */
    char *cwd;
    int64_t timeout_ms; /* 0: the policy's; negative: none */

    bool tty;
    unsigned rows, columns;
    int resize_fd; /* or -1. Each struct winsize read from it resizes the terminal. */

    asb_job_file *files;
    size_t file_count;
    asb_strv files_out;

    asb_output_fn *on_output;
    void *output_userdata;
    bool stream_capped;   /* the callback gets no more than the output limit, as in `run` */
    asb_drop_fn *on_drop; /* or NULL: told, with output_userdata, when a stream reaches that cap */
    bool output_private;  /* the callback writes none of it to the host's own stdout or stderr */
    int cancel_fd;        /* or -1 */

    /* From JSON, for the front doors. asb_run() copies id and meta to the result. */
    char *id_json, *meta_json; /* JSON text, or NULL */
    char *profile;
    asb_strv limits;       /* SETTING=VALUE, as asb_policy_set() takes them */
    asb_strv unknown_keys; /* for a warning */
    asb_job_case *cases;
    size_t case_count;
    asb_compare compare;
    double tolerance; /* under ASB_COMPARE_FLOAT */
    bool stop_on_fail;
    asb_buf test, helpers;
    char *entry_point; /* NAME or CLASS.METHOD, or NULL */
    asb_job *checker;  /* or NULL */
    asb_strv unknown_case_keys;
};

ASB_DEFINE_AUTO(asb_job, asb_job_free)
#define ASB_AUTO_JOB ASB_AUTO(asb_job_freep)

/* A job with nothing set, for one on the stack that borrows its parts and is never freed. */
#define ASB_JOB_EMPTY ((asb_job){ .stdin_fd = -1, .resize_fd = -1, .cancel_fd = -1 })

/* Whether its result has a verdict. Only a runner can give one. */
static inline bool asb_job_is_graded(const asb_job *job)
{
    return job->case_count > 0 || job->test.size > 0;
}

/* Its compiled code, or NULL if it has none. */
static inline const asb_buf *asb_job_executable(const asb_job *job)
{
    return job->executable && job->executable->size > 0 ? job->executable : NULL;
}

/* A copy of `policy` with the job's limits and timeout. One above the policy's is refused. */
int asb_job_narrow_policy(const asb_job *job, const asb_policy *policy, asb_policy **ret,
                          asb_error *err);

/* asb_job_from_json() for a value that is already parsed. */
int asb_job_from_value(const asb_value *object, asb_job **ret, asb_error *err);
