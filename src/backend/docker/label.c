/* Marks containers with their owner, and removes those that have lost it. */
#include "backend/docker/label.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backend/docker/engine.h"
#include "base/io.h"

#define ID_LABEL "agent-sandbox.id"
#define SESSION_LABEL "agent-sandbox.session"
#define OWNER_LABEL "agent-sandbox.owner"

/* An owner reads "BOOT/PID-NAMESPACE/PID/START". Its first half says where the pid has a meaning.
 */
static void describe_place(char out[static 96])
{
    char boot[48] = "";
    struct stat pids = { 0 };
    asb_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/pid", &pids);
    snprintf(out, 96, "%.36s/%llu/", boot, (unsigned long long)pids.st_ino);
}

/* When a process started, which tells it from a later one with its number. 0 for a zombie. */
static unsigned long long start_time(long pid)
{
    enum { STATE_FIELD = 3, START_FIELD = 22 };
    char path[48], stat[1024];
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    const char *at =
        asb_read_text(AT_FDCWD, path, stat, sizeof stat) > 0 ? strrchr(stat, ')') : NULL;
    if (!at || asb_skip_prefix(at, ") Z"))
        return 0;
    for (int field = STATE_FIELD; at && field <= START_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

void asb_label_flags(const asb_order *order, asb_strv *flags)
{
    char place[96];
    describe_place(place);
    asb_strv_printf(flags, "--label=" ID_LABEL "=%s", order->id);
    asb_strv_printf(flags, "--label=" SESSION_LABEL "=%s", order->spec->policy->session ?: "");
    asb_strv_printf(flags, "--label=" OWNER_LABEL "=%s%d/%llu", place, (int)getpid(),
                    start_time(getpid()));
}

static bool is_stray(const char *owner, const char *status)
{
    char place[96], *end;
    describe_place(place);
    const char *process = asb_skip_prefix(owner, place);
    /* Of an owner on another machine we know nothing, but its guest ends when it goes. */
    if (!process)
        return asb_streq(status, "exited") || asb_streq(status, "dead");

    long pid = strtol(process, &end, 10);
    if (pid <= 0 || *end != '/')
        return false;
    unsigned long long started = start_time(pid);
    /* With hidepid, another user's process exists and cannot be read. */
    if (!started && kill((pid_t)pid, 0) < 0 && errno == EPERM)
        return false;
    return started != strtoull(end + 1, NULL, 10);
}

/* The container's name if the sweep should remove it, or NULL. */
static const char *condemned(json_t *container, const asb_sweep *sweep)
{
    const char *name, *status, *id, *session, *owner;
    if (json_unpack(container, "{ss s{ss} s{s{ss ss ss}}}", "Name", &name, "State", "Status",
                    &status, "Config", "Labels", ID_LABEL, &id, SESSION_LABEL, &session,
                    OWNER_LABEL, &owner) < 0)
        return NULL;
    /* Labels alone prove nothing: `docker commit` passes them on to other people's containers. */
    name += *name == '/';
    const char *suffix = asb_skip_prefix(name, ASB_CONTAINER_PREFIX);
    if (!suffix || !asb_skip_prefix(suffix, id))
        return NULL;
    return (sweep->session ? asb_streq(session, sweep->session) : is_stray(owner, status)) ? name
                                                                                           : NULL;
}

static int describe_labelled(const char *program, json_t **ret, asb_error *err)
{
    ASB_AUTO_CALL asb_call listing =
        asb_call_of(program, "ps", "--all", "--quiet", ("--filter=label=" ID_LABEL));
    int r = asb_call_finish(&listing, err);
    if (r < 0 || listing.out.size == 0)
        return r;

    ASB_AUTO_STRV asb_strv argv = { 0 };
    asb_strv_add_all(&argv, program, "container", "inspect");
    char *rest = listing.out.data;
    for (const char *id; (id = strtok_r(rest, "\n", &rest));)
        asb_strv_add(&argv, id);
    if (argv.failed)
        return asb_no_memory(err);

    /* It fails if one has gone meanwhile, and still describes the others. */
    ASB_AUTO_CALL asb_call details = asb_call_start(asb_strv_items(&argv), NULL);
    r = asb_call_finish(&details, err);
    *ret = json_loads(asb_buf_str(&details.out), 0, NULL);
    return *ret ? 0 : r;
}

int asb_label_sweep(const char *program, const asb_sweep *sweep, asb_error *err)
{
    asb_engine engine;
    ASB_AUTO_CALL asb_call asked = asb_engine_ask(program);
    if (asked.start_error == -ENOENT)
        return 0;
    if (asb_engine_learn(&asked, NULL, -1, &engine, err) < 0)
        return -ENOTCONN;

    json_auto_t *containers = NULL;
    int r = describe_labelled(program, &containers, err), count = 0;
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const char *name = condemned(json_array_get(containers, i), sweep);
        if (!name)
            continue;
        asb_error failure;
        if (asb_container_remove(&engine, name, &failure) < 0) {
            r = asb_error_copy(err, &failure);
            continue;
        }
        count++;
        char what[128];
        snprintf(what, sizeof what, "container %s", name);
        if (sweep->removed)
            sweep->removed(sweep->userdata, what);
    }
    return r < 0 ? r : count;
}
