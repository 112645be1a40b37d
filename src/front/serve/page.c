/* Serves the embedded files of web/. */
#include <stdio.h>

#include "base/embed.h"
#include "front/serve/routes.h"

/* The page loads nothing from elsewhere, cannot be framed, and cannot turn a string into markup. */
static const char CONTENT_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

static const asb_embedded *find_file(const char *path)
{
    char name[64];
    snprintf(name, sizeof name, "web%s", asb_streq(path, "/") ? "/index.html" : path);
    return path[0] == '/' ? asb_embedded_find(name) : NULL;
}

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {
        { ".html", "text/html; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".js", "text/javascript; charset=utf-8" },
        { ".json", "application/json" },
        { ".svg", "image/svg+xml" },
    };
    for (size_t i = 0; i < ASB_COUNT(types); i++)
        if (asb_streq(strrchr(name, '.') ?: "", types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

bool asb_page_has(const char *path)
{
    return find_file(path) != NULL;
}

void asb_serve_page(asb_server *server, asb_request *request)
{
    (void)server;
    const asb_embedded *file = find_file(request->path);
    asb_reply(request, MHD_HTTP_OK, type_of(file->name), file->data, file->size);
    asb_reply_header(request, "Content-Security-Policy", CONTENT_POLICY);
    asb_reply_header(request, "Referrer-Policy", "same-origin");
}
