/* E2B's filesystem.Filesystem service: stat, list, make, move and remove. */
#include <sys/stat.h>

#include "base/path.h"
#include "front/serve/e2b/common.h"
#include "front/serve/e2b/labels.h"
#include "front/serve/e2b/links.h"
#include "front/serve/routes.h"

/* The sandbox decides how large a tree is, so the server bounds what it will hold of one. */
enum { DEEPEST = 64, MOST_ENTRIES = 50000, MOST_PATH_BYTES = 8 << 20 };

static const char *type_name(uint32_t mode)
{
    if (S_ISDIR(mode))
        return "FILE_TYPE_DIRECTORY";
    if (S_ISLNK(mode))
        return "FILE_TYPE_SYMLINK";
    return S_ISREG(mode) ? "FILE_TYPE_FILE" : "FILE_TYPE_UNSPECIFIED";
}

static json_t *describe(asb_box *box, const char *path, const asb_entry *entry)
{
    char permissions[] = "-rwxrwxrwx";
    if (S_ISDIR(entry->mode) || S_ISLNK(entry->mode))
        permissions[0] = S_ISDIR(entry->mode) ? 'd' : 'L';
    for (unsigned i = 1; permissions[i]; i++)
        if (!(entry->mode & (01000U >> i)))
            permissions[i] = '-';
    const char *name = strrchr(path, '/') + 1;
    /* clang-format off */
    return json_pack("{so,so,ss,sI,si,ss,ss,ss,so,so*}",
        "name", asb_json_text(name),
        "path", asb_json_text(path),
        "type", type_name(entry->mode),
        "size", (json_int_t)(entry->size & INT64_MAX),
        "mode", (int)(entry->mode & 0777),
        "permissions", permissions,
        "owner", "user",
        "group", "user",
        "modifiedTime", asb_json_time(entry->modified_ns / 1000000),
        "metadata", asb_labels_get(box, path, entry));
    /* clang-format on */
}

/* False after answering. */
static bool read_path(asb_request *request, const asb_box *box, json_t *message, const char *name,
                      char ret_path[PATH_MAX])
{
    asb_error error;
    const char *given = "";
    if (!message || !asb_request_read(request, message, { name, .text = &given }))
        return false;
    if (asb_e2b_resolve(request, box, given, ret_path, &error) < 0)
        asb_e2b_reply_failure(request, &error);
    return !request->status;
}

static void reply_entry(asb_request *request, asb_box *box, const char *path)
{
    asb_error error;
    asb_entry entry;
    if (asb_sandbox_stat(box->sandbox, path, &entry, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    json_t *description = describe(box, path, &entry);
    asb_links_add_to_entry(box, description);
    asb_reply_json(request, MHD_HTTP_OK, json_pack("{so}", "entry", description));
}

void asb_e2b_stat(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *message = asb_e2b_read_message(request);
    char path[PATH_MAX];
    if (read_path(request, box, message, "path", path))
        reply_entry(request, box, path);
}

typedef struct {
    asb_box *box;
    json_t *entries;
    size_t path_bytes;
} walk;

/* NOLINTNEXTLINE(misc-no-recursion): `depth` is at most DEEPEST */
static int list_folder(walk *state, const char *folder, unsigned depth, asb_error *err)
{
    ASB_AUTO_FREE asb_entry *entries = NULL;
    size_t count = 0;
    int status = asb_sandbox_list(state->box->sandbox, folder, &entries, &count, err);
    for (size_t i = 0; status == 0 && i < count; i++) {
        char path[PATH_MAX];
        if (asb_path_format(path, "%s/%s", asb_streq(folder, "/") ? "" : folder, entries[i].name) <
            0)
            continue;
        state->path_bytes += strlen(path);
        if (json_array_size(state->entries) == MOST_ENTRIES || state->path_bytes > MOST_PATH_BYTES)
            return asb_usage(err, "list a smaller folder, or less deeply",
                             "the listing is too long");
        if (json_array_append_new(state->entries, describe(state->box, path, &entries[i])) < 0)
            return asb_no_memory(err);
        if (depth > 1 && S_ISDIR(entries[i].mode))
            status = list_folder(state, path, depth - 1, err);
        /* A folder further down may be closed to its owner, or have just gone. */
        if (status == -EACCES || status == -ENOENT)
            status = 0;
    }
    return status;
}

int asb_e2b_list_tree(asb_box *box, const char *folder, unsigned depth, json_t *entries,
                      asb_error *err)
{
    walk state = { box, entries };
    return list_folder(&state, folder, ASB_MIN(depth, (unsigned)DEEPEST), err);
}

void asb_e2b_list_dir(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *message = asb_e2b_read_message(request);
    char path[PATH_MAX];
    double depth = 1;
    if (!read_path(request, box, message, "path", path) ||
        !asb_request_read(request, message, { "depth", .number = &depth }))
        return;
    asb_error error;
    json_auto_t *entries = json_array();
    const unsigned levels = (unsigned)ASB_MIN(ASB_MAX(depth, 1), DEEPEST);
    if (asb_e2b_list_tree(box, path, levels, entries, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    asb_links_add_to_listing(box, entries);
    asb_reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "entries", entries));
}

void asb_e2b_make_dir(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *message = asb_e2b_read_message(request);
    char path[PATH_MAX];
    if (!read_path(request, box, message, "path", path))
        return;
    asb_error error;
    asb_entry entry;
    int status = asb_sandbox_mkdir(box->sandbox, path, &error);
    /* The clients read "already exists" as "the folder is there". */
    if (status == -EEXIST && asb_sandbox_stat(box->sandbox, path, &entry, NULL) == 0 &&
        !S_ISDIR(entry.mode))
        status = asb_usage(&error, NULL, "'%s' exists and is not a folder", path);
    if (status < 0)
        asb_e2b_reply_failure(request, &error);
    else
        reply_entry(request, box, path);
}

void asb_e2b_move(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *message = asb_e2b_read_message(request);
    char from[PATH_MAX], to[PATH_MAX];
    if (!read_path(request, box, message, "source", from) ||
        !read_path(request, box, message, "destination", to))
        return;
    asb_error error;
    if (asb_sandbox_rename(box->sandbox, from, to, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    asb_labels_move(box, from, to);
    reply_entry(request, box, to);
}

void asb_e2b_remove(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *message = asb_e2b_read_message(request);
    char path[PATH_MAX];
    if (!read_path(request, box, message, "path", path))
        return;
    asb_error error;
    const int status = asb_sandbox_remove(box->sandbox, path, &error);
    if (status == 0)
        asb_labels_move(box, path, NULL);
    if (status < 0 && status != -ENOENT)
        asb_e2b_reply_failure(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_OK, json_object());
}
