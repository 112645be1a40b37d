/* Starting Python as a slot's template. */
#include "runner/warm/template.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "core/filter/filter.h"
#include "runner/warm/protocol.h"

/* Without --preload, a start that takes longer than a job may is not worth waiting for. */
enum { PRELOAD_MS = 300000, START_MS = 10000 };

static asb_reader bytes_of(const void *data, size_t size)
{
    return (asb_reader){ data, size, false };
}

/* The command and the variables of a cold start, and then the one that brings in our object. */
static int describe_start(const asb_sandbox *sandbox, asb_template *template, asb_error *err)
{
    const asb_policy *policy = asb_sandbox_policy(sandbox);
    asb_strv_add(&template->argv, "python3");
    asb_strv_printf(&template->argv, "%s/" ASB_TEMPLATE_SCRIPT, policy->workdir);
    asb_strv_extend(&template->env, asb_strv_items(&asb_sandbox_link(sandbox)->setup.env));
    for (size_t i = 0; i < policy->env.count; i++)
        asb_strv_put_env(&template->env, policy->env.items[i]);
    if (asb_strv_get_env(&template->env, "LD_PRELOAD"))
        return asb_fail(err, -ENOTSUP, NULL, "warm starts need LD_PRELOAD for themselves");
    asb_strv_add(&template->env, WARM_PRELOAD_VARIABLE);
    return template->argv.failed || template->env.failed ? asb_no_memory(err) : 0;
}

static void write_brief(const asb_policy *policy, const asb_python_start *start, asb_buf *brief)
{
    char seed[16];
    snprintf(seed, sizeof seed, "%u", start->hash_seed);
    asb_put_u32(brief, (*start->preload ? WARM_VOUCHED_FOR : 0) |
                           (policy->stdin_file ? WARM_INPUT_IS_FILE : 0));
    ASB_AUTO_BUF asb_buf helper = { 0 };
    asb_buf_add_str(&helper, asb_embedded_find("src/runner/warm/template.py")->data);
    asb_buf_add_str(&helper, start->prelude ? start->prelude : "");
    brief->failed |= helper.failed;
    asb_put_str(brief, asb_buf_str(&helper));
    asb_put_str(brief, start->preload);
    asb_put_str(brief, seed);
}

static int explain(int code, const char *preload, const asb_buf *report, const asb_buf *printed,
                   asb_error *err)
{
    if (code == -ECANCELED)
        return asb_cancelled(err);
    const bool refused = *asb_buf_str(report) == WARM_BAD_PRELOAD;
    const char *words = refused ? report->data + 1 : asb_buf_str(printed);
    size_t length = strlen(words);
    while (length > 0 && words[length - 1] == '\n')
        length--;
    char text[400];
    asb_escape(text, sizeof text, words, length);
    const char *colon = *text ? ": " : "";

    if (code < 0 && code != ASB_SLOT_NO_TEMPLATE && !refused)
        return asb_fail_errno(err, code, "cannot set up a slot");
    if (!*preload)
        return asb_fail(err, -ENOTSUP, NULL, "python3 cannot be a template%s%s", colon, text);
    if (!refused)
        return asb_usage(err, "import it in the job instead",
                         "cannot preload '%s': the interpreter ended%s%s", preload, colon, text);
    return asb_usage(
        err,
        strstr(text, "ModuleNotFoundError")
            ? "install it with --with, or name an interpreter that has it with --python"
            : "import it in the job instead",
        "cannot preload '%s': %s", preload, text);
}

int asb_python_template_start(asb_slot *slot, const asb_template *base,
                              const asb_python_start *start, int cancel_fd, asb_buf *modules,
                              asb_error *err)
{
    const asb_sandbox *sandbox = asb_slot_sandbox(slot);
    const bool preloading = *start->preload;
    ASB_AUTO(asb_template_free) asb_template template = *base;
    ASB_AUTO_BUF asb_buf brief = { 0 }, filter = { 0 }, report = { 0 }, printed = { 0 };
    int r = describe_start(sandbox, &template, err);
    if (r == 0 && preloading)
        r = asb_filter_compose(asb_sandbox_link(sandbox)->filter_parts,
                               &(asb_strv){ (char *[]){ "setns", NULL }, 1, false }, &filter, err);
    if (r < 0)
        return r;
    write_brief(asb_sandbox_policy(sandbox), start, &brief);
    if (brief.failed)
        return asb_no_memory(err);
    const asb_embedded *object = asb_embedded_find("warm.so");
    template.object = bytes_of(object->data, object->size);
    template.brief = bytes_of(brief.data, brief.size);
    template.start_filter = bytes_of(filter.data, filter.size);

    r = asb_slot_start(slot, &template, asb_deadline_ns(preloading ? PRELOAD_MS : START_MS),
                       cancel_fd, &report, &printed);
    /* What Python prints as it starts would be part of every cold job's output. */
    const bool noisy = printed.size > 0 && !preloading;
    if (r < 0 || *asb_buf_str(&report) != WARM_READY || noisy)
        return explain(r, start->preload, &report, &printed, err);
    asb_buf_printf(modules, ",%s,", report.data + 1);
    return modules->failed ? asb_no_memory(err) : 0;
}
