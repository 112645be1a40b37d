/* Parsing an image's name. Its parts go into URLs, so each is held to the specification's form. */
#include "provision/images/reference.h"

#include <stdio.h>

#include "base/path.h"
#include "provision/store/store.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define FORMS "write NAME[:TAG], NAME@sha256:DIGEST, oci:DIR[:TAG] or docker-archive:FILE"

enum { NAME_LENGTH_MAX = 255, TAG_LENGTH_MAX = 128 };

bool asb_digest_valid(const char *text)
{
    return text && asb_layer_key_valid(asb_skip_prefix(text, ASB_DIGEST_PREFIX));
}

static bool made_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

static bool repository_valid(const char *path)
{
    if (!made_of(path, LOWER "._-/"))
        return false;
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length == 0 || !strchr(LOWER, path[0]) || !strchr(LOWER, path[length - 1]))
            return false;
        if (path[length] == '\0')
            return true;
        path += length + 1;
    }
}

/* Ends `text` at the last `mark` of its last step, and returns what followed, or NULL. */
static const char *cut_suffix(char *text, char mark)
{
    char *at = strrchr(text, mark);
    if (!at || strchr(at, '/'))
        return NULL;
    *at = '\0';
    return at + 1;
}

/* As Docker does: the first step is a host if it has a dot or a port, or is localhost. */
static void place_repository(const char *name, asb_reference *ret)
{
    const int first = (int)strcspn(name, "/");
    const bool has_host = name[first] == '/' && (strcspn(name, ".:") < (size_t)first ||
                                                 asb_skip_prefix(name, "localhost/"));
    if (has_host) {
        snprintf(ret->host, sizeof ret->host, "%.*s", first, name);
        name += first + 1;
    }
    if (!has_host || asb_streq(ret->host, "index." ASB_DEFAULT_REGISTRY))
        snprintf(ret->host, sizeof ret->host, ASB_DEFAULT_REGISTRY);
    const bool is_official = asb_streq(ret->host, ASB_DEFAULT_REGISTRY) && !strchr(name, '/');
    snprintf(ret->path, sizeof ret->path, "%s%s", is_official ? "library/" : "", name);
}

static int parse_remote(const char *text, asb_reference *ret, asb_error *err)
{
    char name[NAME_LENGTH_MAX + TAG_LENGTH_MAX + ASB_DIGEST_SIZE + 2];

    snprintf(name, sizeof name, "%s", text);
    const char *digest = cut_suffix(name, '@');
    const char *tag = cut_suffix(name, ':');
    if (strlen(text) >= sizeof name || strlen(name) > NAME_LENGTH_MAX)
        return asb_usage(err, FORMS, "the image's name '%.60s...' is too long", text);
    if (digest && !asb_digest_valid(digest))
        return asb_usage(err, "a digest is sha256: and 64 hex digits",
                         "the image '%s' has a malformed digest", text);
    if (tag &&
        (!made_of(tag, ALPHANUMERIC "._-") || strchr(".-", *tag) || strlen(tag) > TAG_LENGTH_MAX))
        return asb_usage(err, FORMS, "the image '%s' has a malformed tag", text);
    place_repository(name, ret);
    if (!made_of(ret->host, ALPHANUMERIC ".-:[]") || !repository_valid(ret->path))
        return asb_usage(err, FORMS ", with NAME in lower case", "'%s' is no image's name", text);

    /* A digest settles which image it is, so a tag beside it is only a remark. */
    if (digest)
        snprintf(ret->digest, sizeof ret->digest, "%s", digest);
    else
        snprintf(ret->tag, sizeof ret->tag, "%s", tag ? tag : "latest");
    snprintf(ret->name, sizeof ret->name, "%s/%s%s%s%s", ret->host, ret->path, digest ? "@" : ":",
             ret->tag, ret->digest);
    return 0;
}

/* The path need not exist any more: the store may still have what was loaded from it. */
static int make_absolute(const char *path, char ret_path[PATH_MAX])
{
    char cwd[PATH_MAX];

    if (realpath(path, ret_path))
        return 0;
    if (*path == '/')
        return asb_path_format(ret_path, "%s", path);
    if (!getcwd(cwd, sizeof cwd))
        return asb_errno();
    return asb_path_format(ret_path, "%s/%s", cwd, path);
}

static int parse_local(const char *text, asb_reference *ret, asb_error *err)
{
    const char *place = strchr(text, ':') + 1;
    char path[PATH_MAX];

    /* A tag may hold colons and slashes, so the path ends at the first colon unless it exists. */
    size_t length = access(place, F_OK) == 0 ? strlen(place) : strcspn(place, ":");
    const char *tag = place[length] ? place + length + 1 : "";
    if (length == 0 || strlen(tag) >= sizeof ret->tag)
        return asb_usage(err, FORMS, "'%s' is no image's name", text);
    int r = asb_path_format(path, "%.*s", (int)length, place);
    if (r == 0)
        r = make_absolute(path, ret->path);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot find '%s'", text);
    snprintf(ret->tag, sizeof ret->tag, "%s", tag);
    snprintf(ret->name, sizeof ret->name, "%.*s%s%s%s", (int)(place - text), text, ret->path,
             *tag ? ":" : "", tag);
    return 0;
}

int asb_reference_parse(const char *text, asb_reference *ret, asb_error *err)
{
    *ret = (asb_reference){ .origin = ASB_FROM_REGISTRY };
    if (asb_skip_prefix(text, "oci:"))
        ret->origin = ASB_FROM_LAYOUT;
    else if (asb_skip_prefix(text, "docker-archive:"))
        ret->origin = ASB_FROM_ARCHIVE;
    else
        return parse_remote(text, ret, err);
    return parse_local(text, ret, err);
}
