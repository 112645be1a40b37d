/*
 * The results file, which is also the record of what `--resume` need not run again.
 *
 * Results are appended one at a time. So whatever stops a batch, the file is a row of whole
 * results and at most one torn one, which is cut off.
 */
#include "front/batch/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/sha256.h"
#include "front/batch/lines.h"

#define DIGEST_KEY "job_digest"

typedef struct {
    asb_job_key key; /* `content` is 0 for a result that another tool rewrote without it */
    uint8_t status;
    bool previewed, claimed;
} earlier_result;

struct asb_journal {
    int fd;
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

int asb_status_of_json(const json_t *result)
{
    return status_named(json_string_value(json_object_get(result, "status")));
}

static int by_key(const void *left, const void *right)
{
    const asb_job_key *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->content > b->content) - (a->content < b->content);
}

static bool parse_result(const asb_line *line, earlier_result *ret)
{
    ASB_AUTO_DOCUMENT asb_document result = { 0 };
    asb_document_parse(line->text, line->size, SIZE_MAX, &result, NULL);
    const asb_value *id = asb_value_find(result.root, "id");
    const char *digest = asb_value_text(asb_value_member(result.root, DIGEST_KEY));
    int status = status_named(asb_value_text(asb_value_member(result.root, "status")));
    *ret = (earlier_result){ .key.content = digest ? strtoull(digest, NULL, 16) : 0,
                             .status = (uint8_t)status };
    return id && status >= 0 && hash_json(id, &ret->key.id) == 0;
}

/* The start of a result, or the zeros that a power cut leaves at the end of a file. */
static bool looks_torn(const asb_line *line)
{
    if (line->terminated || line->size == 0 || (line->text[0] != '{' && line->text[0] != '\0'))
        return false;
    json_auto_t *whole = asb_json_load(line->text, line->size);
    return !whole;
}

static int read_earlier(asb_journal *journal, asb_error *err)
{
    ASB_AUTO(asb_lines_free)
    asb_lines lines = { .fd = journal->fd, .cancel_fd = -1, .name = journal->name };
    ASB_AUTO_BUF asb_buf found = { 0 };
    uint64_t whole_bytes = 0;
    bool terminated = true;
    asb_line line;
    int r;
    while ((r = asb_lines_next(&lines, &line, err)) > 0 && !looks_torn(&line)) {
        earlier_result result;
        if (!parse_result(&line, &result))
            return asb_usage(err, "name the file that the batch wrote, or remove that line",
                             "cannot resume '%s': line %" PRIu64 " is not a result", journal->name,
                             lines.number);
        asb_buf_add(&found, &result, sizeof result);
        whole_bytes = lines.consumed;
        terminated = line.terminated;
    }
    if (r < 0)
        return r;
    if (found.failed)
        return asb_no_memory(err);
    if (ftruncate(journal->fd, (off_t)whole_bytes) < 0 ||
        (!terminated && write(journal->fd, "\n", 1) < 0))
        return asb_fail_errno(err, -errno, "cannot resume '%s'", journal->name);

    journal->count = journal->unclaimed = found.size / sizeof(earlier_result);
    journal->earlier = (earlier_result *)ASB_TAKE(found.data, NULL);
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
    *journal = (asb_journal){ .fd = -1, .name = path ? path : "standard output" };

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

/* An `error` does not answer for an edited job, since the edit may be what mends it. */
static earlier_result *find_orphan(asb_journal *journal, uint64_t id)
{
    size_t at = search(journal, (asb_job_key){ id, 0 }, false);
    for (; at < journal->count && journal->earlier[at].key.id == id; at++) {
        earlier_result *result = &journal->earlier[at];
        bool orphaned =
            journal->previewed && !result->previewed && result->status != ASB_STATUS_ERROR;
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

bool asb_journal_claim(asb_journal *journal, asb_job_key key, asb_status *ret_status)
{
    earlier_result *result = find_exact(journal, key, false);
    if (!result)
        result = find_orphan(journal, key.id);
    if (!result)
        return false;
    result->claimed = true;
    journal->unclaimed--;
    *ret_status = result->status;
    return true;
}
