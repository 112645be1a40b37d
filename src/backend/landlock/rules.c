/* What a program may reach when it shares the host's file tree. Landlock denies all the rest. */
#include "backend/landlock/rules.h"

#include <glob.h>

#include "base/path.h"
#include "core/filter/filter.h"
#include "core/plan/root.h"
#include "core/policy/reach.h"
#include "core/wire/landlock.h"

enum {
    READ = ASB_LANDLOCK_READ_FILE | ASB_LANDLOCK_READ_DIR,
    RUN = READ | ASB_LANDLOCK_EXECUTE,
    DEVICE = ASB_LANDLOCK_READ_FILE | ASB_LANDLOCK_WRITE_FILE | ASB_LANDLOCK_TRUNCATE |
             ASB_LANDLOCK_IOCTL_DEV,
    /* Not RESOLVE_UNIX: a program reaches its own sockets without it, and must reach no others. */
    OWN = (ASB_LANDLOCK_FIRST_RIGHTS | ASB_LANDLOCK_REFER | ASB_LANDLOCK_TRUNCATE) &
          ~(ASB_LANDLOCK_MAKE_CHAR | ASB_LANDLOCK_MAKE_BLOCK),
    EVERYTHING = (ASB_LANDLOCK_RESOLVE_UNIX << 1) - 1,
};

/* Each list holds paths with a space between. A path may be absent, or a pattern. */

static const char system_folders[] = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store";

/* Settings that ordinary programs need and that hold no secret. */
static const char public_settings[] =
    "/etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/nsswitch.conf /etc/passwd /etc/group "
    "/etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/debian_version "
    "/etc/services /etc/protocols /etc/mime.types /etc/magic /etc/inputrc /etc/terminfo "
    "/etc/bash.bashrc /etc/fonts /etc/matplotlibrc /etc/perl /etc/python3* /etc/java-* "
    "/etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs "
    "/etc/pki/tls/openssl.cnf /etc/crypto-policies /var/cache/fontconfig";

static const char resolver_settings[] = "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/gai.conf";

/* /dev/tty is the program's own terminal, if it has one: it runs in a session of its own. */
static const char harmless_devices[] =
    "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty";

/*
 * All of /proc would show the command line of every neighbour, and all of /proc/self the host's
 * mounts and connections. The guest resolves "self" in a command's first process.
 */
static const char kernel_facts[] =
    "/proc/cpuinfo /proc/meminfo /proc/stat /proc/uptime /proc/loadavg /proc/filesystems "
    "/proc/self/auxv /proc/self/cmdline /proc/self/comm /proc/self/environ /proc/self/fd "
    "/proc/self/limits /proc/self/maps /proc/self/smaps /proc/self/stat /proc/self/statm "
    "/proc/self/status /sys/devices/system/cpu";

static void grant(asb_buf *rules, uint32_t access, const char *path)
{
    asb_put_u32(rules, access);
    asb_put_str(rules, path);
}

static void grant_matches(asb_buf *rules, uint32_t access, const char *pattern)
{
    glob_t found = { 0 };
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE)
        rules->failed = true;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        /* Each of these has a protection of its own. */
        if (!asb_streq(path, "/dev") && !asb_streq(path, "/proc") && !asb_streq(path, "/sys"))
            grant(rules, access, path);
    }
    globfree(&found);
}

static void grant_list(asb_buf *rules, uint32_t access, const char *list)
{
    ASB_AUTO_FREE char *copy = strdup(list);
    rules->failed |= !copy;
    for (char *rest = copy, *path; (path = strsep(&rest, " "));)
        (strchr(path, '*') ? grant_matches : grant)(rules, access, path);
}

static void grant_paths(asb_buf *rules, const asb_policy *policy, const asb_landlock_host *host)
{
    const uint32_t system = asb_policy_wants(policy, ASB_P_READONLY) ? RUN : OWN;
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM)) {
        grant_list(rules, system, system_folders);
        grant_list(rules, READ, public_settings);
    } else {
        grant_list(rules, system | ASB_LANDLOCK_RESOLVE_UNIX, "/*");
    }
    if (!asb_policy_wants(policy, ASB_P_NETWORK))
        grant_list(rules, READ, resolver_settings);

    if (!asb_policy_wants(policy, ASB_P_DEV))
        grant(rules, EVERYTHING, "/dev");
    grant_list(rules, DEVICE, harmless_devices);
    /* Under the caller's user id this would open the caller's own terminals too. */
    if (host->uid)
        grant_list(rules, DEVICE, "/dev/ptmx /dev/pts");

    if (!asb_policy_wants(policy, ASB_P_PROC))
        grant_list(rules, EVERYTHING, "/proc /sys");
    grant_list(rules, READ, kernel_facts);

    char path[PATH_MAX];
    for (size_t i = 0; i < host->readable->count; i++)
        if (asb_path_format(path, "%s", host->readable->items[i]) == 0 &&
            asb_canonical_folder(path) == 0)
            grant(rules, RUN | ASB_LANDLOCK_NO_LINKS, path);
    for (size_t i = 0; i < policy->mount_count; i++) {
        const asb_mount *mount = &policy->mounts[i];
        grant(rules,
              (mount->writable ? OWN : RUN) |
                  (asb_policy_reaches(policy, mount->source) ? ASB_LANDLOCK_NO_LINKS : 0),
              mount->source);
    }
}

static uint32_t file_rights(int abi)
{
    return ASB_LANDLOCK_FIRST_RIGHTS | (abi >= ASB_LANDLOCK_ABI_REFER ? ASB_LANDLOCK_REFER : 0) |
           (abi >= ASB_LANDLOCK_ABI_TRUNCATE ? ASB_LANDLOCK_TRUNCATE : 0) |
           (abi >= ASB_LANDLOCK_ABI_IOCTL ? ASB_LANDLOCK_IOCTL_DEV : 0) |
           (abi >= ASB_LANDLOCK_ABI_UNIX ? ASB_LANDLOCK_RESOLVE_UNIX : 0);
}

static void plan_files(const asb_policy *policy, asb_link *link, int abi,
                       asb_landlock_header *header)
{
    static const asb_protection walls[] = { ASB_P_FILESYSTEM, ASB_P_READONLY, ASB_P_DEV,
                                            ASB_P_PROC };
    for (size_t i = 0; i < ASB_COUNT(walls); i++) {
        if (!asb_policy_wants(policy, walls[i]))
            continue;
        header->files = file_rights(abi);
        link->enforced.by[walls[i]] = "landlock";
    }
    /* Before that version, truncate() empties any file that the user may write. */
    if (abi < ASB_LANDLOCK_ABI_TRUNCATE)
        link->enforced.by[ASB_P_READONLY] = NULL;

    header->workdir_access = header->tmpdir_access = OWN;
    if (asb_policy_wants(policy, ASB_P_TMP) && !policy->tmp_exec) {
        header->files = file_rights(abi);
        header->tmpdir_access &= ~ASB_LANDLOCK_EXECUTE;
    }
    if (asb_policy_wants(policy, ASB_P_FILESYSTEM)) {
        link->filter_parts |= ASB_BIT(ASB_FILTER_NO_SETID) | ASB_BIT(ASB_FILTER_NO_HOST_IPC);
        if (abi < ASB_LANDLOCK_ABI_UNIX)
            link->filter_parts |= ASB_BIT(ASB_FILTER_NO_UNIX);
    }
}

/* Landlock knows ports but not addresses, and few protocols, so the filter does the main work. */
static void plan_network(const asb_policy *policy, asb_link *link, int abi,
                         asb_landlock_header *header)
{
    if (!asb_policy_wants(policy, ASB_P_NETWORK))
        return;
    link->filter_parts |= ASB_BIT(ASB_FILTER_NO_INET);
    if (abi >= ASB_LANDLOCK_ABI_TCP)
        header->ports = ASB_LANDLOCK_BIND_TCP | ASB_LANDLOCK_CONNECT_TCP;
    if (abi >= ASB_LANDLOCK_ABI_SCOPES)
        header->scopes |= ASB_LANDLOCK_SCOPE_ABSTRACT;
    else
        link->filter_parts |= ASB_BIT(ASB_FILTER_NO_UNIX);
    link->enforced.by[ASB_P_NETWORK] = header->ports ? "seccomp+landlock" : "seccomp";
}

static void plan_neighbours(const asb_policy *policy, asb_link *link, int abi,
                            asb_landlock_header *header)
{
    if (!asb_policy_wants(policy, ASB_P_SUPERVISOR))
        return;
    link->filter_parts |= ASB_BIT(ASB_FILTER_SELF_ONLY);
    if (abi >= ASB_LANDLOCK_ABI_SCOPES)
        header->scopes |= ASB_LANDLOCK_SCOPE_SIGNAL;
    link->enforced.by[ASB_P_SUPERVISOR] =
        abi >= ASB_LANDLOCK_ABI_SCOPES ? "landlock+seccomp" : NULL;
}

void asb_landlock_plan(const asb_policy *policy, asb_link *link, const asb_landlock_host *host)
{
    asb_landlock_header header = { .uid = host->uid, .gid = host->gid, .python = host->python };
    plan_files(policy, link, host->abi, &header);
    plan_network(policy, link, host->abi, &header);
    plan_neighbours(policy, link, host->abi, &header);
    asb_landlock_header_write(&link->setup.landlock, &header);
    grant_paths(&link->setup.landlock, policy, host);
}
