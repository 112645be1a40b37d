/* Keeps a sandbox's contexts, and serves /contexts. */
#include "front/serve/e2b/contexts.h"

#include <stdio.h>
#include <strings.h>
#include <sys/eventfd.h>

#include "base/text.h"
#include "front/serve/e2b/common.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"
#include "sandbox/cells/extras.h"

#define DEFAULT_ID "default"

enum { MOST_CONTEXTS = 16 };

static const struct {
    const char *name, *short_name, *default_id;
} languages[] = {
    { "python", "py", DEFAULT_ID },
    { "javascript", "js", "default-javascript" },
    { "typescript", "ts", "default-typescript" },
    { "bash", "sh", "default-bash" },
};

const char *asb_e2b_default_context(const char *language)
{
    for (size_t i = 0; i < ASB_COUNT(languages); i++)
        if (asb_streq(language, languages[i].name))
            return languages[i].default_id;
    return DEFAULT_ID;
}

void asb_e2b_context_release(asb_e2b_context *context)
{
    if (--context->references > 0)
        return;
    asb_interpreter_free(context->interpreter);
    asb_closep(&context->retired_fd);
    free(context);
}

void asb_e2b_contexts_free(asb_box *box)
{
    for (asb_e2b_context *context = LIST_FIRST(&box->contexts), *next; context; context = next) {
        next = LIST_NEXT(context, link);
        asb_e2b_context_release(context);
    }
}

/* This and the next two need the sandbox's lock. What they give is borrowed from the list. */
static asb_e2b_context *look_up(const asb_box *box, const char *id)
{
    asb_e2b_context *context;
    LIST_FOREACH(context, &box->contexts, link)
    if (asb_streq(context->id, id))
        break;
    return context;
}

static int add(asb_box *box, const char *id, const char *language, const char *cwd,
               asb_e2b_context **ret, asb_error *err)
{
    ASB_AUTO_CONTEXT asb_e2b_context *context = malloc(sizeof *context);
    if (!context)
        return asb_no_memory(err);
    *context = (asb_e2b_context){ .language = language,
                                  .references = 1,
                                  .retired_fd = eventfd(0, EFD_CLOEXEC) };
    if (context->retired_fd < 0)
        return asb_fail_errno(err, -errno, "cannot make a context");
    snprintf(context->id, sizeof context->id, "%s", id);
    int status = asb_box_resolve(box, cwd, context->cwd, err)
                     ?: asb_interpreter_new(box->sandbox, context->cwd, &context->interpreter, err);
    if (status < 0)
        return status;
    asb_interpreter_add_extras(context->interpreter);
    LIST_INSERT_HEAD(&box->contexts, context, link);
    *ret = ASB_TAKE(context, NULL);
    return 0;
}

static int look_up_or_add_default(asb_box *box, const char *id, asb_e2b_context **ret,
                                  asb_error *err)
{
    *ret = look_up(box, id);
    if (*ret)
        return 0;
    for (size_t i = 0; i < ASB_COUNT(languages); i++)
        if (asb_streq(id, languages[i].default_id))
            return add(box, id, languages[i].name, "", ret, err);
    return asb_fail(err, -ENOENT, NULL, "there is no context '%.60s'", id);
}

int asb_e2b_context_find(asb_box *box, const char *id, asb_e2b_context **ret, asb_error *err)
{
    asb_e2b_context *context;
    ASB_LOCK(&box->lock);
    const int status = look_up_or_add_default(box, id, &context, err);
    if (status < 0)
        return status;
    context->references++;
    *ret = context;
    return 0;
}

/* 404, because with any other status the client drops the message. */
bool asb_e2b_check_language(asb_request *request, const char **language)
{
    const char *given = *language ?: languages[0].name;
    for (size_t i = 0; i < ASB_COUNT(languages); i++) {
        if (strcasecmp(given, languages[i].name) == 0 ||
            strcasecmp(given, languages[i].short_name) == 0) {
            *language = languages[i].name;
            return true;
        }
    }
    asb_reply_problem(
        request, MHD_HTTP_NOT_FOUND,
        "the language '%.40s' is not supported: cells are Python, JavaScript, TypeScript or "
        "bash; run others as commands",
        given);
    return false;
}

static json_t *describe(const asb_e2b_context *context)
{
    return json_pack("{ss,ss,so}", "id", context->id, "language", context->language, "cwd",
                     asb_json_text(context->cwd));
}

static json_t *describe_all(const asb_box *box)
{
    json_t *all = json_array();
    const asb_e2b_context *context;
    LIST_FOREACH(context, &box->contexts, link)
    if (!asb_skip_prefix(context->id, DEFAULT_ID))
        json_array_insert_new(all, 0, describe(context));
    /* The default ones are made on demand, but E2B has them from the start. */
    for (size_t i = ASB_COUNT(languages); i-- > 0;) {
        context = look_up(box, languages[i].default_id);
        if (context)
            json_array_insert_new(all, 0, describe(context));
    }
    return all;
}

void asb_e2b_create_context(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *body = asb_request_json(request);
    const char *language = NULL, *cwd = "";
    if (!body ||
        !asb_request_read(request, body, { "language", .text = &language },
                          { "cwd", .text = &cwd }) ||
        !asb_e2b_check_language(request, &language))
        return;
    asb_error error;
    asb_e2b_context *context;
    char id[sizeof context->id];
    ASB_LOCK(&box->lock);
    json_auto_t *others = describe_all(box);
    if (json_array_size(others) >= MOST_CONTEXTS)
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "the sandbox has %d contexts already; remove one", MOST_CONTEXTS);
    else if (asb_random_hex(id, sizeof id) < 0)
        asb_reply_no_memory(request);
    else if (add(box, id, language, cwd, &context, &error) < 0)
        asb_e2b_reply_failure(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_OK, describe(context));
}

void asb_e2b_list_contexts(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    asb_error error;
    asb_e2b_context *context;
    ASB_LOCK(&box->lock);
    if (look_up_or_add_default(box, DEFAULT_ID, &context, &error) < 0 ||
        look_up_or_add_default(box, asb_e2b_default_context("javascript"), &context, &error) < 0)
        asb_e2b_reply_failure(request, &error);
    else
        asb_reply_json(request, MHD_HTTP_OK, describe_all(box));
}

/* Takes a context off the list, and gives the list's reference to it. */
static int unlist(asb_box *box, const char *id, bool replace, asb_e2b_context **ret, asb_error *err)
{
    asb_e2b_context *old, *fresh;
    ASB_LOCK(&box->lock);
    int status = look_up_or_add_default(box, id, &old, err);
    if (status == 0 && replace)
        status = add(box, id, old->language, old->cwd, &fresh, err);
    if (status < 0)
        return status;
    LIST_REMOVE(old, link);
    *ret = old;
    return 0;
}

static void retire(asb_request *request, asb_box *box, bool replace)
{
    asb_error error;
    ASB_AUTO_CONTEXT asb_e2b_context *old = NULL;
    if (unlist(box, request->parameter, replace, &old, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
        return;
    }
    eventfd_write(old->retired_fd, 1);
    asb_reply_json(request, MHD_HTTP_OK, json_object());
}

void asb_e2b_restart_context(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    retire(request, box, true);
}

void asb_e2b_remove_context(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    retire(request, box, false);
}
