/* A growing list of owned strings. */
#include "base/strv.h"

#include <stdarg.h>
#include <stdio.h>

void asb_strv_free(asb_strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (asb_strv){ 0 };
}

void asb_strv_take(asb_strv *list, char *text)
{
    enum { STEP = 32 };
    char **items = list->items;
    if (text && list->count % STEP == 0)
        items = reallocarray(items, list->count + STEP + 1, sizeof *items);
    if (!text || !items) {
        free(text);
        list->failed = true;
        return;
    }
    items[list->count++] = text;
    items[list->count] = NULL;
    list->items = items;
}

void asb_strv_add(asb_strv *list, const char *text)
{
    asb_strv_take(list, strdup(text));
}

void asb_strv_printf(asb_strv *list, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    asb_strv_take(list, length < 0 ? NULL : text);
}

void asb_strv_extend(asb_strv *list, const char *const *items)
{
    for (; items && *items; items++)
        asb_strv_add(list, *items);
}

bool asb_strv_contains(const asb_strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (asb_streq(list->items[i], text))
            return true;
    return false;
}

static char **find_env(const asb_strv *list, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return &list->items[i];
    return NULL;
}

static void take_env(asb_strv *list, char *entry)
{
    char **slot = entry ? find_env(list, entry) : NULL;
    if (!slot) {
        asb_strv_take(list, entry);
        return;
    }
    free(*slot);
    *slot = entry;
}

void asb_strv_put_env(asb_strv *list, const char *entry)
{
    take_env(list, strdup(entry));
}

void asb_strv_set_env(asb_strv *list, const char *name, const char *value)
{
    char *entry;
    take_env(list, asprintf(&entry, "%s=%s", name, value) < 0 ? NULL : entry);
}

const char *asb_strv_get_env(const asb_strv *list, const char *name)
{
    char **slot = find_env(list, name);
    return slot ? *slot + strlen(name) + 1 : NULL;
}
