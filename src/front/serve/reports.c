/*
 * POST /v1/chaos and /v1/latency. Each runs the command of that name as a child, because chaos
 * moves its process into namespaces, and streams what it reports.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/path.h"
#include "base/spawn.h"
#include "front/serve/routes.h"

enum { READ_STEP = 16384, LAST_WORDS = 1000, CLEAN_UP_MS = 10000 };

static const asb_stream_format json_lines = { "application/x-ndjson", "\n", 1 };

typedef struct {
    asb_server *server;
    asb_strv argv;
    int stream_fd;
} report;

static void send_error(const report *run, const char *text)
{
    asb_stream_line(run->stream_fd, json_pack("{so}", "error", asb_json_text(text)));
}

/* Passes on each whole line that is a judged cell. The rest is meant for a terminal. */
static void forward_cells(const report *run, asb_buf *output)
{
    for (char *end; (end = memchr(asb_buf_str(output), '\n', output->size));) {
        const size_t length = (size_t)(end - output->data);
        json_auto_t *cell = json_loadb(output->data, length, 0, NULL);
        if (json_object_get(cell, "verdict"))
            asb_stream_line(run->stream_fd, ASB_TAKE(cell, NULL));
        asb_buf_drop(output, length + 1);
    }
}

/* Returns when the child closes its output (true) or the client leaves (false). */
static bool follow(const report *run, int output_fd)
{
    ASB_AUTO_BUF asb_buf output = { 0 };
    for (;;) {
        struct pollfd events[] = { { output_fd, POLLIN, 0 }, { run->stream_fd, POLLIN, 0 } };
        char *room = asb_buf_reserve(&output, READ_STEP);
        if (!room || TEMP_FAILURE_RETRY(poll(events, ASB_COUNT(events), -1)) < 0 ||
            events[1].revents)
            return false;
        const ssize_t size = read(output_fd, room, READ_STEP);
        if (size <= 0)
            return true;
        asb_buf_commit(&output, (size_t)size);
        forward_cells(run, &output);
    }
}

/* An `error` cell makes chaos exit 1 with a whole report, so the file decides, not the code. */
static void send_outcome(const report *run, const char *path, int errors_fd)
{
    json_t *whole = json_load_file(path, 0, NULL);
    if (whole) {
        asb_stream_line(run->stream_fd, json_pack("{so}", "report", whole));
        return;
    }
    char words[LAST_WORDS + 1] = "";
    const off_t size = lseek(errors_fd, 0, SEEK_END);
    const bool said = pread(errors_fd, words, LAST_WORDS, ASB_MAX(size - LAST_WORDS, 0)) > 0;
    send_error(run, said ? words : "the run ended without a report");
}

static int run_child(report *run, const char *folder)
{
    char path[PATH_MAX];
    int output[2];
    ASB_AUTO_CLOSE int errors_fd = memfd_create("errors", MFD_CLOEXEC);
    if (errors_fd < 0 || pipe2(output, O_CLOEXEC) < 0)
        return asb_errno();
    ASB_AUTO_CLOSE int read_fd = output[0];
    ASB_AUTO_CLOSE int write_fd = output[1];
    int status = asb_path_format(path, "%s/report.json", folder);
    asb_strv_add_all(&run->argv, "--out", path);
    if (status < 0 || run->argv.failed)
        return status ?: -ENOMEM;

    const int fds[] = { -1, write_fd, errors_fd };
    const asb_spawn_request request = { .path = "/proc/self/exe",
                                        .argv = asb_strv_items(&run->argv),
                                        .fds = fds,
                                        .fd_count = ASB_COUNT(fds) };
    asb_child child;
    status = asb_spawn(&request, &child);
    if (status < 0)
        return status;
    asb_closep(&write_fd);
    if (!follow(run, read_fd))
        asb_child_signal(&child, SIGTERM);
    asb_child_finish(&child, CLEAN_UP_MS);
    send_outcome(run, path, errors_fd);
    return 0;
}

static void free_report(report *run)
{
    run->server->reporting = false;
    asb_closep(&run->stream_fd);
    asb_strv_free(&run->argv);
    free(run);
}

static void run_report(void *userdata)
{
    report *run = userdata;
    char folder[PATH_MAX];
    int status =
        asb_path_format(folder, "%s/agent-sandbox-report-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (status == 0 && !mkdtemp(folder))
        status = asb_errno();
    if (status == 0) {
        status = run_child(run, folder);
        asb_remove_tree(AT_FDCWD, folder);
    }
    if (status < 0) {
        asb_error error;
        asb_fail_errno(&error, status, "cannot start the run");
        send_error(run, error.message);
    }
    free_report(run);
}

/* The unsafe control comes first, then each profile on offer, on the back end that serves it. */
static void add_targets(asb_strv *argv, const asb_server *server)
{
    asb_strv_add_all(argv, "--profiles", "subprocess");
    for (size_t i = 0; i < server->offer_count; i++)
        if (server->offers[i].policy->level != ASB_LEVEL_NONE)
            asb_strv_printf(argv, "%s@%s", server->config->profiles[i].source,
                            server->offers[i].backend);
}

static void start_report(asb_server *server, asb_request *request, const asb_strv *command)
{
    report *run = calloc(1, sizeof *run);
    if (!run || command->failed) {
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
    asb_strv_add_all(&run->argv, "agent-sandbox", "serve", ASB_SERVE_CHILD_OF);
    asb_strv_printf(&run->argv, "%d", (int)getpid());
    asb_strv_extend(&run->argv, asb_strv_items(command));
    add_targets(&run->argv, server);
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
static bool add_attacks(asb_request *request, asb_strv *command, const json_t *attacks)
{
    if (json_array_size(attacks) > 0)
        asb_strv_add(command, "--attacks");
    for (size_t i = 0; i < json_array_size(attacks); i++) {
        const char *name = json_string_value(json_array_get(attacks, i));
        if (!name[0] || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]) {
            asb_reply_problem(request, MHD_HTTP_BAD_REQUEST, "'%.60s' is not an attack's name",
                              name);
            return false;
        }
        asb_strv_add(command, name);
    }
    return true;
}

void asb_serve_chaos(asb_server *server, asb_request *request)
{
    json_auto_t *options = read_options(server, request);
    ASB_AUTO_STRV asb_strv command = { 0 };
    json_t *attacks = NULL;
    double reps = 1;
    asb_strv_add_all(&command, "chaos", "--progress-json");
    if (options &&
        asb_request_read(request, options, { "attacks", .text_list = &attacks },
                         { "reps", .number = &reps }) &&
        add_attacks(request, &command, attacks) &&
        add_count(request, &command, "reps", reps, 1, 10))
        start_report(server, request, &command);
}

void asb_serve_latency(asb_server *server, asb_request *request)
{
    json_auto_t *options = read_options(server, request);
    ASB_AUTO_STRV asb_strv command = { 0 };
    double rounds = 100;
    asb_strv_add(&command, "latency");
    if (options && asb_request_read(request, options, { "rounds", .number = &rounds }) &&
        add_count(request, &command, "rounds", rounds, 10, 1000))
        start_report(server, request, &command);
}
