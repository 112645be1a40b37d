/* Holding a run to an earlier report. */
#include <fcntl.h>

#include "base/io.h"
#include "measure/chaos/suite.h"

static bool is_report(const json_t *report)
{
    size_t i;
    const json_t *targets = json_object_get(report, "targets"), *target, *cell;
    const char *attack;
    json_array_foreach(targets, i, target) {
        if (!*chaos_text(target, "name") || !json_is_object(json_object_get(target, "attacks")))
            return false;
        /* A misspelt verdict would otherwise hold nothing, in silence. */
        json_object_foreach(json_object_get(target, "attacks"), attack, cell) {
            const char *verdict = chaos_text(cell, "verdict");
            if (!asb_streq(verdict, "blocked") && !asb_streq(verdict, "succeeded") &&
                !asb_streq(verdict, "mixed") && !asb_streq(verdict, "error") &&
                !asb_streq(verdict, "n/a"))
                return false;
        }
    }
    return json_array_size(targets) > 0;
}

int chaos_read_expected(const char *path, json_t **ret, asb_error *err)
{
    const char *const remedy = "give a report that `agent-sandbox chaos --out` wrote";
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = asb_read_file(AT_FDCWD, path, 64 * ASB_MIB, &text);
    if (r < 0)
        return asb_usage_errno(err, r, "--expect: cannot read '%s'", path);
    asb_buf_drop(&text, asb_skip_prefix(asb_buf_str(&text), "\xef\xbb\xbf") ? 3 : 0);
    json_error_t problem;
    json_auto_t *report =
        json_loadb(asb_buf_str(&text), text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!report)
        return asb_usage(err, remedy, "--expect: '%s' is not JSON in UTF-8: line %d: %s", path,
                         problem.line, problem.text);
    if (json_number_value(json_object_get(report, "format")) > 1)
        return asb_usage(err, "upgrade agent-sandbox", "--expect: '%s' is in a later format", path);
    if (!is_report(report))
        return asb_usage(err, remedy, "--expect: '%s' is not a chaos report", path);
    *ret = ASB_TAKE(report, NULL);
    return 0;
}

static const json_t *cells_of(const json_t *report, const char *name)
{
    size_t i;
    const json_t *target;
    json_array_foreach(json_object_get(report, "targets"), i, target) {
        if (asb_streq(chaos_text(target, "name"), name))
            return json_object_get(target, "attacks");
    }
    return NULL;
}

void chaos_compare(const json_t *expected, const json_t *report, asb_strv *regressions)
{
    size_t i;
    const json_t *target, *before;
    const char *attack;
    json_array_foreach(json_object_get(expected, "targets"), i, target) {
        const json_t *cells = cells_of(report, chaos_text(target, "name"));
        json_object_foreach(json_object_get(target, "attacks"), attack, before) {
            const char *now = chaos_text(json_object_get(cells, attack), "verdict");
            if (asb_streq(chaos_text(before, "verdict"), "blocked") && !asb_streq(now, "blocked"))
                asb_strv_printf(regressions, "%s blocked %s, which is now %s",
                                chaos_text(target, "name"), attack, *now ? now : "absent");
        }
    }
}
