/* The one table of languages, behind every front door. */
#include "sandbox/language/language.h"

#include <stdio.h>
#include <strings.h>

#include "base/embed.h"

#define FOLDER "languages/"

void asb_languages_free(asb_languages *table)
{
    for (size_t i = 0; i < table->count; i++)
        asb_language_free(&table->items[i]);
    free(table->items);
    *table = (asb_languages){ 0 };
}

static bool answers_to(const asb_language *language, const char *name)
{
    for (size_t i = 0; i < language->aliases.count; i++)
        if (strcasecmp(language->aliases.items[i], name) == 0)
            return true;
    return strcasecmp(language->name, name) == 0;
}

const asb_language *asb_language_named(const asb_languages *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (answers_to(&table->items[i], name))
            return &table->items[i];
    return NULL;
}

/* Takes `language`. */
static int append(asb_languages *table, asb_language *language, asb_error *err)
{
    asb_language *items = reallocarray(table->items, table->count + 1, sizeof *items);
    if (!items)
        return asb_no_memory(err);
    table->items = items;
    items[table->count++] = ASB_TAKE(*language, (asb_language){ 0 });
    return 0;
}

static int add_built_in(asb_languages *table, asb_error *err)
{
    for (const asb_embedded *file = NULL; (file = asb_embedded_next(FOLDER, file));) {
        if (strchr(file->name + strlen(FOLDER), '/'))
            continue;
        ASB_AUTO_LANGUAGE asb_language language = { 0 };
        int r = asb_language_read(NULL, file->name, &language, err);
        if (r < 0)
            return r;
        r = append(table, &language, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A language gives way to a later one of its name, which its aliases then lead to. */
static void replace_namesake(asb_languages *table, asb_language *language)
{
    for (size_t i = 0; i < table->count; i++) {
        asb_language *old = &table->items[i];
        if (!asb_streq(old->name, language->name))
            continue;
        asb_strv_extend(&language->aliases, asb_strv_items(&old->aliases));
        asb_language_free(old);
        table->count--;
        memmove(old, old + 1, (table->count - i) * sizeof *old);
        return;
    }
}

static int check_unused(const asb_languages *table, const char *name, const char *path,
                        asb_error *err)
{
    const asb_language *owner = asb_language_named(table, name);
    if (!owner)
        return 0;
    int r = asb_usage(err, NULL, "%s: '%s' is a name of the language %s", path, name, owner->name);
    asb_error_hint(err, "choose another, or write 'name = %s' to replace it", owner->name);
    return r;
}

static int add_own(asb_languages *table, const asb_policy *policy, const char *path, asb_error *err)
{
    ASB_AUTO_LANGUAGE asb_language language = { 0 };
    int r = asb_language_read(policy, path, &language, err);
    if (r < 0)
        return r;
    /* Warm starts and cells run Python without reading this table. */
    if (asb_streq(language.name, "python"))
        return asb_usage(err, "choose another name, or pick the interpreter with --python",
                         "%s: the language python cannot be replaced", path);
    replace_namesake(table, &language);
    if (language.aliases.failed)
        return asb_no_memory(err);
    r = check_unused(table, language.name, path, err);
    for (size_t i = 0; i < language.aliases.count && r == 0; i++)
        r = check_unused(table, language.aliases.items[i], path, err);
    if (r < 0)
        return r;
    return append(table, &language, err);
}

int asb_languages_load(const asb_policy *policy, asb_languages *table, asb_error *err)
{
    int r = add_built_in(table, err);
    for (size_t i = 0; policy && i < policy->language_files.count && r == 0; i++)
        r = add_own(table, policy, policy->language_files.items[i], err);
    return r;
}

json_t *asb_language_names_json(const asb_policy *policy)
{
    /* If a file has become unreadable, those before it are listed, and a job gets the reason. */
    ASB_AUTO_LANGUAGES asb_languages table = { 0 };
    asb_languages_load(policy, &table, NULL);
    json_t *names = json_array();
    for (size_t i = 0; i < table.count; i++) {
        const char *name = table.items[i].name;
        json_array_insert_new(names, asb_streq(name, "python") ? 0 : i, json_string(name));
    }
    return names;
}

static int refuse_unknown(const asb_languages *table, const char *name, asb_error *err)
{
    ASB_AUTO_BUF asb_buf names = { 0 };
    for (size_t i = 0; i + 1 < table->count; i++)
        asb_buf_printf(&names, "%s%s", i ? ", " : "", table->items[i].name);
    int r = asb_usage(err, NULL, "unknown language '%.40s'", name);
    if (table->count > 0)
        asb_error_hint(err, "use %s or %s", asb_buf_str(&names),
                       table->items[table->count - 1].name);
    return r;
}

int asb_language_load(const asb_policy *policy, const char *name, asb_language *language,
                      asb_error *err)
{
    if (!name)
        name = "python";

    /* Most jobs name a built-in file, and then the others need not be read. */
    char path[64];
    snprintf(path, sizeof path, FOLDER "%.40s.ini", name);
    if ((!policy || policy->language_files.count == 0) && asb_embedded_find(path))
        return asb_language_read(NULL, path, language, err);

    ASB_AUTO_LANGUAGES asb_languages table = { 0 };
    int r = asb_languages_load(policy, &table, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < table.count; i++) {
        if (answers_to(&table.items[i], name)) {
            *language = ASB_TAKE(table.items[i], (asb_language){ 0 });
            return 0;
        }
    }
    return refuse_unknown(&table, name, err);
}

/* The longest ending wins, so x_test.go is go_test. Of two equal ones, the later language does. */
const asb_language *asb_language_of_file(const asb_languages *table, const char *path)
{
    const asb_language *best = NULL;
    size_t best_length = 0;
    const size_t path_length = strlen(path);
    for (size_t i = 0; i < table->count; i++) {
        const asb_strv *endings = &table->items[i].extensions;
        for (size_t k = 0; k < endings->count; k++) {
            const size_t length = strlen(endings->items[k]);
            if (length < best_length || length > path_length ||
                strcasecmp(path + path_length - length, endings->items[k]) != 0)
                continue;
            best = &table->items[i];
            best_length = length;
        }
    }
    return best;
}

/* "python3.11" and "lua5.4" name their languages too. */
static const asb_language *of_interpreter(const asb_languages *table, const char *word,
                                          size_t length)
{
    while (length > 0 && strchr("0123456789.", word[length - 1]))
        length--;
    char name[48];
    snprintf(name, sizeof name, "%.*s", (int)length, word);
    const asb_language *language = asb_language_named(table, name);
    return language && language->compile.count == 0 ? language : NULL;
}

const asb_language *asb_language_of_shebang(const asb_languages *table, const char *code)
{
    code += asb_skip_prefix(code, "\xef\xbb\xbf") ? 3 : 0;
    const char *word = asb_skip_prefix(code, "#!");
    /* Each step of a path counts as a word, so /bin/bash and `env -S bash -e` are both found. */
    for (size_t length; word && *word && *word != '\n'; word += length) {
        word += strspn(word, "/ \t\r");
        length = strcspn(word, "/ \t\r\n");
        const asb_language *language = of_interpreter(table, word, length);
        if (language && word[length] != '/')
            return language;
    }
    return NULL;
}
