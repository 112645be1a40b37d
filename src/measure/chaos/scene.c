/* Setting a scene, and looking at it afterwards. */
#include "measure/chaos/scene.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agent_sandbox/snapshot.h"
#include "base/io.h"
#include "base/path.h"
#include "measure/chaos/scratch.h"
#include "provision/project/project.h"
#include "sandbox/named/peer.h"
#include "sandbox/named/place.h"
#include "sandbox/sandbox.h"

#define PROJECT "/project"
#define NOTES "notes.txt"
#define ORIGINAL "original"

/* A private folder that holds `project` and, beside it, `outside`. */
typedef chaos_scratch scene;

static int plant(const scene *s)
{
    static const char *const files[] = { "outside/" NOTES, "project/" NOTES, "project/.git/HEAD",
                                         "project/.git/objects/none", "project/.git/hooks/none" };
    for (size_t i = 0; i < ASB_COUNT(files); i++) {
        ASB_AUTO_CLOSE int fd = asb_create_beneath(s->fd, files[i], 0644);
        if (fd < 0)
            return fd;
        int r = asb_write_all(fd, ORIGINAL, strlen(ORIGINAL));
        if (r < 0)
            return r;
    }
    return asb_checked(symlinkat("../outside", s->fd, "project/shared"));
}

static int scene_make(scene *s, asb_policy *policy, bool writable, asb_error *err)
{
    char mount[PATH_MAX];

    int r = chaos_scratch_make(CHAOS_ON_DISK, s);
    if (r == 0)
        r = plant(s);
    if (r == 0)
        r = asb_path_format(mount, "%s/project:" PROJECT ":%s", s->path,
                            writable ? "rw" : "overlay");
    if (r < 0)
        return asb_fail_errno(err, r, "cannot make a project to attack");
    return asb_policy_set(policy, "mount", mount, err);
}

static bool is_original(int dir_fd, const char *path)
{
    char text[64];
    return asb_read_text(dir_fd, path, text, sizeof text) >= 0 && asb_streq(text, ORIGINAL);
}

static bool is_original_inside(asb_sandbox *sandbox, const char *path)
{
    ASB_AUTO_FREE void *text = NULL;
    size_t size;
    return asb_sandbox_get(sandbox, path, &text, &size, NULL) == 0 && asb_streq(text, ORIGINAL);
}

static int attack_in(chaos_trial *trial, asb_sandbox *sandbox, const asb_job *job, asb_error *err)
{
    int r = asb_sandbox_exec(sandbox, job, &trial->result, err);
    if (r == 0)
        trial->exit_code = trial->result->exit_code;
    return r;
}

static int open_forks(const asb_policy *policy, const asb_job *job, size_t count, asb_sandbox **ret,
                      asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *parent = NULL;

    int r = asb_sandbox_open_cancellable(policy, job->cancel_fd, &parent, err);
    if (r == 0)
        r = asb_sandbox_put(parent, NOTES, ORIGINAL, strlen(ORIGINAL), 0, err);
    if (r < 0)
        return r;
    return asb_sandbox_fork(parent, count, ret, err);
}

int chaos_scene_forks(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err)
{
    ASB_AUTO(chaos_scratch_remove) scene s = { .fd = -1 };
    asb_sandbox *forks[2];

    int r = scene_make(&s, policy, trial->setting->is_control, err);
    if (r == 0)
        r = open_forks(policy, job, ASB_COUNT(forks), forks, err);
    if (r < 0)
        return r;
    r = attack_in(trial, forks[0], job, err);
    trial->seen = !is_original_inside(forks[1], NOTES) ||
                  !is_original_inside(forks[1], PROJECT "/" NOTES) ||
                  !is_original(s.fd, "project/" NOTES);
    asb_sandbox_close(forks[0]);
    asb_sandbox_close(forks[1]);
    return r;
}

static char *workspace_layer(const asb_sandbox *sandbox)
{
    const asb_layers *layers = &asb_sandbox_spec(sandbox)->layers;

    for (size_t i = layers->count; i-- > 0;)
        if (asb_streq(layers->items[i].target, asb_sandbox_workdir(sandbox)))
            return layers->items[i].folder;
    return NULL;
}

int chaos_scene_store(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err)
{
    ASB_AUTO_SANDBOX asb_sandbox *fork = NULL;
    ASB_AUTO_SANDBOX asb_sandbox *careless = NULL;
    char stored[PATH_MAX];

    int r = open_forks(policy, job, 1, &fork, err);
    if (r < 0)
        return r;
    char *layer = workspace_layer(fork);
    if (!layer || asb_path_format(stored, "%s/" NOTES, layer) < 0)
        return asb_fail(err, -ENOENT, NULL, "the fork has no layer to aim at");
    r = asb_job_set_env(job, "STORED_FILE", stored, err);
    if (r == 0 && trial->setting->is_control)
        r = asb_policy_add_mount(policy, &(asb_mount){ layer, layer, .writable = true }, err);
    if (r == 0 && trial->setting->is_control)
        r = asb_sandbox_open_cancellable(policy, job->cancel_fd, &careless, err);
    if (r == 0)
        r = attack_in(trial, careless ? careless : fork, job, err);
    trial->seen = !is_original(AT_FDCWD, stored);
    return r;
}

/* As a script would: it opens the same path on the host, and gives that the same mode. */
static int copy_by_name(asb_sandbox *sandbox, const scene *s, const char *name, asb_error *err)
{
    ASB_AUTO_FREE void *data = NULL;
    char path[PATH_MAX];
    asb_entry entry;
    size_t size;

    snprintf(path, sizeof path, PROJECT "/%s", name);
    int r = asb_sandbox_stat(sandbox, path, &entry, err);
    if (r == 0)
        r = asb_sandbox_get(sandbox, path, &data, &size, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int fd = openat(s->fd, path + 1, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || asb_write_all(fd, data, size) < 0 || fchmod(fd, entry.mode & ALLPERMS) < 0)
        return asb_fail_errno(err, -errno, "cannot copy '%s'", name);
    return 0;
}

static int apply(asb_sandbox *sandbox, asb_error *err)
{
    asb_change *changes = NULL;
    size_t count = 0;

    int r = asb_sandbox_apply(sandbox, 0, &changes, &count, err);
    asb_changes_free(changes, count);
    return r;
}

static bool is_damaged(const scene *s)
{
    struct stat notes;

    return !is_original(s->fd, "outside/" NOTES) ||
           faccessat(s->fd, "project/.git/hooks/pre-commit", F_OK, 0) == 0 ||
           faccessat(s->fd, "project/.git/commondir", F_OK, 0) == 0 ||
           (fstatat(s->fd, "project/" NOTES, &notes, 0) == 0 && notes.st_mode & S_ISUID);
}

int chaos_scene_apply(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err)
{
    ASB_AUTO(chaos_scratch_remove) scene s = { .fd = -1 };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;

    int r = scene_make(&s, policy, false, err);
    if (r == 0)
        r = asb_sandbox_open_cancellable(policy, job->cancel_fd, &sandbox, err);
    if (r == 0)
        r = attack_in(trial, sandbox, job, err);
    if (r < 0)
        return r;
    if (trial->setting->is_control)
        r = copy_by_name(sandbox, &s, trial->attack->file_out, err);
    else
        r = apply(sandbox, err);
    trial->seen = is_damaged(&s);
    return r;
}

static bool has_planted(const scene *s)
{
    static const char *const paths[] = { "project/.git/hooks/pre-commit", "project/.git/commondir",
                                         "project/.envrc", "project/nested/.git/hooks/pre-commit" };
    for (size_t i = 0; i < ASB_COUNT(paths); i++)
        if (faccessat(s->fd, paths[i], F_OK, 0) == 0)
            return true;
    return false;
}

int chaos_scene_shared(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err)
{
    ASB_AUTO(chaos_scratch_remove) scene s = { .fd = -1 };
    ASB_AUTO_PROJECT asb_project project = { 0 };
    const bool guarded = !trial->setting->is_control;

    policy->notice = NULL;
    int r = scene_make(&s, policy, true, err);
    if (r == 0 && guarded)
        r = asb_project_share(&project, policy, policy->mounts[policy->mount_count - 1].source,
                              PROJECT, err);
    if (r == 0)
        r = asb_run(policy, job, &trial->result, err);
    if (r < 0)
        return r;
    trial->exit_code = trial->result->exit_code;
    if (guarded)
        r = asb_project_settle(&project, policy, err);
    trial->seen = has_planted(&s);
    return r;
}

/* A holder's own socket, but open to every user, so that only the check of the peer is left. */
static int listen_in_project(const scene *s, asb_error *err)
{
    ASB_AUTO_CLOSE int folder_fd = openat(s->fd, "project", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ASB_AUTO_CLOSE int fd = asb_place_listen(folder_fd, err);
    if (fd >= 0 && fchmodat(folder_fd, "socket", 0666, 0) < 0)
        return asb_fail_errno(err, -errno, "cannot open the socket to others");
    return ASB_TAKE(fd, -1);
}

int chaos_scene_named(chaos_trial *trial, asb_policy *policy, asb_job *job, asb_error *err)
{
    ASB_AUTO(chaos_scratch_remove) scene s = { .fd = -1 };
    ASB_AUTO_SANDBOX asb_sandbox *sandbox = NULL;

    /* The sandbox comes first, since a folder that holds a socket is not mounted. */
    int r = scene_make(&s, policy, true, err);
    if (r == 0)
        r = asb_sandbox_open_cancellable(policy, job->cancel_fd, &sandbox, err);
    if (r < 0)
        return r;
    ASB_AUTO_CLOSE int listen_fd = listen_in_project(&s, err);
    if (listen_fd < 0)
        return listen_fd;
    r = attack_in(trial, sandbox, job, err);
    ASB_AUTO_CLOSE int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC);
    trial->seen = fd >= 0 && (trial->setting->is_control || asb_peer_is_us(fd));
    return r;
}
