/*
 * The Landlock rules in HELLO: an asb_landlock_header, then (access, path) pairs to the end. The
 * rights are the kernel's own numbers, spelt out here because distributions' headers lag behind.
 */
#pragma once

#include <sys/syscall.h>

#include "core/wire/frame.h"

#ifndef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#define SYS_landlock_add_rule 445
#define SYS_landlock_restrict_self 446
#endif

enum {
    ASB_LANDLOCK_EXECUTE = 1 << 0,
    ASB_LANDLOCK_WRITE_FILE = 1 << 1,
    ASB_LANDLOCK_READ_FILE = 1 << 2,
    ASB_LANDLOCK_READ_DIR = 1 << 3,
    ASB_LANDLOCK_MAKE_CHAR = 1 << 6,
    ASB_LANDLOCK_MAKE_BLOCK = 1 << 11,
    ASB_LANDLOCK_FIRST_RIGHTS = (1 << 13) - 1, /* those above, and making and removing names */
    ASB_LANDLOCK_REFER = 1 << 13,
    ASB_LANDLOCK_TRUNCATE = 1 << 14,
    ASB_LANDLOCK_IOCTL_DEV = 1 << 15,
    ASB_LANDLOCK_RESOLVE_UNIX = 1 << 16,

    /* Our own: the path is canonical, and grants nothing once a program has put a link in it. */
    ASB_LANDLOCK_NO_LINKS = 1 << 30,

    /* The kernel refuses a rule that grants a file any other right. */
    ASB_LANDLOCK_FILE_RIGHTS = ASB_LANDLOCK_EXECUTE | ASB_LANDLOCK_WRITE_FILE |
                               ASB_LANDLOCK_READ_FILE | ASB_LANDLOCK_TRUNCATE |
                               ASB_LANDLOCK_IOCTL_DEV | ASB_LANDLOCK_RESOLVE_UNIX,
};

enum { ASB_LANDLOCK_BIND_TCP = 1 << 0, ASB_LANDLOCK_CONNECT_TCP = 1 << 1 };
enum { ASB_LANDLOCK_SCOPE_ABSTRACT = 1 << 0, ASB_LANDLOCK_SCOPE_SIGNAL = 1 << 1 };

/* A folder beside the working directory, for the PATH. */
#define ASB_LANDLOCK_BIN "bin"

typedef struct {
    uint32_t uid, gid;             /* who a root guest becomes; with uid 0 it stays */
    uint32_t files, ports, scopes; /* what is denied unless a rule grants it */
    uint32_t workdir_access, tmpdir_access;
    const char *python; /* what `python` and `python3` in ASB_LANDLOCK_BIN lead to, or "" */
} asb_landlock_header;

static inline void asb_landlock_header_write(asb_buf *out, const asb_landlock_header *header)
{
    asb_put_u32(out, header->uid);
    asb_put_u32(out, header->gid);
    asb_put_u32(out, header->files);
    asb_put_u32(out, header->ports);
    asb_put_u32(out, header->scopes);
    asb_put_u32(out, header->workdir_access);
    asb_put_u32(out, header->tmpdir_access);
    asb_put_str(out, header->python);
}

static inline asb_landlock_header asb_landlock_header_read(asb_reader *in)
{
    asb_landlock_header header;
    header.uid = asb_get_u32(in);
    header.gid = asb_get_u32(in);
    header.files = asb_get_u32(in);
    header.ports = asb_get_u32(in);
    header.scopes = asb_get_u32(in);
    header.workdir_access = asb_get_u32(in);
    header.tmpdir_access = asb_get_u32(in);
    header.python = asb_get_str(in);
    return header;
}
