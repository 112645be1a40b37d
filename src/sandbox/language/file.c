/* Reading one language's file. Its syntax is a profile's, and docs/languages.md has the keys. */
#include <fcntl.h>
#include <stdio.h>

#include "base/embed.h"
#include "base/io.h"
#include "base/path.h"
#include "core/policy/ini_file.h"
#include "core/policy/reach.h"
#include "core/policy/value.h"
#include "sandbox/language/language.h"

#define FILE_MAX ASB_MIB
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+#.-"
#define LIMITS "{heap_mib} {stack_kib}"

typedef enum { KEY_TEXT, KEY_NAME, KEY_NAMES, KEY_SWITCH, KEY_COMMAND, KEY_VARIABLE } key_type;

typedef struct {
    const char *name;
    key_type type;
    size_t offset;
    const char *placeholders;
} key;

#define FIELD(type, member) KEY_##type, offsetof(asb_language, member)

static const key keys[] = {
    { "name", FIELD(NAME, name) },
    { "aliases", FIELD(NAMES, aliases) },
    { "extensions", FIELD(NAMES, extensions) },
    { "source", FIELD(NAME, source) },
    { "preamble", FIELD(TEXT, preamble) },
    { "preamble-unless", FIELD(TEXT, preamble_unless) },
    { "plain-lines", FIELD(SWITCH, plain_lines) },
    { "run", FIELD(COMMAND, run), "{source} {program} " LIMITS },
    { "env", FIELD(VARIABLE, env), LIMITS },
    { "compile", FIELD(COMMAND, compile), "{source} {program} {support} {cache} {flags} " LIMITS },
    { "compiler", FIELD(TEXT, compiler) },
    { "support", FIELD(TEXT, support) },
    { "cache", FIELD(COMMAND, cache), "{support} {cache} {flags} " LIMITS },
    { "cache-when", FIELD(TEXT, cache_when) },
    { "package", FIELD(TEXT, package) },
};

static void *field_of(asb_language *language, const key *k)
{
    return (char *)language + k->offset;
}

void asb_language_free(asb_language *language)
{
    for (const key *k = keys; k < keys + ASB_COUNT(keys); k++) {
        if (k->type == KEY_TEXT || k->type == KEY_NAME)
            asb_freep(field_of(language, k));
        else if (k->type != KEY_SWITCH)
            asb_strv_free(field_of(language, k));
    }
    asb_buf_free(&language->support_text);
    *language = (asb_language){ 0 };
}

static int check_name(const key *k, const char *name, asb_error *err)
{
    if (strlen(name) > 40 || name[strspn(name, NAME_LETTERS)] || !name[strspn(name, ".")])
        return asb_usage(err, "use at most 40 ASCII letters, digits and _ + # . -",
                         "'%.60s' cannot be in '%s'", name, k->name);
    return 0;
}

static int add_names(const key *k, asb_strv *names, const char *text, asb_error *err)
{
    while (*(text += strspn(text, ", \t"))) {
        const size_t length = strcspn(text, ", \t");
        asb_strv_take(names, strndup(text, length));
        if (names->failed)
            return asb_no_memory(err);
        int r = check_name(k, names->items[names->count - 1], err);
        if (r < 0)
            return r;
        text += length;
    }
    return 0;
}

static int check_placeholders(const key *k, const char *text, asb_error *err)
{
    size_t length;
    for (; (text = asb_language_next_placeholder(text, &length)); text += length) {
        if (memmem(k->placeholders, strlen(k->placeholders), text, length))
            continue;
        int r = asb_usage(err, NULL, "'%s' has no placeholder %.*s", k->name, (int)length, text);
        asb_error_hint(err, "it takes %s", k->placeholders);
        return r;
    }
    return 0;
}

static int set_command(const key *k, asb_strv *words, const char *text, asb_error *err)
{
    if (!asb_language_split(text, words))
        return asb_usage(err, "' #' and ' ;' start a comment, even inside quotes",
                         "a quote in '%s' is not closed", k->name);
    if (words->failed)
        return asb_no_memory(err);
    if (words->count == 0 || !*words->items[0])
        return asb_usage(err, NULL, "'%s' names no program", k->name);
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (asb_streq(word, "&&") || asb_streq(word, "|") || asb_streq(word, ">"))
            return asb_usage(err, "write: sh -c 'first \"$0\" && second' {source}",
                             "'%s' has '%s', but no shell reads it", k->name, word);
        if (strstr(word, "{flags}") && !asb_streq(word, "{flags}"))
            return asb_usage(err, NULL, "{flags} in '%s' must be a word of its own", k->name);
    }
    return check_placeholders(k, text, err);
}

static int add_variable(const key *k, asb_strv *env, const char *entry, asb_error *err)
{
    if (*entry == '=' || !strchr(entry, '='))
        return asb_usage(err, NULL, "env must be NAME=VALUE, not '%s'", entry);
    asb_strv_put_env(env, entry);
    if (env->failed)
        return asb_no_memory(err);
    return check_placeholders(k, entry, err);
}

static int set_value(const key *k, void *field, const char *value, asb_error *err)
{
    switch (k->type) {
    case KEY_TEXT:
    case KEY_NAME:
        *(char **)field = strdup(value);
        if (!*(char **)field)
            return asb_no_memory(err);
        return k->type == KEY_NAME ? check_name(k, value, err) : 0;
    case KEY_NAMES:
        return add_names(k, field, value, err);
    case KEY_SWITCH:
        return asb_parse_switch(k->name, value, field, err);
    case KEY_COMMAND:
        return set_command(k, field, value, err);
    case KEY_VARIABLE:
        return add_variable(k, field, value, err);
    }
    return -EINVAL;
}

/* `seen` has a bit for each key that was given before. */
static int apply(asb_language *language, const asb_ini_entry *entry, uint32_t *seen, asb_error *err)
{
    for (size_t i = 0; i < ASB_COUNT(keys); i++) {
        const key *k = &keys[i];
        if (!asb_streq(k->name, entry->key))
            continue;
        if (*seen & ASB_BIT(i) && k->type != KEY_NAMES && k->type != KEY_VARIABLE)
            return asb_usage(err, "keep one of the lines", "'%s' is given twice", k->name);
        *seen |= ASB_BIT(i);
        if (!*entry->value && k->type != KEY_NAMES)
            return asb_usage(err, NULL, "'%s' needs a value", k->name);
        return set_value(k, field_of(language, k), entry->value, err);
    }
    asb_nearest search = { entry->key };
    for (size_t i = 0; i < ASB_COUNT(keys); i++)
        asb_nearest_offer(&search, keys[i].name);
    return asb_usage(err, NULL, "unknown key '%s'; the nearest is '%s'", entry->key, search.best);
}

static bool mentions(const asb_strv *words, const char *placeholder)
{
    for (size_t i = 0; i < words->count; i++)
        if (strstr(words->items[i], placeholder))
            return true;
    return false;
}

/* Why the keys do not add up to a language, or NULL. */
static const char *find_gap(const asb_language *l)
{
    const bool compiled = l->compile.count > 0;
    if (!l->name)
        return "'name' is missing";
    if (l->run.count == 0)
        return "'run' is missing";
    if (!l->source && l->extensions.count == 0)
        return "'extensions' or 'source' must say what the code's file is called";
    if (!compiled && (l->cache.count > 0 || l->support || mentions(&l->run, "{program}")))
        return "'cache', 'support' and {program} need 'compile'";
    if (!mentions(compiled ? &l->compile : &l->run, "{source}"))
        return compiled ? "'compile' must read {source}" : "'run' must read {source}";
    if (compiled && !(mentions(&l->compile, "{program}") && mentions(&l->run, "{program}")))
        return "'compile' must write the file {program}, and 'run' must start it";
    if (compiled && mentions(&l->run, "{source}"))
        return "'run' cannot read {source}: only {program} leaves the compiler's sandbox";
    if (!l->support && (mentions(&l->compile, "{support}") || mentions(&l->cache, "{support}")))
        return "{support} needs 'support'";
    if (l->cache.count > 0 && !mentions(&l->cache, "{cache}"))
        return "'cache' must fill the folder {cache}";
    return NULL;
}

static int fill_defaults(asb_language *language, asb_error *err)
{
    for (char *at = language->name; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    for (size_t i = 0; i < language->extensions.count; i++) {
        char **ending = &language->extensions.items[i];
        char *dotted;
        if (strchr(*ending, '.'))
            continue;
        if (asprintf(&dotted, ".%s", *ending) < 0)
            return asb_no_memory(err);
        free(ASB_TAKE(*ending, dotted));
    }
    if (!language->source) {
        char source[48];
        snprintf(source, sizeof source, "main%s", language->extensions.items[0]);
        language->source = strdup(source);
    }
    if (language->compile.count > 0 && !language->compiler)
        language->compiler = strdup(language->compile.items[0]);
    if (!language->source || (language->compile.count > 0 && !language->compiler))
        return asb_no_memory(err);
    return 0;
}

static int read_text(const asb_policy *policy, const char *path, asb_buf *text, asb_error *err)
{
    if (!policy) {
        const asb_embedded *file = asb_embedded_find(path);
        if (!file)
            return asb_fail(err, -ENOENT, NULL, "this build lacks '%s'", path);
        asb_buf_add(text, file->data, file->size);
        return text->failed ? asb_no_memory(err) : 0;
    }
    /* A job that could rewrite it would choose what later jobs run, and what fills the cache. */
    int r = asb_policy_refuse_reach(policy, "the language file", path, err);
    if (r < 0)
        return r;
    r = asb_read_file(AT_FDCWD, path, FILE_MAX, text);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot read the language file '%s'", path);
    return 0;
}

/* `support` arrives as a path from the language's file, and leaves as the name inside. */
static int read_support(const asb_policy *policy, const char *path, asb_language *language,
                        asb_error *err)
{
    const char *named = language->support;
    const int folder_length = *named == '/' ? 0 : (int)(basename(path) - path);
    char full[PATH_MAX];
    int r = asb_path_format(full, "%.*s%s", folder_length, path, named);
    if (r < 0)
        return asb_usage_errno(err, r, "%s: cannot read 'support'", path);
    r = read_text(policy, full, &language->support_text, err);
    if (r < 0)
        return r;
    char *inside;
    if (asprintf(&inside, ".%s", basename(full)) < 0)
        return asb_no_memory(err);
    free(ASB_TAKE(language->support, inside));
    return 0;
}

static int apply_all(const asb_ini *ini, const char *path, asb_language *language, asb_error *err)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < ini->count; i++) {
        asb_error why;
        if (apply(language, &ini->entries[i], &seen, &why) < 0)
            return asb_error_of(err, why.kind, why.code, false, why.hint, "%s:%u: %s", path,
                                ini->entries[i].line, why.message);
    }
    const char *gap = find_gap(language);
    if (gap)
        return asb_usage(err, "see 'Your own language' in docs/languages.md", "%s: %s", path, gap);
    return fill_defaults(language, err);
}

int asb_language_read(const asb_policy *policy, const char *path, asb_language *language,
                      asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = read_text(policy, path, &text, err);
    if (r < 0)
        return r;
    ASB_AUTO(asb_ini_free) asb_ini ini = { 0 };
    r = asb_ini_parse(path, asb_buf_str(&text), text.size, &ini, err);
    if (r < 0)
        return r;
    r = apply_all(&ini, path, language, err);
    if (r < 0 || !language->support)
        return r;
    return read_support(policy, path, language, err);
}
