/*
 * Streaming a file of jobs through a pool of threads, with one result line for each.
 *
 * There is no queue. A worker reads a line only when it is free to run it, and is free only when
 * its last sandbox is gone, so neither jobs nor clean-up can pile up.
 */
#include "front/batch/batch.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "front/batch/lines.h"
#include "provision/failure.h"
#include "sandbox/result.h"

enum { REDRAW_MS = 200, UNKNOWN_KEYS_MAX = 100 };

typedef struct {
    const asb_batch_options *options;

    pthread_mutex_t input_lock; /* for the lines, and for claims on the journal */
    asb_lines lines;
    bool cannot_read;

    pthread_mutex_t output_lock; /* for the rest, and for appending to the journal */
    pthread_cond_t worker_ended;
    unsigned working;
    asb_progress progress;
    asb_strv unknown_keys;
    bool cannot_write;
    asb_error failure; /* the first; its code is 0 while there is none */
} batch;

typedef struct {
    uint64_t number, bytes;
    asb_document document; /* empty when the line cannot be read, and `problem` says why */
    asb_error problem;
    char *id_json;
    asb_job_key key;
} job_line;

static void job_line_free(job_line *line)
{
    asb_document_free(&line->document);
    free(line->id_json);
}

static int parse_line(const asb_line *raw, job_line *line)
{
    if (raw->too_long)
        return asb_usage(&line->problem, "bring large data in with --mount",
                         "a job may not exceed %s", asb_format_size(ASB_LINE_MAX).text);
    int r = asb_document_parse(raw->text, raw->size, ASB_JSON_VALUES_MAX, &line->document,
                               &line->problem);
    if (r == -EINVAL)
        asb_error_hint(&line->problem, "write each job as one JSON object on one line");
    return r;
}

/*
 * An object without an id has its line's number. Any other line has null, which no job has: its
 * number may well be another job's id.
 */
static int identify(const asb_line *raw, job_line *line)
{
    ASB_AUTO_DOCUMENT asb_document stand_in = { 0 };
    const asb_value *id = asb_value_member(line->document.root, "id");
    if (line->problem.code == -E2BIG || line->problem.code == -ELOOP) {
        asb_document_parse_member(raw->text, raw->size, "id", &stand_in);
    } else if (!id && asb_value_is(line->document.root, ASB_VALUE_OBJECT)) {
        char number[24];
        int size = snprintf(number, sizeof number, "%" PRIu64, line->number);
        int r = asb_document_parse(number, (size_t)size, 1, &stand_in, NULL);
        if (r < 0)
            return r;
    }
    if (!id)
        id = stand_in.root;
    line->id_json = asb_value_dump(id);
    if (!line->id_json)
        return -ENOMEM;
    return asb_job_key_of(id, line->document.root, raw->text, raw->size, &line->key);
}

static int read_job(asb_lines *lines, job_line *line, asb_error *err)
{
    uint64_t before = lines->consumed;
    asb_line raw;
    int r = asb_lines_next(lines, &raw, err);
    if (r <= 0)
        return r;
    line->number = lines->number;
    line->bytes = lines->consumed - before;
    if (parse_line(&raw, line) == -ENOMEM || identify(&raw, line) < 0)
        return asb_no_memory(err);
    return 1;
}

/* Lets the journal see every job before it judges any, where the input can be read twice. */
static int preview_jobs(batch *b, asb_error *err)
{
    off_t start = lseek(b->lines.fd, 0, SEEK_CUR);
    if (b->options->rerun_edited || b->progress.total_bytes == 0 || start < 0 ||
        !asb_journal_unclaimed(b->options->journal))
        return 0;
    ASB_AUTO(asb_lines_free) asb_lines lines = b->lines;
    for (;;) {
        ASB_AUTO(job_line_free) job_line line = { 0 };
        int r = read_job(&lines, &line, err);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        asb_journal_preview(b->options->journal, line.key);
    }
    if (lseek(lines.fd, start, SEEK_SET) < 0)
        return asb_fail_errno(err, -errno, "cannot read '%s' again", lines.name);
    return 0;
}

static void warn_of_unknown_keys(batch *b, const asb_strv *keys, uint64_t number)
{
    if (keys->count == 0)
        return;
    pthread_mutex_lock(&b->output_lock);
    for (size_t i = 0; i < keys->count; i++) {
        const char *key = keys->items[i];
        if (b->unknown_keys.count >= UNKNOWN_KEYS_MAX || asb_strv_contains(&b->unknown_keys, key))
            continue;
        asb_strv_add(&b->unknown_keys, key);
        char shown[128];
        asb_progress_erase(&b->progress);
        fprintf(stderr,
                "agent-sandbox: warning: line %" PRIu64 ": ignoring the unknown key '%s'"
                " (what is under \"meta\" is copied to the result)\n",
                number, asb_escape(shown, sizeof shown, key, strlen(key)));
    }
    pthread_mutex_unlock(&b->output_lock);
}

static json_t *error_result(const batch *b, const job_line *line, const asb_error *cause)
{
    asb_error error;
    asb_error_set(&error, cause->kind, cause->code, false, cause->hint, "line %" PRIu64 ": %s",
                  line->number, cause->message);
    ASB_AUTO_RESULT asb_result *result = asb_result_of_failure(b->options->policy, NULL, &error);
    if (!result)
        return NULL;
    const asb_value *job = line->document.root;
    if (asb_value_member(job, "test") || asb_value_member(job, "cases"))
        result->verdict = ASB_VERDICT_ERROR;
    json_t *json = asb_result_json(result);
    if (asb_streq(line->id_json, "null"))
        json_object_set_new(json, "line", json_integer((json_int_t)line->number));
    return json;
}

static int run_job(batch *b, const job_line *line, json_t **ret, asb_error *err)
{
    if (!line->document.root)
        return asb_error_copy(err, &line->problem);
    ASB_AUTO_JOB asb_job *job = NULL;
    int r = asb_job_from_value(line->document.root, &job, err);
    if (r < 0)
        return r;
    warn_of_unknown_keys(b, &job->unknown_keys, line->number);
    warn_of_unknown_keys(b, &job->unknown_case_keys, line->number);
    free(ASB_TAKE(job->meta_json, NULL)); /* the journal copies it from the line */
    job->cancel_fd = b->options->cancel_fd;
    return b->options->run(b->options->userdata, job, line->document.root, ret, err);
}

static int result_of(batch *b, const job_line *line, json_t **ret, asb_error *err)
{
    int r = run_job(b, line, ret, err);
    if (r >= 0 || err->kind == ASB_ERROR_REFUSED || err->kind == ASB_ERROR_CANCELLED)
        return r;
    *ret = error_result(b, line, err);
    return *ret ? 0 : asb_no_memory(err);
}

/* With the output lock held. */
static void count_job(batch *b, const job_line *line, asb_job_outcome outcome)
{
    b->progress.by_status[outcome.status]++;
    b->progress.by_verdict[outcome.verdict]++;
    b->progress.finished++;
    b->progress.finished_bytes += line->bytes;
    if (b->options->tally)
        b->options->tally(b->options->tally_userdata, line->document.root, outcome);
}

static int record_result(batch *b, const job_line *line, json_t *result, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    const asb_value *meta = asb_value_member(line->document.root, "meta");
    asb_journal_format(&text, line->id_json, meta, result, line->key);

    pthread_mutex_lock(&b->output_lock);
    if (b->options->shares_terminal)
        asb_progress_erase(&b->progress);
    /* A failed write may have left half a line, which must stay the last for --resume to cut. */
    int r =
        b->cannot_write ? asb_cancelled(err) : asb_journal_append(b->options->journal, &text, err);
    b->cannot_write = r < 0;
    if (r == 0) {
        count_job(b, line, asb_job_outcome_of(result));
        b->progress.warm += json_is_true(json_object_get(result, "warm"));
    }
    pthread_mutex_unlock(&b->output_lock);
    return r;
}

/* Returns 1 after a job, and 0 at the end of the input. */
static int do_next_job(batch *b, asb_error *err)
{
    ASB_AUTO(job_line_free) job_line line = { 0 };
    asb_job_outcome outcome = { 0 };
    pthread_mutex_lock(&b->input_lock);
    int r = b->cannot_read ? 0 : read_job(&b->lines, &line, err);
    b->cannot_read |= r < 0;
    bool done_earlier = r > 0 && asb_journal_claim(b->options->journal, line.key,
                                                   b->options->rerun_edited, &outcome);
    pthread_mutex_unlock(&b->input_lock);
    if (r <= 0)
        return r;

    if (done_earlier) {
        pthread_mutex_lock(&b->output_lock);
        count_job(b, &line, outcome);
        b->progress.earlier++;
        b->progress.earlier_bytes += line.bytes;
        pthread_mutex_unlock(&b->output_lock);
        return 1;
    }
    json_auto_t *result = NULL;
    if ((r = result_of(b, &line, &result, err)) < 0)
        return r;
    r = record_result(b, &line, result, err);
    return r < 0 ? r : 1;
}

/* With the output lock held. The cause of a stop outranks the cancellations that follow it. */
static void stop(batch *b, const asb_error *cause)
{
    if (b->failure.code == 0 || b->failure.kind == ASB_ERROR_CANCELLED)
        b->failure = *cause;
    b->options->cancel();
}

static void *work(void *userdata)
{
    batch *b = userdata;
    asb_error err = { 0 };
    int r;
    while ((r = do_next_job(b, &err)) > 0)
        continue;

    pthread_mutex_lock(&b->output_lock);
    if (r < 0)
        stop(b, &err);
    b->working--;
    pthread_cond_signal(&b->worker_ended);
    pthread_mutex_unlock(&b->output_lock);
    return NULL;
}

static void run_workers(batch *b, pthread_t *threads)
{
    unsigned started = 0;
    pthread_mutex_lock(&b->output_lock);
    for (; started < b->options->workers; started++, b->working++) {
        int r = pthread_create(&threads[started], NULL, work, b);
        if (r != 0) {
            asb_error err;
            asb_fail(&err, -r, "lower --jobs", "cannot start thread %u", started + 1);
            stop(b, &err);
            break;
        }
    }
    while (b->working > 0) {
        uint64_t ns = asb_deadline_ns(REDRAW_MS);
        struct timespec until = { (time_t)(ns / ASB_SECOND), (long)(ns % ASB_SECOND) };
        if (pthread_cond_clockwait(&b->worker_ended, &b->output_lock, CLOCK_MONOTONIC, &until))
            asb_progress_draw(&b->progress);
    }
    pthread_mutex_unlock(&b->output_lock);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static void conclude(batch *b)
{
    size_t strays = asb_journal_unclaimed(b->options->journal);
    asb_progress_erase(&b->progress);
    if (b->failure.code == 0 && strays > 0)
        fprintf(stderr,
                "agent-sandbox: warning: %zu earlier result%s in the file %s to no job here\n",
                strays, strays == 1 ? "" : "s", strays == 1 ? "belongs" : "belong");
    if (!b->options->quiet && !b->options->tally &&
        (b->failure.code == 0 || b->progress.finished > 0))
        asb_progress_summarise(&b->progress);
}

int asb_batch_run(const asb_batch_options *options, asb_error *err)
{
    struct stat st;
    bool sized = fstat(options->jobs_fd, &st) == 0 && S_ISREG(st.st_mode);
    batch b = {
        .options = options,
        .input_lock = PTHREAD_MUTEX_INITIALIZER,
        .lines = { options->jobs_fd, options->cancel_fd, options->jobs_name },
        .output_lock = PTHREAD_MUTEX_INITIALIZER,
        .worker_ended = PTHREAD_COND_INITIALIZER,
        .progress = { .show_bar = !options->quiet && isatty(STDERR_FILENO),
                      .start_ns = asb_now_ns(),
                      .total_bytes = sized ? (uint64_t)st.st_size : 0 },
    };
    ASB_AUTO_FREE pthread_t *threads = calloc(options->workers, sizeof *threads);
    int r = threads ? preview_jobs(&b, err) : asb_no_memory(err);
    if (r < 0)
        return r;

    run_workers(&b, threads);
    conclude(&b);
    asb_lines_free(&b.lines);
    asb_strv_free(&b.unknown_keys);
    if (b.failure.code < 0)
        return asb_error_copy(err, &b.failure);
    return b.progress.by_status[ASB_STATUS_ERROR] > 0;
}
