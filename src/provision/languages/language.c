/* The languages that a job's code may be written in. */
#include "provision/languages/language.h"

#include <strings.h>

/* Ruby sets DATA only for the script that it was started with. */
#define RUBY_LOADER                                                                                \
    "$stdout.sync = true; file = File.open($0 = ARGV.shift); "                                     \
    "file.any? { |line| line.chomp == '__END__' } ? DATA = file : file.close; load $0"

/*
 * Output that waits in a buffer is lost when the program is killed, so Ruby and Perl are told to
 * flush, in ways that leave $0 and line numbers alone. Python is told through its environment.
 */
static const asb_language languages[] = {
    { "python", { ".py" }, { "python3" } },
    { "sh", { ".sh" }, { "sh" }, .plain_lines = true },
    { "bash", { ".bash" }, { "bash" }, .plain_lines = true },
    { "node", { ".js", ".mjs", ".cjs" }, { "node" } },
    { "c", { ".c" }, .compiler = "cc" },
    { "cpp", { ".cpp", ".cc", ".cxx" }, .compiler = "c++" },
    { "ruby", { ".rb" }, { "ruby", "-e", RUBY_LOADER } },
    { "perl", { ".pl" }, { "perl", "-M5;$|=1" }, .plain_lines = true },
};

const asb_language *asb_language_find(const char *name, asb_error *err)
{
    for (size_t i = 0; i < ASB_COUNT(languages); i++)
        if (!name || asb_streq(languages[i].name, name))
            return &languages[i];
    (void)asb_usage(err, "use python, sh, bash, node, c, cpp, ruby or perl",
                    "unknown language '%s'", name);
    return NULL;
}

const asb_language *asb_language_of_file(const char *path)
{
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < ASB_COUNT(languages); i++)
        for (const char *const *known = languages[i].extensions; *known; known++)
            if (strcasecmp(*known, extension) == 0)
                return &languages[i];
    return NULL;
}

const asb_language *asb_language_of_shebang(const char *code)
{
    code += asb_skip_prefix(code, "\xef\xbb\xbf") ? 3 : 0;
    const char *word = asb_skip_prefix(code, "#!");
    /* Each step of a path counts as a word, so /bin/bash and `env -S bash -e` are both found. */
    for (size_t length; word && *word && *word != '\n'; word += length) {
        word += strspn(word, "/ \t\r");
        length = strcspn(word, "/ \t\r\n");
        for (size_t i = 0; i < ASB_COUNT(languages) && word[length] != '/'; i++) {
            const char *version = asb_skip_prefix(word, languages[i].name);
            if (version && !languages[i].compiler &&
                version + strspn(version, "0123456789.") == word + length)
                return &languages[i];
        }
    }
    return NULL;
}
