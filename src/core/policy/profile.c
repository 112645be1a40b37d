/* Turning a profile, built in or a user's file, into a policy. */
#include "core/policy/profile.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/embed.h"
#include "base/io.h"
#include "base/text.h"
#include "core/policy/ini_file.h"
#include "core/policy/settings.h"

#define EXTENDS_MAX 8

const char *const asb_profile_names[] = { "subprocess", "docker-baseline", "hardened", "agent",
                                          "judge",      "coding",          NULL };

static const char *const level_names[] = {
    [ASB_LEVEL_NONE] = "none",
    [ASB_LEVEL_BASELINE] = "baseline",
    [ASB_LEVEL_HARDENED] = "hardened",
};

/* Where a profile's text came from. */
typedef struct {
    const char *path;
    const char *folder; /* that its relative paths start at; NULL when it is not a file */
    unsigned depth;     /* how many profiles extend it */
} origin;

static int load(const char *name, const char *folder, unsigned depth, asb_policy **ret,
                asb_error *err);

const char *asb_level_name(asb_level level)
{
    return level_names[level];
}

static const char *without_alias(const char *name)
{
    return asb_streq(name, "default") ? "docker-baseline" : name;
}

static const asb_embedded *find_builtin(const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "profiles/%s.ini", without_alias(name));
    return asb_embedded_find(path);
}

bool asb_profile_is_builtin(const char *name)
{
    return find_builtin(name) != NULL;
}

/* What `level` starts from: that level's walls, a deadline, an output cap and no other limit. */
static int new_at_level(const char *name, asb_policy **ret, asb_error *err)
{
    asb_level level = 0;
    while (level < ASB_COUNT(level_names) && !asb_streq(level_names[level], name))
        level++;
    if (level == ASB_COUNT(level_names))
        return asb_usage(err, NULL, "level must be none, baseline or hardened, not '%s'", name);

    ASB_AUTO_POLICY asb_policy *policy = malloc(sizeof *policy);
    if (!policy)
        return asb_no_memory(err);
    uint32_t id = level == ASB_LEVEL_HARDENED ? 65534 : 0;
    *policy = (asb_policy){
        .level = level,
        .uid = id,
        .gid = id,
        .timeout_ms = 10000,
        .grace_ms = 2000,
        .lifetime_ms = 3600000,
        .output_bytes = ASB_MIB,
    };
    int r = asb_policy_set(policy, "backend", "auto", err);
    if (r == 0 && level != ASB_LEVEL_NONE)
        r = asb_policy_set(policy, "workdir", "/work", err);
    if (r == 0 && level == ASB_LEVEL_HARDENED)
        r = asb_policy_set(policy, "network", "none", err);
    if (r == 0)
        *ret = ASB_TAKE(policy, NULL);
    return r;
}

static bool names_the_base(const asb_ini_entry *entry)
{
    return asb_streq(entry->key, "extends") || asb_streq(entry->key, "level");
}

/* Puts the file and line before an error's message. */
static int at_line(int r, const origin *from, const asb_ini_entry *entry, asb_error *err)
{
    if (r < 0 && err)
        asb_error_set(err, err->kind, r, false, err->hint, "%s:%u: %s", from->path, entry->line,
                      err->message);
    return r;
}

static int load_base(const asb_ini *ini, const origin *from, asb_policy **ret, asb_error *err)
{
    const asb_ini_entry *base = NULL;
    for (size_t i = 0; i < ini->count; i++) {
        const asb_ini_entry *entry = &ini->entries[i];
        if (!names_the_base(entry))
            continue;
        if (base)
            return asb_usage(err, NULL, "%s:%u: line %u has already said what this profile extends",
                             from->path, entry->line, base->line);
        base = entry;
    }
    if (!base)
        return load("hardened", NULL, from->depth + 1, ret, err);

    int r;
    if (asb_streq(base->key, "level"))
        r = new_at_level(base->value, ret, err);
    else if (!*base->value)
        r = asb_usage(err, NULL, "extends needs a value");
    else if (from->depth >= EXTENDS_MAX)
        r = asb_usage(err, NULL, "extends goes round in a circle, or over %d deep", EXTENDS_MAX);
    else if (!from->folder && !find_builtin(base->value))
        r = asb_usage(err, NULL, "'%s' is not a built-in profile", base->value);
    else
        r = load(base->value, from->folder, from->depth + 1, ret, err);
    return at_line(r, from, base, err);
}

static int apply_entry(asb_policy *policy, const asb_ini *ini, const asb_ini_entry *entry,
                       const char *folder, asb_error *err)
{
    const asb_setting *setting = asb_setting_find(entry->key);
    if (!setting) {
        asb_nearest search = { entry->key };
        asb_nearest_offer(&search, "extends");
        for (setting = asb_settings; setting->name; setting++)
            asb_nearest_offer(&search, setting->name);
        return asb_usage(err, "the keys are the policy flags of 'agent-sandbox run --help'",
                         "unknown key '%s' on line %u; the nearest is '%s'", entry->key,
                         entry->line, search.best);
    }
    for (const asb_ini_entry *earlier = ini->entries; earlier < entry; earlier++)
        if (!asb_setting_repeats(setting) && asb_streq(earlier->key, entry->key) &&
            !asb_streq(earlier->value, entry->value))
            return asb_usage(err, "keep one of them", "%s has another value on line %u", entry->key,
                             earlier->line);
    return asb_setting_apply(setting, policy, entry->value, folder, err);
}

static int parse(const origin *from, const char *text, size_t size, asb_policy **ret,
                 asb_error *err)
{
    ASB_AUTO(asb_ini_free) asb_ini ini = { 0 };
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = asb_ini_parse(from->path, text, size, &ini, err);
    if (r == 0)
        r = load_base(&ini, from, &policy, err);
    for (size_t i = 0; i < ini.count && r == 0; i++) {
        const asb_ini_entry *entry = &ini.entries[i];
        if (!names_the_base(entry))
            r = at_line(apply_entry(policy, &ini, entry, from->folder, err), from, entry, err);
    }
    if (r == 0)
        *ret = ASB_TAKE(policy, NULL);
    return r;
}

static int unknown_profile(const char *name, asb_error *err)
{
    asb_nearest search = { name };
    for (const char *const *known = asb_profile_names; *known; known++)
        asb_nearest_offer(&search, *known);
    const char *hint =
        "use subprocess, docker-baseline, hardened, agent, judge, coding or the path of a file";
    if (asb_nearest_is_close(&search))
        return asb_usage(err, hint, "unknown profile '%s'; the nearest is '%s'", name, search.best);
    return asb_usage(err, hint, "unknown profile '%s'", name);
}

static int load(const char *name, const char *folder, unsigned depth, asb_policy **ret,
                asb_error *err)
{
    const asb_embedded *builtin = find_builtin(name);
    if (builtin) {
        int r = parse(&(origin){ builtin->name, NULL, 0 }, builtin->data, builtin->size, ret, err);
        if (r == 0)
            (*ret)->named_default = asb_streq(name, "default");
        return r;
    }

    if (!*name)
        return unknown_profile(name, err);
    ASB_AUTO_FREE char *path = NULL;
    ASB_AUTO_BUF asb_buf text = { 0 };
    int r = asb_setting_path(name, folder, &path, err);
    if (r < 0)
        return r;
    r = asb_read_file(AT_FDCWD, path, ASB_MIB, &text);
    if (r == -ENOENT && !strpbrk(name, "/."))
        return unknown_profile(name, err);
    if (r < 0)
        return asb_usage_errno(err, r, "cannot read profile '%s'", name);
    ASB_AUTO_FREE char *copy = strdup(path);
    if (!copy)
        return asb_no_memory(err);
    ASB_AUTO_POLICY asb_policy *policy = NULL;
    r = parse(&(origin){ name, dirname(copy), depth }, asb_buf_str(&text), text.size, &policy, err);
    if (r < 0)
        return r;
    asb_strv_add(&policy->profile_files, path);
    if (policy->profile_files.failed)
        return asb_no_memory(err);
    *ret = ASB_TAKE(policy, NULL);
    return 0;
}

/* A file goes by its stem, unless a result would then pass it off as a built-in profile. */
static char *result_name(const char *profile)
{
    if (find_builtin(profile))
        return strdup(without_alias(profile));
    char name[256];
    const char *slash = strrchr(profile, '/');
    const char *base = slash ? slash + 1 : profile;
    const char *dot = strrchr(base, '.');
    asb_escape(name, sizeof name, base, dot && dot != base ? (size_t)(dot - base) : strlen(base));
    if (find_builtin(name))
        asb_escape(name, sizeof name, profile, strlen(profile));
    return strdup(name);
}

static int hand_over(asb_policy *policy, const char *profile, asb_policy **ret, asb_error *err)
{
    policy->profile = result_name(profile);
    if (!policy->profile) {
        asb_policy_free(policy);
        return asb_no_memory(err);
    }
    *ret = policy;
    return 0;
}

int asb_policy_new(const char *profile, asb_policy **ret, asb_error *err)
{
    asb_policy *policy;
    if (!profile)
        profile = "hardened";
    int r = load(profile, NULL, 0, &policy, err);
    if (r < 0)
        return r;
    return hand_over(policy, profile, ret, err);
}

int asb_profile_parse(const char *name, const char *text, size_t size, asb_policy **ret,
                      asb_error *err)
{
    asb_policy *policy;
    int r = parse(&(origin){ name, NULL, 0 }, text, size, &policy, err);
    if (r < 0)
        return r;
    return hand_over(policy, name, ret, err);
}

int asb_policy_for_target(const char *target, asb_policy **ret, asb_error *err)
{
    ASB_AUTO_FREE char *profile = strdup(target);
    if (!profile)
        return asb_no_memory(err);
    /* No back end has a dot or a slash in its name, but a file may have an @ in its own. */
    char *backend = strrchr(profile, '@');
    if (backend && strpbrk(backend, "./"))
        backend = NULL;
    if (backend)
        *backend++ = '\0';

    ASB_AUTO_POLICY asb_policy *policy = NULL;
    int r = asb_policy_new(profile, &policy, err);
    if (r == 0 && backend)
        r = asb_policy_set(policy, "backend", backend, err);
    if (r == 0)
        *ret = ASB_TAKE(policy, NULL);
    return r;
}
