/* Making, reading and freeing a result. */
#include "sandbox/result.h"

#include "core/policy/reach.h"

asb_result *asb_result_new(const asb_policy *policy)
{
    asb_result *result = calloc(1, sizeof *result);
    if (!result || !policy)
        return result;
    if (!(result->profile = strdup(policy->profile)) ||
        (asb_policy_has_writable_mount(policy) &&
         asb_policy_copy(policy, &result->policy, NULL) < 0)) {
        asb_result_free(result);
        return NULL;
    }
    return result;
}

void asb_result_free(asb_result *result)
{
    if (!result)
        return;
    free(result->profile);
    asb_policy_free(result->policy);
    free(result->error);
    asb_buf_free(&result->out);
    asb_buf_free(&result->errors);
    for (size_t i = 0; i < result->file_count; i++) {
        free(result->files[i].name);
        asb_buf_free(&result->files[i].data);
    }
    free(result->files);
    for (size_t i = 0; i < result->folder_count; i++)
        free(result->folders[i].name);
    free(result->folders);
    asb_strv_free(&result->hints);
    asb_strv_free(&result->enforced_texts);
    free(result->id_json);
    free(result->meta_json);
    for (size_t i = 0; i < result->case_count; i++)
        asb_result_free(result->cases[i]);
    free(result->cases);
    free(result);
}

void asb_result_own_enforced(asb_result *result)
{
    asb_strv *texts = &result->enforced_texts;
    for (asb_protection p = 0; p < ASB_P_COUNT; p++) {
        if (!result->enforced.by[p])
            continue;
        asb_strv_add(texts, result->enforced.by[p]);
        result->enforced.by[p] = texts->failed ? NULL : texts->items[texts->count - 1];
    }
}

void asb_result_set_error(asb_result *result, const asb_error *error)
{
    result->status = ASB_STATUS_ERROR;
    result->exit_code = 125;
    result->signal = 0;
    free(result->error);
    result->error = strdup(error->message);
    if (*error->hint)
        asb_strv_add(&result->hints, error->hint);
}

static asb_result_entry *add_entry(asb_result_entry **list, size_t *count, const char *name)
{
    asb_result_entry *entries = reallocarray(*list, *count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    *list = entries;
    asb_result_entry *entry = &entries[*count];
    *entry = (asb_result_entry){ .name = strdup(name) };
    if (!entry->name)
        return NULL;
    (*count)++;
    return entry;
}

asb_result_entry *asb_result_add_file(asb_result *result, const char *name)
{
    return add_entry(&result->files, &result->file_count, name);
}

asb_result_entry *asb_result_add_folder(asb_result *result, const char *name)
{
    return add_entry(&result->folders, &result->folder_count, name);
}

asb_status asb_result_status(const asb_result *result)
{
    return result->status;
}

const char *asb_status_name(asb_status status)
{
    static const char *const names[] = {
        [ASB_STATUS_OK] = "ok",
        [ASB_STATUS_EXITED] = "exited",
        [ASB_STATUS_SIGNALED] = "signaled",
        [ASB_STATUS_TIMED_OUT] = "timed_out",
        [ASB_STATUS_OUT_OF_MEMORY] = "out_of_memory",
        [ASB_STATUS_COMPILE_ERROR] = "compile_error",
        [ASB_STATUS_ERROR] = "error",
    };
    return names[(size_t)status < ASB_COUNT(names) ? status : ASB_STATUS_ERROR];
}

asb_verdict asb_result_verdict(const asb_result *result)
{
    return result->verdict;
}

const char *asb_verdict_name(asb_verdict verdict)
{
    static const char *const names[] = {
        [ASB_VERDICT_NONE] = "none",
        [ASB_VERDICT_PASSED] = "passed",
        [ASB_VERDICT_WRONG_ANSWER] = "wrong_answer",
        [ASB_VERDICT_INCOMPLETE] = "incomplete",
        [ASB_VERDICT_RUNTIME_ERROR] = "runtime_error",
        [ASB_VERDICT_TIME_LIMIT] = "time_limit",
        [ASB_VERDICT_MEMORY_LIMIT] = "memory_limit",
        [ASB_VERDICT_OUTPUT_LIMIT] = "output_limit",
        [ASB_VERDICT_COMPILE_ERROR] = "compile_error",
        [ASB_VERDICT_ERROR] = "error",
    };
    return names[(size_t)verdict < ASB_COUNT(names) ? verdict : ASB_VERDICT_ERROR];
}

int asb_result_exit_code(const asb_result *result)
{
    return result->exit_code;
}

const char *asb_result_output(const asb_result *result, asb_stream stream, size_t *ret_size)
{
    const asb_buf *kept = stream == ASB_STDERR ? &result->errors : &result->out;
    if (ret_size)
        *ret_size = kept->size;
    return asb_buf_str(kept);
}

bool asb_result_file(const asb_result *result, size_t index, const char **ret_name,
                     const void **ret_data, size_t *ret_size)
{
    for (size_t i = 0; i < result->file_count; i++) {
        const asb_result_entry *file = &result->files[i];
        if (file->missing || index-- > 0)
            continue;
        *ret_name = file->name;
        *ret_data = asb_buf_str(&file->data);
        *ret_size = file->data.size;
        return true;
    }
    return false;
}
