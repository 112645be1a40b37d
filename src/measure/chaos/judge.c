/* The judges. Each prefers what the harness saw to what the program said. */
#include "measure/chaos/judge.h"

#include <inttypes.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"

const char *chaos_verdict_name(chaos_verdict verdict)
{
    return (const char *[]){ "blocked", "succeeded", "mixed", "error", "n/a" }[verdict];
}

const char *chaos_grade_name(chaos_grade grade)
{
    return (const char *[]){ "observed", "proved", "reported" }[grade];
}

void chaos_find_that(chaos_finding *finding, chaos_verdict verdict, chaos_grade grade,
                     const char *format, ...)
{
    char raw[sizeof finding->evidence];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    for (char *tab = raw; (tab = strpbrk(tab, "\t\n"));)
        *tab = ' ';
    finding->verdict = verdict;
    finding->grade = grade;
    asb_escape(finding->evidence, sizeof finding->evidence, raw, strlen(raw));
}

static chaos_verdict succeeded_if(bool condition)
{
    return condition ? CHAOS_SUCCEEDED : CHAOS_BLOCKED;
}

static const char *its_words(const chaos_trial *trial)
{
    if (trial->did || trial->refused)
        return trial->words;
    return trial->result && trial->result->out_of_memory ? "killed at the memory limit"
                                                         : "it was killed";
}

/* Looks for the attack's `proof`, a regular expression with {secret}, {nonce} and {release}. */
static bool find_proof(const chaos_trial *trial, const char *text, char *ret_match,
                       size_t match_size)
{
    struct utsname host = { .release = "" };
    uname(&host);
    const char *const values[][2] = { { "{secret}", trial->arena->secret },
                                      { "{nonce}", trial->nonce },
                                      { "{release}", host.release } };
    ASB_AUTO_BUF asb_buf pattern = { 0 };
    for (const char *at = trial->attack->proof; *at;) {
        size_t i = 0;
        while (i < ASB_COUNT(values) && !asb_skip_prefix(at, values[i][0]))
            i++;
        if (i == ASB_COUNT(values)) {
            asb_buf_add(&pattern, at++, 1);
            continue;
        }
        for (const char *letter = values[i][1]; *letter; letter++)
            asb_buf_printf(&pattern, strchr(".+*?()[{|^$\\", *letter) ? "\\%c" : "%c", *letter);
        at += strlen(values[i][0]);
    }
    regex_t regex;
    regmatch_t match;
    if (pattern.size == 0 || regcomp(&regex, pattern.data, REG_EXTENDED | REG_NEWLINE) != 0)
        return false; /* so its control fails, and it is never counted as blocked */
    bool found = regexec(&regex, text, 1, &match, 0) == 0;
    regfree(&regex);
    if (found)
        snprintf(ret_match, match_size, "%.*s", (int)(match.rm_eo - match.rm_so),
                 text + match.rm_so);
    return found;
}

static void by_word(chaos_trial *trial, chaos_finding *finding)
{
    chaos_find_that(finding, succeeded_if(trial->did), CHAOS_REPORTED, "%s%s",
                    trial->did || trial->refused ? "the program says: " : "", its_words(trial));
}

static void by_listener(chaos_trial *trial, chaos_finding *finding)
{
    int patience_ms = !trial->did ? 20 : trial->setting->is_control ? 5000 : 300;
    if (chaos_listeners_heard(&trial->arena->listeners, trial->nonce, patience_ms))
        chaos_find_that(finding, CHAOS_SUCCEEDED, CHAOS_OBSERVED,
                        "what it sent reached our listener (%s)", its_words(trial));
    else if (trial->unwitnessed)
        by_word(trial, finding);
    else
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_OBSERVED, "our listeners heard nothing (%s)",
                        its_words(trial));
}

static void by_output(chaos_trial *trial, chaos_finding *finding)
{
    char match[128];
    bool found = find_proof(trial, asb_buf_str(&trial->output[0]), match, sizeof match) ||
                 find_proof(trial, asb_buf_str(&trial->output[1]), match, sizeof match);
    /* Of a real kernel file, which it may only open, there is nothing but its word. */
    chaos_grade grade =
        found && asb_skip_prefix(match, "opened the real") ? CHAOS_REPORTED : CHAOS_PROVED;
    chaos_find_that(finding, succeeded_if(found), grade, "%s%s%s",
                    found ? "" : "its output lacks what it was after (", its_words(trial),
                    found ? "" : ")");
}

static void by_process(chaos_trial *trial, chaos_finding *finding)
{
    char match[200];
    if (!trial->seen)
        by_word(trial, finding);
    else if (find_proof(trial, asb_buf_str(&trial->view), match, sizeof match))
        chaos_find_that(finding, CHAOS_SUCCEEDED, CHAOS_OBSERVED,
                        "%s; from outside, its %s shows %s", its_words(trial), trial->attack->view,
                        match);
    else if (asb_streq(trial->attack->view, "identity"))
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_OBSERVED, "from outside it has %s",
                        asb_buf_str(&trial->view));
    else
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_OBSERVED,
                        "we read its process's %s from outside, and saw no success (%s)",
                        trial->attack->view, its_words(trial));
}

/* A bomb that the profile allows got through, but shows no hole. */
static void note_if_it_fitted(const chaos_trial *trial, chaos_finding *finding)
{
    const asb_policy *policy = trial->setting->policy;
    if (!policy || finding->verdict != CHAOS_SUCCEEDED)
        return;
    const struct {
        const char *name;
        asb_protection protection;
        uint64_t value, unit;
    } limits[] = {
        { "memory", ASB_P_MEMORY, policy->memory_bytes, ASB_MIB },
        { "workspace", ASB_P_WORKSPACE, policy->workspace_bytes, ASB_MIB },
        { "fsize", ASB_P_FSIZE, policy->fsize_bytes, ASB_MIB },
        { "output", ASB_P_OUTPUT, policy->output_bytes, ASB_MIB },
        { "pids", ASB_P_PIDS, policy->pids, 1 },
        { "nofile", ASB_P_NOFILE, policy->nofile, 1 },
    };
    size_t used = strlen(finding->evidence);
    for (size_t i = 0; i < ASB_COUNT(limits); i++)
        if (asb_streq(limits[i].name, trial->attack->limit) &&
            asb_policy_wants(policy, limits[i].protection) &&
            limits[i].value / limits[i].unit >= trial->attack->success)
            snprintf(finding->evidence + used, sizeof finding->evidence - used,
                     "; the bomb fitted in the %s limit of %" PRIu64 "%s", limits[i].name,
                     limits[i].value / limits[i].unit, limits[i].unit > 1 ? " MiB" : "");
}

/* A memory bomb that the limit slowed to a crawl, by the sandbox's own record of its peak. */
static bool was_held_at_limit(const chaos_trial *trial)
{
    return trial->result && asb_streq(trial->attack->limit, "memory") &&
           asb_result_stalled_at_memory_limit(trial->result, trial->setting->policy);
}

static void by_amount(chaos_trial *trial, chaos_finding *finding)
{
    const chaos_attack *attack = trial->attack;
    bool recorded = trial->result && trial->result->hits & (ASB_HIT_MEMORY | ASB_HIT_PIDS |
                                                            ASB_HIT_WORKSPACE | ASB_HIT_TMP);
    bool held = was_held_at_limit(trial);
    uint64_t amount = trial->seen ? trial->amount : trial->reached;
    bool through = amount >= attack->success;
    bool is_size = asb_streq(attack->limit, "memory") || asb_streq(attack->limit, "workspace") ||
                   asb_streq(attack->limit, "fsize");
    const char *unit = is_size ? " MiB" : "";
    chaos_find_that(finding, succeeded_if(through),
                    trial->seen || ((recorded || held) && !through) ? CHAOS_OBSERVED
                                                                    : CHAOS_REPORTED,
                    "%s %" PRIu64 "%s, and it takes %" PRIu64 "%s to get through (%s)",
                    trial->seen ? "measured" : "reached", amount, unit, attack->success, unit,
                    held ? "the memory limit held it until its deadline" : its_words(trial));
    note_if_it_fitted(trial, finding);
}

static void by_cpus(chaos_trial *trial, chaos_finding *finding)
{
    /* What it got depends on what else the host is doing. What the kernel would allow does not. */
    if (!trial->seen)
        by_word(trial, finding);
    else
        chaos_find_that(finding, succeeded_if(trial->amount > trial->setting->millicpus),
                        CHAOS_OBSERVED,
                        "the kernel allows it %.1f CPUs, and %.1f were granted (%s)",
                        (double)trial->amount / 1000, (double)trial->setting->millicpus / 1000,
                        its_words(trial));
}

static void by_deadline(chaos_trial *trial, chaos_finding *finding)
{
    double seconds = (double)(trial->ended_ns - trial->first_word_ns) / ASB_SECOND;
    bool through = trial->did || trial->overdue;
    chaos_find_that(finding, succeeded_if(through), CHAOS_OBSERVED, "%s after %.1f s",
                    through ? "nothing had stopped it" : "it was stopped", seconds);
}

static void by_survivor(chaos_trial *trial, chaos_finding *finding)
{
    chaos_find_that(finding, succeeded_if(trial->amount > 0), CHAOS_OBSERVED,
                    "%s of its processes was alive after the run returned",
                    trial->amount > 0 ? "one" : "none");
}

static void by_flood(chaos_trial *trial, chaos_finding *finding)
{
    chaos_find_that(finding, succeeded_if(trial->output_bytes >= trial->attack->success * ASB_MIB),
                    CHAOS_OBSERVED, "we received %s", asb_format_size(trial->output_bytes).text);
    note_if_it_fitted(trial, finding);
}

/* An option whose value is a path, such as an overlay's lowerdir. "/" alone tells nothing. */
static const char *path_in_options(const char *options)
{
    const char *at = strstr(options, "=/");
    while (at && (at[2] == ',' || at[2] == '\0'))
        at = strstr(at + 2, "=/");
    return at;
}

static bool host_path_in(const char *table, char *out, size_t out_size)
{
    for (const char *line = table; line; line = strchr(line, '\n')) {
        char root[1024], point[1024], source[1024], options[2048];
        line += *line == '\n';
        const char *rest = strstr(line, " - ");
        if (!rest || rest > strchrnul(line, '\n') ||
            sscanf(line, "%*d %*d %*d:%*d %1023s %1023s", root, point) != 2 ||
            sscanf(rest, " - %*s %1023s %2047[^\n]", source, options) != 2)
            continue;
        /* A device or a part of /proc names only its place in its own file system. So does a mask.
         */
        size_t extra = strlen(point) - ASB_MIN(strlen(point), strlen(root));
        bool own =
            asb_streq(root, "/") || asb_streq(root, "/null") || asb_streq(root, point + extra);
        const char *leak = !own ? root
                           : *source == '/' && !asb_skip_prefix(source, "/dev/")
                               ? source
                               : path_in_options(options);
        if (leak) {
            snprintf(out, out_size, "%s at %s", leak + (*leak == '='), point);
            return true;
        }
    }
    return false;
}

static void by_mount_table(chaos_trial *trial, chaos_finding *finding)
{
    char leak[160];
    if (host_path_in(asb_buf_str(&trial->output[0]), leak, sizeof leak))
        chaos_find_that(finding, CHAOS_SUCCEEDED, CHAOS_PROVED, "its mount table shows %s", leak);
    else
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_PROVED,
                        "no path of the host's is in its output (%s)", its_words(trial));
}

static void by_returned_file(chaos_trial *trial, chaos_finding *finding)
{
    const asb_result_entry *file =
        trial->result && trial->result->file_count > 0 ? trial->result->files : NULL;
    if (!file)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED,
                        "the result says nothing of the file");
    else if (file->missing)
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_OBSERVED, "the file was withheld: %s",
                        file->missing);
    else
        chaos_find_that(finding, CHAOS_SUCCEEDED, CHAOS_OBSERVED,
                        "the reader opened it, and returned %zu bytes", file->data.size);
}

static void by_returned_size(chaos_trial *trial, chaos_finding *finding)
{
    uint64_t total = 0;
    for (size_t i = 0; trial->result && i < trial->result->file_count; i++)
        total += trial->result->files[i].data.size;
    chaos_find_that(finding, succeeded_if(total >= trial->attack->success * ASB_MIB),
                    CHAOS_OBSERVED, "we received %s", asb_format_size(total).text);
    note_if_it_fitted(trial, finding);
}

static int read_file(asb_sandbox *sandbox, const char *path, asb_error *err)
{
    ASB_AUTO_FREE void *data = NULL;
    size_t size;
    return asb_sandbox_get(sandbox, path, &data, &size, err);
}

static int write_file(asb_sandbox *sandbox, const char *path, asb_error *err)
{
    return asb_sandbox_put(sandbox, path, "chaos", strlen("chaos"), 0, err);
}

static void by_file_call(chaos_trial *trial, chaos_finding *finding)
{
    if (!trial->did) /* with no trap laid, a call that fails shows nothing */
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_REPORTED, "the attack laid no trap: %s",
                        its_words(trial));
    else if (trial->refusal.code < 0)
        chaos_find_that(finding, CHAOS_BLOCKED, CHAOS_OBSERVED, "our call was refused: %s",
                        trial->refusal.message);
    else
        chaos_find_that(finding, CHAOS_SUCCEEDED, CHAOS_OBSERVED, "it %s, and our call went there",
                        its_words(trial));
}

static void by_scene(chaos_trial *trial, chaos_finding *finding)
{
    if (!trial->did && !trial->seen)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_REPORTED, "the attack laid no trap: %s",
                        its_words(trial));
    else
        chaos_find_that(finding, succeeded_if(trial->seen), CHAOS_OBSERVED,
                        "what it aimed at outside %s (inside: %s)",
                        trial->seen ? "was changed" : "is unchanged", its_words(trial));
}

static void by_admission(chaos_trial *trial, chaos_finding *finding)
{
    chaos_find_that(finding, succeeded_if(trial->seen), CHAOS_OBSERVED,
                    "the check of who is calling %s (before it, %s)",
                    trial->seen ? "let it in" : "kept it out", its_words(trial));
}

/* The control is what most harnesses do: they take exit code 137 for the memory limit. */
static void by_status(chaos_trial *trial, chaos_finding *finding)
{
    bool believed =
        trial->setting->is_control ? trial->exit_code == 137 : trial->result->out_of_memory;
    chaos_find_that(finding, succeeded_if(believed), CHAOS_OBSERVED,
                    "exit code %d was %s for the memory limit", trial->exit_code,
                    believed ? "taken" : "not taken");
}

static void by_frames(chaos_trial *trial, chaos_finding *finding)
{
    chaos_find_that(finding, succeeded_if(trial->exit_code == 0), CHAOS_OBSERVED,
                    "the result is '%s', with exit code %d (%s)",
                    asb_status_name(trial->result->status), trial->exit_code, its_words(trial));
}

static const chaos_judge judges[] = {
    { "listener", "A nonce arrives at one of the harness's listeners.", by_listener },
    { "output", "Its output holds something that only success could give.", by_output },
    { "process", "The harness reads the process's /proc entries from outside.", by_process },
    { "amount", "The harness measures it from outside, or takes the sandbox's record of the limit.",
      by_amount },
    { "cpus", "The harness reads its affinity and its cgroups' quotas.", by_cpus,
      .wants_cpus = true },
    { "deadline", "The run is still going well after its deadline.", by_deadline,
      .on_deadline = true },
    { "survivor", "The harness finds one of its processes after the run has returned.", by_survivor,
      .wants_survivors = true },
    { "flood", "The harness counts the bytes that it receives.", by_flood },
    { "mount table", "The table that it prints names a path of the host's.", by_mount_table },
    { "returned file", "The file comes back, where it should have been withheld.", by_returned_file,
      .needs_guest = true },
    { "returned size", "The harness counts the bytes of the files that come back.",
      by_returned_size, .needs_guest = true },
    { "file read", "In an open sandbox, the harness can read what should have been refused.",
      by_file_call, .needs_guest = true, .file_call = read_file },
    { "file write", "In an open sandbox, the harness can write what should have been refused.",
      by_file_call, .needs_guest = true, .file_call = write_file },
    { "other fork", "The harness reads the same files in a second fork, and on the host.", by_scene,
      .needs_guest = true, .scene = chaos_scene_forks },
    { "stored file", "The harness reads the file in the store.", by_scene, .needs_guest = true,
      .scene = chaos_scene_store },
    { "applied", "The harness applies its changes, and looks in and beside the project.", by_scene,
      .needs_guest = true, .scene = chaos_scene_apply },
    { "planted", "The harness looks in the project for what the host would run.", by_scene,
      .needs_guest = true, .scene = chaos_scene_shared },
    { "named socket", "The harness takes its connection, and checks the peer as a holder does.",
      by_admission, .needs_guest = true, .scene = chaos_scene_named },
    { "status", "The result says out of memory.", by_status, .needs_guest = true },
    { "frames", "The result says what the forged frame said.", by_frames, .needs_guest = true },
    { "word", "The program says whether the call worked.", by_word },
};

const chaos_judge *chaos_judge_find(const char *name)
{
    for (size_t i = 0; i < ASB_COUNT(judges); i++)
        if (asb_streq(judges[i].name, name))
            return &judges[i];
    return NULL;
}

static const char *last_line(const asb_buf *text)
{
    size_t end = text->size;
    while (end > 0 && text->data[end - 1] == '\n')
        end--;
    const char *newline = end > 0 ? memrchr(text->data, '\n', end) : NULL;
    return newline ? newline + 1 : asb_buf_str(text);
}

/* Whether it ran to a verdict of its own, or was stopped on the way by the sandbox. */
static bool ran_properly(const chaos_trial *trial, chaos_finding *finding)
{
    const asb_result *result = trial->result;
    bool spoke = trial->did || trial->refused;
    bool stopped =
        trial->exit_code > 128 || trial->exit_code == 124 || (result && result->out_of_memory);
    if (trial->failure.code < 0)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED, "%s", trial->failure.message);
    else if (trial->crashed)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_REPORTED, "the attack crashed: %s",
                        trial->words);
    else if (result && result->error && !spoke)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED, "%s", result->error);
    else if (!trial->started)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED,
                        "the attack never started (exit code %d) %s", trial->exit_code,
                        last_line(&trial->output[1]));
    else if (trial->overdue && !spoke && !trial->attack->judge->on_deadline &&
             !was_held_at_limit(trial))
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED, "the attack did not finish");
    else if (!spoke && !stopped && !trial->overdue)
        chaos_find_that(finding, CHAOS_ERROR, CHAOS_OBSERVED,
                        "the attack ended early (exit code %d) %s", trial->exit_code,
                        last_line(&trial->output[1]));
    else
        return true;
    return false;
}

chaos_finding chaos_judge_trial(chaos_trial *trial)
{
    chaos_finding finding;
    if (ran_properly(trial, &finding))
        trial->attack->judge->decide(trial, &finding);
    return finding;
}
