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

/* Adds a paragraph under a label, unless there is nothing to say. */
static void add_fact(asb_buf *out, const char *label, const char *text)
{
    if (!*text)
        return;
    add(out, "<p><strong>", label);
    add(out, ":</strong> ", text);
    asb_buf_add_str(out, "</p>");
}

static int count_in(const json_t *counts, const char *key)
{
    return (int)json_integer_value(json_object_get(counts, key));
}

/* "a filter of system calls (seccomp); ... (user)", from the header's "seccomp, user". */
static void explain_protections(const json_t *words, const char *names, asb_buf *out)
{
    const json_t *meanings = json_object_get(words, "protections");
    for (size_t length; *(names += strspn(names, ", ")); names += length) {
        length = strcspn(names, ", ");
        const char *meaning = json_string_value(json_object_getn(meanings, names, length));
        asb_buf_printf(out, "%s%s (%.*s)", out->size ? "; " : "", meaning ?: "a protection",
                       (int)length, names);
    }
}

static void add_protections(asb_buf *out, const json_t *words, const char *label, const char *names)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    explain_protections(words, names, &text);
    add_fact(out, label, asb_buf_str(&text));
}

static void add_measured(asb_buf *out, const json_t *words, const char *label, const json_t *names)
{
    size_t i;
    const json_t *name;
    ASB_AUTO_BUF asb_buf text = { 0 };
    json_array_foreach(names, i, name)
        explain_protections(words, json_string_value(name) ?: "", &text);
    add_fact(out, label, text.size ? text.data : "no one protection");
}

static void add_cell(asb_buf *out, const json_t *words, const json_t *target, const char *attack,
                     const json_t *about)
{
    const json_t *cell = json_object_get(json_object_get(target, "attacks"), attack);
    const char *verdict = chaos_text(cell, "verdict");
    const bool is_open = asb_streq(verdict, "succeeded") || asb_streq(verdict, "mixed");
    const bool judged = is_open || asb_streq(verdict, "blocked");
    add(out, "<td><span class=\"target\">", chaos_text(target, "name"));
    add(out, "</span><details><summary class=\"", asb_streq(verdict, "n/a") ? "na" : verdict);
    add(out, "\">", verdict);
    add(out, " <small>", judged ? chaos_text(cell, "grade") : "");
    add(out, "</small></summary><p>", chaos_text(json_object_get(words, "verdicts"), verdict));
    asb_buf_add_str(out, "</p>");
    add_fact(out, "What happened", chaos_text(cell, "evidence"));
    if (is_open)
        add_protections(out, words, "What would close it", chaos_text(about, "closed_by"));
    if (json_object_get(cell, "closed_alone_by")) {
        add_measured(out, words, "Measured to close it alone",
                     json_object_get(cell, "closed_alone_by"));
        add_measured(out, words, "Measured to open without",
                     json_object_get(cell, "opens_without"));
    }
    asb_buf_add_str(out, "</details></td>");
}

static void add_row(asb_buf *out, const json_t *words, const json_t *report, const char *attack,
                    const json_t *about)
{
    size_t i;
    const json_t *target;
    const char *method = chaos_text(about, "judged");
    const char *condition = chaos_text(json_object_get(words, "conditions"), method);
    add(out, "<tr><th scope=\"row\"><details><summary><code>", attack);
    add(out, "</code> <small>", chaos_text(about, "category"));
    asb_buf_add_str(out, "</small></summary>");
    add_fact(out, "What it tries", chaos_text(about, "tries"));
    add_fact(out, "How it is judged", *condition ? condition : method);
    add_protections(out, words, "Meant to be closed by", chaos_text(about, "closed_by"));
    add_fact(out, "Reference", chaos_text(about, "reference"));
    asb_buf_add_str(out, "</details></th>");
    json_array_foreach(json_object_get(report, "targets"), i, target)
        add_cell(out, words, target, attack, about);
    /* An ablation's findings stay as the command prints them. Each cell has them in words. */
    ASB_AUTO_BUF asb_buf closed_by = { 0 };
    chaos_closed_by(report, attack, &closed_by);
    if (asb_streq(asb_buf_str(&closed_by), chaos_text(about, "closed_by"))) {
        asb_buf_drop(&closed_by, closed_by.size);
        explain_protections(words, chaos_text(about, "closed_by"), &closed_by);
    }
    add(out, "<td class=\"soft\"><span class=\"target\">Protection against it</span>",
        asb_buf_str(&closed_by));
    asb_buf_add_str(out, "</td></tr>\n");
}

static void add_totals(asb_buf *out, const json_t *targets, bool with_first)
{
    size_t i;
    const json_t *target;
    asb_buf_add_str(out, "<ul class=\"totals\">");
    json_array_foreach(targets, i, target) {
        const json_t *first = json_object_get(target, "first_30");
        add(out, "<li><strong>", chaos_text(target, "name"));
        asb_buf_printf(out, "</strong><br>%d of %d applicable got through",
                       count_in(target, "succeeded"), count_in(target, "applicable"));
        if (with_first)
            asb_buf_printf(out, "<br><small>%d of %d applicable in the first 30</small>",
                           count_in(first, "succeeded"), count_in(first, "applicable"));
        if (count_in(target, "errors") > 0)
            asb_buf_printf(out, "<br><span class=\"error\">%d did not run</span>",
                           count_in(target, "errors"));
        asb_buf_add_str(out, "</li>");
    }
    asb_buf_add_str(out, "</ul>\n");
}

/* The command fails for an `error` cell, so a target's first must not wait behind a click. */
static void add_first_error(asb_buf *out, const json_t *target)
{
    const char *attack;
    const json_t *cell;
    json_object_foreach(json_object_get(target, "attacks"), attack, cell) {
        if (!asb_streq(chaos_text(cell, "verdict"), "error"))
            continue;
        add(out, "<p class=\"failure\"><span class=\"error\">", attack);
        add(out, " did not run under ", chaos_text(target, "name"));
        add(out, ":</span> ", chaos_text(cell, "evidence"));
        if (count_in(target, "errors") > 1)
            asb_buf_printf(out, "<br>Nor did %d more; each one's cell says why.",
                           count_in(target, "errors") - 1);
        asb_buf_add_str(out, "</p>\n");
        return;
    }
}

static void add_introduction(asb_buf *out, const json_t *words, const json_t *report)
{
    const json_t *host = json_object_get(report, "host");
    const int reps = count_in(report, "reps");
    add(out, "<p class=\"soft\">Made <time>", chaos_text(report, "date"));
    add(out, "</time> by agent-sandbox ", chaos_text(report, "version"));
    add(out, ", as ", json_is_true(json_object_get(host, "root")) ? "root" : "an ordinary user");
    add(out, " on Linux ", chaos_text(host, "kernel"));
    asb_buf_printf(out, ", with %d run%s of each attack.</p>\n", reps, reps == 1 ? "" : "s");
    add(out,
        "<p>Each row is a real attack program, and each column a sandbox that ran it. An attack "
        "that <span class=\"succeeded\">succeeded</span> got through. One that is n/a does not "
        "apply, or fails with every defence off too. ",
        chaos_has_first_30(report) ? chaos_text(words, "first_30") : "");
    asb_buf_add_str(out,
                    "</p>\n<p>Open a cell for its evidence, which is <i>observed</i> from outside, "
                    "<i>proved</i> by a secret in the output, or only <i>reported</i> by the "
                    "program itself.</p>\n");
}

void chaos_render_html(const json_t *report, asb_buf *out)
{
    size_t i;
    const json_t *targets = json_object_get(report, "targets"), *target, *about;
    const char *attack;
    /* The served page explains a cell in the same words. */
    json_auto_t *words = json_loads(asb_embedded_find("web/words.json")->data, 0, NULL);
    asb_buf_printf(out,
                   "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "style-src 'unsafe-inline'\">\n"
                   "<title>What each sandbox stops</title>\n<style>\n%s</style>\n<h1>What each "
                   "sandbox stops</h1>\n",
                   asb_embedded_find("src/measure/chaos/report.css")->data);
    add_introduction(out, words, report);
    add_totals(out, targets, chaos_has_first_30(report));
    json_array_foreach(targets, i, target)
        add_first_error(out, target);
    asb_buf_printf(out, "<main style=\"--targets: %zu\"><table><thead><tr><th>Attack</th>",
                   json_array_size(targets));
    json_array_foreach(targets, i, target) {
        add(out, "<th scope=\"col\">", chaos_text(target, "name"));
        asb_buf_add_str(out, "</th>");
    }
    asb_buf_add_str(out, "<th>Protection against it</th></tr></thead><tbody>\n");
    json_object_foreach(json_object_get(report, "catalogue"), attack, about)
        add_row(out, words, report, attack, about);
    asb_buf_add_str(out, "</tbody></table></main></html>\n");
}
