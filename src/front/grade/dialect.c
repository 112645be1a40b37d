/* The languages of HumanEval and MBXP. See dialect.h. */
#include "front/grade/dialect.h"

#include <ctype.h>

static const asb_dialect_of_tests dialects[] = {
    { "python", .no_module = "ModuleNotFoundError", .imports = { "import ", "from " } },
    { "node", .no_module = "Cannot find module", .imports = { "const _ = require(" } },
    { "typescript", "console.log('", "');" },
    { "ruby", "STDOUT.puts '", "'", .no_module = "LoadError", .imports = { "require " } },
    { "perl", "print STDOUT '", "';", .no_module = "Can't locate", .imports = { "use " } },
    { "php", "echo '", "';" },
    { "cpp", "__builtin_puts(\"", "\");", "int main" },
    { "go", "println(\"", "\");", "func main" },
    { "java", "System.out.println(\"", "\");", "void main" },
    { "csharp", "System.Console.WriteLine(\"", "\");", "void Main", .no_module = "CS0246",
      .imports = { "using " }, .least = "class Least { static void Main() {} }" },
};

const asb_dialect_of_tests *asb_dialect_find(const char *language)
{
    for (size_t i = 0; i < ASB_COUNT(dialects); i++)
        if (asb_streq(dialects[i].language, language))
            return &dialects[i];
    return NULL;
}

/* The last character of the literal or comment that starts at `at`, or else `at` itself. */
static const char *skip_literal(const char *at)
{
    if (asb_skip_prefix(at, "//"))
        return strchrnul(at, '\n') - 1;
    const char *end = asb_skip_prefix(at, "/*") ? strstr(at + 2, "*/") : NULL;
    if (end)
        return end + 1;
    if (!strchr("\"'`", *at))
        return at;
    for (end = at + 1; *end && *end != *at; end++)
        end += end[0] == '\\' && end[1] && *at != '`';
    return *end ? end : at;
}

/* The brace that closes the first block after `at`, or NULL. */
static const char *block_end(const char *at)
{
    for (size_t depth = 0; *at; at = skip_literal(at) + 1) {
        depth += *at == '{';
        if (*at == '}' && depth-- <= 1)
            return at;
    }
    return NULL;
}

/* Where `ending` starts, if nothing but white space lies between it and `end`; else `end`. */
static const char *back_over(const char *start, const char *end, const char *ending)
{
    const char *at = end;
    while (at > start && isspace((unsigned char)at[-1]))
        at--;
    const size_t size = strlen(ending);
    if ((size_t)(at - start) >= size && asb_skip_prefix(at - size, ending))
        return at - size;
    return end;
}

static const char *last_place(const asb_dialect_of_tests *dialect, const char *test)
{
    if (!dialect->main)
        return back_over(test, strchr(test, '\0'), "?>");
    const char *start = strstr(test, dialect->main);
    const char *end = start ? block_end(start) : NULL;
    return end ? back_over(start, end, "return 0;") : NULL;
}

bool asb_dialect_add_marked(const asb_dialect_of_tests *dialect, const char *test, const char *mark,
                            asb_buf *out)
{
    const char *place = last_place(dialect, test);
    if (!place)
        return false;
    asb_buf_add(out, test, (size_t)(place - test));
    asb_buf_printf(out, "\n;%s%s%s\n%s", dialect->say_before, mark, dialect->say_after, place);
    return true;
}

void asb_dialect_add_imports(const asb_dialect_of_tests *dialect, const char *source, asb_buf *out)
{
    for (const char *line = source; *line;) {
        const size_t size = strcspn(line, "\n");
        for (size_t i = 0; i < ASB_COUNT(dialect->imports) && dialect->imports[i]; i++)
            if (asb_skip_prefix(line, dialect->imports[i]))
                asb_buf_printf(out, "%.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
}
