/* The one table of settings, and how each kind is read. */
#include "core/policy/settings.h"

#include <limits.h>
#include <stdio.h>

#define ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define HOUR_MS ((uint64_t)3600 * 1000)

static int check_backend(const char *name, const char *value, asb_error *err)
{
    static const char *const known[] = {
        "auto",   "native",  "landlock",   "docker",     "podman",
        "gvisor", "microvm", "kubernetes", "subprocess", "warm",
    };
    for (size_t i = 0; i < ASB_COUNT(known); i++)
        if (asb_streq(known[i], value))
            return 0;
    return asb_usage(err,
                     "use auto, native, landlock, docker, podman, gvisor, microvm or kubernetes",
                     "unknown %s '%s'", name, value);
}

/* These reach an engine's command line, where they must not read as an option or as two values. */
static int check_word(const char *name, const char *value, const char *alphabet, asb_error *err)
{
    if (!strchr(ALNUM, *value) || value[strspn(value, alphabet)])
        return asb_usage(err, NULL,
                         "%s '%s' must start with a letter or digit and hold only those and '%s'",
                         name, value, alphabet + strlen(ALNUM));
    return 0;
}

static int check_name(const char *name, const char *value, asb_error *err)
{
    return check_word(name, value, ALNUM "_.-", err);
}

static int check_image(const char *name, const char *value, asb_error *err)
{
    /* A path may hold anything. */
    if (asb_skip_prefix(value, "oci:") || asb_skip_prefix(value, "docker-archive:"))
        return 0;
    return check_word(name, value, ALNUM "_.-/:@[]", err);
}

int asb_parse_published(const char *text, unsigned *ret_host_port, unsigned *ret_port,
                        asb_error *err)
{
    char *end;
    const unsigned long host_port = strtoul(text, &end, 10);
    unsigned long port = host_port;
    if (end > text && *end == ':')
        port = strtoul(end + 1, &end, 10);
    if (*end || text[strspn(text, "0123456789:")] || port == 0 || port > UINT16_MAX ||
        host_port > UINT16_MAX)
        return asb_usage(
            err, "it is always on the host's 127.0.0.1, and a HOST_PORT of 0 picks one",
            "publish must be PORT or HOST_PORT:PORT, each up to 65535, not '%s'", text);
    *ret_host_port = (unsigned)host_port;
    *ret_port = (unsigned)port;
    return 0;
}

static int check_snapshot(const char *name, const char *value, asb_error *err)
{
    if (strlen(value) > NAME_MAX)
        return asb_usage(err, NULL, "a %s's name may be at most %d characters", name, NAME_MAX);
    return check_word(name, value, ALNUM "_.-/:", err);
}

static int check_session(const char *name, const char *value, asb_error *err)
{
    if (strlen(value) > 63) /* the longest label that Kubernetes takes */
        return asb_usage(err, NULL, "%s '%s' is longer than 63 characters", name, value);
    return check_name(name, value, err);
}

static int check_workdir(const char *name, const char *value, asb_error *err)
{
    size_t length = strlen(value);
    if (*value != '/' || value[length - 1] == '/' || strstr(value, "//") || strstr(value, "/.") ||
        value[strspn(value, ALNUM "_.-/")])
        return asb_usage(err, NULL, "%s must be a plain absolute path such as /work, not '%s'",
                         name, value);
    static const char *const reserved[] = { "/bin",  "/dev",  "/etc", "/lib", "/lib64",
                                            "/proc", "/sbin", "/sys", "/usr" };
    for (size_t i = 0; i < ASB_COUNT(reserved); i++)
        if (asb_streq(value, reserved[i]))
            return asb_usage(err, NULL, "%s '%s' would hide a system folder", name, value);
    return 0;
}

static int check_storage(const char *name, const char *value, asb_error *err)
{
    if (asb_streq(value, "memory") || asb_streq(value, "disk"))
        return 0;
    return asb_usage(err, NULL, "%s must be memory or disk, not '%s'", name, value);
}

#define FIELD(type, member) ASB_SETTING_##type, offsetof(asb_policy, member)

/* clang-format off */
const asb_setting asb_settings[] = {
    { "backend", FIELD(TEXT, backend), "NAME",
      "auto, native, landlock, docker, podman, gvisor, microvm, kubernetes", .check = check_backend },
    { "timeout", FIELD(LIMIT, timeout_ms), "S",
      "Wall time, above 0 and at most 3600, or none", { ASB_UNIT_MS, 1, HOUR_MS } },
    { "grace", FIELD(QUANTITY, grace_ms), "S",
      "Time between SIGTERM and SIGKILL after a timeout", { ASB_UNIT_MS, 0, HOUR_MS } },
    { "cpu-time", FIELD(LIMIT, cpu_time_ms), "S",
      "CPU time", { ASB_UNIT_MS, 1, 1024 * HOUR_MS } },
    { "lifetime", FIELD(QUANTITY, lifetime_ms), "S",
      "How long a sandbox stays open, or waits for a reader", { ASB_UNIT_MS, 1, 30 * (24 * HOUR_MS) } },
    { "memory", FIELD(LIMIT, memory_bytes), "SIZE",
      "Memory, with no swap", { ASB_UNIT_BYTES, ASB_MIB } },
    { "cpus", FIELD(LIMIT, millicpus), "N",
      "CPUs; may be a fraction", { ASB_UNIT_MILLICPUS, 10, 4096000 } },
    { "pids", FIELD(LIMIT, pids), "N",
      "Processes and threads", { ASB_UNIT_COUNT, 1, 4000000 } },
    { "nofile", FIELD(LIMIT, nofile), "N",
      "Open files of each process", { ASB_UNIT_COUNT, 4, 1 << 20 } },
    { "fsize", FIELD(LIMIT, fsize_bytes), "SIZE",
      "Largest file that the program may write", { ASB_UNIT_BYTES, 1 } },
    { "stack", FIELD(LIMIT, stack_bytes), "SIZE",
      "Stack of each process", { ASB_UNIT_BYTES, 64 * ASB_KIB } },
    { "workspace", FIELD(LIMIT, workspace_bytes), "SIZE",
      "Size of the working directory", { ASB_UNIT_BYTES, 4 * ASB_KIB } },
    { "tmp", FIELD(LIMIT, tmp_bytes), "SIZE",
      "Size of /tmp", { ASB_UNIT_BYTES, 4 * ASB_KIB } },
    { "tmp-exec", FIELD(SWITCH, tmp_exec), NULL,
      "Let programs in /tmp be executed" },
    { "output-limit", FIELD(LIMIT, output_bytes), "SIZE",
      "Output kept from each stream; none when it is streamed", { ASB_UNIT_BYTES, 1 } },
    { "stdin-file", FIELD(SWITCH, stdin_file), NULL,
      "Give a job's input as a file, not a pipe" },
    { "quiet-cases", FIELD(SWITCH, quiet_cases), NULL,
      "Ignore a case's stderr, and drop its output if it passes" },
    { "env", FIELD(ENV, env), "K[=V]",
      "Set a variable, or pass on yours (repeatable)" },
    { "mount", FIELD(MOUNT, mounts), "LOCAL:INSIDE[:MODE]",
      "Share a file or folder: ro (default), rw or overlay (repeatable)" },
    { "workdir", FIELD(TEXT, workdir), "PATH",
      "Where the working directory is, inside", .check = check_workdir },
    { "home", FIELD(TEXT, home), "PATH",
      "A writable HOME apart from the working directory", .check = check_workdir },
    { "storage", FIELD(TEXT, storage), "memory|disk",
      "Where the sandbox's own files live", .check = check_storage },
    { "writable-root", FIELD(SWITCH, writable_root), NULL,
      "Writes to the root go to a throwaway layer; allows --user 0" },
    { "user", FIELD(USER, uid), "UID[:GID]",
      "The user inside" },
    { "compile-flags", FIELD(TEXT, compile_flags), "TEXT",
      "More flags for the C or C++ compiler" },
    { "language-file", FIELD(LIST, language_files), "FILE",
      "One more language (repeatable)" },
    { "python", FIELD(TEXT, python), "PATH",
      "A venv, conda or pyenv interpreter, with its packages" },
    { "tool", FIELD(LIST, tools), "NAME|PATH",
      "Your rustup, nvm, pyenv, conda, uv, go or other tool (repeatable)" },
    { "with", FIELD(COMMAS, packages), "PKG,...",
      "Python packages, installed once into a cache" },
    { "requirements", FIELD(PATH, requirements), "FILE",
      "The same, from a requirements file" },
    { "rootfs", FIELD(PATH, rootfs), "DIR",
      "A root file system in place of the host's system folders" },
    { "image", FIELD(TEXT, image), "NAME",
      "A container image", .check = check_image },
    { "snapshot", FIELD(TEXT, snapshot), "NAME",
      "Start from the files of a snapshot", .check = check_snapshot },
    { "runtime", FIELD(TEXT, runtime), "NAME",
      "The engine's runtime or RuntimeClass, such as runsc", .check = check_name },
    { "kernel", FIELD(PATH, kernel), "FILE",
      "The kernel that microvm boots" },
    { "network", FIELD(TEXT, network), "none|full|NAME",
      "Loopback only, unrestricted, or an engine's network", .check = check_name },
    { "allow-host", FIELD(COMMAS, allow_hosts), "HOST[:PORT]",
      "Allow a host through the proxy (repeatable)" },
    { "gateway", FIELD(LIST, gateways), "NAME=ADDRESS",
      "Offer one service on a loopback port inside (repeatable)" },
    { "gateway-header", FIELD(LIST, gateway_headers), "NAME=HEADER",
      "Add a header to a gateway's requests, outside (repeatable)" },
    { "publish", FIELD(COMMAS, publish), "[HOST_PORT:]PORT",
      "Offer a port inside on the host's loopback (repeatable)" },
    { "allow-syscall", FIELD(COMMAS, allow_syscalls), "NAME",
      "Add a system call to the allow-list (repeatable)" },
    { "cgroup-parent", FIELD(TEXT, cgroup_parent), "PATH",
      "Make the sandbox's cgroups under this one" },
    { "best-effort", FIELD(SWITCH, best_effort), NULL,
      "Run even where a protection cannot be applied" },
    { "session", FIELD(TEXT, session), "NAME",
      "A label for the audit log and for cleanup", .check = check_session },
    { "audit-log", FIELD(PATH, audit_log), "FILE",
      "Append each event to a file, journald or syslog", .keywords = " journald syslog " },
    { 0 },
};
/* clang-format on */

const asb_setting *asb_setting_find(const char *name)
{
    for (const asb_setting *setting = asb_settings; setting->name; setting++)
        if (asb_streq(setting->name, name))
            return setting;
    return NULL;
}

bool asb_setting_repeats(const asb_setting *setting)
{
    return setting->type == ASB_SETTING_LIST || setting->type == ASB_SETTING_COMMAS ||
           setting->type == ASB_SETTING_ENV || setting->type == ASB_SETTING_MOUNT;
}

int asb_setting_path(const char *path, const char *folder, char **ret, asb_error *err)
{
    char current[PATH_MAX];
    if (*path == '/') {
        folder = "";
        path++;
    } else if (asb_skip_prefix(path, "~/") && getenv("HOME")) {
        folder = getenv("HOME");
        path += 2;
    } else if (!folder) {
        folder = getcwd(current, sizeof current);
        if (!folder)
            return asb_fail_errno(err, -errno, "cannot find the folder that '%s' is relative to",
                                  path);
    }
    while (asb_skip_prefix(path, "./"))
        path += 2;
    char *joined;
    if (asprintf(&joined, "%s/%s", asb_streq(folder, "/") ? "" : folder, path) < 0)
        return asb_no_memory(err);
    *ret = joined;
    return 0;
}

static bool names_a_file(const asb_setting *setting, const char *value)
{
    /* As in a shell, an interpreter without a slash is looked up on a PATH. */
    if (setting->offset == offsetof(asb_policy, python))
        return strchr(value, '/');
    char word[32];
    snprintf(word, sizeof word, " %s ", value);
    return setting->type == ASB_SETTING_PATH &&
           !(setting->keywords && strstr(setting->keywords, word));
}

static int set_text(const asb_setting *setting, char **field, const char *value, const char *folder,
                    asb_error *err)
{
    if (setting->check) {
        int r = setting->check(setting->name, value, err);
        if (r < 0)
            return r;
    }
    char *copy = NULL;
    if (names_a_file(setting, value)) {
        int r = asb_setting_path(value, folder, &copy, err);
        if (r < 0)
            return r;
    } else {
        copy = strdup(value);
        if (!copy)
            return asb_no_memory(err);
    }
    free(*field);
    *field = copy;
    return 0;
}

static int check_list(const asb_strv *list, asb_error *err)
{
    if (list->failed)
        return asb_no_memory(err);
    return 0;
}

/* The length of a list's first entry. The commas of `a[x,y]` and `a>=1,<2` part nothing. */
static size_t entry_length(const char *text)
{
    bool bracketed = false;
    size_t at = 0;
    for (; text[at]; at++) {
        bracketed = text[at] == '[' || (bracketed && text[at] != ']');
        if (text[at] != ',' || bracketed)
            continue;
        char next = text[at + 1 + strspn(text + at + 1, " ")];
        if (!next || !strchr("<>=!~", next))
            break;
    }
    return at;
}

static int add_entries(const char *name, asb_strv *list, const char *text, asb_error *err)
{
    size_t before = list->count;
    while (*(text += strspn(text, ", \t"))) {
        size_t length = entry_length(text);
        size_t kept = length;
        while (text[kept - 1] == ' ' || text[kept - 1] == '\t')
            kept--;
        asb_strv_take(list, strndup(text, kept));
        text += length;
    }
    if (list->failed)
        return asb_no_memory(err);
    if (list->count == before)
        return asb_usage(err, NULL, "%s needs a value", name);
    return 0;
}

static int set_user(asb_policy *policy, const char *text, asb_error *err)
{
    const asb_range ids = { ASB_UNIT_COUNT, 0, INT32_MAX };
    const char *colon = strchr(text, ':');
    ASB_AUTO_FREE char *user = strndup(text, strcspn(text, ":"));
    uint64_t uid;
    uint64_t gid;
    if (!user)
        return asb_no_memory(err);
    int r = asb_parse_quantity("", user, ids, &uid, NULL);
    if (r == 0)
        r = asb_parse_quantity("", colon ? colon + 1 : user, ids, &gid, NULL);
    if (r < 0)
        return asb_usage(err, NULL, "user must be UID or UID:GID, in numbers, not '%s'", text);
    policy->uid = (uint32_t)uid;
    policy->gid = (uint32_t)gid;
    return 0;
}

static int set_env(asb_strv *env, const char *entry, asb_error *err)
{
    if (*entry == '=')
        return asb_usage(err, NULL, "env must be NAME=VALUE or NAME, not '%s'", entry);
    if (strchr(entry, '='))
        asb_strv_put_env(env, entry);
    else if (getenv(entry))
        asb_strv_set_env(env, entry, getenv(entry));
    else
        return asb_usage(err, "export it, or write NAME=VALUE",
                         "env '%s' is not set here, so it cannot be passed on", entry);
    return check_list(env, err);
}

static int add_to_list(const asb_setting *setting, asb_strv *list, const char *value,
                       const char *folder, asb_error *err)
{
    ASB_AUTO_FREE char *path = NULL;
    const bool is_tool_path =
        setting->offset == offsetof(asb_policy, tools) && (strchr(value, '/') || *value == '.');
    if (is_tool_path || setting->offset == offsetof(asb_policy, language_files)) {
        int r = asb_setting_path(value, folder, &path, err);
        if (r < 0)
            return r;
    }
    asb_strv_add(list, path ? path : value);
    return list->failed ? asb_no_memory(err) : 0;
}

int asb_setting_apply(const asb_setting *setting, asb_policy *policy, const char *value,
                      const char *folder, asb_error *err)
{
    void *field = asb_setting_field(setting, policy);
    if (!*value && setting->offset != offsetof(asb_policy, compile_flags))
        return asb_usage(err, NULL, "%s needs a value", setting->name);

    switch (setting->type) {
    case ASB_SETTING_LIMIT:
        if (strcasecmp(value, "none") == 0) {
            *(uint64_t *)field = 0;
            return 0;
        }
        return asb_parse_quantity(setting->name, value, setting->range, field, err);
    case ASB_SETTING_QUANTITY:
        return asb_parse_quantity(setting->name, value, setting->range, field, err);
    case ASB_SETTING_SWITCH:
        return asb_parse_switch(setting->name, value, field, err);
    case ASB_SETTING_TEXT:
    case ASB_SETTING_PATH:
        return set_text(setting, field, value, folder, err);
    case ASB_SETTING_LIST:
        return add_to_list(setting, field, value, folder, err);
    case ASB_SETTING_COMMAS:
        return add_entries(setting->name, field, value, err);
    case ASB_SETTING_ENV:
        return set_env(field, value, err);
    case ASB_SETTING_USER:
        return set_user(policy, value, err);
    case ASB_SETTING_MOUNT:
        return asb_policy_parse_mount(policy, value, folder, err);
    }
    return -EINVAL;
}

int asb_policy_set(asb_policy *policy, const char *name, const char *value, asb_error *err)
{
    const asb_setting *setting = asb_setting_find(name);
    if (setting)
        return asb_setting_apply(setting, policy, value ? value : "", NULL, err);

    asb_nearest search = { name };
    for (setting = asb_settings; setting->name; setting++)
        asb_nearest_offer(&search, setting->name);
    return asb_usage(err, NULL, "unknown setting '%s'; the nearest is '%s'", name, search.best);
}
