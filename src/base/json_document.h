/*
 * Reading the JSON that users send, which is whatever Python's json.dumps() writes: with NaN,
 * Infinity, integers of any size and half a surrogate pair. jansson holds none of those, so each
 * value here keeps its own text, and can be passed on unchanged.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

/* The bound on one job or message. A parsed value takes far more memory than its text. */
enum { ASB_JSON_VALUES_MAX = 500000, ASB_JSON_DEPTH_MAX = 2048 };

typedef enum {
    ASB_VALUE_NULL,
    ASB_VALUE_FALSE,
    ASB_VALUE_TRUE,
    ASB_VALUE_NUMBER,
    ASB_VALUE_STRING,
    ASB_VALUE_ARRAY,
    ASB_VALUE_OBJECT,
} asb_value_type;

/* One value, or an object's key. It lives as long as its document. */
typedef struct {
    asb_value_type type;
    uint32_t count;  /* of an array's items, or an object's members */
    uint32_t extent; /* how many values it takes: itself and all within it, which follow it */
    bool inexact;    /* asb_value_to_json() would change something in it */
    const char *raw; /* as it was written */
    size_t raw_size;
    const char *string; /* decoded, with a NUL after it. Half a surrogate pair is U+FFFD. */
    size_t string_size;
} asb_value;

/* A zeroed one is empty. */
typedef struct {
    asb_value *root;
    char *text;
} asb_document;

#define ASB_AUTO_DOCUMENT ASB_AUTO(asb_document_free)

/*
 * Parses a copy of `text`, which may start with a byte-order mark. A failure is a usage error whose
 * code is -E2BIG for too many values, -ELOOP for too deep a nesting, and -EINVAL for what is not
 * JSON.
 */
int asb_document_parse(const char *text, size_t size, size_t most_values, asb_document *ret,
                       asb_error *err);
void asb_document_free(asb_document *document);

/* After -E2BIG or -ELOOP: parses only the outermost object's member `key`, so that a refusal can
 * name it. */
int asb_document_parse_member(const char *text, size_t size, const char *key, asb_document *ret);

/* Whether the text ends with a bracket still open, as a write that was cut short leaves it. */
bool asb_json_is_unfinished(const char *text, size_t size);

/* All that follows accepts NULL, as an absent value. */
static inline bool asb_value_is(const asb_value *value, asb_value_type type)
{
    return value && value->type == type;
}

/* An object's member, or NULL when it is absent or null. Of two with one key, the later counts. */
const asb_value *asb_value_member(const asb_value *object, const char *key);

/* The same, but a null counts as present. */
const asb_value *asb_value_find(const asb_value *object, const char *key);

/* The string, or NULL for any other value and for a string that a NUL would cut short. */
const char *asb_value_text(const asb_value *value);

/* An array's next item, or an object's next key, after `previous`. NULL starts and ends. */
const asb_value *asb_value_next(const asb_value *container, const asb_value *previous);

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define ASB_VALUE_FOREACH(item, container)                                                         \
    for (const asb_value *item = NULL; ((item) = asb_value_next(container, item));)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const asb_value *asb_value_of_key(const asb_value *key)
{
    return key + 1;
}

/* The value as it was written, less the white space between its parts. NULL gives null. */
void asb_buf_add_value(asb_buf *buf, const asb_value *value);

/* The same as a string for free(), or NULL without memory. */
char *asb_value_dump(const asb_value *value);

/*
 * The nearest value that jansson holds: an integer past 64 bits is a real, an infinity is the
 * largest real, and NaN is null. NULL without memory.
 */
json_t *asb_value_to_json(const asb_value *value);

/* Both steps in one, for text whose size is already bounded. NULL for what is not JSON. */
json_t *asb_json_load(const char *text, size_t size);
