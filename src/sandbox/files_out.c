/* Bringing files out of a sandbox. Their names, sizes and number are all the guest's word. */
#include "base/path.h"
#include "sandbox/handle.h"

enum { ENTRY_COST = 256 };

typedef struct {
    asb_sandbox *sandbox;
    asb_result *result;
    const char *program;
    uint64_t budget;           /* bytes of content */
    uint64_t name_bytes;       /* bounded too, or empty files could fill the host */
    size_t first_new;          /* entries before this came from earlier patterns */
    asb_result_entry *current; /* or NULL when its data is not wanted */
    uint64_t current_left;
} collection;

static uint64_t full_budget(const asb_policy *policy)
{
    bool bounded = policy->workspace_bytes > 0 && asb_policy_wants(policy, ASB_P_FILE_OUT);
    return bounded ? ASB_MAX(policy->workspace_bytes, policy->tmp_bytes) : ASB_GIB;
}

static bool already_has(const collection *c, const char *name)
{
    for (size_t i = 0; i < c->first_new; i++)
        if (asb_streq(c->result->files[i].name, name))
            return true;
    return false;
}

static int take_entry(collection *c, const char *pattern, asb_reader *body)
{
    asb_file_entry told;
    if (asb_file_entry_read(body, &told) < 0 || (!told.error && told.size > c->budget))
        return -EBADMSG;
    c->name_bytes += strlen(told.name) + ENTRY_COST;
    if (c->name_bytes > 16 * ASB_MIB)
        return -E2BIG;
    c->current = NULL;
    c->current_left = told.error ? 0 : told.size;
    bool ours = c->program && asb_streq(told.name, c->program) && !asb_streq(pattern, c->program);
    if (ours || already_has(c, told.name))
        return 0;
    if (!told.error && !asb_path_is_beneath(told.name))
        return -EBADMSG;
    c->budget -= c->current_left;
    if (!(c->current = asb_result_add_file(c->result, *told.name ? told.name : pattern)))
        return -ENOMEM;
    c->current->mode = told.mode & 0777;
    c->current->missing = told.error ? asb_file_reason(-(int)told.error) : NULL;
    return 0;
}

static int take_data(collection *c, const asb_reader *body)
{
    if (body->left == 0 || body->left > c->current_left)
        return -EBADMSG;
    c->current_left -= body->left;
    if (!c->current)
        return 0;
    asb_buf_add(&c->current->data, body->at, body->left);
    return c->current->data.failed ? -ENOMEM : 0;
}

/* The guest's verdict goes to *ret_code. A negative return means that the sandbox has failed. */
static int fetch(collection *c, asb_file_op op, const char *pattern, int *ret_code, asb_error *err)
{
    ASB_AUTO_CHANNEL asb_channel *channel = NULL;
    const asb_file_request request = { op, 0, pattern, NULL, c->budget };
    int r = asb_file_begin(c->sandbox, &request, &channel, err), code = 0;
    c->first_new = c->result->file_count;
    c->current_left = 0;
    asb_frame frame;
    while (r == 0 && code == 0 &&
           (r = asb_file_next(c->sandbox, channel, &frame, &code, err)) == 0) {
        asb_file_entry told;
        asb_reader peek = frame.body;
        if (frame.type != ASB_F_ENTRY)
            code = frame.type == ASB_F_DATA ? take_data(c, &frame.body) : -EBADMSG;
        else if (op == ASB_FILE_READ && asb_file_entry_read(&peek, &told) == 0 && told.error)
            code = -(int)told.error;
        else
            code = take_entry(c, pattern, &frame.body);
    }
    if (r >= 0 && (code == -EBADMSG || code == -ENOMEM))
        r = asb_fail_errno(err, code, "cannot bring '%s' out of the sandbox", pattern);
    *ret_code = code;
    return ASB_MIN(r, 0);
}

static int log_files(collection *c, asb_error *err)
{
    int r = 0;
    for (size_t i = 0; i < c->result->file_count && r == 0; i++) {
        const asb_result_entry *file = &c->result->files[i];
        if (!file->missing)
            r = asb_sandbox_log_file(c->sandbox, false, file->name, file->data.data,
                                     file->data.size, err);
    }
    return r;
}

static void drop_files(asb_result *result)
{
    for (size_t i = 0; i < result->file_count; i++) {
        asb_buf_free(&result->files[i].data);
        result->files[i].missing = "the transfer failed";
    }
}

static int collect_one(collection *c, const char *pattern, bool beneath_only, asb_error *err)
{
    size_t before = c->result->file_count;
    uint64_t names_before = c->name_bytes;
    int code = -EXDEV, r = 0;
    if (!beneath_only || *pattern != '/' ||
        asb_path_within(pattern, asb_sandbox_workdir(c->sandbox)))
        r = fetch(c, ASB_FILE_GLOB, pattern, &code, err);
    bool only_ours = c->result->file_count == before && before == 0 && c->name_bytes > names_before;
    if (r < 0 || (code == 0 && !only_ours) || already_has(c, pattern))
        return r;
    asb_result_entry *entry = asb_result_add_file(c->result, pattern);
    if (!entry)
        return asb_no_memory(err);
    entry->missing = asb_file_reason(code < 0 ? code : -ENOENT);
    return 0;
}

static int collect(collection *c, const asb_strv *patterns, bool beneath_only, asb_error *err)
{
    int r = 0;
    for (size_t i = 0; i < patterns->count && r == 0; i++)
        r = collect_one(c, patterns->items[i], beneath_only, err);
    if (r < 0 || (r = log_files(c, err)) < 0)
        drop_files(c->result);
    return r;
}

int asb_sandbox_collect(asb_sandbox *sandbox, const asb_strv *patterns, const char *program,
                        asb_result *result, asb_error *err)
{
    collection c = { sandbox, result, program, full_budget(sandbox->policy) };
    return collect(&c, patterns, true, err);
}

int asb_sandbox_get(asb_sandbox *sandbox, const char *path, void **ret_data, size_t *ret_size,
                    asb_error *err)
{
    ASB_AUTO_RESULT asb_result *holder = asb_result_new(NULL);
    if (!holder)
        return asb_no_memory(err);
    collection c = { sandbox, holder, NULL, full_budget(sandbox->policy) };
    int code, r = fetch(&c, ASB_FILE_READ, path, &code, err);
    if (r < 0)
        return r;
    if (code < 0 || holder->file_count != 1)
        return asb_file_fail(sandbox, code < 0 ? code : -EBADMSG, "read", path, err);
    asb_buf *data = &holder->files[0].data;
    size_t size = data->size;
    if ((r = asb_sandbox_log_file(sandbox, false, path, data->data, size, err)) < 0)
        return r;
    char *bytes = asb_buf_take(data);
    if (!bytes)
        return asb_no_memory(err);
    *ret_data = bytes;
    *ret_size = size;
    return 0;
}

int asb_sandbox_download(asb_sandbox *sandbox, const char *pattern, const char *folder,
                         asb_error *err)
{
    ASB_AUTO_RESULT asb_result *holder = asb_result_new(sandbox->policy);
    if (!holder)
        return asb_no_memory(err);
    collection c = { sandbox, holder, NULL, full_budget(sandbox->policy) };
    int r = collect(&c, &(asb_strv){ (char *[]){ (char *)pattern, NULL }, 1, false }, false, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < holder->file_count; i++)
        if (!holder->files[i].missing)
            return asb_result_save_files(holder, folder, err);
    return asb_fail(err, -ENOENT, NULL, "cannot download '%s': %s", pattern,
                    holder->file_count > 0 ? holder->files[0].missing : "not found");
}
