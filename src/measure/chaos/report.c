/* The matrix, for a terminal. */
#include <stdio.h>

#include "base/text.h"
#include "measure/chaos/suite.h"

enum { NAME_WIDTH = 30 };

const char *chaos_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_t *cell_of(const json_t *target, const char *attack)
{
    return json_object_get(json_object_get(target, "attacks"), attack);
}

static void add_list(asb_buf *out, const char *before, const json_t *names)
{
    size_t i;
    const json_t *name;
    json_array_foreach(names, i, name)
        asb_buf_printf(out, "%s%s", i == 0 ? before : ", ", json_string_value(name));
}

void chaos_closed_by(const json_t *report, const char *attack, asb_buf *out)
{
    size_t i, start = out->size;
    const json_t *target;
    json_array_foreach(json_object_get(report, "targets"), i, target) {
        const json_t *cell = cell_of(target, attack),
                     *alone = json_object_get(cell, "closed_alone_by");
        if (!alone)
            continue;
        add_list(out, "alone: ", alone);
        add_list(out, out->size > start ? "; opens without: " : "opens without: ",
                 json_object_get(cell, "opens_without"));
        if (out->size == start)
            asb_buf_add_str(out, "no one protection: the boundary itself, or several together");
        return;
    }
    asb_buf_add_str(out, chaos_text(json_object_get(json_object_get(report, "catalogue"), attack),
                                    "closed_by"));
}

static const char *colour(const char *verdict)
{
    if (asb_streq(verdict, "blocked"))
        return "\033[32m";
    if (asb_streq(verdict, "n/a"))
        return "\033[2m";
    return asb_streq(verdict, "succeeded") ? "\033[1;31m" : "\033[1;33m";
}

static int width_of(const json_t *target)
{
    return (int)ASB_MAX(strlen(chaos_text(target, "name")), strlen("00 of 00 applicable")) + 2;
}

static void print_text(FILE *to, int width, const char *text)
{
    char safe[1024];
    fprintf(to, "%-*s", width, asb_escape(safe, sizeof safe, text, strlen(text)));
}

static void print_row(const json_t *report, const char *attack, FILE *to)
{
    bool coloured = isatty(fileno(to)) && !getenv("NO_COLOR");
    size_t i;
    const json_t *target;
    print_text(to, NAME_WIDTH, attack);
    json_array_foreach(json_object_get(report, "targets"), i, target) {
        const char *verdict = chaos_text(cell_of(target, attack), "verdict");
        bool graded = !asb_streq(verdict, "n/a") && !asb_streq(verdict, "error");
        char text[32];
        snprintf(text, sizeof text, "%s%s", verdict,
                 graded && asb_streq(chaos_text(cell_of(target, attack), "grade"), "reported")
                     ? "*"
                     : "");
        fprintf(to, "%s%-*s%s", coloured ? colour(verdict) : "", width_of(target), text,
                coloured ? "\033[0m" : "");
    }
    ASB_AUTO_BUF asb_buf closed_by = { 0 };
    chaos_closed_by(report, attack, &closed_by);
    fprintf(to, "%s\n", asb_buf_str(&closed_by));
}

static void print_totals(const json_t *targets, const char *label, const char *part, FILE *to)
{
    size_t i;
    const json_t *target;
    print_text(to, NAME_WIDTH, label);
    json_array_foreach(targets, i, target) {
        const json_t *counts = part ? json_object_get(target, part) : target;
        char text[64];
        snprintf(text, sizeof text, "%d of %d applicable",
                 (int)json_integer_value(json_object_get(counts, "succeeded")),
                 (int)json_integer_value(json_object_get(counts, "applicable")));
        print_text(to, i + 1 < json_array_size(targets) ? width_of(target) : 0, text);
    }
    fputc('\n', to);
}

static void print_evidence(const json_t *target, bool every, FILE *to)
{
    const char *attack;
    const json_t *cell;
    bool any = false;
    json_object_foreach(json_object_get(target, "attacks"), attack, cell) {
        if (!every && asb_streq(chaos_text(cell, "verdict"), "blocked"))
            continue;
        if (!ASB_TAKE(any, true)) {
            fputs("\nEvidence for ", to);
            print_text(to, 0, chaos_text(target, "name"));
            fputs(every ? "\n" : ", where it did not block\n", to);
        }
        fprintf(to, "  %-*s%-11s", NAME_WIDTH - 1, attack, chaos_text(cell, "verdict"));
        print_text(to, 0, chaos_text(cell, "evidence"));
        fputc('\n', to);
    }
}

bool chaos_has_first_30(const json_t *report)
{
    size_t count = 0;
    const char *attack;
    const json_t *about;
    json_object_foreach(json_object_get(report, "catalogue"), attack, about)
        count += json_is_true(json_object_get(about, "first_30"));
    return count == CHAOS_FIRST_COUNT;
}

void chaos_print_matrix(const json_t *report, bool every_evidence, FILE *to)
{
    const json_t *targets = json_object_get(report, "targets"), *target, *about;
    size_t i;
    const char *attack;
    json_array_foreach(targets, i, target)
        print_evidence(target, every_evidence, to);
    fputc('\n', to);
    print_text(to, NAME_WIDTH, "attack");
    json_array_foreach(targets, i, target)
        print_text(to, width_of(target), chaos_text(target, "name"));
    fputs("what closes it\n", to);
    json_object_foreach(json_object_get(report, "catalogue"), attack, about)
        print_row(report, attack, to);
    fputc('\n', to);
    if (chaos_has_first_30(report))
        print_totals(targets, "got through, of the first 30", "first_30", to);
    print_totals(targets, "got through", NULL, to);
    fputs("* on the program's own word. The rest were observed from outside, or proved by a "
          "secret.\n",
          to);
}
