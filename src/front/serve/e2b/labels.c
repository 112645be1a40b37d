/* Keeps the metadata of a sandbox's files. */
#include "front/serve/e2b/labels.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/path.h"
#include "front/serve/lock.h"

#define HEADER_PREFIX "X-Metadata-"

/* For all of a sandbox's, as JSON. They go into the record of each pause. */
enum { MOST_BYTES = 512 * 1024 };

static void add_if_label(void *userdata, const char *name, const char *value)
{
    char key[256];
    if (strncasecmp(name, HEADER_PREFIX, strlen(HEADER_PREFIX)) != 0)
        return;
    snprintf(key, sizeof key, "%s", name + strlen(HEADER_PREFIX));
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    json_object_set_new(userdata, key, asb_json_text(value));
}

static bool is_full(const asb_box *box)
{
    return json_dumpb(box->labels, NULL, 0, JSON_COMPACT) > MOST_BYTES;
}

json_t *asb_labels_read(asb_request *request, asb_box *box)
{
    json_auto_t *labels = json_object();
    asb_request_each_header(request, add_if_label, labels);
    ASB_LOCK(&box->lock);
    if (!labels)
        asb_reply_no_memory(request);
    else if (json_object_size(labels) > 0 && is_full(box))
        asb_reply_problem(request, MHD_HTTP_INSUFFICIENT_STORAGE,
                          "the metadata of a sandbox's files may take %d KiB", MOST_BYTES / 1024);
    return request->status ? NULL : json_incref(labels);
}

int asb_labels_set(asb_box *box, const char *path, json_t *labels, asb_error *err)
{
    asb_entry entry = { 0 };
    const bool any = json_object_size(labels) > 0;
    int r = any ? asb_sandbox_stat(box->sandbox, path, &entry, err) : 0;
    if (r < 0)
        return r;
    ASB_LOCK(&box->lock);
    json_object_del(box->labels, path);
    if (!any)
        return 0;
    if (is_full(box))
        return asb_fail(err, -EDQUOT, NULL,
                        "'%s' was written without its metadata, of which a sandbox may have %d KiB",
                        path, MOST_BYTES / 1024);
    json_t *kept =
        json_pack("[OII]", labels, (json_int_t)entry.modified_ns, (json_int_t)entry.size);
    if (json_object_set_new(box->labels, path, kept) < 0)
        return asb_usage(err, NULL, "a file with metadata needs a name in UTF-8");
    return 0;
}

json_t *asb_labels_get(asb_box *box, const char *path, const asb_entry *entry)
{
    ASB_LOCK(&box->lock);
    const json_t *kept = json_object_get(box->labels, path);
    if (json_integer_value(json_array_get(kept, 1)) != entry->modified_ns ||
        json_integer_value(json_array_get(kept, 2)) != (json_int_t)entry->size)
        return NULL;
    return json_incref(json_array_get(kept, 0));
}

void asb_labels_move(asb_box *box, const char *from, const char *to)
{
    json_auto_t *moved = json_object();
    const char *path;
    json_t *kept;
    void *next;
    ASB_LOCK(&box->lock);
    json_object_foreach_safe(box->labels, next, path, kept) {
        char new_path[PATH_MAX];
        if (!asb_path_within(path, from))
            continue;
        if (to && asb_path_format(new_path, "%s%s", to, path + strlen(from)) == 0)
            json_object_set(moved, new_path, kept);
        json_object_del(box->labels, path);
    }
    json_object_update(box->labels, moved);
}

json_t *asb_labels_copy(asb_box *box)
{
    ASB_LOCK(&box->lock);
    return json_copy(box->labels);
}
