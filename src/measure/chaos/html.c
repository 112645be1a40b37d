/* The matrix as one page that needs nothing else, and in which nothing can run. */
#include "base/embed.h"
#include "measure/chaos/suite.h"

static void add_text(asb_buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            asb_buf_printf(out, "&#%d;", *text);
        else
            asb_buf_add(out, text, 1);
    }
}

/* Adds markup, then text that stays text. */
static void add(asb_buf *out, const char *markup, const char *text)
{
    asb_buf_add_str(out, markup);
    add_text(out, text);
}

static void add_total(asb_buf *out, const json_t *counts, const char *after)
{
    asb_buf_printf(out, "<br><small>%d of %d applicable %s</small>",
                   (int)json_integer_value(json_object_get(counts, "succeeded")),
                   (int)json_integer_value(json_object_get(counts, "applicable")), after);
}

static void add_cell(asb_buf *out, const json_t *cell)
{
    const char *verdict = chaos_text(cell, "verdict");
    bool applies = !asb_streq(verdict, "n/a");
    add(out, "<td><details><summary class=\"", applies ? verdict : "na");
    add(out, "\">", verdict);
    add(out, " <small>", applies ? chaos_text(cell, "grade") : "");
    add(out, "</small></summary><p>", chaos_text(cell, "evidence"));
    asb_buf_add_str(out, "</p></details></td>");
}

static void add_row(asb_buf *out, const json_t *report, const char *attack, const json_t *about)
{
    size_t i;
    const json_t *target;
    add(out, "<tr><th scope=\"row\"><details><summary><code>", attack);
    add(out, "</code> <small>", chaos_text(about, "category"));
    add(out, "</small></summary><p>", chaos_text(about, "tries"));
    add(out, "</p><p>", chaos_text(about, "judged"));
    add(out, "</p><p>", chaos_text(about, "reference"));
    asb_buf_add_str(out, "</p></details></th>");
    json_array_foreach(json_object_get(report, "targets"), i, target)
        add_cell(out, json_object_get(json_object_get(target, "attacks"), attack));
    ASB_AUTO_BUF asb_buf closed_by = { 0 };
    chaos_closed_by(report, attack, &closed_by);
    add(out, "<td class=\"soft\">", asb_buf_str(&closed_by));
    asb_buf_add_str(out, "</td></tr>\n");
}

void chaos_render_html(const json_t *report, asb_buf *out)
{
    size_t i;
    const json_t *target, *about;
    const char *attack;
    asb_buf_printf(out,
                   "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "style-src 'unsafe-inline'\">\n"
                   "<title>What each sandbox stops</title>\n<style>\n%s</style>\n<h1>What each "
                   "sandbox stops</h1>\n",
                   asb_embedded_find("src/measure/chaos/report.css")->data);
    add(out, "<p class=\"soft\">agent-sandbox ", chaos_text(report, "version"));
    add(out, " on Linux ", chaos_text(json_object_get(report, "host"), "kernel"));
    asb_buf_printf(out,
                   ", repetitions: %d. Open a cell for its evidence. <i>Observed</i>: the harness "
                   "saw it from outside. "
                   "<i>Proved</i>: by a secret in the output. <i>Reported</i>: the program's own "
                   "word. An attack "
                   "is n/a where it fails with every defence off "
                   "too.</p>\n<main><table><thead><tr><th>Attack</th>",
                   (int)json_integer_value(json_object_get(report, "reps")));
    json_array_foreach(json_object_get(report, "targets"), i, target) {
        add(out, "<th>", chaos_text(target, "name"));
        add_total(out, target, "got through");
        add_total(out, json_object_get(target, "first_30"), "in the first 30");
        asb_buf_add_str(out, "</th>");
    }
    asb_buf_add_str(out, "<th>What closes it</th></tr></thead><tbody>\n");
    json_object_foreach(json_object_get(report, "catalogue"), attack, about)
        add_row(out, report, attack, about);
    asb_buf_add_str(out, "</tbody></table></main></html>\n");
}
