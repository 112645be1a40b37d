/* The built-in languages, for callers that have no policy. */
#include "provision/languages/language.h"

#include <pthread.h>

static asb_languages table;

static void load(void)
{
    asb_languages_load(NULL, &table, NULL);
}

const asb_language *asb_language_find(const char *name, asb_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    const asb_language *found = asb_language_named(&table, name ? name : "python");
    ASB_AUTO_LANGUAGE asb_language none = { 0 };
    if (!found)
        asb_language_load(NULL, name, &none, err);
    return found;
}
