/*
 * No file call gives a link's text, so the sandbox's own `readlink` resolves it. The answer is only
 * passed on to the client: the server never uses it as a path.
 */
#include "front/serve/e2b/links.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/job.h"
#include "sandbox/result.h"

enum {
    MOST_LINKS = 1000,
    PATIENCE_MS = 5000,
    LARGE_FOLDER_BYTES = 16 * 1024, /* listing it would take longer than the command */
};

/* Prints each target and a NUL. BusyBox's readlink has no -z, and takes one path at a time. */
static const char RESOLVE[] = "[ -L \"$1\" ] || exit 1\n"
                              "readlink -zm / >/dev/null && exec readlink -zm \"$@\"\n"
                              "for link; do readlink -fn \"$link\"; printf '\\0'; done";

static const char *text_of(const json_t *entry, const char *name)
{
    return json_string_value(json_object_get(entry, name)) ?: "";
}

static asb_result *run_readlink(asb_box *box, const json_t *links)
{
    const char *argv[4 + MOST_LINKS + 1] = { "sh", "-c", RESOLVE, "symlink-target" };
    for (size_t i = 0; i < json_array_size(links); i++)
        argv[4 + i] = text_of(json_array_get(links, i), "path");

    ASB_AUTO_JOB asb_job *job = NULL;
    asb_result *result = NULL;
    if (asb_job_new(&job, NULL) < 0 || asb_job_set_argv(job, argv, NULL) < 0)
        return NULL;
    job->timeout_ms = PATIENCE_MS;
    return asb_sandbox_exec(box->sandbox, job, &result, NULL) < 0 ? NULL : result;
}

static void add_targets(asb_box *box, json_t *links)
{
    if (json_array_size(links) == 0)
        return;
    ASB_AUTO_RESULT asb_result *result = run_readlink(box, links);
    /* With a part missing, the targets would go to the wrong links. */
    if (!result || result->status != ASB_STATUS_OK || result->output_truncated)
        return;
    const char *text = asb_buf_str(&result->out);
    for (size_t i = 0, at = 0; i < json_array_size(links) && at < result->out.size; i++) {
        const char *target = text + at;
        if (target[0] == '/')
            json_object_set_new(json_array_get(links, i), "symlinkTarget", asb_json_text(target));
        at += strlen(target) + 1;
    }
}

void asb_links_add_to_listing(asb_box *box, json_t *entries)
{
    json_auto_t *links = json_array();
    for (size_t i = 0; i < json_array_size(entries) && json_array_size(links) < MOST_LINKS; i++) {
        json_t *entry = json_array_get(entries, i);
        if (asb_streq(text_of(entry, "type"), "FILE_TYPE_SYMLINK"))
            json_array_append(links, entry);
    }
    add_targets(box, links);
}

/* A stat follows links and a listing does not, so the parent's listing spares most the command. */
static bool may_be_link(asb_box *box, const char *path)
{
    const char *name = strrchr(path, '/');
    if (!name || !name[1])
        return false;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)ASB_MAX(name - path, 1), path);
    asb_entry folder;
    if (asb_sandbox_stat(box->sandbox, parent, &folder, NULL) < 0)
        return false;
    if (folder.size > LARGE_FOLDER_BYTES)
        return true;

    ASB_AUTO_FREE asb_entry *entries = NULL;
    size_t count = 0;
    if (asb_sandbox_list(box->sandbox, parent, &entries, &count, NULL) < 0)
        return true;
    for (size_t i = 0; i < count; i++)
        if (asb_streq(entries[i].name, name + 1))
            return S_ISLNK(entries[i].mode);
    return false;
}

void asb_links_add_to_entry(asb_box *box, json_t *entry)
{
    if (!may_be_link(box, text_of(entry, "path")))
        return;
    json_auto_t *links = json_pack("[O]", entry);
    add_targets(box, links);
}
