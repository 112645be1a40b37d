/*
 * The results file, which is also the record of what `--resume` need not run again.
 *
 * Results are appended one at a time. So whatever stops a batch, the file is a row of whole
 * results and at most one torn one, which is cut off. An `error` says nothing about its program, so
 * resuming takes it out of the file and runs its job again.
 */
#include "front/batch/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/sha256.h"
#include "front/batch/lines.h"

#define DIGEST_KEY "job_digest"

enum { SHORT_LINE = 4096 };

typedef struct {
    asb_job_key key; /* `content` is 0 for a result that another tool rewrote without it */
    asb_job_outcome outcome;
    bool previewed, claimed;
} earlier_result;

struct asb_journal {
    int fd;
    int replaced_fd; /* or -1. Kept locked, for a batch that opened the file just before. */
    const char *name;
    earlier_result *earlier; /* sorted by key */
    size_t count, unclaimed;
    bool previewed;
};

static uint64_t hash_text(const char *text, size_t size)
{
    char hex[ASB_SHA256_HEX];
    asb_sha256_hex(hex, text, size)[16] = '\0';
    return strtoull(hex, NULL, 16);
}

/*
 * Stored digests depend on this spelling. It is the same for any spacing and, where jansson can
 * hold the value, for any order of keys.
 */
static int hash_json(const asb_value *value, uint64_t *ret)
{
    ASB_AUTO_FREE char *text = NULL;
    if (value && value->inexact) {
        text = asb_value_dump(value);
    } else {
        json_auto_t *held = asb_value_to_json(value);
        text = json_dumps(held, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    }
    if (!text)
        return -ENOMEM;
    *ret = hash_text(text, strlen(text));
    return 0;
}

int asb_job_key_of(const asb_value *id, const asb_value *job, const char *text, size_t size,
                   asb_job_key *ret)
{
    asb_job_key key = { .content = job ? 0 : hash_text(text, size) };
    if (hash_json(id, &key.id) < 0 || (job && hash_json(job, &key.content) < 0))
        return -ENOMEM;
    *ret = key;
    return 0;
}

static int status_named(const char *name)
{
    for (int status = 0; name && status <= ASB_STATUS_ERROR; status++)
        if (asb_streq(name, asb_status_name((asb_status)status)))
            return status;
    return -1;
}

static asb_job_outcome outcome_named(const char *status, const char *verdict, const char *check)
{
    asb_job_outcome outcome = {
        .status = (uint8_t)(status_named(status) < 0 ? ASB_STATUS_ERROR : status_named(status)),
        .weaker = check && asb_streq(check, ASB_WEAKER_CHECK),
    };
    for (asb_verdict known = ASB_VERDICT_PASSED; verdict && known <= ASB_VERDICT_ERROR; known++)
        if (asb_streq(verdict, asb_verdict_name(known)))
            outcome.verdict = (uint8_t)known;
    return outcome;
}

asb_job_outcome asb_job_outcome_of(const json_t *result)
{
    return outcome_named(json_string_value(json_object_get(result, "status")),
                         json_string_value(json_object_get(result, "verdict")),
                         json_string_value(json_object_get(result, ASB_CHECK_KEY)));
}

static int by_key(const void *left, const void *right)
{
    const asb_job_key *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->content > b->content) - (a->content < b->content);
}

static bool is_error(const asb_value *result)
{
    const char *status = asb_value_text(asb_value_member(result, "status"));
    const char *verdict = asb_value_text(asb_value_member(result, "verdict"));
    return status_named(status) == ASB_STATUS_ERROR || (verdict && asb_streq(verdict, "error"));
}

/* A job's status is that of its first case that failed, which may hide a later one's `error`. */
static bool holds_error(const asb_value *result)
{
    const asb_value *cases = asb_value_member(result, "cases");
    ASB_VALUE_FOREACH(one, cases)
        if (is_error(one))
            return true;
    return is_error(result);
}

static bool parse_result(const asb_line *line, earlier_result *ret)
{
    ASB_AUTO_DOCUMENT asb_document result = { 0 };
    asb_document_parse(line->text, line->size, SIZE_MAX, &result, NULL);
    const asb_value *id = asb_value_find(result.root, "id");
    const char *digest = asb_value_text(asb_value_member(result.root, DIGEST_KEY));
    const char *status = asb_value_text(asb_value_member(result.root, "status"));
    *ret = (earlier_result){
        .key.content = digest ? strtoull(digest, NULL, 16) : 0,
        .outcome = outcome_named(status, asb_value_text(asb_value_member(result.root, "verdict")),
                                 asb_value_text(asb_value_member(result.root, ASB_CHECK_KEY))),
    };
    if (holds_error(result.root))
        ret->outcome.status = ASB_STATUS_ERROR;
    return id && status_named(status) >= 0 && hash_json(id, &ret->key.id) == 0;
}

/*
 * Whether a last line is the start of a result, or the zeros that a power cut leaves, or both. With
 * no result before it, it may be anybody's file, so a long one must show that it is ours.
 */
static bool looks_torn(const asb_line *line, bool follows_results)
{
    static const char opening[] = "{\"id\":", own_key[] = ",\"backend\":";
    if (line->terminated || line->too_long)
        return false;
    const size_t size = strnlen(line->text, line->size);
    for (size_t i = size; i < line->size; i++)
        if (line->text[i] != '\0')
            return false;
    if (memcmp(line->text, opening, ASB_MIN(size, strlen(opening))) != 0)
        return false;
    if (size > 0 && size == line->size && !asb_json_is_unfinished(line->text, size))
        return false;
    return follows_results || line->size <= SHORT_LINE ||
           memmem(line->text, size, own_key, strlen(own_key));
}

typedef struct {
    uint64_t start, end;
} byte_range;

/* What resuming finds in the file. */
typedef struct {
    asb_buf results; /* of earlier_result, without the errors */
    asb_buf errors;  /* of byte_range */
    uint64_t whole_bytes;
} survey;

static void survey_free(survey *found)
{
    asb_buf_free(&found->results);
    asb_buf_free(&found->errors);
}

static int survey_file(const asb_journal *journal, survey *found, asb_error *err)
{
    ASB_AUTO(asb_lines_free)
    asb_lines lines = { .fd = journal->fd, .cancel_fd = -1, .name = journal->name };
    asb_line line;
    int r;
    while ((r = asb_lines_next(&lines, &line, err)) > 0) {
        if (looks_torn(&line, found->whole_bytes > 0))
            break;
        earlier_result result;
        if (!parse_result(&line, &result))
            return asb_usage(err, "name the file that the batch wrote, or remove that line",
                             "cannot resume '%s': line %" PRIu64 " is not a result", journal->name,
                             lines.number);
        const byte_range place = { found->whole_bytes, lines.consumed };
        if (result.outcome.status == ASB_STATUS_ERROR)
            asb_buf_add(&found->errors, &place, sizeof place);
        else
            asb_buf_add(&found->results, &result, sizeof result);
        found->whole_bytes = lines.consumed;
    }
    if (r < 0)
        return r;
    return found->results.failed || found->errors.failed ? asb_no_memory(err) : 0;
}

static int copy_range(int from_fd, int to_fd, byte_range range)
{
    for (off_t at = (off_t)range.start; (uint64_t)at < range.end;) {
        ssize_t sent = sendfile(to_fd, from_fd, &at, range.end - (uint64_t)at);
        if (sent <= 0)
            return sent < 0 ? asb_errno() : -EIO;
    }
    return 0;
}

static int copy_without_errors(int from_fd, int to_fd, const survey *found)
{
    const byte_range *errors = (const byte_range *)found->errors.data;
    uint64_t start = 0;
    for (size_t i = 0; i < found->errors.size / sizeof *errors; i++) {
        int r = copy_range(from_fd, to_fd, (byte_range){ start, errors[i].start });
        if (r < 0)
            return r;
        start = errors[i].end;
    }
    int r = copy_range(from_fd, to_fd, (byte_range){ start, found->whole_bytes });
    if (r < 0)
        return r;

    struct stat old;
    if (fstat(from_fd, &old) < 0)
        return asb_errno();
    if (fchown(to_fd, old.st_uid, old.st_gid) < 0 && errno != EPERM)
        return asb_errno();
    if (fchmod(to_fd, old.st_mode & 0777) < 0 || fcntl(to_fd, F_SETFL, O_APPEND) < 0)
        return asb_errno();
    return asb_checked(fdatasync(to_fd));
}

/* Through a copy, so that a crash or a full disk leaves the old file whole. */
static int drop_errors(asb_journal *journal, const survey *found)
{
    ASB_AUTO_FREE char *path = realpath(journal->name, NULL);
    if (!path)
        return asb_errno();
    ASB_AUTO_BUF asb_buf copy = { 0 };
    asb_buf_printf(&copy, "%.*s/.results-XXXXXX", (int)(strrchr(path, '/') - path), path);
    if (copy.failed)
        return -ENOMEM;
    ASB_AUTO_CLOSE int fd = mkostemp(copy.data, O_CLOEXEC);
    if (fd < 0)
        return asb_errno();
    flock(fd, LOCK_EX | LOCK_NB); /* before another batch can find it by the file's name */

    int r = copy_without_errors(journal->fd, fd, found);
    if (r == 0)
        r = asb_checked(rename(copy.data, path));
    if (r < 0) {
        unlink(copy.data);
        return r;
    }
    journal->replaced_fd = ASB_TAKE(journal->fd, fd);
    fd = -1;
    return 0;
}

static int end_last_line(int fd)
{
    char last = '\n';
    const off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0))
        return asb_errno();
    return last == '\n' ? 0 : asb_write_all(fd, "\n", 1);
}

static int read_earlier(asb_journal *journal, asb_error *err)
{
    ASB_AUTO(survey_free) survey found = { 0 };
    int r = survey_file(journal, &found, err);
    if (r < 0)
        return r;
    if (found.errors.size > 0)
        r = drop_errors(journal, &found);
    else
        r = asb_checked(ftruncate(journal->fd, (off_t)found.whole_bytes));
    if (r == 0)
        r = end_last_line(journal->fd);
    if (r < 0)
        return asb_error_of(err, ASB_ERROR_FAILED, r, true,
                            "resuming needs room, and permission, for a copy in its folder",
                            "cannot resume '%s'", journal->name);

    journal->count = journal->unclaimed = found.results.size / sizeof(earlier_result);
    journal->earlier = (earlier_result *)ASB_TAKE(found.results.data, NULL);
    if (journal->earlier)
        qsort(journal->earlier, journal->count, sizeof(earlier_result), by_key);
    return 0;
}

static int open_file(asb_journal *journal, asb_journal_mode mode, int jobs_fd, asb_error *err)
{
    const char *path = journal->name;
    struct stat out, jobs;
    bool exists = stat(path, &out) == 0, is_stream = exists && !S_ISREG(out.st_mode);
    if (is_stream && mode == ASB_JOURNAL_RESUME)
        return asb_usage(err, NULL, "cannot resume '%s': it is not a regular file", path);
    if (exists && !is_stream && fstat(jobs_fd, &jobs) == 0 && jobs.st_dev == out.st_dev &&
        jobs.st_ino == out.st_ino)
        return asb_usage(err, "name another --out", "'%s' is the file of jobs itself", path);

    int flags = O_CREAT | O_APPEND | (mode == ASB_JOURNAL_RESUME ? O_RDWR : O_WRONLY) |
                (mode == ASB_JOURNAL_NEW && !is_stream ? O_EXCL : 0);
    journal->fd = open(path, flags | O_CLOEXEC, 0666);
    if (journal->fd < 0 && errno == EEXIST)
        return asb_usage(err, "pass --resume to finish it, or --force to replace it",
                         "'%s' already exists", path);
    if (journal->fd < 0)
        return asb_fail_errno(err, -errno, "cannot write '%s'", path);
    if (is_stream)
        return 0;

    /* Two batches on one file would each run the jobs that are left. */
    if (flock(journal->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return asb_fail(err, -EBUSY, "wait for it, or stop it", "another batch is writing '%s'",
                        path);
    if (mode == ASB_JOURNAL_REPLACE && ftruncate(journal->fd, 0) < 0)
        return asb_fail_errno(err, -errno, "cannot replace '%s'", path);
    return mode == ASB_JOURNAL_RESUME ? read_earlier(journal, err) : 0;
}

int asb_journal_open(const char *path, asb_journal_mode mode, int jobs_fd, asb_journal **ret,
                     asb_error *err)
{
    asb_journal *journal = malloc(sizeof *journal);
    if (!journal)
        return asb_no_memory(err);
    *journal =
        (asb_journal){ .fd = -1, .replaced_fd = -1, .name = path ? path : "standard output" };

    int r = 0;
    if (path)
        r = open_file(journal, mode, jobs_fd, err);
    else if ((journal->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) < 0)
        r = asb_fail_errno(err, -errno, "cannot write to standard output");
    if (r < 0) {
        asb_journal_close(journal, NULL);
        return r;
    }
    *ret = journal;
    return 0;
}

int asb_journal_close(asb_journal *journal, asb_error *err)
{
    if (!journal)
        return 0;
    /* A network file system reports a full disk only now. Pipes and terminals have no sync. */
    int r = 0;
    if (journal->fd >= 0 && fdatasync(journal->fd) < 0 && errno != EINVAL && errno != EROFS)
        r = asb_fail_errno(err, -errno, "cannot write '%s'", journal->name);
    asb_closep(&journal->fd);
    asb_closep(&journal->replaced_fd);
    free(journal->earlier);
    free(journal);
    return r;
}

static int add_piece(const char *data, size_t size, void *line)
{
    asb_buf_add(line, data, size);
    return 0;
}

void asb_journal_format(asb_buf *line, const char *id_json, const asb_value *meta, json_t *result,
                        asb_job_key key)
{
    /* These two are copied as text, since jansson cannot hold all that they may. */
    json_object_del(result, "id");
    json_object_del(result, "meta");
    asb_buf_printf(line, "{\"id\":%s,", id_json);
    if (meta) {
        asb_buf_add_str(line, "\"meta\":");
        asb_buf_add_value(line, meta);
        asb_buf_add_str(line, ",");
    }
    const size_t flags = JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(15);
    line->failed |= json_dump_callback(result, add_piece, line, flags) < 0;
    asb_buf_printf(line, ",\"" DIGEST_KEY "\":\"%016" PRIx64 "\"}\n", key.content);
}

int asb_journal_append(asb_journal *journal, const asb_buf *line, asb_error *err)
{
    if (line->failed)
        return asb_no_memory(err);
    int r = asb_write_all(journal->fd, line->data, line->size);
    return r < 0 ? asb_fail_errno(err, r, "cannot write '%s'", journal->name) : 0;
}

size_t asb_journal_unclaimed(const asb_journal *journal)
{
    return journal->unclaimed;
}

/*
 * The first result that does not sort before `key`. Results with equal keys are marked in order,
 * so the marked ones are skipped in the same search.
 */
static size_t search(const asb_journal *journal, asb_job_key key, bool previewing)
{
    size_t low = 0, high = journal->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const earlier_result *result = &journal->earlier[middle];
        int order = by_key(&result->key, &key);
        if (order < 0 || (order == 0 && (previewing ? result->previewed : result->claimed)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static earlier_result *find_exact(asb_journal *journal, asb_job_key key, bool previewing)
{
    size_t at = search(journal, key, previewing);
    bool found = at < journal->count && by_key(&journal->earlier[at].key, &key) == 0;
    return found ? &journal->earlier[at] : NULL;
}

static earlier_result *find_orphan(asb_journal *journal, uint64_t id)
{
    size_t at = search(journal, (asb_job_key){ id, 0 }, false);
    for (; at < journal->count && journal->earlier[at].key.id == id; at++) {
        earlier_result *result = &journal->earlier[at];
        bool orphaned = journal->previewed && !result->previewed;
        if (!result->claimed && (result->key.content == 0 || orphaned))
            return result;
    }
    return NULL;
}

void asb_journal_preview(asb_journal *journal, asb_job_key key)
{
    earlier_result *result = find_exact(journal, key, true);
    if (result)
        result->previewed = true;
    journal->previewed = true;
}

bool asb_journal_claim(asb_journal *journal, asb_job_key key, bool unedited, asb_job_outcome *ret)
{
    earlier_result *result = find_exact(journal, key, false);
    if (!result && !unedited)
        result = find_orphan(journal, key.id);
    if (!result)
        return false;
    result->claimed = true;
    journal->unclaimed--;
    *ret = result->outcome;
    return true;
}
