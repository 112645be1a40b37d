/* What `latency` times, and taking one sample of it. */
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "measure/latency/latency.h"
#include "measure/targets/targets.h"
#include "sandbox/result.h"

/* The answer is not in the source, so a command that only echoes its input does not pass. */
#define PROGRAM "print(6007 * 7001)\n"
#define ANSWER "42055007"

int asb_latency_init(asb_latency *study, int cancel_fd, asb_error *err)
{
    int r = asb_job_new(&study->job, err);
    if (r < 0)
        return r;
    asb_job_set_cancel_fd(study->job, cancel_fd);
    return asb_job_set_code(study->job, "python", PROGRAM, strlen(PROGRAM), err);
}

void asb_latency_free(asb_latency *study)
{
    for (size_t i = 0; i < study->target_count; i++) {
        asb_latency_target *target = &study->targets[i];
        free(target->name);
        asb_runner_free(target->runner);
        asb_policy_free(target->policy);
        asb_strv_free(&target->command);
        free(target->samples);
    }
    free(study->targets);
    free(study->pairs);
    asb_job_free(study->job);
}

static bool name_is_taken(const asb_latency *study, const char *name)
{
    for (size_t i = 0; i < study->target_count; i++)
        if (asb_streq(study->targets[i].name, name))
            return true;
    return false;
}

/* A new target, valid until the next is added. A name that is used twice gets "#2". */
static asb_latency_target *add_target(asb_latency *study, const char *name)
{
    asb_latency_target *targets =
        reallocarray(study->targets, study->target_count + 1, sizeof *targets);
    if (!targets)
        return NULL;
    study->targets = targets;

    ASB_AUTO_BUF asb_buf unique = { 0 };
    asb_buf_add_str(&unique, name);
    for (unsigned copy = 2; !unique.failed && name_is_taken(study, unique.data); copy++) {
        asb_buf_truncate(&unique, strlen(name));
        asb_buf_printf(&unique, "#%u", copy);
    }
    ASB_AUTO_FREE double *samples = calloc(study->rounds, sizeof *samples);
    if (!samples || unique.failed)
        return NULL;
    targets[study->target_count] =
        (asb_latency_target){ .name = asb_buf_take(&unique), .samples = ASB_TAKE(samples, NULL) };
    return &targets[study->target_count++];
}

static int start_template(asb_latency_target *target, asb_error *err)
{
    const char *reason;
    int r = asb_runner_new(target->policy, NULL, 0, &target->runner, err);
    if (r == 0 && !asb_runner_is_warm(target->runner, &reason))
        return asb_refuse(err, -ENOTSUP, NULL, "%s cannot start warm: %s", target->name, reason);
    return r;
}

static int add_ablations(asb_latency *study, size_t whole, asb_error *err)
{
    /* These three are checks in the supervisor, with nothing to set up. */
    const asb_protections free_of_cost =
        ASB_BIT(ASB_P_WALL) | ASB_BIT(ASB_P_OUTPUT) | ASB_BIT(ASB_P_FILE_OUT);
    const asb_policy *policy = study->targets[whole].policy;
    asb_protections priced = asb_policy_protections(policy) & ~free_of_cost;

    for (asb_protection protection = 0; protection < ASB_P_COUNT; protection++) {
        if (!(priced & ASB_BIT(protection)))
            continue;
        char name[512];
        snprintf(name, sizeof name, "%s without %s", study->targets[whole].name,
                 asb_protection_name(protection));
        asb_latency_target *target = add_target(study, name);
        int r = target ? asb_policy_copy(policy, &target->policy, err) : asb_no_memory(err);
        if (r < 0)
            return r;
        target->policy->off |= ASB_BIT(protection);
        target->optional = target->ablated = true;
        target->whole = whole;
        target->without = protection;
    }
    return 0;
}

int asb_latency_add_profile(asb_latency *study, const char *name, bool optional, bool ablate,
                            asb_error *err)
{
    asb_latency_target *target = add_target(study, name);
    if (!target)
        return asb_no_memory(err);
    bool warm;
    int r = asb_target_read_profile(name, &target->policy, &warm, err);
    if (r < 0)
        return r;
    target->optional = optional;
    asb_policy_on_notice(target->policy, study->notice, NULL);
    if (warm)
        return start_template(target, err);
    return ablate ? add_ablations(study, study->target_count - 1, err) : 0;
}

/* A shell would add its own start to every sample, so only a command that needs one gets it. */
static void split_command(const char *line, asb_strv *words)
{
    bool sets_a_variable = line[strcspn(line, "= \t")] == '=';
    if (sets_a_variable || strpbrk(line, "|&;<>()$`\\\"'*?[#~{!\n")) {
        asb_strv_add_all(words, "/bin/sh", "-c", line);
        return;
    }
    for (size_t length; *(line += strspn(line, " \t")); line += length) {
        length = strcspn(line, " \t");
        asb_strv_take(words, strndup(line, length));
    }
}

int asb_latency_add_wrap(asb_latency *study, const char *wrap, asb_error *err)
{
    ASB_AUTO_FREE char *name = NULL;
    const char *line;
    int r = asb_target_read_wrap(wrap, &name, &line, err);
    if (r < 0)
        return r;
    asb_latency_target *target = add_target(study, name);
    if (!target)
        return asb_no_memory(err);
    split_command(line, &target->command);
    return target->command.failed ? asb_no_memory(err) : 0;
}

static int wrong_answer(int exit_code, const asb_buf *errors, asb_error *err)
{
    if (exit_code == 0)
        return asb_fail(err, -EBADMSG, "it must run the Python program on its standard input",
                        "it did not print the program's answer");
    size_t end = errors->size;
    while (end > 0 && errors->data[end - 1] == '\n')
        end--;
    size_t start = end > 300 ? end - 300 : 0;
    return asb_fail(err, -EBADMSG, NULL, "it exited with %d%s%.*s", exit_code, end > 0 ? ": " : "",
                    (int)(end - start), asb_buf_str(errors) + start);
}

static int run_wrapped(const asb_latency_target *target, asb_error *err)
{
    ASB_AUTO_BUF asb_buf out = { 0 };
    ASB_AUTO_BUF asb_buf errors = { 0 };
    int r = asb_command_run(&(asb_command){
        .argv = asb_strv_items(&target->command),
        .input = PROGRAM,
        .input_size = strlen(PROGRAM),
        .out = &out,
        .errors = &errors,
    });
    if (r < 0)
        return asb_fail_errno(err, r, "cannot run '%s'", target->command.items[0]);
    return r == 0 && strstr(asb_buf_str(&out), ANSWER) ? 0 : wrong_answer(r, &errors, err);
}

static int run_sandboxed(const asb_job *job, asb_latency_target *target, asb_error *err)
{
    ASB_AUTO_RESULT asb_result *result = NULL;
    int r = target->runner ? asb_runner_run(target->runner, NULL, job, &result, err)
                           : asb_run(target->policy, job, &result, err);
    if (r < 0)
        return r;
    if (result->error)
        return asb_fail(err, -EIO, NULL, "%s", result->error);
    if (result->status != ASB_STATUS_OK || !asb_streq(asb_buf_str(&result->out), ANSWER "\n"))
        return wrong_answer(result->exit_code, &result->errors, err);
    if (target->runner && !result->warm)
        return asb_fail(err, -EIO, NULL, "it started cold");
    target->backend = result->backend;
    return 0;
}

int asb_latency_sample(const asb_latency *study, asb_latency_target *target, double *ret_seconds,
                       asb_error *err)
{
    uint64_t start_ns = asb_now_ns();
    int r = target->policy ? run_sandboxed(study->job, target, err) : run_wrapped(target, err);
    if (poll(&(struct pollfd){ study->job->cancel_fd, POLLIN, 0 }, 1, 0) > 0)
        return asb_cancelled(err);
    if (r < 0) {
        asb_error_set(err, ASB_ERROR_FAILED, r, false, err->hint, "%s: %s", target->name,
                      err->message);
        return r;
    }
    *ret_seconds = (double)(asb_now_ns() - start_ns) / 1e9;
    return 0;
}
