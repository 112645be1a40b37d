/* Choosing who a root caller's sandbox is on the host. */
#include <fcntl.h>
#include <sys/random.h>

#include "base/io.h"
#include "base/util.h"
#include "core/plan/host_ids.h"

/* Above what useradd and systemd hand out, and below the ids that some programs take as negative.
 */
static const uint64_t unused_start = 0x70000000, unused_count = 0x0f000000;

/* An id that this user namespace can express: an unused one, or else one from its top. 0: none. */
static uint32_t pick(const char *map_path, uint32_t random)
{
    char text[1024];
    uint32_t id = 0;
    asb_read_text(AT_FDCWD, map_path, text, sizeof text);
    for (char *at = text;;) {
        uint64_t start = strtoull(at, &at, 10);
        strtoull(at, &at, 10);
        uint64_t count = strtoull(at, &at, 10);
        if (count == 0)
            return id;
        if (start <= unused_start && start + count >= unused_start + unused_count)
            return (uint32_t)(unused_start + random % unused_count);
        /* A container with the usual 65536 ids. Its last few are nobody's. */
        if (count >= 16384)
            id = (uint32_t)(start + count - 16 - random % 4096);
    }
}

bool asb_pick_host_ids(uint32_t *ret_uid, uint32_t *ret_gid)
{
    uint32_t random = 0;
    *ret_uid = geteuid();
    *ret_gid = getegid();
    if (*ret_uid != 0 || getrandom(&random, sizeof random, 0) < 0)
        return false;
    uint32_t uid = pick("/proc/self/uid_map", random), gid = pick("/proc/self/gid_map", random);
    if (uid == 0 || gid == 0)
        return false;
    *ret_uid = uid;
    *ret_gid = gid;
    return true;
}
