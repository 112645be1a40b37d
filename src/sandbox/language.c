/* The languages that a job's code may be written in. */
#include "sandbox/language.h"

#include <strings.h>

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
    { "ruby", { ".rb" }, { "ruby", "-e", "$stdout.sync = true; load($0 = ARGV.shift)" } },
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
