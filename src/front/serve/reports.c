/*
 * POST /v1/chaos and /v1/latency. Each runs the command of that name as a child, because chaos
 * moves its process into namespaces, on the policies as served, and streams what it reports.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "front/serve/profile_writer.h"
#include "front/serve/routes.h"
#include "measure/chaos/judge.h"
#include "measure/chaos/scratch.h"

enum { READ_STEP = 16384, LAST_WORDS = 1000, CLEAN_UP_MS = 10000 };

static const asb_stream_format json_lines = { "application/x-ndjson", "\n", 1 };

typedef struct {
    asb_server *server;
    asb_strv argv;
    int stream_fd;
    bool runs_attacks, tells_rounds;
    json_t *plan; /* of a chaos run, until its first cell has carried it */
} report;

/* What the command is told to score */

static int refuse_writable_mounts(const asb_policy *policy, asb_error *err)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (policy->mounts[i].writable)
            return asb_usage(err, "score it on a server that mounts it :overlay or :ro",
                             "the attacks could damage what '%s' mounts writable at %s",
                             policy->profile, policy->mounts[i].target);
    return 0;
}

static int write_as_served(const asb_policy *policy, const char *folder, char ret_path[PATH_MAX],
                           asb_error *err)
{
    const char *slash = strrchr(policy->profile, '/');
    const char *name = slash ? slash + 1 : policy->profile;
    const int status = asb_path_format(ret_path, "%s/%s-as-served.ini", folder, name);
    if (status < 0)
        return asb_fail_errno(err, status, "cannot write a profile in '%s'", folder);
    return asb_profile_write(policy, ret_path, err);
}

/*
 * The policy that is served is the one to score. Where the operator's flags, or an edit since the
 * server started, make it differ from its source, the command gets a file that holds all of it.
 */
static int add_target(report *run, size_t index, const char *folder, asb_error *err)
{
    const asb_offer *offer = &run->server->offers[index];
    const char *source = run->server->config->profiles[index].source;
    char path[PATH_MAX];
    const bool changed = !asb_profile_gives(source, offer->policy);
    if (changed) {
        int status = run->runs_attacks ? refuse_writable_mounts(offer->policy, err) : 0;
        if (status < 0)
            return status;
        status = write_as_served(offer->policy, folder, path, err);
        if (status < 0)
            return status;
    }
    asb_strv_printf(&run->argv, "%s@%s", changed ? path : source, offer->backend);
    json_array_append_new(json_object_get(run->plan, "targets"),
                          json_sprintf("%s%s@%s", offer->policy->profile,
                                       changed ? "-as-served" : "", offer->backend));
    return 0;
}

/* The unsafe control comes first, then each profile on offer, on the back end that serves it. */
static int add_targets(report *run, const char *folder, asb_error *err)
{
    asb_strv_add_all(&run->argv, "--profiles", "subprocess");
    json_array_append_new(json_object_get(run->plan, "targets"), json_string("subprocess"));
    for (size_t i = 0; i < run->server->offer_count; i++) {
        if (run->server->offers[i].policy->level == ASB_LEVEL_NONE)
            continue;
        int status = add_target(run, i, folder, err);
        if (status < 0)
            return status;
    }
    return 0;
}

/* The matrix's rows, so that a client can lay it out once. NULL for names that are refused. */
static json_t *make_plan(const asb_strv *names)
{
    ASB_AUTO(chaos_catalogue_free) chaos_catalogue catalogue = { 0 };
    asb_error ignored;
    if (chaos_catalogue_load(names, NULL, &catalogue, &ignored) < 0)
        return NULL;
    json_t *rows = json_object();
    for (size_t i = 0; i < catalogue.count; i++) {
        const chaos_attack *attack = &catalogue.attacks[i];
        json_object_set_new(rows, attack->name,
                            json_pack("{ss,ss,ss,ss}", "category", attack->category, "tries",
                                      attack->tries, "judged", attack->judge->method, "closed_by",
                                      attack->closed_by));
    }
    return json_pack("{so,s[]}", "catalogue", rows, "targets");
}

/* Following the command */

static void send_error(const report *run, const char *text)
{
    asb_stream_line(run->stream_fd, json_pack("{so}", "error", asb_json_text(text)));
}

/* Passes on each whole line that is a judged cell. The rest is meant for a terminal. */
static void forward_cells(report *run, asb_buf *output)
{
    for (char *end; (end = memchr(asb_buf_str(output), '\n', output->size));) {
        const size_t length = (size_t)(end - output->data);
        json_auto_t *cell = json_loadb(output->data, length, 0, NULL);
        asb_buf_drop(output, length + 1);
        if (!json_object_get(cell, "verdict"))
            continue;
        if (run->plan)
            json_object_set_new(cell, "plan", ASB_TAKE(run->plan, NULL));
        asb_stream_line(run->stream_fd, ASB_TAKE(cell, NULL));
    }
}

/* On a terminal, latency writes "round 3 of 100\r" before each round, and erases it after. */
static void forward_rounds(const report *run, asb_buf *errors)
{
    for (char *end; (end = memchr(asb_buf_str(errors), '\r', errors->size));) {
        *end = '\0';
        const char *line = strrchr(errors->data, '\n') ?: errors->data;
        const char *counts = strstr(line, "round ");
        char *rest = NULL;
        const json_int_t round = counts ? strtoll(counts + strlen("round "), &rest, 10) : 0;
        const char *total = rest ? asb_skip_prefix(rest, " of ") : NULL;
        if (total)
            asb_stream_line(run->stream_fd, json_pack("{sI,sI}", "round", round, "rounds",
                                                      (json_int_t)strtoll(total, NULL, 10)));
        asb_buf_drop(errors, (size_t)(end + 1 - errors->data));
    }
    if (asb_skip_prefix(asb_buf_str(errors), "\033[K"))
        asb_buf_drop(errors, strlen("\033[K"));
}

/* Reads what is ready, and stops watching a descriptor that has ended. */
static void take_ready(struct pollfd *event, asb_buf *into)
{
    if (!event->revents)
        return;
    char *room = asb_buf_reserve(into, READ_STEP);
    const ssize_t size = room ? read(event->fd, room, READ_STEP) : -1;
    if (size > 0)
        asb_buf_commit(into, (size_t)size);
    else
        event->fd = -1;
}

/* Returns when the child has closed both streams (true) or the client leaves (false). */
static bool follow(report *run, int output_fd, int errors_fd, asb_buf *last_words)
{
    ASB_AUTO_BUF asb_buf output = { 0 };
    struct pollfd events[] = { { output_fd, POLLIN, 0 },
                               { errors_fd, POLLIN, 0 },
                               { run->stream_fd, POLLIN, 0 } };
    while (events[0].fd >= 0 || events[1].fd >= 0) {
        if (TEMP_FAILURE_RETRY(poll(events, ASB_COUNT(events), -1)) < 0 || events[2].revents)
            return false;
        take_ready(&events[0], &output);
        forward_cells(run, &output);
        take_ready(&events[1], last_words);
        if (run->tells_rounds)
            forward_rounds(run, last_words);
        if (last_words->size > LAST_WORDS)
            asb_buf_drop(last_words, last_words->size - LAST_WORDS);
    }
    return true;
}

/* An `error` cell makes chaos exit 1 with a whole report, so the file decides, not the code. */
static void send_outcome(const report *run, const char *path, const asb_buf *last_words)
{
    json_t *whole = json_load_file(path, 0, NULL);
    if (!whole) {
        send_error(run, last_words->size ? last_words->data : "the run ended without a report");
        return;
    }
    asb_stream_line(run->stream_fd, json_pack("{so}", "report", whole));
}

/* Like pipe2(), but the writing end is a terminal, which leaves "\n" as it is. */
static bool open_terminal(int ret_fds[2])
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    ASB_AUTO_CLOSE int reader_fd = posix_openpt(flags);
    if (reader_fd < 0 || unlockpt(reader_fd) < 0)
        return false;
    ASB_AUTO_CLOSE int writer_fd = ioctl(reader_fd, TIOCGPTPEER, flags);
    struct termios mode;
    if (writer_fd < 0 || tcgetattr(writer_fd, &mode) < 0)
        return false;
    mode.c_oflag &= ~(tcflag_t)ONLCR;
    if (tcsetattr(writer_fd, TCSANOW, &mode) < 0)
        return false;
    ret_fds[0] = ASB_TAKE(reader_fd, -1);
    ret_fds[1] = ASB_TAKE(writer_fd, -1);
    return true;
}

static int run_child(report *run, const char *folder)
{
    char path[PATH_MAX];
    int status = asb_path_format(path, "%s/report.json", folder);
    if (status < 0)
        return status;
    asb_strv_add_all(&run->argv, "--out", path);
    if (run->argv.failed)
        return -ENOMEM;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int output_fd = ends[0];
    ASB_AUTO_CLOSE int child_output_fd = ends[1];
    const bool on_terminal = run->tells_rounds && open_terminal(ends);
    if (!on_terminal && pipe2(ends, O_CLOEXEC) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int errors_fd = ends[0];
    ASB_AUTO_CLOSE int child_errors_fd = ends[1];

    const int fds[] = { -1, child_output_fd, child_errors_fd };
    const asb_spawn_request request = { .path = "/proc/self/exe",
                                        .argv = asb_strv_items(&run->argv),
                                        .fds = fds,
                                        .fd_count = ASB_COUNT(fds) };
    asb_child child;
    status = asb_spawn(&request, &child);
    if (status < 0)
        return status;
    asb_closep(&child_output_fd);
    asb_closep(&child_errors_fd);
    ASB_AUTO_BUF asb_buf last_words = { 0 };
    if (!follow(run, output_fd, errors_fd, &last_words))
        asb_child_signal(&child, SIGTERM);
    asb_child_finish(&child, CLEAN_UP_MS);
    send_outcome(run, path, &last_words);
    return 0;
}

static void free_report(report *run)
{
    run->server->reporting = false;
    asb_closep(&run->stream_fd);
    asb_strv_free(&run->argv);
    json_decref(run->plan);
    free(run);
}

static int run_in_folder(report *run, asb_error *err)
{
    /* It may hold the operator's variables, so it is one that a sweep removes after a SIGKILL. */
    ASB_AUTO(chaos_scratch_remove) chaos_scratch folder = CHAOS_NO_SCRATCH;
    int status = chaos_scratch_make(chaos_callers_tmp(), &folder);
    if (status < 0)
        return asb_fail_errno(err, status, "cannot make a folder for the report");
    status = add_targets(run, folder.path, err);
    if (status < 0)
        return status;
    status = run_child(run, folder.path);
    if (status < 0)
        return asb_fail_errno(err, status, "cannot start the run");
    return 0;
}

static void run_report(void *userdata)
{
    report *run = userdata;
    asb_error error;
    if (run_in_folder(run, &error) < 0) {
        char text[sizeof error.message + sizeof error.hint + 2];
        snprintf(text, sizeof text, "%s%s%s", error.message, *error.hint ? "; " : "", error.hint);
        send_error(run, text);
    }
    free_report(run);
}

/* The requests */

/* `attacks` is NULL for latency. */
static void start_report(asb_server *server, asb_request *request, const asb_strv *command,
                         const asb_strv *attacks, bool tells_rounds)
{
    report *run = calloc(1, sizeof *run);
    if (!run || command->failed || (attacks && attacks->failed)) {
        free(run);
        asb_reply_no_memory(request);
        return;
    }
    if (atomic_exchange(&server->reporting, true)) {
        free(run);
        asb_reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS,
                          "a chaos or latency run is in progress; they go one at a time");
        return;
    }
    run->server = server;
    run->runs_attacks = attacks != NULL;
    run->tells_rounds = tells_rounds;
    run->plan = attacks ? make_plan(attacks) : NULL;
    asb_strv_add_all(&run->argv, "agent-sandbox", "serve", ASB_SERVE_CHILD_OF);
    asb_strv_printf(&run->argv, "%d", (int)getpid());
    asb_strv_extend(&run->argv, asb_strv_items(command));
    if (attacks && attacks->count > 0) {
        asb_strv_add(&run->argv, "--attacks");
        asb_strv_extend(&run->argv, asb_strv_items(attacks));
    }
    run->stream_fd = asb_reply_stream(request, &json_lines);
    if (run->stream_fd < 0 || asb_tasks_start(&server->tasks, run_report, run) < 0) {
        free_report(run);
        asb_reply_no_memory(request);
    }
}

/* The request's options, or NULL after answering. */
static json_t *read_options(const asb_server *server, asb_request *request)
{
    if (server->config->allow_chaos)
        return asb_request_json(request);
    asb_reply_problem(request, MHD_HTTP_FORBIDDEN,
                      "chaos and latency runs need serve --allow-chaos");
    return NULL;
}

static bool add_count(asb_request *request, asb_strv *command, const char *name, double value,
                      int least, int most)
{
    if (value < least || value > most || value != (double)(int64_t)value) {
        asb_reply_problem(request, MHD_HTTP_BAD_REQUEST,
                          "'%s' must be a whole number from %d to %d", name, least, most);
        return false;
    }
    asb_strv_printf(command, "--%s", name);
    asb_strv_printf(command, "%d", (int)value);
    return true;
}

/* The names become arguments, so none may be able to pass for a flag. */
static bool add_attacks(asb_request *request, asb_strv *names, const json_t *attacks)
{
    for (size_t i = 0; i < json_array_size(attacks); i++) {
        const char *name = json_string_value(json_array_get(attacks, i));
        if (!name[0] || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]) {
            asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "'%.60s' is not an attack's name",
                              name);
            return false;
        }
        asb_strv_add(names, name);
    }
    return true;
}

void asb_serve_chaos(asb_server *server, asb_request *request)
{
    json_auto_t *options = read_options(server, request);
    ASB_AUTO_STRV asb_strv command = { 0 };
    ASB_AUTO_STRV asb_strv names = { 0 };
    json_t *attacks = NULL;
    double reps = 1;
    asb_strv_add_all(&command, "chaos", "--progress-json");
    if (options &&
        asb_request_read(request, options, { "attacks", .text_list = &attacks },
                         { "reps", .number = &reps }) &&
        add_attacks(request, &names, attacks) && add_count(request, &command, "reps", reps, 1, 10))
        start_report(server, request, &command, &names, false);
}

void asb_serve_latency(asb_server *server, asb_request *request)
{
    json_auto_t *options = read_options(server, request);
    ASB_AUTO_STRV asb_strv command = { 0 };
    double rounds = 100;
    bool progress = false;
    asb_strv_add(&command, "latency");
    if (options &&
        asb_request_read(request, options, { "rounds", .number = &rounds },
                         { "progress", .flag = &progress }) &&
        add_count(request, &command, "rounds", rounds, 10, 1000))
        start_report(server, request, &command, NULL, progress);
}
