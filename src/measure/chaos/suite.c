/* Running the attacks against several targets, into one report. */
#include "measure/chaos/suite.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

#include "core/policy/json.h"
#include "measure/chaos/score.h"

void chaos_suite_free(chaos_suite *suite)
{
    for (size_t i = 0; i < suite->target_count; i++)
        chaos_target_free(&suite->targets[i]);
    free(suite->targets);
    chaos_catalogue_free(&suite->catalogue);
}

static bool has_target(const chaos_suite *suite, const char *name)
{
    for (size_t i = 0; i < suite->target_count; i++)
        if (asb_streq(suite->targets[i].name, name))
            return true;
    return false;
}

int chaos_suite_add(chaos_suite *suite, chaos_target *target, asb_error *err)
{
    ASB_AUTO_BUF asb_buf name = { 0 };
    asb_buf_add_str(&name, target->name);
    for (int number = 2; has_target(suite, asb_buf_str(&name)) && !name.failed; number++) {
        asb_buf_truncate(&name, strlen(target->name));
        asb_buf_printf(&name, "#%d", number);
    }
    chaos_target *targets =
        name.failed ? NULL : reallocarray(suite->targets, suite->target_count + 1, sizeof *targets);
    if (!targets) {
        chaos_target_free(target);
        return asb_no_memory(err);
    }
    free(ASB_TAKE(target->name, asb_buf_take(&name)));
    suite->targets = targets;
    targets[suite->target_count++] = *target;
    return 0;
}

int chaos_suite_add_defaults(chaos_suite *suite, asb_notice_fn *left_out, asb_error *err)
{
    static const char *const names[] = { "subprocess", "docker-baseline", "hardened" };
    int r = 0;
    for (size_t i = 0; i < ASB_COUNT(names) && r == 0; i++) {
        chaos_target target;
        asb_error why;
        if (chaos_target_from_profile(names[i], &target, &why) == 0) {
            r = chaos_suite_add(suite, &target, err);
            continue;
        }
        char text[sizeof why.message + 64];
        snprintf(text, sizeof text, "%s is left out: %s", names[i], why.message);
        left_out(NULL, text);
    }
    return r;
}

static int take_line(const chaos_suite *suite, const chaos_target *target, const char *text,
                     json_t *cells, asb_error *err)
{
    json_auto_t *line = json_loads(text, 0, NULL);
    if (*chaos_text(line, "error"))
        return asb_fail(err, -EIO, chaos_text(line, "hint"), "cannot score %s: %s", target->name,
                        chaos_text(line, "error"));
    for (size_t i = 0; i < suite->catalogue.count; i++) {
        const chaos_attack *attack = &suite->catalogue.attacks[i];
        if (!asb_streq(attack->name, chaos_text(line, "attack")))
            continue;
        json_object_del(line, "attack");
        json_object_set(cells, attack->name, line);
        if (suite->on_cell)
            suite->on_cell(suite->userdata, target, attack, line);
        break;
    }
    return 0;
}

/* Reads to the end, whatever happens: the scorer has containers and decoys to clear away. */
static int gather(const chaos_suite *suite, const chaos_target *target, int report_fd, int *stop_fd,
                  json_t *cells, asb_error *err)
{
    ASB_AUTO_BUF asb_buf text = { 0 };
    struct pollfd events[] = { { report_fd, POLLIN, 0 }, { suite->cancel_fd, POLLIN, 0 } };
    int r = 0;
    for (char chunk[4096];;) {
        if (poll(events, 2, -1) <= 0)
            continue;
        if (events[1].revents) {
            events[1].fd = -1;
            asb_closep(stop_fd);
            r = asb_cancelled(err);
        }
        ssize_t got = events[0].revents ? read(report_fd, chunk, sizeof chunk) : -1;
        if (got == 0)
            return r;
        asb_buf_add(&text, chunk, got > 0 ? (size_t)got : 0);
        for (char *newline; (newline = strchr(asb_buf_str(&text), '\n'));) {
            *newline = '\0';
            r = r < 0 ? r : take_line(suite, target, text.data, cells, err);
            asb_buf_drop(&text, (size_t)(newline + 1 - text.data));
        }
    }
}

/* The scorer stops when its end of `stop` hangs up, which also happens if we are killed. */
static int score(const chaos_suite *suite, const chaos_target *target, json_t *cells,
                 asb_error *err)
{
    int report[2] = { -1, -1 }, stop[2] = { -1, -1 };
    fflush(NULL);
    pid_t pid = pipe2(report, O_CLOEXEC) == 0 && pipe2(stop, O_CLOEXEC) == 0 ? fork() : -1;
    int r = pid < 0 ? asb_fail_errno(err, -errno, "cannot score %s", target->name) : 0;
    if (pid == 0) {
        close(report[0]);
        close(stop[1]);
        setsid(); /* Ctrl-C is ours to pass on, and no attack gets our terminal */
        chaos_score(target, &(chaos_orders){ &suite->catalogue, suite->reps, suite->ablate, stop[0],
                                             report[1] });
    }
    asb_closep(&report[1]);
    asb_closep(&stop[0]);
    if (r == 0)
        r = gather(suite, target, report[0], &stop[1], cells, err);
    asb_closep(&report[0]);
    asb_closep(&stop[1]);
    while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR) {
    }
    return r;
}

static json_t *column(const chaos_suite *suite, const chaos_target *target, const json_t *cells)
{
    json_t *ordered = json_object();
    int through[2] = { 0 }, applicable[2] = { 0 }, errors = 0; /* of all, and of the published */
    for (size_t i = 0; i < suite->catalogue.count; i++) {
        const chaos_attack *attack = &suite->catalogue.attacks[i];
        json_t *cell = json_incref(json_object_get(cells, attack->name));
        if (!cell)
            cell = json_pack("{ssssss}", "verdict", "error", "grade", "observed", "evidence",
                             "the harness ended before this attack");
        const char *verdict = chaos_text(cell, "verdict");
        errors += asb_streq(verdict, "error");
        for (int set = 0; set <= attack->published; set++) {
            through[set] += asb_streq(verdict, "succeeded") || asb_streq(verdict, "mixed");
            applicable[set] += !asb_streq(verdict, "n/a");
        }
        json_object_set_new(ordered, attack->name, cell);
    }
    return json_pack("{so si si si s{sisi} so}", "name", asb_json_text(target->name), "succeeded",
                     through[0], "applicable", applicable[0], "errors", errors, "first_30",
                     "succeeded", through[1], "applicable", applicable[1], "attacks", ordered);
}

static json_t *describe(const chaos_catalogue *catalogue)
{
    json_t *all = json_object();
    for (const chaos_attack *attack = catalogue->attacks;
         attack < catalogue->attacks + catalogue->count; attack++)
        json_object_set_new(all, attack->name,
                            json_pack("{ss ss ss ss ss? sb}", "category", attack->category, "tries",
                                      attack->tries, "judged", attack->judge->method, "closed_by",
                                      attack->closed_by, "reference",
                                      *attack->reference ? attack->reference : NULL, "first_30",
                                      attack->published));
    return all;
}

int chaos_suite_run(const chaos_suite *suite, json_t **ret_report, asb_error *err)
{
    json_auto_t *columns = json_array();
    for (size_t i = 0; i < suite->target_count; i++) {
        json_auto_t *cells = json_object();
        int r = score(suite, &suite->targets[i], cells, err);
        if (r < 0)
            return r;
        json_array_append_new(columns, column(suite, &suite->targets[i], cells));
    }
    struct utsname host = { .release = "" };
    uname(&host);
    char date[32];
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    *ret_report = json_pack("{si ss s{ss ss sb} ss sI sO so}", "format", 1, "date", date, "host",
                            "kernel", host.release, "machine", host.machine, "root", geteuid() == 0,
                            "version", asb_version(), "reps", (json_int_t)suite->reps, "targets",
                            columns, "catalogue", describe(&suite->catalogue));
    return *ret_report ? 0 : asb_no_memory(err);
}
