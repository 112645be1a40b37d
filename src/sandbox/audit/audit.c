/*
 * The audit trail's events. What an entry holds is listed here key by key, and never copied from
 * the policy as a whole, so that a setting with a secret in it cannot reach the log by default.
 */
#include "sandbox/audit/audit.h"

#include <pthread.h>
#include <sys/stat.h>

#include "base/path.h"
#include "core/policy/json.h"
#include "core/policy/limit_keys.h"
#include "core/policy/reach.h"
#include "sandbox/audit/entry.h"
#include "sandbox/audit/sink.h"

/* Many syslog daemons cut a message at 8 KiB. */
enum { OUTPUT_CAP = 8192, SYSLOG_TEXT_CAP = 1024 };

struct asb_audit {
    char *name, *run_id;
    char *path;  /* resolved; NULL unless the log is a regular file */
    bool joined; /* another process logs the opening and the closing */

    pthread_mutex_t lock; /* guards what follows */
    asb_sink sink;
    asb_audit_entry common; /* the keys of every entry */
    int lost;               /* why an entry that no caller waits for was not written */
};

static int cannot_write(const asb_audit *audit, int code, asb_error *err)
{
    return asb_refuse(err, code, "make room for it, or give another --audit-log",
                      "cannot write the audit log '%s': %s", audit->name, strerror(-code));
}

/* Writes the entry and releases it. */
static int emit(asb_audit *audit, asb_audit_entry *entry, asb_error *err)
{
    pthread_mutex_lock(&audit->lock);
    if (audit->common.failed || json_object_update_missing(entry->object, audit->common.object) < 0)
        entry->failed = true;
    ASB_AUTO_FREE char *line = asb_audit_entry_line(entry);
    json_decref(entry->object);
    int r = line ? asb_sink_write(&audit->sink, entry->event, audit->run_id, line) : -ENOMEM;
    pthread_mutex_unlock(&audit->lock);
    return r < 0 ? cannot_write(audit, r, err) : 0;
}

static size_t text_cap(const asb_audit *audit, size_t wanted)
{
    return audit->sink.kind == ASB_SINK_SYSLOG ? SYSLOG_TEXT_CAP : wanted;
}

static void audit_free(asb_audit *audit)
{
    asb_closep(&audit->sink.fd);
    json_decref(audit->common.object);
    pthread_mutex_destroy(&audit->lock);
    free(audit->name);
    free(audit->run_id);
    free(audit->path);
    free(audit);
}

static int open_sink(asb_audit *audit, const asb_policy *policy, asb_error *err)
{
    struct stat status;

    int r = asb_sink_is_file(audit->name)
                ? asb_policy_refuse_reach(policy, "the audit log", audit->name, err)
                : 0;
    if (r < 0 || (r = asb_sink_open(audit->name, &audit->sink, err)) < 0)
        return r;
    if (fstat(audit->sink.fd, &status) == 0 && S_ISREG(status.st_mode))
        audit->path = realpath(audit->name, NULL);
    return 0;
}

int asb_audit_open(const asb_policy *policy, const char *run_id, asb_audit **ret, asb_error *err)
{
    asb_audit *audit = malloc(sizeof *audit);
    if (!audit)
        return asb_no_memory(err);
    *audit = (asb_audit){
        .name = strdup(policy->audit_log),
        .run_id = strdup(run_id),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sink.fd = -1,
        .common.object = json_object(),
    };
    asb_audit_entry_text(&audit->common, "run", run_id);
    asb_audit_entry_set(&audit->common, "session", asb_json_text(policy->session));
    asb_audit_entry_text(&audit->common, "profile", policy->profile);

    int r = audit->name && audit->run_id ? open_sink(audit, policy, err) : asb_no_memory(err);
    if (r < 0) {
        audit_free(audit);
        return r;
    }
    *ret = audit;
    return 0;
}

static void describe_walls(asb_audit *audit, const asb_spec *spec, const asb_enforced *enforced)
{
    pthread_mutex_lock(&audit->lock);
    asb_audit_entry_text(&audit->common, "backend", spec->backend->name);
    asb_audit_entry_set(&audit->common, "enforced", asb_enforced_json(enforced));
    pthread_mutex_unlock(&audit->lock);
}

int asb_audit_join(const asb_spec *spec, const asb_enforced *enforced, const char *run_id,
                   asb_audit **ret, asb_error *err)
{
    int r = asb_audit_open(spec->policy, run_id, ret, err);
    if (r < 0)
        return r;
    (*ret)->joined = true;
    describe_walls(*ret, spec, enforced);
    return 0;
}

int asb_audit_opened(asb_audit *audit, const asb_spec *spec, const asb_enforced *enforced,
                     asb_error *err)
{
    if (!audit)
        return 0;
    const asb_policy *policy = spec->policy;
    asb_audit_entry entry = asb_audit_entry_start("opened");
    ASB_AUTO_STRV asb_strv mounts = { 0 };

    describe_walls(audit, spec, enforced);
    for (const asb_mount *m = policy->mounts; m < policy->mounts + policy->mount_count; m++)
        asb_strv_printf(&mounts, "%s:%s:%s", m->source, m->target, m->writable ? "rw" : "ro");
    entry.failed |= mounts.failed;
    asb_audit_entry_set(&entry, "caller",
                        json_pack("{sIsi}", "uid", (json_int_t)getuid(), "pid", getpid()));
    asb_audit_entry_set(&entry, "limits", asb_limits_json(policy, true));
    asb_audit_entry_text(&entry, "network", policy->network);
    asb_audit_entry_list(&entry, "allow_hosts", &policy->allow_hosts, '\0');
    asb_audit_entry_list(&entry, "gateways", &policy->gateways, '=');
    asb_audit_entry_list(&entry, "mounts", &mounts, '\0');
    asb_audit_entry_list(&entry, "env_names", &policy->env, '=');
    asb_audit_entry_text(&entry, "image", policy->image);
    asb_audit_entry_text(&entry, "rootfs", policy->rootfs);
    asb_audit_entry_text(&entry, "python", policy->python);
    return emit(audit, &entry, err);
}

static bool is_same_file(int a_fd, int b_fd)
{
    struct stat a;
    struct stat b;
    return fstat(a_fd, &a) == 0 && fstat(b_fd, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

int asb_audit_command(asb_audit *audit, const asb_job *job, const asb_strv *argv, asb_error *err)
{
    if (!audit)
        return 0;
    if (job->on_output && !job->output_private &&
        (is_same_file(audit->sink.fd, STDOUT_FILENO) ||
         is_same_file(audit->sink.fd, STDERR_FILENO)))
        return asb_usage(err, "give the log a file of its own",
                         "the program's output could forge entries in the audit log '%s'",
                         audit->name);

    asb_audit_entry entry = asb_audit_entry_start("command");
    asb_audit_entry_text(&entry, "job", job->id_json);
    asb_audit_entry_list(&entry, "argv", argv, '\0');
    asb_audit_entry_text(&entry, "cwd", job->cwd);
    asb_audit_entry_list(&entry, "env_names", &job->env, '=');
    if (job->language) {
        asb_audit_entry_text(&entry, "language", job->language);
        asb_audit_entry_content(&entry, "code", asb_buf_str(&job->code), job->code.size,
                                text_cap(audit, SIZE_MAX));
    }
    if (job->input.size > 0)
        asb_audit_entry_content(&entry, "stdin", job->input.data, job->input.size,
                                text_cap(audit, OUTPUT_CAP));
    if (job->stdin_fd >= 0 || job->stdin_open)
        asb_audit_entry_set(&entry, "stdin_streamed", json_true());
    return emit(audit, &entry, err);
}

static const char *last_step(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int asb_audit_file(asb_audit *audit, bool inward, const char *name, uint64_t size,
                   const char *sha256, asb_error *err)
{
    if (!audit)
        return 0;
    /* Where the caller will save it is not known here, and it may be beside the log. */
    if (!inward && audit->path && asb_streq(last_step(name), last_step(audit->path)))
        return asb_refuse(err, -EPERM, "give the audit log another name",
                          "the returned file '%s' could replace the audit log", name);

    asb_audit_entry entry = asb_audit_entry_start(inward ? "file_in" : "file_out");
    asb_audit_entry_text(&entry, "name", name);
    asb_audit_entry_set(&entry, "bytes", json_integer((json_int_t)size));
    asb_audit_entry_text(&entry, "sha256", sha256);
    return emit(audit, &entry, err);
}

int asb_audit_published(asb_audit *audit, unsigned port, const char *address, asb_error *err)
{
    if (!audit)
        return 0;
    asb_audit_entry entry = asb_audit_entry_start("publish");
    asb_audit_entry_set(&entry, "port", json_integer(port));
    asb_audit_entry_text(&entry, "address", address);
    return emit(audit, &entry, err);
}

int asb_audit_network(asb_audit *audit, const asb_egress_decision *decision)
{
    if (!audit)
        return 0;
    asb_audit_entry entry = asb_audit_entry_start("network");
    asb_audit_entry_text(&entry, "decision", decision->allowed ? "allowed" : "refused");
    asb_audit_entry_text(&entry, "gateway", decision->gateway);
    asb_audit_entry_text(&entry, "target", decision->target);
    asb_audit_entry_text(&entry, "address", decision->address);
    asb_audit_entry_text(&entry, "upstream", decision->upstream);
    asb_audit_entry_text(&entry, "request", decision->request);
    asb_audit_entry_text(&entry, "reason", decision->reason);

    int r = emit(audit, &entry, NULL);
    if (r < 0) {
        pthread_mutex_lock(&audit->lock);
        audit->lost = r;
        pthread_mutex_unlock(&audit->lock);
    }
    return r;
}

static int emit_limits(asb_audit *audit, const json_t *limits_hit, asb_error *err)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < json_array_size(limits_hit); i++) {
        asb_audit_entry entry = asb_audit_entry_start("limit");
        asb_audit_entry_text(&entry, "limit", json_string_value(json_array_get(limits_hit, i)));
        r = emit(audit, &entry, err);
    }
    return r;
}

/* The result as its callers see it, less what is bulky or has entries of its own. */
static json_t *outline(const asb_result *result)
{
    asb_result bare = *result;

    bare.out = bare.errors = (asb_buf){ 0 };
    bare.file_count = bare.case_count = 0;
    bare.meta_json = NULL;
    return asb_result_json(&bare);
}

static int emit_result(asb_audit *audit, const asb_result *result, const json_t *json,
                       asb_error *err)
{
    static const char *const keys[] = {
        "status",     "exit_code",        "signal", "error",
        "duration_s", "program_s",        "cpu_s",  "peak_memory_bytes",
        "limits_hit", "output_truncated",
    };
    asb_audit_entry entry = asb_audit_entry_start("result");
    size_t cap = text_cap(audit, OUTPUT_CAP);

    asb_audit_entry_text(&entry, "job", result->id_json);
    for (size_t i = 0; i < ASB_COUNT(keys); i++)
        asb_audit_entry_set(&entry, keys[i], json_incref(json_object_get(json, keys[i])));
    asb_audit_entry_content(&entry, "stdout", asb_buf_str(&result->out), result->out.size, cap);
    asb_audit_entry_content(&entry, "stderr", asb_buf_str(&result->errors), result->errors.size,
                            cap);
    return emit(audit, &entry, err);
}

int asb_audit_result(asb_audit *audit, const asb_result *result, asb_error *err)
{
    if (!audit)
        return 0;
    json_t *json = outline(result);
    int r = emit_limits(audit, json_object_get(json, "limits_hit"), err);
    if (r == 0)
        r = emit_result(audit, result, json, err);
    json_decref(json);

    pthread_mutex_lock(&audit->lock);
    int lost = ASB_TAKE(audit->lost, 0);
    pthread_mutex_unlock(&audit->lock);
    return r == 0 && lost < 0 ? cannot_write(audit, lost, err) : r;
}

void asb_audit_close(asb_audit *audit, const asb_error *failure)
{
    if (!audit)
        return;
    if (!audit->joined) {
        asb_audit_entry entry = asb_audit_entry_start("closed");
        asb_audit_entry_text(&entry, "error", failure ? failure->message : NULL);
        emit(audit, &entry, NULL);
    }
    audit_free(audit);
}
