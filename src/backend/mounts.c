/* Checks on the folders that --mount names. */
#include "backend/mounts.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/path.h"

#define UNMAPPED UINT32_MAX

void asb_id_map_add(asb_id_map *map, uint64_t inside, uint64_t host, uint64_t length)
{
    bool fits = length <= UNMAPPED && inside <= UNMAPPED - length && host <= UNMAPPED - length;
    if (fits && map->count < ASB_COUNT(map->ranges))
        map->ranges[map->count++] =
            (struct asb_id_range){ (uint32_t)inside, (uint32_t)host, (uint32_t)length };
}

asb_id_maps asb_id_maps_of_caller(void)
{
    asb_id_maps maps = { 0 };
    asb_id_map_add(&maps.users, 0, geteuid(), 1);
    asb_id_map_add(&maps.groups, 0, getegid(), 1);
    return maps;
}

static uint32_t to_inside(const asb_id_map *map, uint32_t host_id)
{
    for (const struct asb_id_range *range = map->ranges; range < map->ranges + map->count; range++)
        if (host_id >= range->host && host_id - range->host < range->length)
            return range->inside + (host_id - range->host);
    return UNMAPPED;
}

static uint32_t to_host(const asb_id_map *map, uint32_t inside_id)
{
    for (const struct asb_id_range *range = map->ranges; range < map->ranges + map->count; range++)
        if (inside_id >= range->inside && inside_id - range->inside < range->length)
            return range->host + (inside_id - range->inside);
    return UNMAPPED;
}

/* `seen` has the owner and group that the sandbox sees. */
static bool has_access(const asb_policy *policy, const struct stat *seen, bool writing)
{
    /* Root's capabilities reach only the files whose ids its user namespace has. */
    if (policy->uid == 0 && seen->st_uid != UNMAPPED && seen->st_gid != UNMAPPED)
        return true;
    const mode_t wanted = writing ? S_IWOTH : S_IROTH;
    if (seen->st_uid == policy->uid)
        return seen->st_mode >> 6 & wanted;
    if (seen->st_gid == policy->gid)
        return seen->st_mode >> 3 & wanted;
    return seen->st_mode & wanted;
}

static void add_remedies(const asb_policy *policy, uint32_t owner, const asb_id_maps *maps,
                         asb_buf *out)
{
    asb_buf_add_str(out, "change its mode");
    if (owner == policy->uid)
        return;
    if (!maps)
        asb_buf_add_str(out, " or its owner");
    else if (maps->chown)
        asb_buf_printf(out, ", or its owner with `%s %u`", maps->chown, policy->uid);
    else if (to_host(&maps->users, policy->uid) != UNMAPPED)
        asb_buf_printf(out, ", or its owner to %u, which is that user's id on the host",
                       to_host(&maps->users, policy->uid));
    /* Never root, which is what a rootless engine makes of the caller. */
    if (owner != 0 && owner != UNMAPPED)
        asb_buf_printf(out, ", or run as its owner with --user %u", owner);
}

void asb_mount_warn_of_access(const asb_policy *policy, const asb_mount *mount,
                              const asb_id_maps *maps)
{
    struct stat seen;
    if (stat(mount->source, &seen) < 0)
        return;
    if (maps) {
        seen.st_uid = to_inside(&maps->users, seen.st_uid);
        seen.st_gid = to_inside(&maps->groups, seen.st_gid);
    }
    if (has_access(policy, &seen, mount->writable))
        return;
    ASB_AUTO_BUF asb_buf remedies = { 0 };
    add_remedies(policy, seen.st_uid, maps, &remedies);
    asb_policy_notify(policy, "the sandbox's user, %u, may not %s '%s': %s", policy->uid,
                      mount->writable ? "write to" : "read", mount->source, asb_buf_str(&remedies));
}

int asb_mount_find_writable_beneath(const asb_mount *mount, char ret_path[PATH_MAX], asb_error *err)
{
    if (mount->writable || mount->volume)
        return 0;
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return asb_fail_errno(err, -errno, "cannot look for mounts beneath '%s'", mount->source);

    int r = 0;
    struct mntent entry;
    char line[2 * PATH_MAX];
    while (r == 0 && getmntent_r(table, &entry, line, sizeof line)) {
        const char *below = asb_path_within(entry.mnt_dir, mount->source);
        if (below && *below && !hasmntopt(&entry, MNTOPT_RO)) {
            snprintf(ret_path, PATH_MAX, "%s", entry.mnt_dir);
            r = 1;
        }
    }
    endmntent(table);
    return r;
}
