/*
 * Merging a plan's layers into overlays.
 *
 * The mount table shows an overlay's options, so these must name no path of the host's. And before
 * Linux 6.15 a layer must be attached in our mount namespace. So the work is done on a stage: a
 * tmpfs that is our working directory, with an entry for each node, named by its index. An overlay
 * keeps private copies of its layers' mounts, so the stage is gone before the root is begun.
 */
#include "core/launcher/overlays.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/launcher/mount.h"
#include "core/launcher/node.h"

#define STORAGE "storage"
#define EMPTY "empty"

/* mount(2) takes a page of options. */
enum { OPTIONS_MAX = 4000 };

typedef struct {
    const launch_builder *b;
    launch_overlays *made;
    int root_fd;    /* the root's overlay on the stage, once there is one */
    bool on_disk;   /* the storage is */
    asb_buf lowers; /* of the next overlay, topmost first, with a colon after each */
} stage;

typedef struct {
    char text[40];
} name;

static name name_of(const char *prefix, uint32_t index, const char *suffix)
{
    name made;
    snprintf(made.text, sizeof made.text, "%s%u%s", prefix, index, suffix);
    return made;
}

static int open_entry(const char *entry)
{
    return asb_checked(open(entry, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int attach_at(int mount_fd, const char *entry)
{
    if (mkdir(entry, 0755) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int entry_fd = open_entry(entry);
    if (entry_fd < 0)
        return entry_fd;
    return mount_attach(mount_fd, entry_fd);
}

/* For an ordinary user the keeper only makes the folder, since it has no right to mount it. */
static int open_storage(stage *s, uint32_t index, asb_error *err)
{
    const asb_node *node = &s->b->plan->root.nodes[index];
    s->on_disk = *node->source;
    int mount_fd;
    if (s->on_disk) {
        mount_fd = s->b->open_source(s->b->userdata, index, err);
        if (mount_fd != LAUNCH_NOT_MOUNTED)
            return mount_fd;
        mount_fd = mount_clone_source(node, -1);
    } else {
        mount_fd = mount_new_tmpfs(node->size_bytes, 0);
    }
    if (mount_fd < 0)
        return launch_refuse(err, mount_fd, "mount the sandbox's storage");
    return mount_fd;
}

static int add_storage(stage *s, uint32_t index, asb_error *err)
{
    s->made->storage_fd = open_storage(s, index, err);
    if (s->made->storage_fd < 0)
        return s->made->storage_fd;
    int r = attach_at(s->made->storage_fd, STORAGE);
    if (r < 0)
        return launch_refuse(err, r, "mount the sandbox's storage");
    return 0;
}

/* -ENOENT where the root has no folder there. */
static int clone_from_root(const stage *s, const char *target)
{
    ASB_AUTO_CLOSE int folder_fd = node_resolve(s->root_fd, target);
    struct stat info;
    if (folder_fd < 0 || fstat(folder_fd, &info) < 0 || !S_ISDIR(info.st_mode))
        return -ENOENT;
    return mount_clone(folder_fd, "", (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY });
}

static int add_layer(stage *s, uint32_t index, asb_error *err)
{
    const asb_node *node = &s->b->plan->root.nodes[index];
    ASB_AUTO_CLOSE int mount_fd = -1;
    int r = launch_ask_for_source(s->b, index, &mount_fd, err);
    if (r < 0)
        return r;
    if (!*node->source) {
        mount_fd = clone_from_root(s, node->target);
        if (mount_fd == -ENOENT)
            return 0;
    } else if (mount_fd < 0) {
        mount_fd = mount_clone_source(node, -1);
    }
    if (mount_fd < 0)
        return asb_fail_errno(err, mount_fd, "cannot open the layer '%s'", node->source);
    r = attach_at(mount_fd, name_of("", index, "").text);
    if (r < 0)
        return asb_fail_errno(err, r, "cannot mount the layer '%s'", node->source);

    asb_buf lowers = { 0 };
    asb_buf_printf(&lowers, "%u:%s", index, asb_buf_str(&s->lowers));
    lowers.failed |= s->lowers.failed;
    asb_buf_free(&s->lowers);
    s->lowers = lowers;
    return 0;
}

/* A root that is not writable takes the plan's other nodes in a layer on the stage's own tmpfs. */
static int make_upper(const stage *s, uint32_t index, asb_buf *options)
{
    const asb_node *node = &s->b->plan->root.nodes[index];
    const bool stored = node->flags & ASB_NODE_WRITABLE;
    const char *prefix = stored ? STORAGE "/" : "";
    const name upper = name_of(prefix, index, ".upper"), work = name_of(prefix, index, ".work");
    if (mkdir(upper.text, node->flags & ASB_NODE_SHARED ? 01777 : 0755) < 0)
        return asb_errno();
    if (mkdir(work.text, 0700) < 0)
        return asb_errno();
    asb_buf_printf(options, ",upperdir=%s,workdir=%s", upper.text, work.text);
    /* Nothing here outlives a crash, and unmounting would otherwise sync the host's whole disk. */
    if (stored && s->on_disk)
        asb_buf_add_str(options, ",volatile");
    if (node->flags & ASB_NODE_HELD && s->b->hold) {
        ASB_AUTO_CLOSE int upper_fd = open_entry(upper.text);
        s->b->hold(s->b->userdata, index, upper_fd);
    }
    return 0;
}

static int mount_on_stage(stage *s, uint32_t index, const char *entry)
{
    const asb_node *node = &s->b->plan->root.nodes[index];
    ASB_AUTO_BUF asb_buf lowers = ASB_TAKE(s->lowers, (asb_buf){ 0 });
    if (lowers.size > 0)
        asb_buf_truncate(&lowers, lowers.size - 1);
    else
        asb_buf_add_str(&lowers, EMPTY);

    /* With userxattr the kernel follows no redirect and no metacopy that a layer may hold. */
    ASB_AUTO_BUF asb_buf options = { 0 };
    asb_buf_printf(&options, "userxattr,lowerdir=%s", asb_buf_str(&lowers));
    int r = make_upper(s, index, &options);
    if (r < 0)
        return r;
    if (lowers.failed || options.failed)
        return -ENOMEM;
    if (options.size > OPTIONS_MAX)
        return -E2BIG;
    if (mkdir(entry, 0755) < 0)
        return asb_errno();
    return mount_overlay(entry, options.data, node->flags & ASB_NODE_NOEXEC);
}

static int refuse_overlay(const stage *s, const asb_node *node, int code, asb_error *err)
{
    const char *remedy = "a layer may hold no other mount, and the kernel must have overlayfs "
                         "(for root, from Linux 5.19)";
    if (s->on_disk)
        remedy = "set XDG_CACHE_HOME to a folder on a local disk that is not itself an overlay, or "
                 "use --storage memory; and a layer may hold no other mount";
    return asb_refuse(err, code, remedy, "cannot mount an overlay at '%s': %s", node->target,
                      strerror(-code));
}

static int add_overlay(stage *s, uint32_t index, asb_error *err)
{
    const asb_node *node = &s->b->plan->root.nodes[index];
    const name entry = name_of("", index, "");
    int r = mount_on_stage(s, index, entry.text);
    if (r < 0)
        return refuse_overlay(s, node, r, err);
    const int mount_fd = mount_clone(AT_FDCWD, entry.text, (struct mount_attr){ 0 });
    if (mount_fd < 0)
        return refuse_overlay(s, node, mount_fd, err);
    if (asb_streq(node->target, "/")) {
        s->made->root_fd = mount_fd;
        s->root_fd = open_entry(entry.text);
    } else {
        s->made->mount_fds[index] = mount_fd;
    }
    return 0;
}

static int add_nodes(stage *s, asb_error *err)
{
    const asb_root *root = &s->b->plan->root;
    int r = 0;
    for (uint32_t i = 0; i < root->count && r == 0; i++) {
        if (root->nodes[i].kind == ASB_NODE_STORAGE)
            r = add_storage(s, i, err);
        else if (root->nodes[i].kind == ASB_NODE_LAYER)
            r = add_layer(s, i, err);
        else if (root->nodes[i].kind == ASB_NODE_OVERLAY)
            r = add_overlay(s, i, err);
    }
    return r;
}

static int enter_stage(void)
{
    ASB_AUTO_CLOSE int stage_fd = mount_new_tmpfs(0, 0);
    if (stage_fd < 0)
        return stage_fd;
    int r = mount_over_root(stage_fd);
    if (r < 0)
        return r;
    if (fchdir(stage_fd) < 0)
        return asb_errno();
    if (mkdir(EMPTY, 0755) < 0)
        return asb_errno();
    return ASB_TAKE(stage_fd, -1);
}

static bool has_overlay(const asb_root *root)
{
    for (size_t i = 0; i < root->count; i++)
        if (root->nodes[i].kind == ASB_NODE_OVERLAY)
            return true;
    return false;
}

int launch_overlays_make(const launch_builder *b, launch_overlays *ret, asb_error *err)
{
    if (!has_overlay(&b->plan->root))
        return 0;
    ret->mount_fds = calloc(b->plan->root.count, sizeof *ret->mount_fds);
    if (!ret->mount_fds)
        return asb_no_memory(err);
    for (; ret->count < b->plan->root.count; ret->count++)
        ret->mount_fds[ret->count] = -1;

    ASB_AUTO_CLOSE int stage_fd = enter_stage();
    if (stage_fd < 0)
        return launch_refuse(err, stage_fd, "mount a place to merge layers in");
    stage s = { .b = b, .made = ret, .root_fd = -1 };
    int r = add_nodes(&s, err);
    asb_closep(&s.root_fd);
    asb_buf_free(&s.lowers);
    if (r < 0)
        return r;

    /* Left on top of the old root, it would be what mount_pivot() detaches in that root's place. */
    r = mount_detach(stage_fd);
    if (r < 0)
        return launch_refuse(err, r, "unmount the layers");
    return 0;
}

int launch_overlays_take(launch_overlays *overlays, uint32_t index)
{
    if (index >= overlays->count)
        return -1;
    return ASB_TAKE(overlays->mount_fds[index], -1);
}

void launch_overlays_free(launch_overlays *overlays)
{
    for (size_t i = 0; i < overlays->count; i++)
        asb_closep(&overlays->mount_fds[i]);
    free(overlays->mount_fds);
    asb_closep(&overlays->root_fd);
    asb_closep(&overlays->storage_fd);
}
