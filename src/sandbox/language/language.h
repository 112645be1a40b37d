/*
 * What a job's language says about its code, as plain data: one file of languages/, or one that
 * --language-file names. Compiling needs a sandbox of its own, and is in provision/languages/.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "core/policy/policy.h"

/* docs/languages.md describes each field. A string that is not set is NULL. */
typedef struct {
    char *name;
    asb_strv aliases, extensions;
    char *source; /* the name that the code gets inside; never NULL */
    char *preamble, *preamble_unless;
    bool plain_lines; /* it cannot read a byte-order mark or CRLF, so they are removed */

    asb_strv run, env;
    asb_strv compile; /* empty when it is not compiled */
    char *compiler;   /* the program that `compile` needs; set when `compile` is */
    char *support;    /* the name inside of a file for `compile` and `cache` */
    asb_buf support_text;
    asb_strv cache;
    char *cache_when;
    char *package;
} asb_language;

void asb_language_free(asb_language *language);
#define ASB_AUTO_LANGUAGE ASB_AUTO(asb_language_free)

/* The built-in languages and a policy's own, which come last. */
typedef struct {
    asb_language *items;
    size_t count;
} asb_languages;

void asb_languages_free(asb_languages *table);
#define ASB_AUTO_LANGUAGES ASB_AUTO(asb_languages_free)

/* Both fill something empty, which the caller frees even after a failure. `policy` may be NULL. */
int asb_languages_load(const asb_policy *policy, asb_languages *table, asb_error *err);

/* By name or alias, in any case. NULL names python. The error lists the languages. */
int asb_language_load(const asb_policy *policy, const char *name, asb_language *language,
                      asb_error *err);

/* The names, as a new array with the default first. */
json_t *asb_language_names_json(const asb_policy *policy);

/* Each gives NULL when there is none: by name or alias, by a file's name, by a #! line. */
const asb_language *asb_language_named(const asb_languages *table, const char *name);
const asb_language *asb_language_of_file(const asb_languages *table, const char *path);
const asb_language *asb_language_of_shebang(const asb_languages *table, const char *code);

/* file.c. With `policy` NULL, `path` is that of an embedded file. */
int asb_language_read(const asb_policy *policy, const char *path, asb_language *language,
                      asb_error *err);

/* command.c */

/* What a command's {placeholders} stand for. A word with one that is NULL is left out. */
typedef struct {
    const asb_policy *policy; /* for {flags}, {heap_mib} and {stack_kib} */
    const char *source, *program, *support, *cache;
} asb_language_values;

/* Adds the words of a command, or a list of variables, with their placeholders filled in. */
void asb_language_expand(const asb_strv *words, const asb_language_values *values, asb_strv *out);

/* Splits at white space outside quotes. False when a quote is left open. No shell is involved. */
bool asb_language_split(const char *text, asb_strv *words);

/* The first {placeholder} in `text`, or NULL. A shell's ${name} is not one. */
const char *asb_language_next_placeholder(const char *text, size_t *ret_length);

/* Adds the code as the language's tools must get it. */
void asb_language_add_source(const asb_language *language, const asb_buf *code, asb_buf *out);

/* The program that `run` needs, or NULL when it starts the compiler's output itself. */
const char *asb_language_runtime(const asb_language *language);

/* The error for a sandbox that lacks `tool`, with the package that has it. */
int asb_language_missing(const asb_language *language, const char *tool, asb_error *err);
