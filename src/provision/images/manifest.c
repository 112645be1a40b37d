/* Reading indexes and manifests: OCI's, Docker's, and the one that `docker save` writes. */
#include "provision/images/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

#define TAG_ANNOTATION "org.opencontainers.image.ref.name"

enum { INDEXES_MAX = 4 };

void asb_manifest_free(asb_manifest *manifest)
{
    json_decref(manifest->document);
    json_decref(manifest->configuration);
}

static int read_descriptor(const asb_source *source, const json_t *descriptor, asb_blob *ret,
                           asb_error *err)
{
    const char *name = source->reference->name;
    const char *digest = asb_record_text(descriptor, "digest");
    const json_int_t size = json_integer_value(json_object_get(descriptor, "size"));

    if (!asb_digest_valid(digest) || size < 0)
        return asb_fail(err, -EBADMSG, "only OCI and Docker schema 2 images, with sha256, are read",
                        "the manifest of %s is malformed", name);
    if ((uint64_t)size > ASB_LAYER_BYTES_MAX)
        return asb_fail(err, -EFBIG, NULL, "a layer of %s is larger than %" PRIu64 " GiB", name,
                        ASB_LAYER_BYTES_MAX / ASB_GIB);
    *ret = (asb_blob){ .size = (uint64_t)size };
    snprintf(ret->digest, sizeof ret->digest, "%s", digest);
    return 0;
}

/* `platform` is an index entry's, or a configuration. One that names none may run anywhere. */
static bool runs_here(const json_t *platform)
{
    const char *system = asb_record_text(platform, "os");
    const char *architecture = asb_record_text(platform, "architecture");

    return (!*system || asb_streq(system, "linux")) &&
           (!*architecture || asb_streq(architecture, ARCHITECTURE));
}

/* Of those that run here, the first that asks for no newer processor. */
static const json_t *pick_platform(const json_t *entries)
{
    const json_t *best = NULL;

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *platform = json_object_get(entry, "platform");
        const char *variant = asb_record_text(platform, "variant");
        if (!runs_here(platform))
            continue;
        if (!*variant || asb_streq(variant, "v1") || asb_streq(variant, "v8"))
            return entry;
        if (!best)
            best = entry;
    }
    return best;
}

static int no_such_tag(const asb_reference *reference, const asb_buf *tags, asb_error *err)
{
    int r = *reference->tag
                ? asb_usage(err, NULL, "'%s' has no image '%s'", reference->path, reference->tag)
                : asb_usage(err, NULL, "'%s' does not hold exactly one image", reference->path);
    if (tags->size > 0)
        asb_error_hint(err, "put a colon and one of these after the path:%.200s", tags->data);
    return r;
}

/* Leaves in a layout's index only what has the tag. With none given, it may have only one. */
static int keep_tagged(const asb_reference *reference, json_t *index, asb_error *err)
{
    json_t *entries = json_object_get(index, "manifests");
    ASB_AUTO_BUF asb_buf tags = { 0 };
    bool differ = false;

    for (size_t i = json_array_size(entries); i-- > 0;) {
        const json_t *first = json_object_get(json_array_get(entries, 0), "annotations");
        const json_t *own = json_object_get(json_array_get(entries, i), "annotations");
        const char *tag = asb_record_text(own, TAG_ANNOTATION);
        asb_buf_printf(&tags, " %s", tag);
        differ |= !asb_streq(tag, asb_record_text(first, TAG_ANNOTATION));
        if (*reference->tag && !asb_streq(tag, reference->tag))
            json_array_remove(entries, i);
    }
    if (json_array_size(entries) == 0 || (differ && !*reference->tag))
        return no_such_tag(reference, &tags, err);
    return 0;
}

static int descend(asb_source *source, asb_manifest *manifest, asb_error *err)
{
    const char *name = source->reference->name;
    asb_blob next;

    for (int depth = 0; json_object_get(manifest->document, "manifests"); depth++) {
        json_auto_t *index = ASB_TAKE(manifest->document, NULL);
        const json_t *entry = pick_platform(json_object_get(index, "manifests"));
        if (!entry)
            return asb_fail(err, -ENOEXEC, NULL, "%s has no image for linux/" ARCHITECTURE, name);
        if (depth == INDEXES_MAX)
            return asb_fail(err, -ELOOP, NULL, "%s has more than %d nested indexes", name, depth);
        int r = read_descriptor(source, entry, &next, err);
        if (r == 0)
            r = asb_source_read(source, "manifests", &next, &manifest->document, err);
        if (r < 0)
            return r;
        /* A layout's index.json is only its list of tags. */
        if (depth == 0 && source->reference->origin == ASB_FROM_LAYOUT)
            memcpy(manifest->digest, next.digest, sizeof manifest->digest);
    }
    return 0;
}

static int count_layers(const asb_source *source, const json_t *layers, asb_manifest *manifest,
                        asb_error *err)
{
    const size_t count = json_array_size(layers);

    if (count == 0 || count > ASB_IMAGE_LAYERS_MAX)
        return asb_fail(err, -EBADMSG, NULL, "%s has %zu layers, and an image may have 1 to %d",
                        source->reference->name, count, ASB_IMAGE_LAYERS_MAX);
    manifest->layer_count = count;
    return 0;
}

static int read_published(asb_source *source, asb_manifest *manifest, asb_error *err)
{
    asb_blob configuration;
    int r = 0;

    if (source->reference->origin == ASB_FROM_LAYOUT)
        r = keep_tagged(source->reference, manifest->document, err);
    if (r == 0)
        r = descend(source, manifest, err);
    if (r < 0)
        return r;

    const json_t *layers = json_object_get(manifest->document, "layers");
    r = read_descriptor(source, json_object_get(manifest->document, "config"), &configuration, err);
    if (r == 0)
        r = count_layers(source, layers, manifest, err);
    for (size_t i = 0; i < manifest->layer_count && r == 0; i++)
        r = read_descriptor(source, json_array_get(layers, i), &manifest->layers[i], err);
    if (r < 0)
        return r;
    return asb_source_read(source, "blobs", &configuration, &manifest->configuration, err);
}

static bool same_name(const char *a, const char *b)
{
    asb_reference first, second;

    return asb_reference_parse(a, &first, NULL) == 0 &&
           asb_reference_parse(b, &second, NULL) == 0 && asb_streq(first.name, second.name);
}

static int pick_saved(const asb_reference *reference, const json_t *images, const json_t **ret,
                      asb_error *err)
{
    ASB_AUTO_BUF asb_buf tags = { 0 };

    *ret = json_array_get(images, 0);
    if (!*reference->tag && json_array_size(images) == 1)
        return 0;
    for (size_t i = 0; i < json_array_size(images); i++) {
        *ret = json_array_get(images, i);
        const json_t *names = json_object_get(*ret, "RepoTags");
        for (size_t n = 0; n < json_array_size(names); n++) {
            const char *name = json_string_value(json_array_get(names, n));
            if (name && same_name(name, reference->tag))
                return 0;
            asb_buf_printf(&tags, " %s", name ? name : "");
        }
    }
    return no_such_tag(reference, &tags, err);
}

/*
 * An archive lists files, not digests. Each writer names a file by its digest, but for old Docker's
 * ID/layer.tar, which is not compressed and so has the `diff_id` that the configuration lists.
 */
static int name_saved(const asb_source *source, const json_t *file, const json_t *diff_id,
                      asb_blob *ret, asb_error *err)
{
    *ret = (asb_blob){ .file = json_is_string(file) ? json_string_value(file) : "" };
    const char *slash = strrchr(ret->file, '/');
    const char *stem = slash ? slash + 1 : ret->file;
    if (asb_skip_prefix(stem, ASB_DIGEST_PREFIX))
        stem += strlen(ASB_DIGEST_PREFIX);
    snprintf(ret->digest, sizeof ret->digest, ASB_DIGEST_PREFIX "%s", stem);
    if (!asb_digest_valid(ret->digest) && json_is_string(diff_id))
        snprintf(ret->digest, sizeof ret->digest, "%s", json_string_value(diff_id));
    if (!asb_digest_valid(ret->digest))
        return asb_fail(err, -EBADMSG, NULL, "'%s' gives no digest for '%.200s'",
                        source->reference->path, ret->file);
    return 0;
}

static int read_saved(asb_source *source, asb_manifest *manifest, asb_error *err)
{
    const json_t *image;
    asb_blob configuration;

    int r = pick_saved(source->reference, manifest->document, &image, err);
    if (r < 0)
        return r;
    /* Where its name gives no digest, the configuration has none to match: nothing lists one. */
    if (name_saved(source, json_object_get(image, "Config"), NULL, &configuration, NULL) < 0)
        configuration.digest[0] = '\0';
    r = asb_source_read(source, "blobs", &configuration, &manifest->configuration, err);
    if (r < 0)
        return r;
    memcpy(manifest->digest, configuration.digest, sizeof manifest->digest); /* Docker's image ID */

    const json_t *files = json_object_get(image, "Layers");
    const json_t *diff_ids =
        json_object_get(json_object_get(manifest->configuration, "rootfs"), "diff_ids");
    r = count_layers(source, files, manifest, err);
    for (size_t i = 0; i < manifest->layer_count && r == 0; i++)
        r = name_saved(source, json_array_get(files, i), json_array_get(diff_ids, i),
                       &manifest->layers[i], err);
    return r;
}

int asb_manifest_read(asb_source *source, asb_manifest *ret, asb_error *err)
{
    int r = asb_source_read_top(source, &ret->document, ret->digest, err);
    if (r < 0)
        return r;
    if (source->reference->origin == ASB_FROM_ARCHIVE)
        r = read_saved(source, ret, err);
    else
        r = read_published(source, ret, err);
    if (r < 0)
        return r;
    if (!runs_here(ret->configuration))
        return asb_fail(err, -ENOEXEC, NULL, "%s is for %.20s/%.20s, not linux/" ARCHITECTURE,
                        source->reference->name, asb_record_text(ret->configuration, "os"),
                        asb_record_text(ret->configuration, "architecture"));
    return 0;
}
