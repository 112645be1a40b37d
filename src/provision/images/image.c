/* Finding an image in the store, and holding it for a sandbox. */
#include "provision/images/image.h"

#include <stdio.h>

/* One that was pulled by a tag is also known by the digest that the tag had. */
static int find_by_digest(const asb_store *store, const asb_reference *reference, json_t **ret,
                          asb_error *err)
{
    const size_t repository_length = strcspn(reference->name, "@");
    json_auto_t *records = NULL;

    int r = asb_record_list(store, &records, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *record = json_array_get(records, i);
        const char *name = asb_record_text(record, "name");
        if (asb_streq(asb_record_text(record, "kind"), ASB_IMAGE_KIND) &&
            asb_streq(asb_record_text(record, "digest"), reference->digest) &&
            strncmp(name, reference->name, repository_length) == 0 &&
            name[repository_length] == ':') {
            *ret = json_incref(record);
            return 0;
        }
    }
    return -ENOENT;
}

static int find_record(const asb_store *store, const asb_reference *reference, json_t **ret,
                       asb_error *err)
{
    int r = asb_record_read(store, ASB_IMAGE_KIND, reference->name, ret, err);
    if (r == -ENOENT && *reference->digest)
        return find_by_digest(store, reference, ret, err);
    return r;
}

bool asb_image_is_at_hand(const char *name)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    json_auto_t *record = NULL;
    asb_reference reference;

    if (asb_reference_parse(name, &reference, NULL) < 0 || reference.origin != ASB_FROM_REGISTRY)
        return reference.origin != ASB_FROM_REGISTRY;
    return asb_store_open_existing(&store, NULL) == 0 &&
           find_record(&store, &reference, &record, NULL) == 0;
}

/* Returns a hold on its layers, or -ENOENT if it has to be pulled. */
static int hold_stored(const asb_store *store, const asb_reference *reference, json_t **ret_record,
                       asb_error *err)
{
    json_auto_t *record = NULL;
    char stamp[ASB_STAMP_SIZE];

    int r = find_record(store, reference, &record, err);
    if (r < 0)
        return r;
    asb_image_stamp(reference, stamp);
    if (*stamp && !asb_streq(stamp, asb_record_text(record, "stamp")))
        return -ENOENT;
    const json_t *keys = json_object_get(record, "layers");
    int hold_fd =
        asb_layer_hold(store, json_string_value(json_array_get(keys, json_array_size(keys) - 1)));
    if (hold_fd < 0)
        return asb_fail_errno(err, hold_fd, "cannot open the layers of %s", reference->name);
    *ret_record = json_incref(record);
    return hold_fd;
}

static int unfold(const asb_store *store, asb_image *image, asb_error *err)
{
    const json_t *keys = json_object_get(image->record, "layers");
    const json_t *variables = json_object_get(image->record, "env");
    char folder[PATH_MAX];

    for (size_t i = 0; i < json_array_size(keys); i++) {
        int r = asb_layer_path(store, json_string_value(json_array_get(keys, i)), folder);
        if (r < 0)
            return asb_fail_errno(err, r, "cannot use the store '%s'", store->path);
        asb_strv_add(&image->layers, folder);
    }
    for (size_t i = 0; i < json_array_size(variables); i++)
        if (json_is_string(json_array_get(variables, i)))
            asb_strv_put_env(&image->env, json_string_value(json_array_get(variables, i)));
    if (image->layers.failed || image->env.failed)
        return asb_no_memory(err);
    return 0;
}

int asb_image_open(const char *name, const asb_pull_options *options, asb_image *ret,
                   asb_error *err)
{
    ASB_AUTO_STORE asb_store store = ASB_STORE_CLOSED;
    ASB_AUTO_IMAGE asb_image image = ASB_IMAGE_CLOSED;
    asb_reference reference;

    int r = asb_reference_parse(name, &reference, err);
    if (r == 0)
        r = asb_store_open(&store, err);
    if (r < 0)
        return r;
    image.hold_fd = hold_stored(&store, &reference, &image.record, err);
    if (image.hold_fd == -ENOENT)
        image.hold_fd = asb_image_fetch(&store, &reference, options, &image.record, err);
    if (image.hold_fd < 0)
        return image.hold_fd;
    r = unfold(&store, &image, err);
    if (r == 0)
        *ret = ASB_TAKE(image, ASB_IMAGE_CLOSED);
    return r;
}

void asb_image_close(asb_image *image)
{
    json_decref(ASB_TAKE(image->record, NULL));
    asb_strv_free(&image->layers);
    asb_strv_free(&image->env);
    asb_closep(&image->hold_fd);
}
