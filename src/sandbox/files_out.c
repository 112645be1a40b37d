/* Bringing files out of a sandbox. Their names, sizes and number are all the guest's word. */
#include <search.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/sha256.h"
#include "sandbox/handle.h"
#include "sandbox/save.h"

enum { ENTRY_COST = 256, NAME_BYTES_MAX = 48 << 20 };

typedef struct {
    asb_sandbox *sandbox;
    asb_error *err;
    const char *program;
    asb_result *result; /* lists all that was found, and holds the bytes unless `folder` is set */
    const char *folder; /* a download's: the bytes go straight there */
    asb_saver saver;

    void *names;         /* a tsearch() tree of the result's own strings */
    uint64_t budget;     /* bytes of content */
    uint64_t name_bytes; /* bounded too, or empty files could fill the host */

    /* The pattern being fetched. */
    uint64_t offered; /* what the guest may still send for it, be it wanted or not */
    size_t matches;
    asb_result_entry *current; /* or NULL when its data is not wanted */
    uint64_t current_left;
    asb_sha256 hash;
} collection;

#define AUTO_COLLECTION ASB_AUTO(free_collection)

static void keep_name(void *name)
{
    (void)name;
}

static void free_collection(collection *c)
{
    tdestroy(c->names, keep_name);
    asb_saver_free(&c->saver);
}

static uint64_t full_budget(const asb_policy *policy)
{
    bool bounded = policy->workspace_bytes > 0 && asb_policy_wants(policy, ASB_P_FILE_OUT);
    return bounded ? ASB_MAX(policy->workspace_bytes, policy->tmp_bytes) : ASB_GIB;
}

static collection new_collection(asb_sandbox *sandbox, asb_result *result, asb_error *err)
{
    return (collection){ .sandbox = sandbox,
                         .err = err,
                         .result = result,
                         .saver = ASB_SAVER_EMPTY,
                         .budget = full_budget(sandbox->policy) };
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool already_has(const collection *c, const char *name)
{
    return tfind(name, &c->names, compare_names);
}

static asb_result_entry *add_entry(collection *c, const char *name, bool is_folder)
{
    asb_result_entry *entry =
        is_folder ? asb_result_add_folder(c->result, name) : asb_result_add_file(c->result, name);
    return entry && tsearch(entry->name, &c->names, compare_names) ? entry : NULL;
}

static int add_missing(collection *c, const char *name, int code)
{
    asb_result_entry *entry = add_entry(c, name, false);
    if (!entry)
        return asb_no_memory(c->err);
    entry->missing = asb_file_reason(code);
    return 0;
}

static int refuse_frame(const collection *c, const char *pattern)
{
    return asb_fail_errno(c->err, -EBADMSG, "cannot bring '%s' out of the sandbox", pattern);
}

/* The audit trail has its entry before the caller has the file. */
static int end_file(collection *c)
{
    const asb_result_entry *file = ASB_TAKE(c->current, NULL);
    if (!file)
        return 0;
    char digest[ASB_SHA256_HEX];
    const uint64_t size = c->hash.size;
    if (c->sandbox->policy->audit_log) {
        int r = asb_sandbox_log_hashed_file(c->sandbox, false, file->name, size,
                                            asb_sha256_finish(&c->hash, digest), c->err);
        if (r < 0)
            return r;
    }
    if (c->folder)
        asb_saver_end_file(&c->saver, file->modified_ns);
    return 0;
}

static int keep(collection *c, const asb_file_entry *told)
{
    /* Only now, so that a download which finds nothing creates nothing. */
    if (c->folder && c->saver.folder_fd < 0) {
        int r = asb_saver_open(&c->saver, c->sandbox->policy, c->folder, c->err);
        if (r < 0)
            return r;
    }
    asb_result_entry *entry = add_entry(c, told->name, S_ISDIR(told->mode));
    if (!entry)
        return asb_no_memory(c->err);
    entry->mode = told->mode & 0777;
    entry->modified_ns = (int64_t)told->modified_ns;
    if (S_ISDIR(told->mode))
        return 0;
    c->budget -= told->size;
    c->current = entry;
    asb_sha256_init(&c->hash);
    if (c->folder)
        asb_saver_begin_file(&c->saver, entry->name, entry->mode);
    return 0;
}

static int take_entry(collection *c, const char *pattern, asb_reader *body)
{
    int r = end_file(c);
    if (r < 0)
        return r;
    asb_file_entry told;
    if (asb_file_entry_read(body, &told) < 0)
        return refuse_frame(c, pattern);
    c->current_left = told.error || S_ISDIR(told.mode) ? 0 : told.size;
    if (c->current_left > c->offered || (!told.error && !asb_path_is_beneath(told.name)))
        return refuse_frame(c, pattern);
    c->offered -= c->current_left;

    if (c->program && asb_streq(told.name, c->program) && !asb_streq(pattern, c->program))
        return 0;
    c->matches++;
    if (!*told.name)
        told.name = pattern;
    if (already_has(c, told.name))
        return 0;
    c->name_bytes += strlen(told.name) + ENTRY_COST;
    if (told.error)
        return add_missing(c, told.name, -(int)told.error);
    if (c->current_left > c->budget)
        return add_missing(c, told.name, -EFBIG);
    return keep(c, &told);
}

static int take_data(collection *c, const char *pattern, const asb_reader *body)
{
    if (body->left == 0 || body->left > c->current_left)
        return refuse_frame(c, pattern);
    c->current_left -= body->left;
    if (!c->current)
        return 0;
    if (c->sandbox->policy->audit_log)
        asb_sha256_add(&c->hash, body->at, body->left);
    if (c->folder)
        asb_saver_write(&c->saver, body->at, body->left);
    else
        asb_buf_add(&c->current->data, body->at, body->left);
    return c->current->data.failed ? asb_no_memory(c->err) : 0;
}

/* The guest gave up part of the way through, so what there is of the last file is not the file. */
static void abandon_file(collection *c, int code)
{
    asb_result_entry *file = ASB_TAKE(c->current, NULL);
    if (!file)
        return;
    asb_buf_free(&file->data);
    file->missing = asb_file_reason(code);
}

/* The guest's verdict goes to *ret_code. A negative return means that the whole copy has failed. */
static int fetch(collection *c, const char *pattern, int *ret_code)
{
    enum { ENTRIES_MAX = 1 << 20 };
    const asb_policy *policy = c->sandbox->policy;
    /* With the guard off, for the controls of `chaos`, a name is read like any other path. */
    const asb_file_op op = policy->off & ASB_BIT(ASB_P_FILE_OUT) ? ASB_FILE_READ : ASB_FILE_GLOB;
    /* The whole budget, because the guest cannot tell which files an earlier pattern brought. */
    const asb_file_request request = { .op = op, .path = pattern, .bytes = full_budget(policy) };
    c->offered = request.bytes;
    c->matches = c->current_left = 0;
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int r = asb_file_begin(c->sandbox, &request, &channel, c->err);
    for (size_t entries = 0; r == 0;) {
        asb_frame frame;
        r = asb_file_next(c->sandbox, channel, &frame, ret_code, c->err);
        if (r != 0)
            break;
        entries += frame.type == ASB_F_ENTRY;
        if (frame.type == ASB_F_ENTRY &&
            (c->name_bytes > NAME_BYTES_MAX || entries > ENTRIES_MAX)) {
            *ret_code = -E2BIG;
            return end_file(c);
        }
        if (frame.type == ASB_F_ENTRY)
            r = take_entry(c, pattern, &frame.body);
        else if (frame.type == ASB_F_DATA)
            r = take_data(c, pattern, &frame.body);
        else
            r = refuse_frame(c, pattern);
    }
    if (r < 0)
        return r;
    if (*ret_code == -EBADMSG)
        return refuse_frame(c, pattern);
    if (*ret_code < 0)
        abandon_file(c, *ret_code);
    return end_file(c);
}

static int collect_one(collection *c, const char *pattern)
{
    int code = 0;
    int r = fetch(c, pattern, &code);
    if (r < 0)
        return r;
    if (code == 0 && c->matches == 0)
        code = -ENOENT;
    if (code == 0 || already_has(c, pattern))
        return 0;
    return add_missing(c, pattern, code);
}

static void drop_files(asb_result *result)
{
    for (size_t i = 0; i < result->file_count; i++) {
        asb_buf_free(&result->files[i].data);
        result->files[i].missing = "the transfer failed";
    }
    while (result->folder_count > 0)
        free(result->folders[--result->folder_count].name);
}

static bool may_leave(const asb_sandbox *sandbox, const char *pattern)
{
    return *pattern != '/' || asb_path_within(pattern, asb_sandbox_workdir(sandbox));
}

int asb_sandbox_collect(asb_sandbox *sandbox, const asb_strv *patterns, const char *program,
                        asb_result *result, asb_error *err)
{
    AUTO_COLLECTION collection c = new_collection(sandbox, result, err);
    c.program = program;
    int r = 0;
    for (size_t i = 0; i < patterns->count && r == 0; i++) {
        const char *pattern = patterns->items[i];
        if (may_leave(sandbox, pattern))
            r = collect_one(&c, pattern);
        else if (!already_has(&c, pattern))
            r = add_missing(&c, pattern, -EXDEV);
    }
    if (r < 0)
        drop_files(result);
    return r;
}

int asb_sandbox_download(asb_sandbox *sandbox, const char *pattern, const char *folder,
                         asb_error *err)
{
    ASB_AUTO_RESULT asb_result *found = asb_result_new(NULL);
    if (!found)
        return asb_no_memory(err);
    AUTO_COLLECTION collection c = new_collection(sandbox, found, err);
    c.folder = folder;
    int r = collect_one(&c, pattern);
    if (r < 0)
        return r;

    const bool any = c.saver.folder_fd >= 0;
    for (size_t i = 0; i < found->file_count && (any || found->file_count > 1); i++)
        if (found->files[i].missing)
            asb_policy_notify(sandbox->policy, "warning: '%s' is left out: %s",
                              found->files[i].name, found->files[i].missing);
    if (!any)
        return asb_fail(err, -ENOENT, NULL, "cannot download '%s': %s", pattern,
                        found->file_count > 0 ? found->files[0].missing : "not found");
    asb_saver_add_folders(&c.saver, found);
    return asb_losses_report(&c.saver.losses, sandbox->policy, err);
}

/* Takes the frames of a READ. The guest's verdict goes to *ret_code. */
static int receive(asb_sandbox *sandbox, asb_channel *channel, uint64_t most, asb_buf *data,
                   int *ret_code, asb_error *err)
{
    asb_frame frame;
    asb_file_entry told;
    int r = asb_file_next(sandbox, channel, &frame, ret_code, err);
    if (r > 0 && *ret_code == 0)
        *ret_code = -EBADMSG;
    if (r != 0)
        return r;
    *ret_code = -EBADMSG;
    if (frame.type != ASB_F_ENTRY || asb_file_entry_read(&frame.body, &told) < 0)
        return 0;
    if (told.error)
        *ret_code = -(int)told.error;
    if (told.error || told.size > most)
        return 0;
    while ((r = asb_file_next(sandbox, channel, &frame, ret_code, err)) == 0) {
        const size_t size = frame.body.left;
        if (frame.type != ASB_F_DATA || size == 0 || size > told.size - data->size)
            return 0;
        asb_buf_add(data, frame.body.at, size);
        if (data->failed)
            return asb_no_memory(err);
    }
    return r;
}

int asb_sandbox_get(asb_sandbox *sandbox, const char *path, void **ret_data, size_t *ret_size,
                    asb_error *err)
{
    const uint64_t budget = full_budget(sandbox->policy);
    const uint64_t most = ASB_MAX(budget, ASB_READ_ELSEWHERE_MAX);
    const bool mounted = asb_mount_covers(sandbox->policy, asb_sandbox_workdir(sandbox));
    const asb_file_request request = { .op = ASB_FILE_READ,
                                       .path = path,
                                       .bytes = mounted ? most : budget };
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    int r = asb_file_begin(sandbox, &request, &channel, err);
    if (r < 0)
        return r;
    ASB_AUTO_BUF asb_buf data = { 0 };
    int code = 0;
    r = receive(sandbox, channel, most, &data, &code, err);
    if (r < 0)
        return r;
    if (code < 0)
        return asb_file_fail(sandbox, code, "read", path, err);

    const size_t size = data.size;
    r = asb_sandbox_log_file(sandbox, false, path, data.data, size, err);
    if (r < 0)
        return r;
    char *bytes = asb_buf_take(&data);
    if (!bytes)
        return asb_no_memory(err);
    *ret_data = bytes;
    *ret_size = size;
    return 0;
}
