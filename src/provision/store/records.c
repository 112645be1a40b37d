/* The store's names: one JSON record for each image or snapshot. */
#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/io.h"
#include "base/path.h"
#include "provision/store/store.h"

enum { RECORD_MAX = 8 << 20 };

typedef struct {
    char text[sizeof "names/" + ASB_SHA256_HEX];
} record_path;

/* A name may hold any character and be of any length, so its file is named by a hash. */
static record_path path_of(const char *kind, const char *name)
{
    record_path path = { "names/" };
    asb_sha256 hash;

    asb_sha256_init(&hash);
    asb_sha256_add(&hash, kind, strlen(kind) + 1);
    asb_sha256_add(&hash, name, strlen(name));
    asb_sha256_finish(&hash, path.text + strlen(path.text));
    return path;
}

const char *asb_record_text(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

static bool is_whole(const json_t *record)
{
    const json_t *layers = json_object_get(record, "layers");

    for (size_t i = 0; i < json_array_size(layers); i++)
        if (!asb_layer_key_valid(json_string_value(json_array_get(layers, i))))
            return false;
    return json_is_array(layers) && *asb_record_text(record, "kind") &&
           *asb_record_text(record, "name");
}

static int read_record(const asb_store *store, const char *path, json_t **ret, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };

    int r = asb_read_file(store->fd, path, RECORD_MAX, &text);
    if (r == -ENOENT)
        return r;
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read '%s/%s'", store->path, path);
    json_auto_t *record = json_loadb(asb_buf_str(&text), text.size, 0, NULL);
    if (!is_whole(record))
        return asb_fail(err, -EBADMSG, "remove that file, and pull or save it again",
                        "the record '%s/%s' is damaged", store->path, path);
    *ret = json_incref(record);
    return 0;
}

int asb_record_read(const asb_store *store, const char *kind, const char *name, json_t **ret,
                    asb_error *err)
{
    return read_record(store, path_of(kind, name).text, ret, err);
}

/* Unlike RENAME_NOREPLACE, link() refuses a name that is taken on every file system. */
static int give_name(const asb_store *store, int from_fd, const char *path, bool replace)
{
    int r = replace ? renameat(from_fd, "record", store->fd, path)
                    : linkat(from_fd, "record", store->fd, path, 0);
    if (r < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int names_fd = openat(store->fd, "names", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (names_fd < 0)
        return asb_errno();
    return asb_checked(fsync(names_fd));
}

int asb_record_write(const asb_store *store, json_t *record, bool replace, asb_error *err)
{
    ASB_AUTO_STAGING asb_staging staging = ASB_STAGING_CLOSED;
    const char *kind = asb_record_text(record, "kind");
    const char *name = asb_record_text(record, "name");

    if (json_object_set_new(record, "created", json_integer(time(NULL))) < 0)
        return asb_no_memory(err);
    ASB_AUTO_FREE char *text = json_dumps(record, JSON_INDENT(1));
    if (!text)
        return asb_no_memory(err);
    if (strlen(text) > RECORD_MAX)
        return asb_fail(err, -EFBIG, NULL, "the %s '%s' has over 8 MiB of settings", kind, name);
    int r = asb_staging_open(store, NULL, -1, &staging, err);
    if (r < 0)
        return r;
    r = asb_store_write_file(staging.fd, "record", text);
    if (r == 0)
        r = give_name(store, staging.fd, path_of(kind, name).text, replace);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot store the %s '%s'", kind, name);
    return 0;
}

int asb_record_remove(const asb_store *store, const char *kind, const char *name)
{
    return asb_checked(unlinkat(store->fd, path_of(kind, name).text, 0));
}

typedef struct {
    const asb_store *store;
    json_t *records;
    asb_error *err;
} listing;

static int add_record(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    const listing *list = userdata;
    char path[PATH_MAX];
    json_t *record = NULL;

    (void)dir_fd, (void)type;
    if (!asb_layer_key_valid(name))
        return 0;
    snprintf(path, sizeof path, "names/%s", name);
    int r = read_record(list->store, path, &record, list->err);
    if (r == -ENOENT)
        return 0;
    if (r == 0 && json_array_append_new(list->records, record) < 0)
        return asb_no_memory(list->err);
    return r;
}

int asb_record_list(const asb_store *store, json_t **ret, asb_error *err)
{
    json_auto_t *records = json_array();

    ASB_AUTO_CLOSE int fd = openat(store->fd, "names", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return asb_fail_errno(err, -errno, "cannot open '%s/names'", store->path);
    int r = asb_each_entry(fd, add_record, &(listing){ store, records, err });
    if (r == 0)
        *ret = json_incref(records);
    return r;
}
