/* The results file, which is also the record of what `--resume` need not run again. */
#pragma once

#include "agent_sandbox/runner.h"
#include "base/json_document.h"

/* Hashes of a job's id and of its content. The second tells apart jobs that share an id. */
typedef struct {
    uint64_t id, content;
} asb_job_key;

/* `job` is NULL for a line that is not JSON, whose text then stands for it. */
int asb_job_key_of(const asb_value *id, const asb_value *job, const char *text, size_t size,
                   asb_job_key *ret);

/* The key of a result of `grade` that says how it was checked, and the weaker of its values. */
#define ASB_CHECK_KEY "check"
#define ASB_WEAKER_CHECK "one_process"

/* What a summary needs of a result. */
typedef struct {
    uint8_t status;  /* an asb_status */
    uint8_t verdict; /* an asb_verdict */
    bool weaker;
} asb_job_outcome;

asb_job_outcome asb_job_outcome_of(const json_t *result);

typedef enum { ASB_JOURNAL_NEW, ASB_JOURNAL_REPLACE, ASB_JOURNAL_RESUME } asb_journal_mode;

/* One thread at a time may append, and one at a time may claim. */
typedef struct asb_journal asb_journal;

/* `path` is NULL for standard output. The file that `jobs_fd` reads is refused. */
int asb_journal_open(const char *path, asb_journal_mode mode, int jobs_fd, asb_journal **ret,
                     asb_error *err);

/* Puts the results on the disk and frees the journal. Accepts NULL. */
int asb_journal_close(asb_journal *journal, asb_error *err);

/* One line of the file: the id first, where a person looks for it, and the job's digest last. */
void asb_journal_format(asb_buf *line, const char *id_json, const asb_value *meta, json_t *result,
                        asb_job_key key);
int asb_journal_append(asb_journal *journal, const asb_buf *line, asb_error *err);

/* How many of the results that the file held at the start no job has claimed. */
size_t asb_journal_unclaimed(const asb_journal *journal);

/*
 * Where the jobs can be read twice, show each to the journal first. A result whose own job is then
 * known to be gone can be claimed by an edited job with the same id.
 */
void asb_journal_preview(asb_journal *journal, asb_job_key key);

/*
 * Whether an earlier run left a result for this job. Each result answers for one job only, and with
 * `unedited` only for the very job that gave it.
 */
bool asb_journal_claim(asb_journal *journal, asb_job_key key, bool unedited, asb_job_outcome *ret);
