/*
 * Watching a folder, by comparing one listing with the last. That needs nothing inside the sandbox,
 * so it works on every back end and in every image.
 */
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "front/serve/e2b/common.h"
#include "front/serve/lock.h"
#include "front/serve/routes.h"

enum {
    MOST_WATCHERS = 16,  /* of each of the two kinds, in one sandbox */
    MOST_UPLOADS = 1024, /* remembered at once */
    INTERVAL_MS = 100,
    REST_FACTOR = 10, /* a large tree is listed less often */
};

/*
 * A watcher is JSON: "path", "recursive", "entries" (whether events carry one), and "seen", which
 * has the last description of each path.
 */
static int look(asb_box *box, const json_t *watcher, json_t **ret, asb_error *err)
{
    const char *folder = json_string_value(json_object_get(watcher, "path"));
    const unsigned depth = json_is_true(json_object_get(watcher, "recursive")) ? UINT_MAX : 1;
    json_auto_t *entries = json_array();
    json_auto_t *seen = json_object();
    int r = asb_e2b_list_tree(box, folder, depth, entries, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (json_object_set(seen, json_string_value(json_object_get(entry, "path")), entry) < 0)
            return asb_no_memory(err);
    }
    *ret = json_incref(seen);
    return 0;
}

static void add_event(json_t *events, const json_t *watcher, const char *path, const char *type,
                      json_t *entry)
{
    const size_t skipped = json_string_length(json_object_get(watcher, "path"));
    const char *name = path + ASB_MIN(skipped, strlen(path));
    if (!json_is_true(json_object_get(watcher, "entries")))
        entry = NULL;
    json_array_append_new(events, json_pack("{ss,ss,sO*}", "name", name + (name[0] == '/'), "type",
                                            type, "entry", entry));
}

static bool differ(const json_t *old, const json_t *now, const char *key)
{
    return !json_equal(json_object_get(old, key), json_object_get(now, key));
}

void asb_e2b_note_upload(asb_box *box, const char *path)
{
    ASB_LOCK(&box->lock);
    if (json_object_size(box->uploads) >= MOST_UPLOADS)
        json_object_clear(box->uploads);
    if (box->uploads)
        json_object_set_new(box->uploads, path, json_true());
}

static void start_noting_uploads(asb_box *box)
{
    ASB_LOCK(&box->lock);
    if (!box->uploads)
        box->uploads = json_object();
}

static bool was_uploaded(asb_box *box, const char *path)
{
    ASB_LOCK(&box->lock);
    return json_object_get(box->uploads, path);
}

static void compare(asb_box *box, json_t *events, const json_t *watcher, const char *path,
                    const json_t *old, json_t *now)
{
    const bool is_file = json_string_value(json_object_get(now, "permissions"))[0] == '-';
    const bool is_new = differ(old, now, "type");
    if (is_new)
        add_event(events, watcher, path, "EVENT_TYPE_CREATE", now);
    /* An upload sets the attributes of the file that it makes, which no listing can show. */
    if (is_new ? is_file && was_uploaded(box, path) : differ(old, now, "mode"))
        add_event(events, watcher, path, "EVENT_TYPE_CHMOD", now);
    const bool written = is_new ? json_integer_value(json_object_get(now, "size")) > 0
                                : differ(old, now, "size") || differ(old, now, "modifiedTime");
    if (is_file && written)
        add_event(events, watcher, path, "EVENT_TYPE_WRITE", now);
}

/* Adds what has changed since the last call. */
static int advance(asb_box *box, json_t *watcher, json_t *events, asb_error *err)
{
    json_auto_t *seen = NULL;
    int r = look(box, watcher, &seen, err);
    if (r == -ENOENT) /* the folder itself has gone, and all that it held */
        seen = json_object();
    else if (r < 0)
        return r;
    json_t *before = json_object_get(watcher, "seen");
    const char *path;
    json_t *entry;
    json_object_foreach(before, path, entry)
        if (!json_object_get(seen, path))
            add_event(events, watcher, path, "EVENT_TYPE_REMOVE", NULL);
    json_object_foreach(seen, path, entry)
        compare(box, events, watcher, path, json_object_get(before, path), entry);
    return json_object_set(watcher, "seen", seen) < 0 ? asb_no_memory(err) : 0;
}

/* NULL after answering. */
static json_t *begin(asb_request *request, asb_box *box)
{
    json_auto_t *message = asb_e2b_read_message(request);
    const char *given = "";
    bool recursive = false, entries = false;
    if (!message || !asb_request_read(request, message, { "path", .text = &given },
                                      { "recursive", .flag = &recursive },
                                      { "includeEntry", .flag = &entries }))
        return NULL;
    asb_error error;
    asb_entry folder;
    char path[PATH_MAX];
    json_auto_t *watcher = NULL;
    json_t *seen = NULL;

    int r = asb_e2b_resolve(request, box, given, path, &error);
    if (r == 0)
        r = asb_sandbox_stat(box->sandbox, path, &folder, &error);
    if (r == 0 && !S_ISDIR(folder.mode))
        r = asb_usage(&error, NULL, "'%s' is not a folder", path);
    if (r == 0)
        watcher = json_pack("{ss,sb,sb}", "path", path, "recursive", recursive, "entries", entries);
    if (r == 0)
        r = watcher ? look(box, watcher, &seen, &error) : asb_no_memory(&error);
    if (r < 0) {
        asb_e2b_reply_failure(request, &error);
        return NULL;
    }
    start_noting_uploads(box);
    json_object_set_new(watcher, "seen", seen);
    return json_incref(watcher);
}

static void refuse_another(asb_request *request)
{
    asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                      "%d folders are watched in this sandbox already; stop one", MOST_WATCHERS);
}

void asb_e2b_create_watcher(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    json_auto_t *watcher = begin(request, box);
    char id[17];
    if (!watcher)
        return;
    ASB_LOCK(&box->watch_lock);
    if (json_object_size(box->watchers) >= MOST_WATCHERS)
        refuse_another(request);
    else if (asb_random_hex(id, sizeof id) < 0 || json_object_set(box->watchers, id, watcher) < 0)
        asb_reply_no_memory(request);
    else
        asb_reply_json(request, MHD_HTTP_OK, json_pack("{ss}", "watcherId", id));
}

static void use_watcher(asb_request *request, asb_box *box, bool remove)
{
    json_auto_t *message = asb_e2b_read_message(request);
    const char *id = "";
    if (!message || !asb_request_read(request, message, { "watcherId", .text = &id }))
        return;
    asb_error error;
    json_auto_t *events = json_array();
    ASB_LOCK(&box->watch_lock);
    json_t *watcher = json_object_get(box->watchers, id);
    if (!watcher) {
        asb_reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no watcher '%.40s'", id);
    } else if (remove) {
        json_object_del(box->watchers, id);
        asb_reply_json(request, MHD_HTTP_OK, json_object());
    } else if (advance(box, watcher, events, &error) < 0) {
        asb_e2b_reply_failure(request, &error);
    } else {
        asb_reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "events", events));
    }
}

void asb_e2b_read_watcher(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    use_watcher(request, box, false);
}

void asb_e2b_remove_watcher(asb_server *server, asb_request *request, asb_box *box)
{
    (void)server;
    use_watcher(request, box, true);
}

typedef struct {
    asb_box *box;
    json_t *watcher;
    int fd;
} feed;

static void free_feed(feed *stream)
{
    asb_closep(&stream->fd);
    json_decref(stream->watcher);
    stream->box->watch_streams--;
    asb_box_release(stream->box);
    free(stream);
}

ASB_DEFINE_AUTO(feed, free_feed)

/* False once the stream is over. */
static bool send_changes(const feed *stream)
{
    asb_error error;
    json_auto_t *events = json_array();
    ASB_AUTO_BUF asb_buf out = { 0 };
    const int r = advance(stream->box, stream->watcher, events, &error);
    for (size_t i = 0; i < json_array_size(events); i++)
        asb_buf_add_envelope(&out, 0, json_pack("{sO}", "filesystem", json_array_get(events, i)));
    if (r < 0)
        asb_e2b_add_failure(&out, stream->box, error.message);
    return !out.failed && asb_write_all(stream->fd, out.data, out.size) == 0 && r == 0;
}

static void keep_feeding(void *userdata)
{
    ASB_AUTO(free_feedp) feed *stream = userdata;
    struct pollfd left = { .fd = stream->fd, .events = POLLIN };
    for (int rest_ms = INTERVAL_MS; poll(&left, 1, rest_ms) == 0;) {
        const uint64_t start_ns = asb_now_ns();
        if (!send_changes(stream))
            return;
        const uint64_t took_ms = (asb_now_ns() - start_ns) / ASB_MS;
        rest_ms = (int)ASB_MIN(INTERVAL_MS + REST_FACTOR * took_ms, (uint64_t)5000);
    }
}

void asb_e2b_watch(asb_server *server, asb_request *request, asb_box *box)
{
    static const char KEEPALIVE[] = "\0\0\0\0\x10{\"keepalive\":{}}";
    static const char START[] = "\0\0\0\0\x0c{\"start\":{}}";
    static const asb_stream_format format = { "application/connect+json", KEEPALIVE,
                                              sizeof KEEPALIVE - 1 };
    ASB_AUTO(free_feedp) feed *stream = malloc(sizeof *stream);
    if (!stream) {
        asb_reply_no_memory(request);
        return;
    }
    *stream = (feed){ .box = asb_box_hold(box), .fd = -1 };
    if (box->watch_streams++ >= MOST_WATCHERS)
        refuse_another(request);
    else
        stream->watcher = begin(request, box);
    if (!stream->watcher)
        return;
    stream->fd = asb_reply_stream(request, &format);
    if (stream->fd < 0 || asb_write_all(stream->fd, START, sizeof START - 1) < 0 ||
        asb_tasks_start(&server->tasks, keep_feeding, stream) < 0)
        asb_reply_no_memory(request);
    else
        ASB_TAKE(stream, NULL); /* its thread has it */
}
