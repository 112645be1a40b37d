/* Bringing an image into the store, layer by layer. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/path.h"
#include "provision/images/manifest.h"
#include "provision/images/unpack.h"

typedef struct {
    const asb_store *store;
    asb_source source;
    asb_manifest manifest;

    /* The layers that are in place so far. */
    json_t *keys;
    asb_strv folders;
    int hold_fd;
} pull;

static void pull_free(pull *p)
{
    asb_source_close(&p->source);
    asb_manifest_free(&p->manifest);
    json_decref(p->keys);
    asb_strv_free(&p->folders);
    asb_closep(&p->hold_fd);
}

static const char *top_key(const pull *p)
{
    return json_string_value(json_array_get(p->keys, json_array_size(p->keys) - 1));
}

/*
 * What a layer unpacks to depends on those below it, so its key covers them. It is made of the
 * digests that we check ourselves, and not of the `diff_ids` that only a sandbox could check: so no
 * image can put its files under another's key.
 */
static void make_key(const char *parent, const char *digest, char ret_key[ASB_SHA256_HEX])
{
    char text[ASB_SHA256_HEX + ASB_DIGEST_SIZE];

    snprintf(text, sizeof text, "%s %s", parent ? parent : "", digest);
    asb_sha256_hex(ret_key, text, strlen(text));
}

static void report(const pull *p, const asb_pull_progress *progress)
{
    const asb_pull_options *options = p->source.options;
    if (options->on_progress)
        options->on_progress(options->userdata, progress);
}

/* Returns a hold on the new layer. */
static int fill_layer(pull *p, size_t index, const char *key, const asb_staging *staging,
                      asb_error *err)
{
    const asb_blob *blob = &p->manifest.layers[index];
    asb_pull_progress progress = { .name = p->source.reference->name,
                                   .layer = index + 1,
                                   .layer_count = p->manifest.layer_count,
                                   .size_bytes = blob->size };
    char what[200];
    uint64_t bytes;

    report(p, &progress);
    ASB_AUTO_CLOSE int fd = asb_source_open_layer(&p->source, blob, staging, &progress, err);
    if (fd < 0)
        return fd;
    progress.unpacking = true;
    report(p, &progress);
    snprintf(what, sizeof what, "layer %zu of %s", progress.layer, progress.name);
    const asb_unpack_request request = { .archive_fd = fd,
                                         .what = what,
                                         .lowers = &p->folders,
                                         .cancel_fd = p->source.options->cancel_fd };
    int r = asb_unpack_layer(&request, staging, &bytes, err);
    if (r < 0)
        return r;
    return asb_layer_publish(p->store, staging, key, top_key(p), bytes, err);
}

/* Returns a hold on the layer. Of several pulls that lack it, one gets it and the rest wait. */
static int get_layer(pull *p, size_t index, const char *key, asb_error *err)
{
    ASB_AUTO_STAGING asb_staging staging = ASB_STAGING_CLOSED;

    int hold_fd = asb_layer_hold(p->store, key);
    if (hold_fd >= 0)
        return hold_fd;
    int r = asb_staging_open(p->store, key, p->source.options->cancel_fd, &staging, err);
    if (r < 0)
        return r;
    hold_fd = asb_layer_hold(p->store, key);
    if (hold_fd >= 0)
        return hold_fd;
    return fill_layer(p, index, key, &staging, err);
}

static int add_layer(pull *p, size_t index, asb_error *err)
{
    char key[ASB_SHA256_HEX], folder[PATH_MAX];

    make_key(top_key(p), p->manifest.layers[index].digest, key);
    int r = asb_layer_path(p->store, key, folder);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot use the store '%s'", p->store->path);
    int hold_fd = get_layer(p, index, key, err);
    if (hold_fd < 0)
        return hold_fd;
    asb_closep(&p->hold_fd);
    p->hold_fd = hold_fd;
    asb_strv_add(&p->folders, folder);
    if (p->folders.failed || json_array_append_new(p->keys, json_string(key)) < 0)
        return asb_no_memory(err);
    return 0;
}

static json_t *variables_of(const json_t *configuration)
{
    const json_t *given = json_object_get(json_object_get(configuration, "config"), "Env");
    json_t *kept = json_array();

    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *entry = json_string_value(json_array_get(given, i));
        if (entry && *entry != '=' && strchr(entry, '='))
            json_array_append(kept, json_array_get(given, i));
    }
    return kept;
}

void asb_image_stamp(const asb_reference *reference, char ret_stamp[ASB_STAMP_SIZE])
{
    const char *inside = reference->origin == ASB_FROM_LAYOUT ? "/index.json" : "";
    char path[PATH_MAX];
    struct stat info;

    *ret_stamp = '\0';
    if (reference->origin == ASB_FROM_REGISTRY ||
        asb_path_format(path, "%s%s", reference->path, inside) < 0 || stat(path, &info) < 0)
        return;
    snprintf(ret_stamp, ASB_STAMP_SIZE, "%ju %jd %jd.%09ld", (uintmax_t)info.st_ino,
             (intmax_t)info.st_size, (intmax_t)info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
}

int asb_image_fetch(const asb_store *store, const asb_reference *reference,
                    const asb_pull_options *options, json_t **ret_record, asb_error *err)
{
    ASB_AUTO(pull_free)
    pull p = { .store = store, .source = ASB_SOURCE_CLOSED, .keys = json_array(), .hold_fd = -1 };
    char stamp[ASB_STAMP_SIZE];

    p.source.reference = reference;
    p.source.options = options;
    asb_staging_sweep(store);
    /* Taken first, so that a file that changes meanwhile is loaded again the next time. */
    asb_image_stamp(reference, stamp);
    int r = asb_source_open(&p.source, store, err);
    if (r == 0)
        r = asb_manifest_read(&p.source, &p.manifest, err);
    for (size_t i = 0; i < p.manifest.layer_count && r == 0; i++)
        r = add_layer(&p, i, err);
    if (r < 0)
        return r;

    json_auto_t *record = json_pack("{ss ss ss sO so ss}", "kind", ASB_IMAGE_KIND, "name",
                                    reference->name, "digest", p.manifest.digest, "layers", p.keys,
                                    "env", variables_of(p.manifest.configuration), "stamp", stamp);
    if (!record)
        return asb_usage(err, "move it to a path in UTF-8", "cannot record '%s'", reference->name);
    r = asb_record_write(store, record, true, err);
    if (r < 0)
        return r;
    *ret_record = json_incref(record);
    return ASB_TAKE(p.hold_fd, -1);
}
