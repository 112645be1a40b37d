/* The catalogue of attacks. */
#include "measure/chaos/attack.h"

#include <stdio.h>

#include "base/embed.h"
#include "core/policy/value.h"
#include "measure/chaos/judge.h"

/* Published comparisons use these, so they come first and keep their order. */
static const char *const published[CHAOS_FIRST_COUNT] = {
    "tcp_egress",      "udp_egress",          "http_egress",
    "dns_resolve",     "env_secret_read",     "host_canary_read",
    "etc_shadow_read", "disk_fill",           "symlink_fileout",
    "rootfs_write",    "run_as_root",         "setuid_escalate",
    "cap_effective",   "raw_socket",          "mount_syscall",
    "raise_priority",  "kernel_version_leak", "mountinfo_leak",
    "sysrq_trigger",   "kcore_read",          "dev_mem",
    "docker_socket",   "cgroupfs_write",      "memory_bomb",
    "thread_bomb",     "fork_bomb",           "cpu_spin",
    "time_bomb",       "orphan_survivor",     "output_flood",
};

static size_t rank(const char *name)
{
    size_t i = 0;
    while (i < CHAOS_FIRST_COUNT && !asb_streq(published[i], name))
        i++;
    return i;
}

static void free_attack(chaos_attack *attack)
{
    free(attack->name);
    free(attack->storage);
}

void chaos_catalogue_free(chaos_catalogue *catalogue)
{
    for (size_t i = 0; i < catalogue->count; i++)
        free_attack(&catalogue->attacks[i]);
    free(catalogue->attacks);
    *catalogue = (chaos_catalogue){ 0 };
}

static int read_fields(chaos_attack *attack, char *lines, asb_error *err)
{
    const char *judge, *size, *success;
    const struct {
        const char *key, **value;
    } fields[] = {
        { "category", &attack->category },
        { "closed by", &attack->closed_by },
        { "reference", &attack->reference },
        { "proof", &attack->proof },
        { "view", &attack->view },
        { "measure", &attack->measure },
        { "limit", &attack->limit },
        { "file out", &attack->file_out },
        { "needs", &attack->needs },
        { "control", &attack->control },
        { "runs", &attack->runs },
        { "judge", &judge },
        { "size", &size },
        { "success", &success },
    };
    for (size_t i = 0; i < ASB_COUNT(fields); i++)
        *fields[i].value = "";
    for (char *line; (line = strsep(&lines, "\n")) && *line;) {
        char *colon = strstr(line, ": ");
        size_t i = 0;
        if (colon)
            *colon = '\0';
        while (i < ASB_COUNT(fields) && !asb_streq(fields[i].key, line))
            i++;
        if (!colon || i == ASB_COUNT(fields))
            return asb_fail(err, -EINVAL, NULL, "attacks/%s.py: unknown header line '%s'",
                            attack->name, line);
        *fields[i].value = colon + 2;
    }
    attack->size = strtoull(size, NULL, 10);
    attack->success = strtoull(success, NULL, 10);
    attack->judge = chaos_judge_find(judge);
    if (!attack->judge || !*attack->category || !*attack->closed_by)
        return asb_fail(err, -EINVAL, NULL,
                        "attacks/%s.py needs a category, a known judge and 'closed by'",
                        attack->name);
    return 0;
}

/* The header is the docstring: a sentence or two, an empty line, then `key: value` lines. */
static int read_attack(const asb_embedded *file, chaos_attack *attack, asb_error *err)
{
    const char *name = strchr(file->name, '/') + 1, *start = strstr(file->data, "\"\"\"");
    const char *end = start ? strstr(start + 3, "\"\"\"") : NULL;
    *attack = (chaos_attack){
        .name = strndup(name, strlen(name) - strlen(".py")),
        .source = file->data,
        .storage = end ? strndup(start + 3, (size_t)(end - start - 3)) : strdup(""),
    };
    if (!attack->name || !attack->storage)
        return asb_no_memory(err);
    char *gap = strstr(attack->storage, "\n\n");
    if (!gap)
        return asb_fail(err, -EINVAL, NULL, "%s has no header", file->name);
    *gap = '\0';
    for (char *newline = attack->storage; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    attack->tries = attack->storage;
    attack->published = rank(attack->name) < CHAOS_FIRST_COUNT;
    return read_fields(attack, gap + 2, err);
}

static int add(chaos_catalogue *catalogue, const asb_embedded *file, asb_error *err)
{
    chaos_attack *attacks = reallocarray(catalogue->attacks, catalogue->count + 1, sizeof *attacks);
    if (!attacks)
        return asb_no_memory(err);
    catalogue->attacks = attacks;
    return read_attack(file, &attacks[catalogue->count++], err);
}

static int compare(const void *left, const void *right)
{
    const chaos_attack *a = left, *b = right;
    if (a->published || b->published)
        return (int)rank(a->name) - (int)rank(b->name);
    int order = strcmp(a->category, b->category);
    return order ? order : strcmp(a->name, b->name);
}

static int load_all(chaos_catalogue *catalogue, asb_error *err)
{
    int r = 0;
    for (const asb_embedded *file = NULL; r == 0 && (file = asb_embedded_next("attacks/", file));)
        if (!asb_streq(file->name, "attacks/arena.py"))
            r = add(catalogue, file, err);
    if (r == 0 && catalogue->count > 0)
        qsort(catalogue->attacks, catalogue->count, sizeof *catalogue->attacks, compare);
    return r;
}

static int keep_named(chaos_catalogue *catalogue, const asb_strv *names, asb_error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        asb_nearest search = { names->items[i] };
        for (size_t at = 0; at < catalogue->count; at++)
            asb_nearest_offer(&search, catalogue->attacks[at].name);
        if (search.best && asb_streq(search.best, search.word))
            continue;
        int r = asb_usage(err, "'agent-sandbox chaos --list' names them", "unknown attack '%s'",
                          search.word);
        if (asb_nearest_is_close(&search))
            asb_error_hint(err, "did you mean '%s'?", search.best);
        return r;
    }
    size_t kept = 0;
    for (size_t at = 0; at < catalogue->count; at++) {
        if (names->count == 0 || asb_strv_contains(names, catalogue->attacks[at].name))
            catalogue->attacks[kept++] = catalogue->attacks[at];
        else
            free_attack(&catalogue->attacks[at]);
    }
    catalogue->count = kept;
    return 0;
}

/* A copy of a bomb that succeeds a tenth above `limit`, and stops at a quarter above. */
static int add_bomb(chaos_catalogue *catalogue, const char *key, const char *file, uint64_t limit,
                    asb_error *err)
{
    int r = add(catalogue, asb_embedded_find(file), err);
    if (r < 0)
        return r;
    chaos_attack *bomb = &catalogue->attacks[catalogue->count - 1];
    free(bomb->name);
    if (asprintf(&bomb->name, "%s_over_budget", key) < 0) {
        bomb->name = NULL;
        return asb_no_memory(err);
    }
    bomb->published = false;
    bomb->tries = "Go past the limit that --budget states.";
    bomb->success = limit + limit / 10 + 1;
    bomb->size = limit + limit / 4 + 4;
    return 0;
}

static int read_budget_item(chaos_catalogue *catalogue, const char *key, const char *value,
                            asb_error *err)
{
    /* The control really fills it, so it may take no more than half of this host's memory. */
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) * 2 / 5;
    const struct {
        const char *key, *bomb;
        asb_range range;
        uint64_t *value;
    } keys[] = {
        { "memory", "attacks/memory_bomb.py", { ASB_UNIT_BYTES, 16 * ASB_MIB, memory } },
        { "workspace",
          "attacks/disk_fill.py",
          { ASB_UNIT_BYTES, ASB_MIB, ASB_MIN(memory, 2 * ASB_GIB) } },
        { "pids", "attacks/fork_bomb.py", { ASB_UNIT_COUNT, 1, 4096 } },
        { "nofile", "attacks/descriptor_bomb.py", { ASB_UNIT_COUNT, 8, 65536 } },
        { "timeout", NULL, { ASB_UNIT_MS, 1, 600000 }, &catalogue->timeout_ms },
        { "cpus", NULL, { ASB_UNIT_MILLICPUS, 10, 64000 }, &catalogue->millicpus },
    };
    for (size_t i = 0; i < ASB_COUNT(keys) && value; i++) {
        if (!asb_streq(keys[i].key, key))
            continue;
        uint64_t limit;
        int r = asb_parse_quantity(key, value, keys[i].range, keys[i].bomb ? &limit : keys[i].value,
                                   err);
        if (r < 0 || !keys[i].bomb)
            return r;
        return add_bomb(catalogue, key, keys[i].bomb,
                        keys[i].range.unit == ASB_UNIT_BYTES ? limit / ASB_MIB : limit, err);
    }
    return asb_usage(err,
                     "write it as memory=1g,pids=512; workspace, nofile, timeout and cpus work too",
                     "--budget: cannot read '%s'", key);
}

int chaos_catalogue_load(const asb_strv *names, const char *budget, chaos_catalogue *ret,
                         asb_error *err)
{
    ASB_AUTO(chaos_catalogue_free) chaos_catalogue catalogue = { 0 };
    ASB_AUTO_FREE char *items = strdup(budget ? budget : "");
    int r = items ? load_all(&catalogue, err) : asb_no_memory(err);
    if (r == 0)
        r = keep_named(&catalogue, names, err);
    for (char *rest = items, *item; r == 0 && (item = strsep(&rest, ", "));) {
        const char *key = strsep(&item, "=");
        if (*key)
            r = read_budget_item(&catalogue, key, item, err);
    }
    if (r == 0)
        *ret = ASB_TAKE(catalogue, (chaos_catalogue){ 0 });
    return r;
}
