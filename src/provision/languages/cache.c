/*
 * The compilers' cache. Nothing of a job can reach an entry: it is filled in a sandbox that has the
 * host's system folders and the language's own command, and no job's code, files, variables or
 * mounts. Jobs' compilers see it read-only, and their programs do not see it.
 */
#include "provision/languages/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/path.h"
#include "base/sha256.h"
#include "core/plan/root_system.h"
#include "core/policy/reach.h"
#include "provision/fresh.h"

#define FILLED "cache"

enum { KEY_DIGITS = 32, ENTRIES_MAX = 8 };

typedef struct {
    const asb_policy *policy;
    const asb_language *language;
    int cancel_fd;
    asb_policy *filler; /* the policy that `argv` runs under */
    asb_strv argv;
    char folder[PATH_MAX];
    char entry[PATH_MAX];
} request;

static void request_free(request *q)
{
    asb_policy_free(q->filler);
    asb_strv_free(&q->argv);
}

static bool is_wanted(const asb_language *language, const asb_job *job)
{
    const char *text = language->cache_when;
    if (language->cache.count == 0)
        return false;
    return !text || memmem(asb_buf_str(&job->code), job->code.size, text, strlen(text));
}

/* The key names the host's compiler, so the sandbox must have that one, and a root to mount in. */
static bool is_usable(const asb_policy *policy)
{
    /* Entries are keyed on the host's compiler, and a tool may bring another. */
    if (policy->tools.count > 0)
        return false;
    const asb_backend *backend;
    if (policy->image || policy->rootfs || asb_backend_choose(policy, &backend, NULL) < 0)
        return false;
    return asb_backend_has(backend, ASB_BACKEND_TAKES_ROOT);
}

/* Made anew, and not from the job's policy, so that a new setting cannot leak in unnoticed. */
static int make_filler(request *q, asb_error *err)
{
    const asb_policy *policy = q->policy;
    const char *const settings[][2] = {
        { "backend", policy->backend },
        { "kernel", policy->kernel },
        { "audit-log", policy->audit_log },
        { "session", policy->session },
        { "cgroup-parent", policy->cgroup_parent },
        { "best-effort", policy->best_effort ? "yes" : NULL },
        { "compile-flags", policy->compile_flags },
        { "timeout", "600" },
        { "memory", "2g" },
        { "workspace", "512m" },
        { "tmp", "512m" },
        { "fsize", "512m" },
        { "pids", "256" },
    };
    int r = asb_policy_new("hardened", &q->filler, err);
    for (size_t i = 0; i < ASB_COUNT(settings) && r == 0; i++)
        if (settings[i][1])
            r = asb_policy_set(q->filler, settings[i][0], settings[i][1], err);
    if (r < 0)
        return r;
    const asb_language_values values = {
        .policy = q->filler,
        .support = q->language->support,
        .cache = FILLED,
    };
    asb_language_expand(&q->language->cache, &values, &q->argv);
    return q->argv.failed ? asb_no_memory(err) : 0;
}

/* The compiler's size and time stand for its version, since asking it would cost a process. */
static int name_entry(request *q)
{
    char compiler[PATH_MAX];
    struct stat info;
    const char *named = q->language->compiler;
    int r = *named == '/' ? asb_path_format(compiler, "%s", named)
                          : asb_find_program(named, ASB_HOST_PATH, compiler);
    if (r < 0)
        return r;
    if (stat(compiler, &info) < 0)
        return asb_errno();

    asb_sha256 hash;
    asb_sha256_init(&hash);
    const int64_t version[] = { (int64_t)info.st_ino, info.st_size, info.st_mtim.tv_sec,
                                (int64_t)q->argv.count };
    asb_sha256_add(&hash, version, sizeof version);
    for (size_t i = 0; i < q->argv.count; i++)
        asb_sha256_add(&hash, q->argv.items[i], strlen(q->argv.items[i]) + 1);
    const asb_buf *support = &q->language->support_text;
    asb_sha256_add(&hash, asb_buf_str(support), support->size);
    char key[ASB_SHA256_HEX];
    asb_sha256_finish(&hash, key);
    return asb_path_format(q->entry, "%s/%.*s", q->folder, KEY_DIGITS, key);
}

typedef struct {
    size_t count;
    time_t oldest_use;
    char oldest[KEY_DIGITS + 1];
} census;

static int count_entry(void *userdata, int dir_fd, const char *name, unsigned char type)
{
    census *c = userdata;
    struct stat info;
    if (type != DT_DIR || strlen(name) != KEY_DIGITS || fstatat(dir_fd, name, &info, 0) < 0)
        return 0;
    if (c->count++ == 0 || info.st_mtime < c->oldest_use) {
        c->oldest_use = info.st_mtime;
        memcpy(c->oldest, name, sizeof c->oldest);
    }
    return 0;
}

/* Each new compiler and each new set of flags adds an entry, so the one unused longest goes. */
static void make_way(const char *folder)
{
    census c = { 0 };
    ASB_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && asb_each_entry(fd, count_entry, &c) == 0 && c.count >= ENTRIES_MAX)
        asb_remove_tree(fd, c.oldest);
}

static int run_filler(const request *q, const char *staging, asb_error *err)
{
    const asb_language *language = q->language;
    asb_job_file support = { .name = language->support, .data = language->support_text };
    asb_job step = ASB_JOB_EMPTY;
    step.argv = q->argv;
    step.files = &support;
    step.file_count = language->support ? 1 : 0;
    step.files_out = (asb_strv){ (char *[]){ FILLED, NULL }, 1, false };
    step.cancel_fd = q->cancel_fd;

    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = asb_run_fresh(q->filler, &step, NULL, &result, err);
    if (r < 0)
        return r;
    if (result->status == ASB_STATUS_OK)
        return asb_result_save_files(result, staging, err);
    if (result->status == ASB_STATUS_ERROR)
        return asb_fail(err, -EIO, NULL, "%s",
                        result->error ? result->error : "its sandbox failed");

    /* The command would fail again, so an empty entry spares every later job the attempt. */
    asb_policy_notify(q->policy, "warning: the cache for %s stays empty (%s): %.300s",
                      language->name, asb_status_name(result->status),
                      asb_buf_str(&result->errors));
    return 0;
}

static int fill_entry(const request *q, asb_error *err)
{
    char staging[PATH_MAX];
    char filled[PATH_MAX];
    int r = asb_path_format(staging, "%s/partial", q->folder);
    if (r == 0)
        r = asb_path_format(filled, "%s/" FILLED, staging);
    if (r == 0) {
        asb_remove_tree(AT_FDCWD, staging); /* left by a run that was killed */
        r = asb_mkdir_all(filled, 0700);
    }
    if (r < 0)
        return asb_fail_errno(err, r, "cannot create a folder in '%s'", q->folder);

    asb_policy_notify(q->policy, "filling the cache for %s, once", q->language->name);
    r = run_filler(q, staging, err);
    if (r == 0) {
        make_way(q->folder);
        r = asb_cache_publish(staging, FILLED, q->entry);
        if (r < 0)
            r = asb_fail_errno(err, r, "cannot store '%s'", q->entry);
    }
    asb_remove_tree(AT_FDCWD, staging);
    return r;
}

/* Its time is that of its last use. */
static bool touch_entry(const request *q)
{
    return utimensat(AT_FDCWD, q->entry, NULL, 0) == 0 || access(q->entry, F_OK) == 0;
}

static int provide(request *q, asb_error *err)
{
    if (touch_entry(q))
        return 0;
    ASB_AUTO_CLOSE int lock_fd = asb_cache_lock(q->folder, q->cancel_fd, NULL, NULL, err);
    if (lock_fd < 0)
        return lock_fd;
    return touch_entry(q) ? 0 : fill_entry(q, err);
}

int asb_language_cache(const asb_policy *policy, const asb_language *language, const asb_job *job,
                       char ret_path[PATH_MAX], asb_error *err)
{
    if (!is_wanted(language, job) || !is_usable(policy))
        return 0;
    ASB_AUTO(request_free) request q = { policy, language, job->cancel_fd };
    char named[PATH_MAX];
    if (asb_cache_dir("compilers", named, NULL) < 0 || !realpath(named, q.folder))
        return 0;
    /* An earlier job under this policy could have written there. */
    if (asb_policy_reaches(policy, named))
        return 0;
    if (make_filler(&q, NULL) < 0 || name_entry(&q) < 0)
        return 0;

    asb_error why;
    if (provide(&q, &why) == 0) {
        asb_path_format(ret_path, "%s", q.entry);
        return 1;
    }
    if (why.kind == ASB_ERROR_CANCELLED)
        return asb_error_copy(err, &why);
    asb_policy_notify(policy, "warning: compiling without a cache: %s", why.message);
    return 0;
}
