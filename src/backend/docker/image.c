/* Finds, pulls and inspects images. */
#include "backend/docker/image.h"

#include <fcntl.h>
#include <jansson.h>
#include <poll.h>

#include "backend/call.h"
#include "backend/docker/container.h"
#include "base/text.h"

#if defined(__x86_64__)
#define GUEST_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define GUEST_ARCHITECTURE "arm64"
#endif

/* The user of the `agent` profile, for whom the tool image is made. */
enum { TOOL_IMAGE_UID = 10001 };

enum { COMPLAINT_MAX = 64 << 10 };

void asb_image_free(asb_image *image)
{
    asb_strv_free(&image->env);
    asb_strv_free(&image->volumes);
}

static int inspect(const char *program, int cancel_fd, asb_image *image, asb_error *err)
{
    ASB_AUTO_CALL asb_call call = asb_call_of(program, "image", "inspect", "--", image->name);
    int r = asb_call_await(&call, cancel_fd, err);
    if (r < 0)
        return r == -ECANCELED ? r : -ENOENT;

    json_auto_t *list = json_loads(asb_buf_str(&call.out), 0, NULL);
    json_t *config = json_object_get(json_array_get(list, 0), "Config"), *value;
    const char *architecture =
        json_string_value(json_object_get(json_array_get(list, 0), "Architecture"));
    if (!architecture)
        return asb_fail(err, -EBADMSG, NULL, "%s did not describe the image '%s'", program,
                        image->name);
    if (!asb_streq(architecture, GUEST_ARCHITECTURE))
        return asb_refuse(
            err, -ENOEXEC, "use an image and an engine for " GUEST_ARCHITECTURE,
            "the image '%s' is for %s, and this build of agent-sandbox is for " GUEST_ARCHITECTURE,
            image->name, architecture);

    size_t index;
    const char *path;
    json_array_foreach(json_object_get(config, "Env"), index, value)
        if (strchr(json_string_value(value) ?: "", '='))
            asb_strv_put_env(&image->env, json_string_value(value));
    json_object_foreach(json_object_get(config, "Volumes"), path, value)
        asb_strv_add(&image->volumes, path);
    return image->env.failed || image->volumes.failed ? asb_no_memory(err) : 0;
}

int asb_image_find(const char *program, const asb_order *order, asb_image *image, asb_error *err)
{
    const asb_policy *policy = order->spec->policy;
    /* Never pulled: anybody could publish an image of that name. */
    if (!policy->image && (asb_streq(policy->profile, "agent") || policy->uid == TOOL_IMAGE_UID)) {
        image->name = ASB_TOOL_IMAGE;
        int r = inspect(program, order->cancel_fd, image, err);
        if (r != -ENOENT)
            return r;
    }
    /* Podman would ask which registry a short name means. */
    image->name = policy->image                  ? policy->image
                  : asb_streq(program, "podman") ? "docker.io/library/" ASB_DEFAULT_IMAGE
                                                 : ASB_DEFAULT_IMAGE;
    return inspect(program, order->cancel_fd, image, err);
}

/*
 * Passes on each whole line of progress. What may be the complaint stays in `pending`: the last
 * line, or all from the one that announces an error.
 */
static void relay_lines(const asb_policy *policy, asb_buf *pending)
{
    for (char *end; (end = strchr(asb_buf_str(pending), '\n')) && end[1];) {
        if (asb_skip_prefix(pending->data, "Error") && pending->size < COMPLAINT_MAX)
            return;
        char line[256];
        size_t length = (size_t)(end - pending->data);
        asb_policy_notify(policy, "%s", asb_escape(line, sizeof line, pending->data, length));
        asb_buf_drop(pending, length + 1);
    }
}

static int follow_progress(const asb_order *order, int progress_fd, asb_buf *pending)
{
    for (;;) {
        struct pollfd sources[] = { { progress_fd, POLLIN, 0 }, { order->cancel_fd, POLLIN, 0 } };
        if (poll(sources, ASB_COUNT(sources), -1) < 0)
            continue;
        if (sources[1].revents)
            return -ECANCELED;
        char chunk[4096];
        ssize_t got = read(progress_fd, chunk, sizeof chunk);
        if (got <= 0)
            return 0;
        asb_buf_add(pending, chunk, (size_t)got);
        relay_lines(order->spec->policy, pending);
    }
}

int asb_image_pull(const char *program, const asb_order *order, asb_image *image, asb_error *err)
{
    asb_policy_notify(order->spec->policy, "pulling the image %s", image->name);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return asb_fail_errno(err, -errno, "cannot pull '%s'", image->name);
    ASB_AUTO_CLOSE int progress_fd = ends[0];
    const char *const argv[] = { program, "pull", "--", image->name, NULL };
    const int fds[] = { -1, ends[1], ends[1] };
    asb_child child;
    int r = asb_spawn(&(asb_spawn_request){ .argv = argv, .fds = fds, .fd_count = 3 }, &child);
    close(ends[1]);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot start %s", program);

    ASB_AUTO_BUF asb_buf pending = { 0 };
    r = follow_progress(order, progress_fd, &pending);
    asb_child_finish(&child, r < 0 ? 0 : 10000);
    if (r < 0)
        return asb_cancelled(err);

    r = inspect(program, order->cancel_fd, image, err);
    if (r != -ENOENT)
        return r;
    return asb_refuse(err, r, "check the name, log in to its registry, or name another --image",
                      "the engine has no image '%s' and cannot pull it: %s", image->name,
                      asb_complaint_in(asb_buf_str(&pending)).text);
}
