/* Printing a review. */
#include "front/cli/changes.h"

#include <limits.h>

#include "base/text.h"
#include "front/cli/cli.h"

static void print_change(FILE *to, const asb_change *change)
{
    static const char *const kinds[] = {
        [ASB_ADDED] = "added", [ASB_MODIFIED] = "modified", [ASB_DELETED] = "deleted"
    };
    char safe[4 * PATH_MAX];

    fprintf(to, "%-9s %s", kinds[change->kind],
            asb_escape(safe, sizeof safe, change->path, strlen(change->path)));
    if (change->left_out)
        fprintf(to, "  (left out: %s)", change->left_out);
    else if (change->conflict)
        fputs("  (changed on the host too)", to);
    fputc('\n', to);
}

void asb_changes_print(FILE *to, const asb_change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        print_change(to, &changes[i]);
}

int asb_changes_apply(asb_sandbox *sandbox, unsigned flags, FILE *to, asb_error *err)
{
    asb_change *changes;
    size_t count;

    int r = asb_sandbox_apply(sandbox, flags, &changes, &count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++) {
        if (changes[i].left_out)
            asb_cli_say("warning", "'%s' was not applied: %s", changes[i].path,
                        changes[i].left_out);
        else if (to)
            print_change(to, &changes[i]);
    }
    asb_changes_free(changes, count);
    return 0;
}

/* An escape sequence or a carriage return could hide a line from the reviewer. */
static void print_escaped(FILE *to, const char *text, size_t size)
{
    for (size_t at = 0; at < size;) {
        char safe[32];
        const size_t length = ASB_MAX(asb_utf8_length(text + at, size - at), (size_t)1);
        if (text[at] == '\n' || text[at] == '\t')
            fputc(text[at], to);
        else
            fputs(asb_escape(safe, sizeof safe, text + at, length), to);
        at += length;
    }
}

/*
 * One object file encodes to thousands of lines, which would scroll the rest away. A file's own
 * lines all have a prefix in a patch, so none can pass for either of these two markers.
 */
static void print_for_reading(FILE *to, const char *patch, size_t size)
{
    static const char binary[] = "\nGIT binary patch\n";
    static const char next_file[] = "\ndiff --git ";
    const char *const end = patch + size;

    for (;;) {
        const char *encoded = memmem(patch, (size_t)(end - patch), binary, strlen(binary));
        if (!encoded)
            break;
        print_escaped(to, patch, (size_t)(encoded - patch));
        fputs("\nA binary file, whose bytes are not shown.\n", to);
        const char *next = memmem(encoded, (size_t)(end - encoded), next_file, strlen(next_file));
        patch = next ? next + 1 : end;
    }
    print_escaped(to, patch, (size_t)(end - patch));
}

int asb_changes_print_diff(asb_sandbox *sandbox, const char *mount, FILE *to, asb_error *err)
{
    ASB_AUTO_FREE char *patch = NULL;
    size_t size;

    int r = asb_sandbox_diff(sandbox, mount, &patch, &size, err);
    if (r < 0)
        return r;
    if (isatty(fileno(to)))
        print_for_reading(to, patch, size);
    else if (fwrite(patch, 1, size, to) != size)
        return asb_fail_errno(err, -errno, "cannot write the diff");
    return 0;
}
