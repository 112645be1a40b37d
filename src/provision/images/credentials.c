/* Reads $DOCKER_CONFIG/config.json, and asks the credential helper that it names. */
#include "provision/images/credentials.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "provision/images/reference.h"
#include "provision/store/store.h"

/* The name under which `docker login` keeps the default registry's. */
#define DEFAULT_SERVER "https://index." ASB_DEFAULT_REGISTRY "/v1/"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

void asb_credentials_free(asb_credentials *credentials)
{
    asb_buf_free(&credentials->basic);
    asb_buf_free(&credentials->refresh_token);
}

/* Leaves *ret NULL when there is none. */
static int read_configuration(json_t **ret, asb_error *err)
{
    const char *folder = getenv("DOCKER_CONFIG");
    const char *home = getenv("HOME");
    ASB_AUTO_BUF asb_buf text = { 0 };
    char path[PATH_MAX];
    json_error_t why;
    int r;

    if (folder && *folder)
        r = asb_path_format(path, "%s/config.json", folder);
    else
        r = asb_path_format(path, "%s/.docker/config.json", home ? home : "");
    if (r == 0)
        r = asb_read_file(AT_FDCWD, path, 16 * ASB_MIB, &text);
    if (r == -ENOENT || (r == 0 && text.size == 0))
        return 0;
    if (r < 0)
        return asb_fail_errno(err, r, "cannot read Docker's configuration '%s'", path);
    const char *start = asb_skip_prefix(text.data, BYTE_ORDER_MARK);
    *ret = json_loads(start ? start : text.data, 0, &why);
    /* jansson's own message quotes the text near the fault, which may be a password. */
    if (!json_is_object(*ret))
        return asb_fail(err, -EBADMSG, "mend it, as JSON in UTF-8, or run `docker login` anew",
                        "Docker's configuration '%s' is no JSON object (line %d)", path,
                        ASB_MAX(why.line, 1));
    return 0;
}

static void set_login(asb_credentials *to, const char *user, const char *password)
{
    ASB_AUTO_BUF asb_buf pair = { 0 };

    asb_buf_printf(&pair, "%s:%s", user, password);
    asb_buf_add_base64(&to->basic, pair.data, pair.size);
    to->basic.failed |= pair.failed;
}

static int ask_helper(const char *helper, const char *server, asb_credentials *ret, asb_error *err)
{
    ASB_AUTO_BUF asb_buf out = { 0 }, errors = { 0 };
    char program[128];

    snprintf(program, sizeof program, "docker-credential-%s", helper);
    const asb_command command = { .argv = (const char *[]){ program, "get", NULL },
                                  .input = server,
                                  .input_size = strlen(server),
                                  .out = &out,
                                  .errors = &errors };
    int status = strchr(helper, '/') ? -ENOENT : asb_command_run(&command);
    if (status < 0)
        return asb_fail(err, status, "install it, or take it out of Docker's config.json",
                        "cannot run the credential helper %s: %s", program, strerror(-status));
    if (status > 0 && strstr(asb_buf_str(&out), "credentials not found"))
        return 0;
    if (status > 0)
        return asb_fail(err, -EACCES, NULL, "the credential helper %s failed: %.200s", program,
                        asb_buf_str(errors.size > 0 ? &errors : &out));

    json_auto_t *answer = json_loads(asb_buf_str(&out), 0, NULL);
    const char *user = asb_record_text(answer, "Username");
    const char *secret = asb_record_text(answer, "Secret");
    if (!json_is_object(answer))
        return asb_fail(err, -EBADMSG, NULL, "the credential helper %s gave no JSON", program);
    if (asb_streq(user, "<token>"))
        asb_buf_add_str(&ret->refresh_token, secret);
    else if (*secret)
        set_login(ret, user, secret);
    return 0;
}

/* A key of "auths" is a host or a URL. */
static bool names_host(const char *key, const char *host)
{
    const char *scheme_end = strstr(key, "://");
    if (scheme_end)
        key = scheme_end + strlen("://");
    if (asb_streq(host, ASB_DEFAULT_REGISTRY) && asb_skip_prefix(key, "index."))
        key += strlen("index.");
    const char *rest = asb_skip_prefix(key, host);
    return rest && (*rest == '\0' || *rest == '/');
}

static int take_entry(const json_t *entry, const char *host, asb_credentials *ret, asb_error *err)
{
    const char *encoded = asb_record_text(entry, "auth");
    ASB_AUTO_BUF asb_buf pair = { 0 };

    asb_buf_add_str(&ret->refresh_token, asb_record_text(entry, "identitytoken"));
    /* Decoded and encoded again, so that no line break in it reaches a header. */
    if (asb_buf_decode_base64(&pair, encoded, strlen(encoded)) < 0)
        return asb_fail(err, -EBADMSG, "run `docker login` anew",
                        "the login to %s in Docker's configuration is not base64", host);
    if (pair.size > 0)
        asb_buf_add_base64(&ret->basic, pair.data, pair.size);
    else if (*asb_record_text(entry, "password"))
        set_login(ret, asb_record_text(entry, "username"), asb_record_text(entry, "password"));
    return 0;
}

static int take_stored(json_t *auths, const char *host, asb_credentials *ret, asb_error *err)
{
    const char *key;
    json_t *entry;

    json_object_foreach(auths, key, entry)
        if (names_host(key, host))
            return take_entry(entry, host, ret, err);
    return 0;
}

int asb_credentials_find(const char *host, asb_credentials *ret, asb_error *err)
{
    const char *server = asb_streq(host, ASB_DEFAULT_REGISTRY) ? DEFAULT_SERVER : host;
    json_auto_t *configuration = NULL;

    int r = read_configuration(&configuration, err);
    if (r < 0)
        return r;
    const char *helper = asb_record_text(json_object_get(configuration, "credHelpers"), server);
    if (!*helper)
        helper = asb_record_text(configuration, "credsStore");
    if (*helper)
        r = ask_helper(helper, server, ret, err);
    if (r == 0 && ret->basic.size == 0 && ret->refresh_token.size == 0)
        r = take_stored(json_object_get(configuration, "auths"), host, ret, err);
    if (r == 0 && (ret->basic.failed || ret->refresh_token.failed))
        return asb_no_memory(err);
    return r;
}
