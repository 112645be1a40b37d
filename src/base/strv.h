/*
 * A growing list of owned strings, usable as an argv. A zeroed one is empty. Like asb_buf, it
 * sets `failed` when memory runs out.
 */
#pragma once

#include "base/util.h"

typedef struct {
    char **items; /* NULL until something is added; then a NULL follows the last */
    size_t count;
    bool failed;
} asb_strv;

#define ASB_AUTO_STRV ASB_AUTO(asb_strv_free)

void asb_strv_free(asb_strv *list);
void asb_strv_add(asb_strv *list, const char *text);
void asb_strv_printf(asb_strv *list, const char *format, ...) ASB_PRINTF(2, 3);

/* Adds a string from malloc(), which the list then owns. NULL counts as a failure. */
void asb_strv_take(asb_strv *list, char *text);

/* Adds each of a NULL-terminated array, which may itself be NULL. */
void asb_strv_extend(asb_strv *list, const char *const *items);
#define asb_strv_add_all(list, ...)                                                                \
    asb_strv_extend(list, (const char *const[]){ __VA_ARGS__, NULL })

bool asb_strv_contains(const asb_strv *list, const char *text);

/* For lists of NAME=VALUE: adds an entry in place of any with the same name. */
void asb_strv_put_env(asb_strv *list, const char *entry);
void asb_strv_set_env(asb_strv *list, const char *name, const char *value);
const char *asb_strv_get_env(const asb_strv *list, const char *name);

static inline const char *const *asb_strv_items(const asb_strv *list)
{
    return (const char *const *)list->items;
}
