/*
 * Fuzzes the walk from an image's name to its layers. The input is a JSON array: where the image is
 * from, a tag, and then each document in the order in which it is asked for.
 */
#include <assert.h>
#include <stdio.h>

#include "provision/images/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { ORIGIN, TAG, DOCUMENTS };

static json_t *input;

/* These two stand in for source.c, whose digests no fuzzer could match. */
int asb_source_read_top(asb_source *source, json_t **ret, char ret_digest[ASB_DIGEST_SIZE],
                        asb_error *err)
{
    (void)source, (void)err;
    *ret_digest = '\0';
    *ret = json_incref(json_array_get(input, DOCUMENTS));
    return json_array_remove(input, DOCUMENTS) < 0 ? -ENOENT : 0;
}

int asb_source_read(asb_source *source, const char *kind, asb_blob *blob, json_t **ret,
                    asb_error *err)
{
    char digest[ASB_DIGEST_SIZE];

    (void)kind;
    /* It becomes part of a path or a URL. */
    assert(blob->file || asb_digest_valid(blob->digest));
    return asb_source_read_top(source, ret, digest, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *parsed = input = json_loadb((const char *)data, size, 0, NULL);
    const char *tag = json_string_value(json_array_get(parsed, TAG));
    const json_int_t origin = json_integer_value(json_array_get(parsed, ORIGIN));
    if (!tag || origin < ASB_FROM_REGISTRY || origin > ASB_FROM_ARCHIVE)
        return 0;

    asb_reference reference = { .origin = (asb_origin)origin };
    snprintf(reference.tag, sizeof reference.tag, "%s", tag);
    ASB_AUTO(asb_manifest_free) asb_manifest manifest = { 0 };
    asb_error err;
    if (asb_manifest_read(&(asb_source){ .reference = &reference }, &manifest, &err) < 0)
        return 0;
    assert(manifest.layer_count >= 1 && manifest.layer_count <= ASB_IMAGE_LAYERS_MAX);
    for (size_t i = 0; i < manifest.layer_count; i++) {
        assert(asb_digest_valid(manifest.layers[i].digest));
        assert(manifest.layers[i].size <= ASB_LAYER_BYTES_MAX);
    }
    return 0;
}
