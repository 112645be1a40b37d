/*
 * Works out an engine's id maps. They serve only to advise on a folder's access, so an id that
 * cannot be worked out counts as unmapped.
 */
#include "backend/docker/ids.h"

#include <pwd.h>
#include <stdio.h>

/* As many as useradd gives a user, Docker's `dockremap` included. */
enum { USUAL_RANGE = 65536 };

static uint64_t number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void add_podman_ranges(asb_id_map *map, const json_t *ranges)
{
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);
        asb_id_map_add(map, number(range, "container_id"), number(range, "host_id"),
                       number(range, "size"));
    }
}

asb_id_maps asb_ids_of_rootless_podman(const json_t *mappings)
{
    asb_id_maps maps = { .chown = "podman unshare chown -R" };
    add_podman_ranges(&maps.users, json_object_get(mappings, "uidmap"));
    add_podman_ranges(&maps.groups, json_object_get(mappings, "gidmap"));
    return maps;
}

/* Reads two decimal numbers with `separator` between them. */
static bool parse_pair(const char *text, char separator, uint64_t *ret_first, uint64_t *ret_second)
{
    char *end;
    *ret_first = strtoull(text, &end, 10);
    if (end == text || *end != separator)
        return false;
    text = end + 1;
    *ret_second = strtoull(text, &end, 10);
    return end != text && (*end == '\0' || *end == '\n');
}

/* Each line is "USER:FIRST:COUNT", by name or number. The user's ranges follow root, in order. */
static void add_subordinate_ranges(asb_id_map *map, const char *path, const char *name)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char line[512], uid[16];
    snprintf(uid, sizeof uid, "%u", geteuid());
    uint64_t inside = 1, first, count;
    while (fgets(line, sizeof line, file)) {
        char *range = line;
        const char *user = strsep(&range, ":");
        if (!range || !(asb_streq(user, name) || asb_streq(user, uid)))
            continue;
        if (!parse_pair(range, ':', &first, &count))
            break;
        asb_id_map_add(map, inside, first, count);
        inside += count;
    }
    fclose(file);
}

asb_id_maps asb_ids_of_rootless_docker(void)
{
    char storage[4096];
    struct passwd entry, *found = NULL;
    getpwuid_r(geteuid(), &entry, storage, sizeof storage, &found);
    const char *name = found ? found->pw_name : "";

    asb_id_maps maps = asb_id_maps_of_caller();
    maps.chown = "rootlesskit chown -R";
    add_subordinate_ranges(&maps.users, "/etc/subuid", name);
    add_subordinate_ranges(&maps.groups, "/etc/subgid", name);
    return maps;
}

asb_id_maps asb_ids_of_remapped_docker(const char *data_folder)
{
    asb_id_maps maps = { 0 };
    const char *slash = strrchr(data_folder, '/');
    uint64_t uid, gid;
    if (slash && parse_pair(slash + 1, '.', &uid, &gid)) {
        asb_id_map_add(&maps.users, 0, uid, USUAL_RANGE);
        asb_id_map_add(&maps.groups, 0, gid, USUAL_RANGE);
    }
    return maps;
}
