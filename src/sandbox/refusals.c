/* Recognising a refused exec, write, ptrace or namespace, or a missing command, in the output. */
#include "sandbox/refusals.h"

#include "base/path.h"
#include "sandbox/home_command.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"

/* Only the end of each stream is read, so that a flood costs nothing. */
enum { TAIL_BYTES = 8192, LINE_BYTES = 512, NAME_BYTES = 40 };

typedef struct {
    bool exec, write, ptrace, namespace, chromium;
    char missing[NAME_BYTES + 1];
} findings;

static bool has_any(const char *line, const char *const *words)
{
    for (; *words; words++)
        if (strstr(line, *words))
            return true;
    return false;
}

#define HAS_ANY(line, ...) has_any(line, (const char *const[]){ __VA_ARGS__, NULL })

static bool tells_of_exec(const char *line)
{
    if (strstr(line, "failed to map segment from shared object"))
        return strstr(line, "/tmp/") != NULL;
    if (!HAS_ANY(line, "ermission denied", "EACCES"))
        return false;
    if (HAS_ANY(line, "/tmp/"))
        return true;
    /* A shell names the file as it was typed, perhaps after a `cd /tmp`. */
    return HAS_ANY(line, ": ./") && HAS_ANY(line, "sh: ", ": line ", "make");
}

static bool is_refusal(const char *line)
{
    return HAS_ANY(line, "not permitted", "not implemented", "EPERM", "ENOSYS");
}

static bool tells_of_ptrace(const char *line)
{
    if (strstr(line, "Could not trace the inferior process"))
        return true;
    return HAS_ANY(line, "ptrace", "PTRACE_") && is_refusal(line);
}

static bool tells_of_namespace(const char *line)
{
    if (HAS_ANY(line, "o permissions to create new namespace",
                "o permissions to creating new namespace", "Creating new namespace failed",
                "cannot clone: "))
        return true;
    return HAS_ANY(line, "unshare", "namespace", "CLONE_NEW") && is_refusal(line);
}

/* The program wrote the name, so only a short and plain one is taken. */
static void take_name(findings *found, const char *start, size_t length)
{
    if (length == 0 || length > NAME_BYTES || strspn(start, NAME_LETTERS) < length)
        return;
    memcpy(found->missing, start, length);
    found->missing[length] = '\0';
}

/* As sh, bash, make, env, Python and we ourselves say it. */
static void find_missing_command(findings *found, const char *line)
{
    static const char *const before_name[] = { "agent-sandbox: cannot run '",
                                               "No such file or directory: '" };
    static const char *const after_name[] = { ": not found", ": command not found",
                                              "': No such file", "\u2019: No such file",
                                              ": No such file" };
    for (size_t i = 0; i < ASB_COUNT(before_name); i++) {
        const char *name = strstr(line, before_name[i]);
        if (!name)
            continue;
        name += strlen(before_name[i]);
        take_name(found, name, strcspn(name, "'"));
        return;
    }
    const bool runs_commands = HAS_ANY(line, "make: ", "make[", "env: ");
    for (size_t i = 0; i < ASB_COUNT(after_name); i++) {
        const char *end = strstr(line, after_name[i]);
        if (!end || (strstr(after_name[i], "No such") && !runs_commands))
            continue;
        const char *name = end;
        while (name > line && strchr(NAME_LETTERS, name[-1]))
            name--;
        if (name == line || name[-1] != '/')
            take_name(found, name, (size_t)(end - name));
        return;
    }
}

static void read_tail(findings *found, const asb_buf *stream)
{
    const size_t skipped = stream->size - ASB_MIN(stream->size, TAIL_BYTES);
    for (size_t at = skipped; at < stream->size;) {
        const char *start = stream->data + at;
        const char *newline = memchr(start, '\n', stream->size - at);
        const size_t length = newline ? (size_t)(newline - start) : stream->size - at;
        at += length + 1;

        char line[LINE_BYTES];
        const size_t kept = ASB_MIN(length, sizeof line - 1);
        memcpy(line, start, kept);
        line[kept] = '\0';
        found->exec |= tells_of_exec(line);
        found->write |= HAS_ANY(line, "Read-only file system", "read-only file system");
        found->ptrace |= tells_of_ptrace(line);
        found->namespace |= tells_of_namespace(line);
        found->chromium |= HAS_ANY(line, "No usable sandbox", "Failed to move to new namespace",
                                   "The SUID sandbox helper binary");
        find_missing_command(found, line);
    }
}

static void add_filter_hints(const findings *found, asb_strv *hints, const asb_policy *policy)
{
    if (found->ptrace && !asb_strv_contains(&policy->allow_syscalls, "ptrace"))
        asb_strv_add(hints, "Debuggers and tracers need ptrace, which the sandbox refuses; add "
                            "--allow-syscall ptrace.");
    if (found->chromium)
        asb_strv_add(hints, "Chromium's own sandbox needs namespaces, which cannot be made inside "
                            "this one; start it with --no-sandbox.");
    else if (found->namespace)
        asb_strv_add(hints,
                     "A program cannot make namespaces inside the sandbox, so containers "
                     "and nested sandboxes do not start; turn the program's own sandbox off.");
}

void asb_result_add_refusal_hints(asb_result *result, const asb_policy *policy)
{
    if (policy->level != ASB_LEVEL_HARDENED)
        return;
    findings found = { 0 };
    /* Test runners report on stdout, and so does everything on a terminal. */
    if (result->exit_code != 0)
        read_tail(&found, &result->out);
    read_tail(&found, &result->errors);

    if (found.exec && asb_policy_wants(policy, ASB_P_TMP) && !policy->tmp_exec)
        asb_strv_add(&result->hints,
                     "If the refused file is in /tmp, no program there can be executed; build in "
                     "the working directory, or use --tmp-exec or --profile coding.");
    const bool has_own_root = policy->image || policy->rootfs;
    if (found.write && result->exit_code != 0 && has_own_root && !policy->writable_root)
        asb_strv_add(&result->hints,
                     "If the refused file is the image's, those are read-only; write in the "
                     "working directory, or use --writable-root on native or microvm, with "
                     "--user 0 to install packages.");
    if (asb_policy_wants(policy, ASB_P_SECCOMP))
        add_filter_hints(&found, &result->hints, policy);
    if (*found.missing && !has_own_root)
        asb_hint_at_home_command(&result->hints, policy, found.missing);
}
